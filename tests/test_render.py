import json
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from fitgan.data.builtin import BUILTINS
from fitgan.data.catalog import open_catalog
from fitgan.data.render.garment import Garment, from_rows, sample_garments, to_rows
from fitgan.data.render.studio import RENDERER_VERSION, render, render_with_mask, write_catalog
from fitgan.errors import InputError
from fitgan.labels import FITS, SHAPES
from fitgan.storage import ASSETS

parametrize_views = pytest.mark.parametrize(("category", "on_model"), list(product(("dress", "jeans"), (False, True))))


@parametrize_views
def test_fit_and_shape_change_only_garment_pixels(category, on_model):
    for garment in sample_garments(category, 3, on_model=on_model, seed=4):
        reference, reference_mask = render_with_mask(garment, (64, 48))
        for shape in SHAPES:
            variants = [
                render_with_mask(replace(garment, shape=shape, fit=fit), (64, 48)) for fit in (0, 1, 1.5, 2, 3, 4)
            ]
            assert (np.diff([mask.sum() for _, mask in variants]) > 0).all()
            for image, mask in variants:
                assert (image == reference)[(mask == 0) & (reference_mask == 0)].all()
                assert np.abs(image[mask > 0.99].mean(0) - reference[reference_mask > 0.99].mean(0)).max() < 12


@parametrize_views
def test_garment_has_contrast_and_is_not_cropped(category, on_model):
    for garment in sample_garments(category, 150, on_model=on_model, seed=5):
        image, mask = render_with_mask(garment, (64, 48))
        assert np.abs(image[mask > 0.99].astype(int) - image[0, 0]).max(axis=1).min() > 12
        assert max(mask[[0, -1]].max(), mask[:, [0, -1]].max()) < 0.05


@parametrize_views
def test_low_resolution_matches_downsampled_render(category, on_model):
    for garment in sample_garments(category, 4, on_model=on_model):
        reduced = render(garment, (256, 192)).reshape(64, 4, 48, 4, 3).mean(axis=(1, 3))
        assert np.abs(reduced - render(garment, (64, 48))).mean() < 3


def test_renderer_version_matches_reference_means():
    """Cache keys include VERSION. After an intentional change to the images, increment it and record the new means."""
    datasets = [make_dataset() for name, make_dataset in BUILTINS.items() if name.startswith("rendered")]
    means = [np.mean([dataset.get_image(index, (64, 48)) for index in range(20)]) for dataset in datasets]
    assert (RENDERER_VERSION, means) == ("1", pytest.approx([203.041, 216.103, 212.934, 216.35], abs=0.005))


@pytest.mark.parametrize("category", ["dress", "jeans"])
def test_attributes_are_independent_unless_entangled(category):
    def compute_correlations(**options):
        rows = to_rows(sample_garments(category, 3000, **options))
        return rows.assign(fit=rows["fit"].map(FITS.index)).corr(numeric_only=True)

    independent = compute_correlations()
    entangled = compute_correlations(entanglement=0.7)["fit"]
    assert np.abs(independent - np.eye(len(independent))).max(axis=None) < 0.07
    assert (entangled.filter(["lightness", "sleeve"]) > 0.6).all() and abs(entangled["length"]) < 0.07


def test_imbalance_is_the_ratio_of_commonest_to_rarest():
    rows = to_rows(sample_garments("dress", 3000, imbalance=10))
    for counts in (rows["fit"].value_counts(), rows["shape"].value_counts()):
        assert counts.max() / counts.min() == pytest.approx(10, rel=0.05)


def test_label_noise_preserves_true_labels(tmp_path):
    garments = sample_garments("dress", 50)
    catalog = open_catalog(write_catalog(tmp_path / "shop", garments, (64, 48), label_noise=0.2))
    for attribute in ("fit", "shape"):
        assert (catalog.rows[attribute] != catalog.rows[f"true_{attribute}"]).sum() == 10
    assert from_rows(catalog.rows) == garments
    assert (catalog.original(3) == render(garments[3], (64, 48))).all()
    with pytest.raises(InputError, match="already holds"):
        write_catalog(tmp_path / "shop", garments)


@pytest.mark.parametrize("name", ["rendered-dresses", "rendered-jeans-on-model"])
def test_filtered_rows_reconstruct_garments(name):
    catalog = open_catalog(name, where=["fit=loose", "shape=cocoon"])
    assert len(catalog) == 200
    assert (render(from_rows(catalog.rows)[5]) == catalog.original(5)).all()


@pytest.mark.parametrize("name", ["trousers", "dresses", "rendered-dresses"])
def test_built_in_sets_keep_the_fingerprint_of_their_bundled_model(name):
    """A stored run resumes only on the images, labels and split that it started with."""
    record = json.loads((ASSETS / "models" / name / "model.json").read_text())
    assert open_catalog(name).fingerprint == record["domain"]["fingerprint"]


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda _: Garment(fit=4.5),
        lambda _: Garment(fit=float("nan")),
        lambda _: Garment("shirt"),
        lambda _: Garment(lightness=128),
        lambda _: sample_garments("dress", 0),
        lambda _: from_rows(pd.DataFrame({"fit": ["loose"]})),
        lambda output_directory: write_catalog(output_directory, [Garment()], (50_000, 48)),
        lambda output_directory: write_catalog(output_directory, [Garment(fit=1.5)]),
        lambda output_directory: write_catalog(output_directory, [Garment(), Garment("jeans")]),
        lambda output_directory: write_catalog(output_directory, [Garment()], label_noise=10),
    ],
)
def test_invalid_input_raises_and_writes_nothing(invalid_call, tmp_path):
    with pytest.raises(InputError):
        invalid_call(tmp_path / "out")
    assert not any(tmp_path.iterdir())
