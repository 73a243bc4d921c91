"""Photos as phones and editors save them load as a browser shows them."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from fitgan.data.image_io import read_rgb

EXPECTED = np.uint8([[[200, 40, 30], [30, 60, 190]], [[240, 220, 60], [20, 20, 20]]]).repeat(32, 0).repeat(24, 1)


def compute_mean_error(path):
    return np.abs(read_rgb(path).astype(int) - EXPECTED).mean()


def test_heic_is_read(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(EXPECTED)).save(tmp_path / "photo.HEIC", quality=95)
    assert compute_mean_error(tmp_path / "photo.HEIC") < 5


def test_embedded_profile_is_applied(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"_XYZ", 1).replace(b"gXYZ", b"rXYZ", 1).replace(b"_XYZ", b"gXYZ", 1)
    Image.fromarray(EXPECTED[..., [1, 0, 2]]).save(tmp_path / "photo.png", icc_profile=swapped)
    assert compute_mean_error(tmp_path / "photo.png") < 2


@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0not a TIFF header"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_corrupt_exif_is_ignored(exif, tmp_path):
    Image.fromarray(EXPECTED).save(tmp_path / "photo.jpg", quality=95, exif=exif)
    assert compute_mean_error(tmp_path / "photo.jpg") < 5
