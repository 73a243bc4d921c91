"""Commands lose no file of the user's, recover from failed writes, and leave the calling process as it was."""

import errno
import os
import shutil
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from PIL import Image

import fitgan
from fitgan.cli import main
from fitgan.errors import InputError
from fitgan.latent.analysis.means import compute_class_means
from fitgan.storage import expand_paths
from fitgan.study.blinded import Study
from fitgan.training.checkpoint import read_progress


@pytest.mark.parametrize(
    ("command", "name"),
    [("analyze", "analysis.json"), ("analyze", "map.png"), ("reproduce", "reproduction.json")],
)
def test_existing_user_file_is_not_replaced(command, name, run, tmp_path, capsys):
    (tmp_path / name).write_text('{"format": 1}')
    assert main([command, *[str(run)] * (command == "analyze"), "--out", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err and (tmp_path / name).read_text() == '{"format": 1}'


def test_analyze_replaces_only_its_unchanged_files(run, tmp_path, monkeypatch):
    monkeypatch.setattr("fitgan.commands.analyze.geometry_figure", lambda *_: SimpleNamespace(to_png=lambda: b"figure"))
    fitgan.analyze(run, out=tmp_path)
    (tmp_path / "map.png").write_text("edited")
    with pytest.raises(InputError, match=r"map\.png has been edited"):
        fitgan.analyze(run, out=tmp_path)
    (tmp_path / "map.png").rename(tmp_path / "mine.png")
    fitgan.analyze(run, out=tmp_path)
    assert (tmp_path / "mine.png").read_text() == "edited" and (tmp_path / "map.png").read_text() == "figure"


@pytest.mark.parametrize(("command", "failing_name"), [("sample", "00002.png"), ("study", "key.json")])
def test_full_disk_leaves_no_truncated_file_and_allows_retry(command, failing_name, run, tmp_path, monkeypatch):
    def run_command():
        return fitgan.sample(run, tmp_path, n=4) if command == "sample" else fitgan.study.new(tmp_path, model=run, n=4)

    def open_on_full_disk(path, *arguments, **options):
        file = open_path(path, *arguments, **options)
        if path.name.endswith(failing_name):
            file.close()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return file

    open_path = Path.open
    with monkeypatch.context() as patch, pytest.raises(InputError, match=rf"Cannot write \S*[/\\]{failing_name}"):
        patch.setattr(Path, "open", open_on_full_disk)
        run_command()
    assert list(tmp_path.glob("[!.]*")) and not list(tmp_path.glob(f"*{failing_name}"))
    run_command()
    assert (tmp_path / failing_name).stat().st_size
    with pytest.raises(InputError, match="already holds"):
        run_command()


def test_locked_losses_file_does_not_abort_training(jeans_directory, run, tmp_path, monkeypatch, capsys):
    def replace_unless_locked(source, target):
        if Path(target).name == "losses.csv":
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return replace_path(source, target)

    directory = shutil.copytree(run, tmp_path / "run")
    replace_path = Path.replace
    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    fitgan.train(jeans_directory, directory, kimg=0.15)
    assert read_progress(directory).kimg >= 0.15 and "without updating losses.csv" in capsys.readouterr().err


def test_tilde_expands_to_home_directory(jeans_directory, run, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fitgan.plots.training.TrainingMonitor.__call__", lambda *_: None)
    fitgan.train(jeans_directory, "~/run", kimg=0.01).save("~/model")
    fitgan.sample("~/model", "~/samples", n=2)
    fitgan.study.new("~/study", model="~/run", n=2)
    fitgan.study.export("~/study", "~/copy")
    assert {path.name for path in tmp_path.iterdir()} == {"run", "model", "samples", "study", "copy"}


def test_wildcards_are_expanded_and_brackets_are_literal(tmp_path):
    (directory := tmp_path / "spring [new]").mkdir()
    for name in ("b.jpg", "a.jpg", "c.png", ".hidden.jpg"):
        (directory / name).touch()
    paths = expand_paths([directory / "*.jpg", directory / "?.png", directory / "*.gif"])
    assert [path.name for path in paths] == ["a.jpg", "b.jpg", "c.png", "*.gif"]


@pytest.mark.parametrize("name", ["trousers", "trousers-diffusion"])
def test_load_and_sample_are_independent_of_torch_global_state(name):
    state = torch.get_rng_state()
    expected = fitgan.load(name).sample(2).pictures
    torch.set_default_dtype(torch.float64)
    try:
        model = fitgan.load(name)
        assert np.array_equal(model.sample(2).pictures, expected) and torch.get_default_dtype() == torch.float64
        if model.kind == "stylegan":
            assert model.synthesize(compute_class_means(model, "fit", 100)).dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_caller_can_configure_accelerate_after_training(run):
    try:
        assert Accelerator(mixed_precision="bf16", cpu=True).mixed_precision == "bf16"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_study_creation_has_bounded_memory(tmp_path):
    (directory := tmp_path / "shop").mkdir()
    table = pd.DataFrame({"file_name": [f"{index}.png" for index in range(60)], "fit": ["skinny", "loose"] * 30})
    table.to_csv(directory / "metadata.csv", index=False)
    for index, name in enumerate(table["file_name"]):
        pixels = np.random.default_rng(index).integers(0, 255, (8, 6, 3), np.uint8)
        Image.fromarray(pixels).resize((336, 448), Image.Resampling.NEAREST).save(directory / name)
    fitgan.study.new(tmp_path / "warm-up", data=directory, n=2)
    tracemalloc.start()
    try:
        fitgan.study.new(tmp_path / "study", data=directory, n=60)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < Study(tmp_path / "study").images.nbytes / 2


def test_error_message_length_is_bounded(run, tmp_path, capsys):
    assert main(["sample", str(run), "--out", str(tmp_path), "--shape", "x" * 50_000]) == 2
    message = capsys.readouterr().err
    assert "Unknown shape" in message and len(message) < 24 * 80
