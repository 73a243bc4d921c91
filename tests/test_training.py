import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import kills
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from threadpoolctl import threadpool_limits

import fitgan
from fitgan.cli import main
from fitgan.errors import InputError
from fitgan.nn.weights import read_tensors
from fitgan.plots.training import TrainingMonitor
from fitgan.training import loop
from fitgan.training.adversarial import GANObjective
from fitgan.training.run import lock_run_directory

SMALL_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]", "ada_target=0", "ada_kimg=0.1"]
VARIANTS = {
    "default": {"set": SMALL_OVERRIDES},
    "paper": {"preset": "paper", "set": ["batch=8", "widths=[8,8,8,8]", "critic_widths=[8,8,8,8]"]},
    "semi": {"conditioning": "semi", "set": [*SMALL_OVERRIDES, "accumulate=2"]},
    "diffusion": {"backbone": "diffusion", "set": ["batch=8", "widths=[16,16]", "steps=2"]},
}


def read_checkpoint(directory):
    return read_tensors(directory / "checkpoint.safetensors")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def run_copy(run, tmp_path_factory):
    """A copy beside `run`, so that the relative path to its catalog is the same."""
    return shutil.copytree(run, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_resume_matches_uninterrupted_run(variant, jeans_directory, tmp_path, monkeypatch):
    fitgan.train(jeans_directory, tmp_path / "uninterrupted", kimg=0.16, **VARIANTS[variant])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="saved"):
        patch.setattr(
            TrainingMonitor,
            "__call__",
            lambda _, progress, saved: progress.step == 4 and signal.raise_signal(signal.SIGINT),
        )
        fitgan.train(jeans_directory, tmp_path / "resumed", kimg=0.1, **VARIANTS[variant])
    assert read_checkpoint(tmp_path / "resumed")[1]["step"] == 5
    fitgan.train(jeans_directory, tmp_path / "resumed", kimg=0.16, **VARIANTS[variant])
    uninterrupted = read_checkpoint(tmp_path / "uninterrupted")[0]
    resumed = read_checkpoint(tmp_path / "resumed")[0]
    assert uninterrupted.keys() == resumed.keys() and any(key.endswith("exp_avg_sq") for key in uninterrupted)
    assert [key for key in uninterrupted if not torch.equal(uninterrupted[key], resumed[key])] == []
    assert variant not in ("default", "semi") or uninterrupted["augment_p"] > 0
    samples = fitgan.load(tmp_path / "resumed").sample(2, fit="loose", shape="flared")
    assert samples.labels.to_numpy().tolist() == [["loose", "flared"]] * 2


def test_covariance_loss_updates_generator(jeans_directory, tmp_path):
    unweighted, weighted = (
        fitgan.train(
            jeans_directory, tmp_path / weight, kimg=0.15, set=[*SMALL_OVERRIDES, "accumulate=2", f"spread={weight}"]
        )
        for weight in "01"
    )
    assert unweighted.compute_fingerprint() != weighted.compute_fingerprint()
    assert {"covariance", "saturation"} <= set(pd.read_csv(tmp_path / "1" / "losses.csv"))


def test_run_that_stored_fields_of_both_backbones_resumes(jeans_directory, run_copy):
    record = json.loads((run_copy / "run.json").read_text())
    record["recipe"]["label_dropout"] = 0.1
    record["options"]["overrides"] = ["label_dropout=0.1"]
    (run_copy / "run.json").write_text(json.dumps(record))
    fitgan.train(jeans_directory, run_copy, kimg=0.15, set=["label_dropout=0.1"])
    assert read_checkpoint(run_copy)[1]["step"] == 5


def test_resume_reports_changed_options(jeans_directory, run_copy):
    expected_files = read_files(run_copy)
    with pytest.raises(InputError, match=r"size was \[32, 32\] and is now \[64, 48\]; seed was 0 and is now 3"):
        fitgan.train(jeans_directory, run_copy, kimg=1, size="64x48", seed=3)
    with pytest.raises(InputError, match="catalog was"):
        fitgan.train(jeans_directory, run_copy, kimg=1, where=["fit=loose,skinny"])
    fitgan.train(jeans_directory, run_copy, kimg=0.1)  # the budget is already used
    assert read_files(run_copy) == expected_files


