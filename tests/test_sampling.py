__lazy_modules__ = ["diffusers"]

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from diffusers import DiffusionPipeline
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import fitgan
from fitgan.backbones.data_spec import DataSpec, count_labels
from fitgan.backbones.stylegan import StyleGAN
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.labels import UNKNOWN, Condition, Vocabulary
from fitgan.latent.analysis.means import compute_class_means
from fitgan.nn.devices import to_pixels


def test_sample_command_writes_catalog_matching_python_api(run, tmp_path, capsys):
    assert (
        main(["sample", str(run), "--out", str(tmp_path), "-n", "5", "--fit", "Loose Fit", "--seed", "3", "--json"])
        == 0
    )
    assert len(json.loads(capsys.readouterr().out)["files"]) == 5
    table = pd.read_csv(tmp_path / "metadata.csv")
    samples = fitgan.load(run).sample(5, fit="loose", seed=3)
    assert list(table) == ["file_name", "fit", "shape"] and table["fit"].tolist() == ["loose"] * 5
    assert table["shape"].tolist() == samples.labels["shape"].tolist()
    assert (np.asarray(Image.open(tmp_path / table["file_name"][4])) == samples.pictures[4]).all()
    assert samples._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fit lose", "Did you mean 'loose'"),
        ("--fit 7", "Invalid fit=7: expected a zero-based level"),
        ("--shape square", "Unknown shape"),
        ("-n 0", "1 or more"),
        ("--truncation nan", "Invalid truncation=nan"),
        ("--codes 0.5 -0.5", "takes 0 codes"),
        ("--guidance 2", "for diffusion"),
    ],
)
def test_invalid_sample_options_write_nothing(options, message, run, tmp_path, capsys):
    assert main(["sample", str(run), "--out", str(tmp_path / "out"), *options.split()]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 3), st.integers(0, 3), st.integers(0, 99))
def test_filling_missing_labels_preserves_known_labels(fits, shapes, seed):
    rng = np.random.default_rng(seed)
    vocabulary = Vocabulary(tuple("abc"[:fits]), tuple("xyz"[:shapes]))
    training_labels, requested = (rng.integers(-1, [fits, shapes], (n, 2)) for n in (seed % 7, 20))
    filled = DataSpec((32, 32), 1, vocabulary, count_labels(training_labels, vocabulary)).fill_missing_labels(
        requested, rng
    )
    assert (filled == requested)[requested != UNKNOWN].all()
    assert ((filled >= 0) == (np.array([fits, shapes]) > 0)).all() and (filled < [fits, shapes]).all()


def test_labels_follow_the_training_frequencies():
    small_model = StyleGAN(fitgan.load("trousers").domain, {"widths": [4] * 3, "critic_widths": []})
    frequencies = small_model.sample(1500).labels["fit"].value_counts(normalize=True)
    assert (frequencies - open_catalog("trousers").rows["fit"].value_counts(normalize=True)).abs().max() < 0.035


def test_truncation_zero_gives_the_requested_class_mean(jeans_directory, tmp_path):
    model = fitgan.train(jeans_directory, tmp_path, kimg=1, labels="fit")
    means = to_pixels(model.synthesize(compute_class_means(model, "fit"))).astype(float)
    for level in range(5):
        errors = np.abs(model.sample(2, fit=level, truncation=0).pictures[:, None] - means).mean((0, 2, 3, 4))
        assert errors[level] < 0.3 * np.delete(errors, level).min()


def test_maximum_augmentation_preserves_orientation_and_diversity(tmp_path):
    """300 dresses, with the augmentation driven to its cap."""
    catalog = open_catalog("rendered-dresses", where=["shape=flared", "fit=skinny,oversized"])
    fits = catalog.rows["fit"].to_numpy()
    rows = np.concatenate([np.flatnonzero(fits == "skinny")[:150], np.flatnonzero(fits == "oversized")[:150]])
    real_pixels = np.stack([catalog.load_image(row, (32, 32), 1) for row in rows])
    for i, row in enumerate(rows):
        (tmp_path / "data" / fits[row]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(real_pixels[i, ..., 0]).save(tmp_path / "data" / fits[row] / f"{i}.png")
    options = ["ada_target=0", "ada_kimg=2", "widths=[48,32,32]", "critic_widths=[48,32,32]"]
    model = fitgan.train(tmp_path / "data", tmp_path / "run", kimg=14, set=options)
    assert pd.read_csv(tmp_path / "run" / "losses.csv")["ADA p"].max() == pytest.approx(0.8)
    widths = {}
    for fit in ("skinny", "oversized"):
        generated = model.sample(100, fit=fit).pictures
        widths[fit] = (generated[..., 0] < 235).sum(2)
        assert (widths[fit][:, 18:24].mean(1) > widths[fit][:, :3].mean(1)).mean() > 0.95
        assert generated.std(0).mean() > 0.4 * real_pixels[fits[rows] == fit].std(0).mean()
    assert widths["oversized"].mean() > 1.15 * widths["skinny"].mean()


@pytest.mark.parametrize("name", ["trousers", "trousers-diffusion"])
def test_bundled_model_has_diverse_classes_and_white_background(name):
    model = fitgan.load(name)
    catalog = open_catalog("trousers")
    areas = []
    for fit in model.domain.vocabulary.fit:
        generated = model.sample(48, fit=fit).pictures
        real_pixels = catalog.pictures((32, 32))[catalog.rows["fit"] == fit]
        assert generated.std(0).mean() > 0.7 * real_pixels.std(0).mean()
        assert (generated[:, :, [0, 1, -2, -1]] == 255).mean() > 0.995
        areas.append((generated < 230).mean())
    assert areas == sorted(areas)


@pytest.mark.parametrize("name", ["trousers", "trousers-diffusion"])
def test_seed_preserves_shade_across_fits(name):
    pairs = fitgan.load(name).vary([Condition("skinny"), Condition("loose")], n=48).astype(float)
    shades = np.nanmean(np.where(pairs < 230, pairs, np.nan), (2, 3, 4))
    assert np.corrcoef(shades.T)[0, 1] > 0.7


def test_latents_are_independent_of_sample_count():
    domain = DataSpec((256, 192), 1, Vocabulary(("skinny", "loose"), ()), [[1], [1], [0]])
    model = StyleGAN(domain, {"widths": [4] * 6, "critic_widths": []})
    for layer in model.network.synthesis.layers:
        layer.noise_strength.data += 1
    first_five, first_nine, other_seed = (
        model.sample(n, seed=seed).pictures.astype(int) for n, seed in ((5, 0), (9, 0), (5, 1))
    )
    assert (
        np.abs(first_five - first_nine[:5]).mean()
        < 1
        < min(np.abs(first_five - other_seed).mean(), np.abs(first_five[0] - first_five[4]).mean())
    )


def test_diffusers_loads_diffusion_model():
    model = fitgan.load("trousers-diffusion")
    pipeline = DiffusionPipeline.from_pretrained(model.directory)
    assert (pipeline.unet.conv_in.weight == model.unet.conv_in.weight).all()
    assert pipeline.scheduler.config.prediction_type == "sample"


def test_help_does_not_import_numpy_pandas_or_torch():
    script = (
        "import sys, fitgan.cli; fitgan.cli.main(['--help']); assert not {'torch', 'pandas', 'numpy'} & {*sys.modules}"
    )
    assert "refit" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
