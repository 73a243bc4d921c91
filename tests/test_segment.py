import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import fitgan
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.data.segmentation import export, masks
from fitgan.data.segmentation.explicit import read_mask
from fitgan.data.segmentation.masks import flatten_to_rgb, segment_image
from fitgan.data.segmentation.pose import estimate_tilt, resize_array
from fitgan.errors import InputError

CATEGORIES = {"photo-trousers": "trousers", "photo-dresses": "dress", "photo-tops": "top"}


def compute_iou(actual, expected):
    return ((actual > 0.5) & (expected > 0.5)).sum() / ((actual > 0.5) | (expected > 0.5)).sum()


def load_cutout(name="photo-trousers", index=0):
    return open_catalog(name).read_rgba(index)


def make_photo(cutout, degrees=0):
    """Return `cutout` on a tiled floor, off center, and its mask."""
    garment = Image.fromarray(np.pad(cutout, ((30, 50), (60, 20), (0, 0)))).rotate(degrees, Image.BICUBIC, expand=True)
    tiles = np.random.default_rng(0).integers(-25, 25, (9, 7, 1)) + np.array([170, 140, 100])
    floor = Image.fromarray(tiles.astype(np.uint8)).resize(garment.size, Image.NEAREST).convert("RGBA")
    return np.array(Image.alpha_composite(floor, garment).convert("RGB")), np.asarray(garment)[..., 3] / np.float32(255)


@pytest.fixture
def photo_directory(tmp_path):
    """One photo of each category, one of them on its side, and one of an empty floor."""
    (directory := tmp_path / "photos").mkdir()
    for (name, category), degrees in zip(CATEGORIES.items(), (100, -12, 0), strict=True):
        Image.fromarray(make_photo(load_cutout(name), degrees)[0]).save(directory / f"{category}.jpg", quality=92)
    Image.fromarray(make_photo(np.zeros((256, 192, 4), np.uint8))[0]).save(directory / "floor.jpg")
    file_names = [f"{stem}.jpg" for stem in (*CATEGORIES.values(), "floor")]
    table = pd.DataFrame({"file_name": file_names, "fit": ["loose", "skinny", None, None], "group": list("abcd")})
    table.to_csv(directory / "metadata.csv", index=False)
    return directory


@pytest.mark.parametrize("degrees", [0, 90, 195])
def test_segmenter_finds_mask_category_and_rotation(degrees):
    photo, expected = make_photo(load_cutout(), degrees)
    result = segment_image(photo)
    assert compute_iou(result.mask, expected) > 0.94
    assert (result.source, result.category, result.worn, result.problem) == ("segmenter", "trousers", False, "")
    assert result.quarter_turns == round(-degrees / 90) % 4


def test_mask_sources_have_a_fixed_precedence():
    cutout = load_cutout()
    user_mask = np.pad(np.ones((40, 20), np.float32), ((12, 12), (14, 14)))
    assert compute_iou(segment_image(cutout, user_mask).mask, resize_array(user_mask, (256, 192))) == 1
    assert segment_image(cutout).source == "alpha"
    on_green = Image.alpha_composite(Image.new("RGBA", (192, 256), "lime"), Image.fromarray(cutout))
    assert segment_image(np.array(on_green), is_packshot=True).source == "backdrop"


def test_white_garment_is_masked_by_alpha():
    cutout = load_cutout()
    cutout[..., :3] = 255
    assert compute_iou(segment_image(cutout).mask, cutout[..., 3] / 255) == 1


def test_padding_is_not_a_mask():
    photo, expected = make_photo(load_cutout())
    opaque = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    padded = np.pad(opaque, ((0, 0), (40, 40), (0, 0)))
    for pixels in (padded, flatten_to_rgb(padded)):
        assert compute_iou(segment_image(pixels).mask[:, 40:-40], expected) > 0.9


def test_cache_skips_inference_and_recovers_from_truncation(tmp_path, monkeypatch):
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path))
    photo = make_photo(load_cutout())[0]
    expected = segment_image(photo).mask
    (entry,) = tmp_path.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:200])
    assert (segment_image(photo).mask == expected).all()
    monkeypatch.setattr(masks, "analyze_image", None)
    assert (segment_image(photo).mask == expected).all()


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3), (40, 40, 1), (200, 150, 4), (900, 9, 3)])
def test_images_without_a_garment_are_rejected(shape):
    for pixels in (np.zeros(shape, np.uint8), np.random.default_rng(0).integers(250, 256, shape, np.uint8)):
        assert segment_image(pixels).problem


def test_invalid_masks_are_refused(tmp_path):
    for name, values in {"one value": np.zeros((8, 8)), "two-valued": np.arange(256).reshape(16, 16)}.items():
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / "mask.png")
        with pytest.raises(InputError, match=name):
            read_mask(tmp_path / "mask.png")
    with pytest.raises(InputError, match="aspect ratio"):
        segment_image(load_cutout(), np.ones((192, 256), np.float32))


