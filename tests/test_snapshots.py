"""Seeds, snapshots, metrics over time and provenance."""

import json
import shutil
from importlib.metadata import version
from types import SimpleNamespace

import pandas as pd
import pytest
from linear_backbone import LINEAR

import fitgan
from fitgan.backbones.store import get_model_name, list_seed_runs
from fitgan.cli import main
from fitgan.plots.training import TrainingMonitor
from fitgan.training import loop, snapshots


@pytest.fixture
def skip_plots(monkeypatch):
    monkeypatch.setattr(TrainingMonitor, "__call__", lambda *_: None)


@pytest.fixture
def clock(monkeypatch):
    """A clock that advances only when a test adds to its `seconds`."""
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    for module in (loop, snapshots):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_seeds_are_ordinary_runs_that_resume(jeans_directory, tmp_path, skip_plots):
    directory = tmp_path / "variant"
    fitgan.train(jeans_directory, directory, kimg=0.05, seeds="1", **LINEAR)
    fitgan.train(jeans_directory, directory, kimg=0.1, seeds=[0, 1], **LINEAR)
    first, second = (fitgan.load(run).provenance for run in list_seed_runs(directory))
    assert (first.seed, second.seed, second.kimg) == (0, 1, 0.128) and first.variant == second.variant
    assert first.model_fingerprint != second.model_fingerprint
    assert fitgan.train(jeans_directory, tmp_path / "single", kimg=0.1, seed=1, **LINEAR).provenance == second
    with pytest.raises(fitgan.InputError, match="overrides was"):
        fitgan.train(jeans_directory, directory, kimg=0.1, seeds="2", **LINEAR | {"set": []})
    with pytest.raises(fitgan.InputError, match="already holds"):
        fitgan.train(jeans_directory, tmp_path / "single", kimg=0.1, seeds="1", **LINEAR)


@pytest.mark.parametrize("options", ["--seeds 0,0", "--seeds 0,x", "--seeds 0,", "--seeds 0,1 --seed 2"])
def test_invalid_seeds_write_nothing(options, jeans_directory, tmp_path, capsys):
    assert main(["train", str(jeans_directory), "--out", str(tmp_path / "run"), *options.split()]) == 2
    assert "Invalid seed" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_provenance_is_saved_and_derived_for_older_run(run, tmp_path):
    model = fitgan.load(run)
    provenance = model.provenance
    assert (provenance.kimg, provenance.seed, provenance.preset, provenance.overrides) == (0.128, 0, "default", [])
    assert provenance.fitgan_version == version("fitgan")
    model.save(tmp_path / "saved")
    assert fitgan.load(tmp_path / "saved").provenance == provenance
    path = shutil.copytree(run, tmp_path / "older") / "model.json"
    path.write_text(
        json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "provenance"})
    )
    assert fitgan.load(path.parent).provenance == provenance


def test_collapsed_run_names_best_snapshot_and_keeps_few(jeans_directory, tmp_path, monkeypatch, clock, capsys):
    def compute_collapse_loss(objective, real, generated):
        return fitgan.LossTerm("collapse", (generated + 1).square().mean(), weight=1e3 * (clock.seconds >= 32))

    def advance_clock(model, progress):
        clock.seconds += 1

    monkeypatch.setattr(snapshots, "MIN_INTERVAL_KIMG", 0.25)
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOT_COUNT", 3)
    monkeypatch.setattr(snapshots, "SCORE_AND_SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 1e9)
    options = LINEAR | {"losses": [compute_collapse_loss], "callbacks": [advance_clock]}
    last = fitgan.train(jeans_directory, tmp_path, kimg=2, **options)
    metrics = pd.read_csv(tmp_path / "metrics.csv")
    assert metrics["step"].tolist() == [8, 16, 24, 32, 40, 47, 55, 63]
    assert pd.read_csv(tmp_path / "losses.csv").iloc[-1][["step", "seconds"]].tolist() == [63, 62]
    assert sorted(metrics["snapshot"].dropna()) == sorted(f"snapshots/{path.name}" for path in tmp_path.glob("*/kimg*"))
    assert metrics["snapshot"].count() == 3
    best = fitgan.load(tmp_path, snapshot="best")
    assert best.provenance.step == metrics["step"][metrics["distance"].idxmin()] <= 32
    assert f"Its best model is snapshots/{best.directory.name}" in capsys.readouterr().err
    assert {"samples.png", "split.csv"} <= {path.name for path in best.directory.iterdir()}
    assert fitgan.load(tmp_path, snapshot=2).provenance == last.provenance
    assert get_model_name(best) == f"{tmp_path.name} at {best.provenance.kimg:g} kimg"


def test_snapshots_stay_within_allowance_and_change_no_weight(
    jeans_directory, tmp_path, monkeypatch, clock, skip_plots
):
    def advance_clock(model, progress):
        clock.seconds += 1

    def generate_slowly(model, labels):
        clock.seconds += 0.002 * len(labels)
        return generate_proxy_images(model, labels)

    expected = fitgan.train(jeans_directory, tmp_path / "without", kimg=0.99, **LINEAR | {"set": ["batch=12"]})
    generate_proxy_images = snapshots.generate_proxy_images
    monkeypatch.setattr(snapshots, "generate_proxy_images", generate_slowly)
    monkeypatch.setattr(snapshots, "MIN_INTERVAL_KIMG", 0.03)
    model = fitgan.train(
        jeans_directory, tmp_path / "with", kimg=0.99, callbacks=[advance_clock], **LINEAR | {"set": ["batch=12"]}
    )
    assert not (tmp_path / "without/snapshots").exists() and model.provenance == expected.provenance
    assert len(list(tmp_path.glob("with/snapshots/kimg*"))) >= 4
    assert clock.seconds - model.provenance.step <= 0.05 * clock.seconds
