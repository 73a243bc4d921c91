"""Seeded property tests: the label of a real garment does not depend on how it was photographed."""

from functools import cache

import numpy as np
import pytest

from fitgan.benchmarks.photo_labels import (
    PERTURBATIONS,
    make_refit_reader,
    make_tape_reader,
    measure_stability,
)
from fitgan.data.builtin import PHOTO_DIRECTORY, PHOTO_SETS
from fitgan.data.catalog import open_catalog
from fitgan.data.tape import measure
from fitgan.labels import FITS

MIN_AGREEMENT = {"margin": 0.95, "size": 0.95, "backdrop": 0.95, "tilt": 0.9}


@cache
def sample_cutouts(name, count):
    catalog = open_catalog(name)
    return [catalog.read_rgba(index) for index in np.random.default_rng(0).permutation(len(catalog))[:count].tolist()]


@pytest.mark.parametrize("name", PHOTO_SETS)
def test_photo_set_has_every_fit_and_no_dominant_class(name):
    rows = open_catalog(name).rows
    assert set(rows["fit"]) == set(FITS)
    assert max(rows[attribute].value_counts(normalize=True).max() for attribute in ("fit", "shape")) <= 0.6


def test_photo_sets_are_within_size_limit():
    assert sum(path.stat().st_size for path in PHOTO_DIRECTORY.iterdir()) <= 15e6


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_measured_labels_are_stable(perturbation):
    cutouts = [cutout for name in PHOTO_SETS for cutout in sample_cutouts(name, 14)]
    assert min(measure_stability(make_tape_reader(None), cutouts, perturbation)) >= MIN_AGREEMENT[perturbation]


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_refit_labels_are_stable(perturbation):
    predict_labels = make_refit_reader("trousers")
    cutouts = sample_cutouts("photo-trousers", 20)
    assert measure_stability(predict_labels, cutouts, perturbation)[0] >= MIN_AGREEMENT[perturbation]


def test_legs_apart_are_measured_across_the_leg():
    cutouts = np.pad(np.stack(sample_cutouts("photo-trousers", 20)), ((0, 0), (0, 0), (64, 64), (0, 0)))
    sheared = cutouts.copy()
    for row in range(100, 256):  # shear each leg outwards, which keeps its horizontal width
        shift = round(0.2 * (row - 100))
        sheared[:, row] = 0
        sheared[:, row, : 160 - shift] = cutouts[:, row, shift:160]
        sheared[:, row, 160 + shift :] = cutouts[:, row, 160 : 320 - shift]
    before, after = (measure(images, "trousers", is_packshot=True) for images in (cutouts, sheared))
    assert after["problem"].isna().all()
    assert (after["knee"] < before["knee"]).all()  # across the leg, a sheared leg is narrower


def test_thumbnails_keep_their_fit_under_a_margin():
    catalog = open_catalog("trousers", where=["split=test"])
    predict_labels = make_refit_reader("trousers")
    thumbnails = [catalog.original(index) for index in range(60)]
    fits = [predict_labels(image)[0] for image in thumbnails]
    padded_fits = [
        predict_labels(np.pad(image, ((3, 3), (3, 5), (0, 0)), constant_values=255))[0] for image in thumbnails
    ]
    assert padded_fits == fits and (catalog.rows["fit"][:60] == fits).mean() > 0.75
