import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fitgan.benchmarks.tape import compute_measurement_accuracy
from fitgan.data.render.garment import Garment, sample_garments, to_rows
from fitgan.data.render.studio import render, render_with_mask
from fitgan.data.segmentation.silhouette import compute_silhouette, estimate_background_color, has_plain_background
from fitgan.data.tape import measure, overlay
from fitgan.errors import InputError

DRESS = Garment(shape="fitted", sleeve=40, hue=10, length=0.5)
JEANS = Garment("jeans", shape="tapered")
parametrize_garments = pytest.mark.parametrize("garment", [DRESS, JEANS], ids=["dress", "jeans"])


def measure_image(image, category=None):
    return measure(image[None], category).iloc[0]


def render_on_background(garment, color):
    image, mask = render_with_mask(garment, (128, 96))
    return (image + (1 - mask[..., None]) * (np.array(color) - 255)).round().clip(0, 255).astype(np.uint8)


def apply_jpeg_compression(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("category", ["dress", "jeans"])
def test_measurements_match_renderer_parameters(category):
    garments = sample_garments(category, 1200, seed=2)
    images, masks = map(np.stack, zip(*(render_with_mask(garment, (64, 48)) for garment in garments), strict=True))
    assert (np.abs(compute_silhouette(images) - masks).sum(axis=(1, 2)) < 0.06 * masks.sum(axis=(1, 2))).all()
    scores = compute_measurement_accuracy(to_rows(garments), measure(images))
    assert scores["measured"] > 0.99 and scores["fit_spearman"] >= 0.9 and scores["shape_named"] >= 0.9
    assert min(value for name, value in scores.items() if name.endswith("spearman")) >= 0.8
    shuffled = compute_measurement_accuracy(to_rows(garments[::-1]), measure(images))
    assert shuffled["fit_spearman"] < 0.2 and shuffled["shape_named"] < 0.25


@parametrize_garments
@pytest.mark.parametrize("color", [(0, 0, 0), (228, 228, 232), (30, 200, 60)])
def test_measurements_are_invariant_to_background_color(garment, color):
    image = render_on_background(garment, color)
    actual = measure_image(image)
    expected = measure_image(render(garment, (128, 96)))
    assert estimate_background_color(image[None]).tolist() == [list(color)]
    assert actual["shape"] == garment.shape
    assert actual[["ease", "lightness"]].tolist() == pytest.approx(expected[["ease", "lightness"]].tolist(), rel=0.03)


@parametrize_garments
def test_measurements_are_robust_to_size_margins_mirroring_and_noise(garment):
    image = render(garment, (128, 96))
    noisy = (image + np.random.default_rng(0).normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)
    off_center = np.pad(image, ((3, 30), (61, 4), (0, 0)), constant_values=255)
    resized_images = [render(garment, size) for size in [(32, 32), (64, 48), (900, 700)]]
    for variant in (*resized_images, noisy, off_center, apply_jpeg_compression(image), image[:, ::-1], image[..., 1:2]):
        assert measure_image(variant)["shape"] == garment.shape
        assert measure_image(variant)["ease"] == pytest.approx(measure_image(image)["ease"], rel=0.06)


@parametrize_garments
def test_ease_is_monotonic_in_fractional_fit(garment):
    images = np.stack([render(replace(garment, fit=level / 4), (64, 48)) for level in range(17)])
    assert measure(images)["ease"].is_monotonic_increasing


def test_widths_match_rendered_dimensions():
    actual = measure_image(render(Garment("jeans", fit="bodycon", rise=30, length=1)))
    assert (118 * actual[["length", "rise", "knee"]]).tolist() == pytest.approx([103, 30, 10.6], rel=0.06)


def test_rejected_images_report_a_reason():
    white = np.full((64, 48, 3), 255, np.uint8)
    dress = render(DRESS, (64, 48))
    noise = np.random.default_rng(0).integers(0, 200, white.shape, dtype=np.uint8)
    cases = {
        "not plain": noise,
        "nothing": white,
        "rectangle": np.pad(noise[8:-8, 8:-8], ((8, 8), (8, 8), (0, 0)), constant_values=255),
        "head": render(replace(DRESS, on_model=True), (64, 48)),
        "out of the frame": dress[:44],
        "20 pixels": render(DRESS, (20, 20)),
        "too wide": np.rot90(render(JEANS, (64, 48))),
    }
    assert not has_plain_background(noise[None])[0]
    for reason, image in cases.items():
        actual = measure_image(image)
        assert reason in actual["problem"] and actual.drop("problem").isna().all()
        assert overlay(image).height > 300


def test_batched_and_single_measurements_are_equal():
    images = np.stack([render(garment, (64, 48)) for garment in (JEANS, replace(DRESS, on_model=True), DRESS)])
    table = measure(images)
    pd.testing.assert_frame_equal(table, pd.concat([measure(image[None]) for image in images], ignore_index=True))
    assert table["category"].fillna("").tolist() == ["trousers", "", "dress"]
    assert measure(images[:0]).dtypes.equals(table.dtypes)
    assert measure(images[..., :1])["hue"].isna().all()


def test_invalid_arrays_and_categories_raise():
    images = render(DRESS, (64, 48))[None]
    for invalid_array in (images / 255, images[0], images.transpose(0, 3, 1, 2)):
        with pytest.raises(InputError, match="uint8"):
            measure(invalid_array)
    with pytest.raises(InputError, match="Known: dress, trousers"):
        measure(images, "shirt")
