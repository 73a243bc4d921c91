"""`label --by CLASSIFIER` leaves an image unlabeled if it is out of distribution or the confidence is low."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fitgan
from fitgan.data.catalog import open_catalog
from fitgan.data.render.garment import Garment
from fitgan.data.render.studio import render, write_catalog
from fitgan.errors import InputError
from fitgan.evaluation.classifier import load_classifier, load_or_train_classifier, train_classifier
from fitgan.labels import UNKNOWN
from fitgan.nn.weights import read_tensors, write_tensors

FITS = ["bodycon", "oversized"]


@pytest.fixture(scope="module")
def catalog_path(tmp_path_factory):
    jeans = [Garment("jeans", FITS[seed % 2], hue=47 * seed % 360, seed=seed) for seed in range(40)]
    return write_catalog(tmp_path_factory.mktemp("two-fits") / "shop", jeans, (32, 32))


@pytest.fixture(scope="module")
def classifier(catalog_path):
    return load_or_train_classifier(open_catalog(catalog_path), (32, 32))


def test_only_in_distribution_images_are_labeled(classifier, tmp_path):
    jeans = [
        render(Garment("jeans", FITS[seed % 2], hue=83 * seed % 360, seed=100 + seed), (32, 32)) for seed in range(20)
    ]
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    outliers = [noise, np.full_like(noise, 128), jeans[0][::-1], render(Garment("dress"), (32, 32))]
    (tmp_path / "new").mkdir()
    for index, image in enumerate(jeans + outliers):
        Image.fromarray(image).save(tmp_path / "new" / f"{index:02}.png")
    classifier.save(tmp_path / "classifier")
    fitgan.label(tmp_path / "new", out=tmp_path / "labels.csv", by=tmp_path / "classifier")
    table = pd.read_csv(tmp_path / "labels.csv")
    assert (table["fit"][:20] == FITS * 10).sum() >= 18
    assert table[["fit", "shape"]][20:].isna().all(axis=None)
    assert table["label_problem"][20:].str.contains("unlike").all()


def test_classifier_trained_on_random_labels_abstains(catalog_path):
    catalog = open_catalog(catalog_path)
    catalog.labels = np.stack([np.random.default_rng(0).permutation(40) % 2, catalog.labels[:, 1]], 1)
    labels, is_novel = train_classifier(catalog, (32, 32), stages=[0]).propose_labels(catalog.pictures((32, 32)))
    assert (labels[:, 0] == UNKNOWN).all() and is_novel.mean() < 0.1


def test_cached_classifier_uses_current_catalog_name(catalog_path, classifier, tmp_path):
    copied_catalog = open_catalog(shutil.copytree(catalog_path, tmp_path / "other-name"))
    assert (
        load_or_train_classifier(copied_catalog, (32, 32)).metadata["catalogue"] == "other-name"
        and classifier.metadata["catalogue"] == "shop"
    )


def test_format_2_classifier_predicts_but_does_not_propose_labels(catalog_path, classifier, tmp_path):
    classifier.save(tmp_path)
    tensors, metadata = read_tensors(tmp_path / "classifier.safetensors")
    tensors = {name: value for name, value in tensors.items() if not name.startswith(("novelty", "min_confidence"))}
    write_tensors(tmp_path / "classifier.safetensors", tensors, metadata | {"recipe": 2})
    images = open_catalog(catalog_path).pictures((32, 32))[:4]
    legacy_classifier = load_classifier(tmp_path)
    assert (legacy_classifier.predict(images) == classifier.predict(images)).all() and legacy_classifier.predict(
        images[:0]
    ).shape == (0, 2)
    with pytest.raises(InputError, match="fitgan evaluate"):
        legacy_classifier.propose_labels(images)
