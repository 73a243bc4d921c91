"""Custom losses, backbones and trackers; exported programs; the pipeline; models on the hub."""

import json
import shutil
import zipfile
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
from accelerate import PartialState, tracking
from linear_backbone import LINEAR, LinearBackbone

import fitgan
from fitgan.backbones.store import BACKBONES, build_model, get_model_name
from fitgan.backbones.torch_export import export_program
from fitgan.cli import main
from fitgan.plots.training import TrainingMonitor
from fitgan.training.config import resolve_configs

SMALL_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]"]


@pytest.fixture(autouse=True)
def skip_plots(monkeypatch):
    monkeypatch.setattr(TrainingMonitor, "__call__", lambda *_: None)


def test_added_loss_is_minimized_and_required_to_resume(jeans_directory, tmp_path):
    def compute_seed_loss(objective, real, generated):
        return fitgan.LossTerm("seed norm", objective.network.synthesis.seed.abs().mean(), weight=1e4)

    values = []
    callbacks = [lambda model, progress: values.append(progress.losses["seed norm"])]
    fitgan.train(
        jeans_directory, tmp_path, kimg=0.04, set=SMALL_OVERRIDES, losses=[compute_seed_loss], callbacks=callbacks
    )
    assert len(values) == 5 and values[-1] < values[0] - 0.03
    assert fitgan.load(tmp_path).provenance.extensions == ["compute_seed_loss"]
    with pytest.raises(fitgan.InputError, match="compute_seed_loss"):
        fitgan.train(jeans_directory, tmp_path, kimg=0.05, set=SMALL_OVERRIDES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"losses": [lambda objective, real, generated: generated.mean()]}, "must return LossTerm"),
        ({"losses": [lambda objective, real, generated: fitgan.LossTerm("error", generated.mean())]}, "distinct"),
        ({"losses": [lambda objective, real, generated: fitgan.LossTerm("stop", generated.mean())]}, "already logs"),
        ({"callbacks": print}, "list of functions"),
        ({"objective": None}, "needs objective="),
        ({"backbone": fitgan.StyleGAN}, "a name other than"),
        ({"preset": "paper"}, "takes neither"),
        ({"set": ["r1=1"]}, "no effect"),
        ({"log": "tensorbord"}, "Did you mean 'tensorboard'"),
    ],
)
def test_invalid_extension_is_rejected(options, message, jeans_directory, tmp_path):
    with pytest.raises(fitgan.InputError, match=message):
        fitgan.train(jeans_directory, tmp_path, kimg=0.01, **LINEAR | options)


def test_custom_backbone_resumes_exactly_and_loads_once_registered(jeans_directory, tmp_path):
    expected = fitgan.train(jeans_directory, tmp_path / "whole", kimg=0.2, **LINEAR)
    for kimg in (0.1, 0.2):
        fitgan.train(jeans_directory, tmp_path / "resumed", kimg=kimg, **LINEAR)
    del BACKBONES["linear"]
    with pytest.raises(fitgan.InputError, match="register_backbone"):
        fitgan.load(tmp_path / "resumed")
    fitgan.register_backbone(LinearBackbone)
    model = fitgan.load(tmp_path / "resumed")
    assert (model.sample(1).pictures == expected.sample(1).pictures).all()
    assert model.network[0].num_batches_tracked == 7


