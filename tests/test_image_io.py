"""Decoding and letterboxing."""

import io

import numpy as np
import pytest
from PIL import Image

from fitgan.data.image_io import compute_letterbox_region, letterbox_image, probe_image, read_letterboxed, read_rgb
from fitgan.errors import InputError

PIXELS = np.full((90, 60, 3), 255, np.uint8)
PIXELS[10:50, 10:30] = 100
IMAGE = Image.fromarray(PIXELS)
CUTOUT = Image.fromarray(np.dstack([PIXELS % 255, (PIXELS[..., 0] < 255) * np.uint8(255)]))


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", IMAGE.convert("L")),
        ("palette.gif", IMAGE.quantize()),
        ("alpha.png", CUTOUT),
        ("alpha.webp", CUTOUT),
        ("grey-alpha.png", CUTOUT.convert("LA")),
        ("palette-alpha.png", CUTOUT.quantize()),
        ("cmyk.jpg", IMAGE.convert("CMYK")),
        ("deep.png", Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257)),
        ("float.tif", Image.fromarray(PIXELS[..., 0].astype(np.float32) / 255)),
    ],
)
def test_every_mode_decodes_to_expected_rgb(tmp_path, name, image):
    image.save(tmp_path / name)
    assert compute_mean_error(read_rgb(tmp_path / name), PIXELS) < 1.5
    assert (
        compute_mean_error(read_letterboxed(tmp_path / name, (32, 32), 3), letterbox_image(PIXELS, (32, 32), 3)) < 1.5
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(
    ("orientation", "inverse_transpose"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (7, "TRANSVERSE")],
)
def test_exif_orientation(tmp_path, suffix, orientation, inverse_transpose):
    exif = Image.Exif()
    path = tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    IMAGE.transpose(Image.Transpose[inverse_transpose]).save(path, exif=exif)
    assert compute_mean_error(read_rgb(path), PIXELS) < 1.5
    assert compute_mean_error(read_letterboxed(path, (20, 24), 1), letterbox_image(PIXELS, (20, 24), 1)) < 2
    assert probe_image(path)[2:4] == (90, 60)


def test_letterbox_preserves_aspect_ratio():
    for source, size in np.random.default_rng(0).integers(1, 200, (100, 2, 2)).tolist():
        top, left, height, width = compute_letterbox_region(source, size)
        scale = min(size[0] / source[0], size[1] / source[1])
        assert abs(height - source[0] * scale) < 1 and abs(width - source[1] * scale) < 1
        assert abs(2 * top + height - size[0]) <= 1 and abs(2 * left + width - size[1]) <= 1
        assert (letterbox_image(np.full((*source, 3), (9, 80, 200), np.uint8), size, 3) == (9, 80, 200)).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_probe_and_decode_agree_on_corrupt_jpegs(tmp_path, options):
    rng = np.random.default_rng(0)
    path = tmp_path / "a.jpg"
    outcomes = set()
    Image.fromarray(rng.integers(0, 256, (48, 40, 3), np.uint8)).save(buffer := io.BytesIO(), "JPEG", **options)
    for trial in range(300):
        data = bytearray(buffer.getvalue())
        data[rng.integers(len(data))] = rng.choice([255, rng.integers(256)])
        path.write_bytes(data[: rng.integers(len(data))] if trial % 5 == 0 else data)
        try:
            is_readable = read_letterboxed(path, (16, 16), 3) is not None
        except InputError:
            is_readable = False
        assert is_readable == (not probe_image(path).problem)
        outcomes.add(is_readable)
    assert outcomes == {True, False}


def test_pixel_limit_is_checked_from_header(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png.*limit of 80,000,000 pixels"):
        read_rgb(tmp_path / "huge.png")