def test_nan_loss_stops_run_and_preserves_checkpoint(jeans_directory, run_copy, monkeypatch):
    expected_files = read_files(run_copy)
    original = GANObjective.prepare_batch
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(GANObjective, "prepare_batch", lambda self, x, *rest: original(self, x * np.nan, *rest))
    with pytest.raises(InputError, match="NaN"):
        fitgan.train(jeans_directory, run_copy, kimg=1)
    assert read_files(run_copy) == expected_files


def test_full_disk_is_reported_and_preserves_files(jeans_directory, run_copy, monkeypatch, capsys):
    expected_files = read_files(run_copy)
    original = os.fsync

    def fsync_until_full(descriptor):
        if os.fstat(descriptor).st_size > len(expected_files[run_copy / "model.safetensors"]):
            raise OSError(28, "No space left on device")
        original(descriptor)

    monkeypatch.setattr(os, "fsync", fsync_until_full)
    assert main(["train", str(jeans_directory), "--out", str(run_copy), "--kimg", "0.3"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert read_files(run_copy) == expected_files and not list(run_copy.glob(".partial*"))


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "run.json"])
def test_truncated_file_is_reported_and_model_still_loads(name, jeans_directory, run_copy):
    (run_copy / name).write_bytes((run_copy / name).read_bytes()[:-40])
    expected_files = read_files(run_copy)
    with pytest.raises(InputError, match=name):
        fitgan.train(jeans_directory, run_copy, kimg=1)
    assert read_files(run_copy) == expected_files and len(fitgan.load(run_copy).sample(1)) == 1