def test_named_tracker_receives_options_and_losses(jeans_directory, tmp_path, monkeypatch, capsys):
    class FileTracker(tracking.GeneralTracker):
        requires_logging_directory = True

        def __init__(self, run_name, logging_dir):
            self.path = logging_dir / "rows.csv"
            self.rows = []

        def store_init_configuration(self, values):
            self.values = values

        def log(self, values, step):
            self.rows.append(self.values | values | {"step": step})

        def finish(self):
            self.path.parent.mkdir()
            pd.DataFrame(self.rows).to_csv(self.path)

    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "file", FileTracker)
    fitgan.train(jeans_directory, tmp_path / "run", kimg=1, log=["file"], **LINEAR)
    PartialState._reset_state()
    table = pd.read_csv(tmp_path / "run/logs/rows.csv")
    assert table["step"].tolist() == [1, 17, 32] and table["losses/error"].is_monotonic_decreasing
    assert table["lr"][0] == 0.05 and table["metrics/distance"].iloc[-1] > 0
    monkeypatch.setattr(tracking, "_available_trackers", [])
    assert main(["train", str(jeans_directory), "--out", str(tmp_path / "other"), "--log", "tensorboard"]) == 2
    assert "pip install tensorboard" in capsys.readouterr().err and not (tmp_path / "other").exists()


def sample_inputs(model, count):
    levels = model.domain.sample_labels(count, np.random.default_rng(0))
    return torch.randn(count, model.latent_size, generator=torch.Generator().manual_seed(0)), model.encode_labels(
        levels
    )


def test_exported_file_matches_float32_model_with_decoder(tmp_path, monkeypatch):
    vocabulary = fitgan.Vocabulary(("skinny", "loose"), ())
    domain = fitgan.DataSpec((128, 128), 3, vocabulary, [[1], [1], [0]], background=[255] * 3)
    architecture, _ = resolve_configs("stylegan", "default", (128, 128), False, 2, ["decoder=true", *SMALL_OVERRIDES])
    model = build_model("stylegan", domain, architecture)
    for layer in model.network.synthesis.layers:
        layer.noise_strength.fill_(0.3)
    model.save(tmp_path / "model")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    path = tmp_path / "model.pt2"
    assert main(["export", str(tmp_path / "model"), "--out", str(path)]) == 0
    extra_files = {"fitgan.json": ""}
    generate = torch.export.load(path, extra_files=extra_files).module()
    assert json.loads(extra_files["fitgan.json"])["classes"] == {"fit": ["skinny", "loose"]}
    for count, truncation in ((1, 1.0), (5, 0.4)):
        inputs = sample_inputs(model, count)
        expected = model.render(*inputs, None, truncation).clamp(-1, 1)
        assert (generate(*inputs, torch.tensor(truncation)) - expected).abs().mean() < 1e-5
    with zipfile.ZipFile(path) as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert str(Path(fitgan.__file__).parent).encode() not in content


def test_exported_diffusion_takes_large_batch(monkeypatch):
    domain = fitgan.DataSpec((32, 32), 1, fitgan.Vocabulary(("skinny", "loose"), ()), [[1], [1], [0]])
    architecture, _ = resolve_configs("diffusion", "default", (32, 32), False, None)
    model = build_model("diffusion", domain, architecture | {"widths": [8, 8]})
    model.steps = 2
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    inputs = sample_inputs(model, 70)
    images = export_program(model).module()(*inputs)
    assert torch.allclose(images, model.render(*inputs, None, 1).clamp(-1, 1), atol=1e-4)


def test_hub_model_is_downloaded_only_for_hf_address(run, tmp_path, monkeypatch):
    requests = []

    def download(repository, revision, **patterns):
        requests.append((repository, revision))
        if repository != "owner/shop":
            raise FileNotFoundError("no such repository")
        return str(shutil.copytree(run, tmp_path / "models--owner--shop/snapshots/0a1b"))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    model = fitgan.load("hf://owner/shop@v1")
    assert model.provenance == fitgan.load(run).provenance and get_model_name(model) == "owner/shop"
    assert model.domain.origin == {}
    for address, message in [
        ("runs/shop", "no model.json"),
        ("hf:/owner/shop", "no model.json"),
        ("hf://shop", "expected hf://OWNER/NAME"),
        ("hf://owner/missing", "Cannot download"),
    ]:
        with pytest.raises(fitgan.InputError, match=message):
            fitgan.load(address)
    assert requests == [("owner/shop", "v1"), ("owner/missing", None)]