def test_segment_writes_upright_packshots_with_labels(photo_directory, tmp_path, capsys):
    output_directory = tmp_path / "out"
    mask_directory = tmp_path / "masks"
    assert (
        main(
            ["segment", str(photo_directory), "--out", str(output_directory), "--masks", str(mask_directory), "--json"]
        )
        == 0
    )
    assert [row["file_name"] for row in json.loads(capsys.readouterr().out)["rejected"]] == ["floor.jpg"]
    assert pd.read_csv(output_directory / "rejected.csv")["reason"].tolist() == ["no garment was found"]
    catalog = open_catalog(output_directory)
    assert catalog.rows[["file_name", "category", "fit", "group"]].fillna("").to_numpy().tolist() == [
        ["trousers.png", "trousers", "loose", "a"],
        ["dress.png", "dress", "skinny", "b"],
        ["top.png", "top", "", "c"],
    ]
    for index, (name, category) in enumerate(CATEGORIES.items()):
        packshot = catalog.read_rgba(index)
        alpha = resize_array(packshot[..., 3] / np.float32(255), (256, 192))
        assert compute_iou(alpha, load_cutout(name)[..., 3] / 255) > 0.9 and abs(estimate_tilt(alpha)) < 1.5
        assert (packshot[packshot[..., 3] == 0] == [255, 255, 255, 0]).all()
        with (
            Image.open(mask_directory / f"{category}.png") as mask,
            Image.open(photo_directory / f"{category}.jpg") as photo,
        ):
            assert mask.size == photo.size


def test_segment_resumes_and_uses_an_edited_mask(photo_directory, tmp_path, monkeypatch):
    options = {"out": photo_directory / "packshots", "masks": photo_directory / "corrections"}
    segment_row = export.segment_row
    segmented_indices = []

    def interrupt_third_photo(catalog, index, **keywords):
        if index == 2:
            raise KeyboardInterrupt
        return segment_row(catalog, index, **keywords)

    def record_photo(catalog, index, **keywords):
        segmented_indices.append(index)
        return segment_row(catalog, index, **keywords)

    monkeypatch.setattr(export, "segment_row", interrupt_third_photo)
    with pytest.raises(KeyboardInterrupt):
        fitgan.segment(photo_directory, **options)
    monkeypatch.setattr(export, "segment_row", record_photo)
    assert fitgan.segment(photo_directory, **options).kept == 3 and sorted(segmented_indices) == [2, 3]

    mask = Image.open(options["masks"] / "floor.png").copy()
    ImageDraw.Draw(mask).polygon([(100, 40), (160, 40), (200, 280), (60, 280)], 255)
    mask.save(options["masks"] / "floor.png")
    result = fitgan.segment(photo_directory, **options)
    assert (result.kept, result.rejected, segmented_indices[2:]) == (4, [], [3])
    assert Image.open(options["masks"] / "floor.png").tobytes() == mask.tobytes()


def test_segment_does_not_replace_user_files(photo_directory, tmp_path):
    with pytest.raises(InputError, match="already holds"):
        fitgan.segment(photo_directory, out=photo_directory)
    fitgan.segment(photo_directory, out=tmp_path / "out")
    edited = (tmp_path / "out/metadata.csv").read_text().replace("loose", "oversized")
    (tmp_path / "out/metadata.csv").write_text(edited)
    with pytest.raises(InputError, match="edited"):
        fitgan.segment(photo_directory, out=tmp_path / "out")
    assert (tmp_path / "out/metadata.csv").read_text() == edited


def test_label_reads_photos_and_a_mask_column(photo_directory, tmp_path):
    (photo_directory / "metadata.csv").unlink()
    assert fitgan.label(photo_directory, out=tmp_path / "first.csv").abstained == {"no garment was found": 1}
    mask = make_photo(load_cutout())[1]
    Image.fromarray(mask > 0.5).save(tmp_path / "outline.png")
    shutil.copy(photo_directory / "floor.jpg", tmp_path)
    (tmp_path / "table.csv").write_text("file_name,mask,category,view\nfloor.jpg,outline.png,trousers,packshot\n")
    assert fitgan.label(tmp_path / "table.csv", out=tmp_path / "second.csv").proposed["fit"] == {
        open_catalog("photo-trousers").rows["fit"][0]: 1
    }


def test_inspect_suggests_segmentation_for_photos_only(photo_directory):
    assert "fitgan segment" in str(fitgan.inspect(photo_directory))
    assert "fitgan segment" not in " ".join(fitgan.inspect("photo-trousers").to_json()["notes"])