def test_newer_format_is_rejected(run_copy):
    (run_copy / "model.json").write_text(json.dumps(json.loads((run_copy / "model.json").read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        fitgan.load(run_copy)


def test_concurrent_training_is_rejected(jeans_directory, run_copy):
    with lock_run_directory(run_copy), pytest.raises(InputError, match="Another process"):
        fitgan.train(jeans_directory, run_copy, kimg=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--size 30x30", "size '30x30'"),
        ("--size 1024", "32 to 512"),
        ("--size big", "HxW"),
        ("--size 36x36 --backbone diffusion", "multiples of 8"),
        ("--backbone vae", "Unknown backbone"),
        ("--backbone diffusion --conditioning semi", "diffusion has none"),
        ("--backbone diffusion --preset paper", "no recipe"),
        ("--codes 3", "needs --conditioning semi"),
        ("--labels color", "color"),
        ("--minutes 1 --kimg 1", "either"),
        ("--minutes 0", "above 0"),
        ("--set gama=1", "Did you mean 'gamma'"),
        ("--set batch=0", "batch='0': expected a positive integer"),
        ("--set batch=10", "batch=10: expected a multiple of 4"),
        ("--backbone diffusion --set r1=1", "r1=1 has no effect with --backbone diffusion"),
        ("--set label_dropout=0.2", "no effect with --backbone stylegan"),
        ("--set beta=2", "no effect without codes"),
        ("--preset paper --set spread=1", "no effect with borrowed=false"),
        ("--device tpu", "no device"),
        ("--init nowhere", "no model.json"),
        ("--snapshot best", "needs --init"),
        ("--init trousers --snapshot best", "has no snapshots"),
    ],
)
def test_invalid_train_options_write_nothing(options, message, jeans_directory, tmp_path, capsys):
    assert main(["train", str(jeans_directory), "--out", str(tmp_path / "run"), *options.split()]) == 2
    captured = capsys.readouterr()
    assert message in captured.err and captured.out == "" and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("rows", "message"), [("", "empty"), ("a.png,loose\nb.png,loose", "b.png"), ("a.png,lose", "'loose'")]
)
def test_invalid_catalog_writes_nothing(rows, message, tmp_path):
    Image.new("L", (32, 32)).save(tmp_path / "a.png")
    (tmp_path / "metadata.csv").write_text(f"file_name,fit\n{rows}")
    with pytest.raises(InputError, match=message):
        fitgan.train(tmp_path, tmp_path / "run", kimg=0.1)
    assert not (tmp_path / "run").exists()


def test_output_directory_with_other_files_is_not_modified(jeans_directory, run, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    for command in (lambda: fitgan.train(jeans_directory, tmp_path, kimg=0.1), lambda: fitgan.sample(run, tmp_path)):
        with pytest.raises(InputError, match="already holds"):
            command()
    assert read_files(tmp_path) == {tmp_path / "model.json": b"mine"}


@pytest.mark.parametrize("backbone", ["stylegan", "diffusion"])
@pytest.mark.parametrize("labels", [["", "", ""], ["loose", "", "skinny"]])
def test_three_images_of_mixed_modes_train_at_portrait_size(labels, backbone, tmp_path):
    for i, mode in enumerate(("RGBA", "P", "CMYK")):
        Image.new("RGB", (40, 60), (90 * i, 40, 200)).convert(mode).save(tmp_path / f"{i}.tiff")
    pd.DataFrame({"file_name": [f"{i}.tiff" for i in range(3)], "fit": labels}).to_csv(
        tmp_path / "metadata.csv", index=False
    )
    options = {"size": "96x64", "backbone": backbone, "labels": None if any(labels) else "none"}
    model = fitgan.train(tmp_path, tmp_path / "run", kimg=0.008, set=["batch=4"], **options)
    assert model.sample(2).pictures.shape == (2, 96, 64, 3)
    assert model.domain.vocabulary.fit == (("skinny", "loose") if any(labels) else ())


def test_init_accepts_model_with_other_classes(jeans_directory, run, tmp_path):
    model = fitgan.train(jeans_directory, tmp_path, kimg=0.01, init=run, labels="fit", set=["lr=1e-9"], seed=5)
    assert torch.allclose(model.network.synthesis.seed, fitgan.load(run).network.synthesis.seed, atol=1e-5)
    assert model.domain.vocabulary.attributes == ("fit",)
    with pytest.raises(InputError, match="--set latent changes the networks"):
        fitgan.train(jeans_directory, tmp_path / "wider", kimg=0.01, init=run, set=["latent=32"])


def test_init_copies_discriminator_from_checkpoint(jeans_directory, run, tmp_path):
    fitgan.train(jeans_directory, tmp_path, kimg=0.01, init=run, set=["lr=1e-9"], seed=5)
    name = "critic.dense.weight"  # the stored name
    assert torch.allclose(read_checkpoint(tmp_path)[0][name], read_checkpoint(run)[0][name], atol=1e-5)


def test_run_killed_fifty_times_matches_uninterrupted_run_without_compiler(jeans_directory, tmp_path):
    command = [sys.executable, kills.__file__, jeans_directory, tmp_path / "killed", "50"]
    subprocess.run(command, env=os.environ | {"PATH": "", "CC": "", "CXX": ""}, check=True, timeout=400)
    step = read_checkpoint(tmp_path / "killed")[1]["step"]
    with threadpool_limits(1):
        killed, uninterrupted = (
            fitgan.train(jeans_directory, tmp_path / name, kimg=(step + 1.5) * 0.008, set=kills.SMALL_OVERRIDES)
            for name in ("killed", "uninterrupted")
        )
    assert (
        step > 6
        and killed.compute_fingerprint() == uninterrupted.compute_fingerprint()
        and not list(tmp_path.rglob(".partial*"))
    )


def test_two_processes_keep_equal_weights_on_different_batches(jeans_directory, tmp_path):
    script = tmp_path / "both.py"
    script.write_text(
        f"""
import json, os, pathlib, torch, fitgan
from fitgan.training import batches, run
checksums = []
report = {{}}
original_sample_batch = batches.BatchSampler.sample_batch
original_run_loop = run.run_loop
def record_batch(*arguments):
    pixels, labels = original_sample_batch(*arguments)
    checksums.append(int(pixels.sum()))
    return pixels, labels
def record_weights(processes, objective, *arguments):
    original_run_loop(processes, objective, *arguments)
    report[kind] = [float(value.double().sum()) for value in objective.state_dict().values()]
batches.BatchSampler.sample_batch = record_batch
run.run_loop = record_weights
for kind, options in {VARIANTS!r}.items():
    options["set"] = [value for value in options["set"] if value != "accumulate=2"]
    for kimg in (0.02, 0.04):
        fitgan.train({str(jeans_directory)!r}, kind, kimg=kimg, device="cpu", **options)
pathlib.Path(os.environ["RANK"] + ".json").write_text(json.dumps([report, checksums]))
"""
    )
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        launch.append(f"--main_process_port={probe.getsockname()[1]}")
    subprocess.run([*launch, script], cwd=tmp_path, check=True, timeout=400)
    (first, first_data), (second, second_data) = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first == second and first.keys() == VARIANTS.keys()
    assert len(first_data) == 5 * len(VARIANTS) and first_data != second_data
    assert all(read_checkpoint(tmp_path / variant)[1]["step"] == 5 for variant in VARIANTS)
