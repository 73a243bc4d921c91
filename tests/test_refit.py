import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms
from scipy import ndimage

import fitgan
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.data.render.garment import Garment
from fitgan.data.render.studio import render, render_with_mask
from fitgan.data.segmentation.matting import dilate_mask
from fitgan.data.segmentation.result import Segmentation
from fitgan.data.segmentation.silhouette import compute_silhouette
from fitgan.errors import InputError
from fitgan.latent.framing import UnusablePhotoError
from fitgan.latent.refit import AUTO_MODELS, Refitter, load_refitter

DRESS = Garment(fit="regular", shape="flared", print="stripes", sleeve=20.0, belt=True, length=0.5)


def compute_iou(first_image, second_image):
    first, second = compute_silhouette(np.stack([first_image, second_image])) > 0.5
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def refitter():
    return Refitter(fitgan.load("rendered-dresses"))


@pytest.fixture(scope="module")
def test_split():
    return open_catalog("trousers", where=["split=test"])


@pytest.mark.parametrize("fit", ["bodycon", "oversized"])
def test_refit_preserves_print_at_high_resolution(fit, refitter):
    photo, expected = (render(garment, (1000, 750)) for garment in (DRESS, replace(DRESS, fit=fit)))
    edited = refitter.fitting(photo).refit(fit)
    assert compute_iou(edited, expected) > 0.87 > compute_iou(photo, expected)
    assert np.corrcoef(edited[:, 375, 0], photo[:, 375, 0])[0, 1] > 0.98  # the stripes down the middle


def test_area_increases_with_fractional_fit_level(refitter):
    photo = render(DRESS)
    fitting = refitter.fitting(photo, own_fit="regular")
    areas = [
        compute_silhouette(fitting.refit(fit)[None]).sum() for fit in ("tighter", "-0.5", "regular", "+0.5", "loose")
    ]
    assert (np.diff(areas) > 0).all() and (fitting.refit("regular") == photo).all()


def test_refit_changes_shape(refitter):
    photo = render(DRESS)
    expected = render(replace(DRESS, shape="tapered"))
    assert compute_iou(refitter.fitting(photo).refit(shape="tapered"), expected) > compute_iou(photo, expected) + 0.08


def test_refit_is_invariant_to_margins_and_background(refitter):
    photo = render(DRESS)
    padded = np.pad(photo, ((30, 150), (200, 60), (0, 0)), constant_values=255).clip(0, 228)
    edited = refitter.fitting(padded, "regular").refit("oversized")
    assert compute_iou(edited[30:-150, 200:-60], refitter.fitting(photo, "regular").refit("oversized")) > 0.88
    assert (edited[:, :120] == 228).all()


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_rotated_photo_gives_the_rotated_edit(quarter_turns, refitter):
    photo = render(DRESS)
    edited = refitter.fitting(np.rot90(photo, quarter_turns).copy(), "regular").refit("oversized")
    assert compute_iou(np.rot90(edited, -quarter_turns), refitter.fitting(photo, "regular").refit("oversized")) > 0.95


@pytest.mark.parametrize("has_mask", [False, True])
def test_refit_on_a_floor_moves_only_the_garment(has_mask, tmp_path):
    packshot, mask = render_with_mask(DRESS)
    floor = np.where(np.indices((256, 192, 1))[1] % 20 < 10, [150, 110, 70], [190, 160, 120])
    photo = (packshot + (1 - mask[..., None]) * (floor - 255)).clip(0, 255).astype(np.uint8)
    Image.fromarray(photo).save(tmp_path / "photo.png")
    Image.fromarray(mask > 0.5).save(tmp_path / "mask.png")
    options = {"mask": [tmp_path / "mask.png"] * has_mask, "own_fit": "regular", "fit": "oversized"}
    fitgan.refit("rendered-dresses", tmp_path / "photo.png", out=tmp_path / "out", **options)
    edited = np.asarray(Image.open(tmp_path / "out/photo.png"))
    changed = (edited != photo).any(2)
    expected_mask = render_with_mask(replace(DRESS, fit="oversized"))[1] > 0.5
    assert changed[expected_mask & (mask == 0)].mean() > 0.6
    is_cloth = edited[..., 2] >= edited[..., 0]  # the floor is brown
    assert not changed[~dilate_mask(is_cloth | (mask > 0.5), 8)].any()


def test_on_model_refit_preserves_head_and_background():
    photo = render(replace(DRESS, on_model=True))
    edited = Refitter(fitgan.load("rendered-dresses-on-model")).fitting(photo).refit("oversized")
    assert (edited[:30] == photo[:30]).all() and (edited[:, :8] == photo[:, :8]).all()
    expected = render(replace(DRESS, on_model=True, fit="oversized"))
    assert compute_iou(edited, expected) > compute_iou(photo, expected) + 0.05


@pytest.mark.parametrize("kind", ["noise", "blank", "jeans"])
def test_refit_rejects_outliers(kind, refitter):
    dress = render(DRESS)
    photos = {
        "noise": np.random.default_rng(0).integers(0, 256, dress.shape, np.uint8),
        "blank": np.full_like(dress, 255),
        "jeans": render(Garment("jeans", "loose", "flared")),
    }
    with pytest.raises(InputError, match=r"unlike|no garment"):
        refitter.fitting(photos[kind])


@pytest.mark.parametrize(("model", "method"), [("trousers", "mix"), ("trousers", "tune"), ("trousers-diffusion", None)])
def test_resynthesis_methods_widen_trousers(model, method, test_split):
    photo = test_split.original(int(np.flatnonzero(test_split.rows["fit"] == "skinny")[0])).repeat(2, 0).repeat(2, 1)
    edited = Refitter(fitgan.load(model), method).fitting(photo, "skinny").refit("oversized")
    assert (
        edited.shape == photo.shape
        and compute_silhouette(edited[None]).sum() > 1.15 * compute_silhouette(photo[None]).sum()
    )


def test_refit_continues_after_errors_and_never_overwrites_inputs(tmp_path, capsys):
    Image.fromarray(render(DRESS)).save(tmp_path / "dress.png")
    (tmp_path / "broken.jpg").write_text("not an image")
    command = ["refit", "rendered-dresses", str(tmp_path / "broken.jpg"), str(tmp_path / "dress.png"), "--fit", "-1"]
    assert main([*command, "--out", str(tmp_path)]) == 2 and "already exists" in capsys.readouterr().err
    assert (np.asarray(Image.open(tmp_path / "dress.png")) == render(DRESS)).all()
    assert main([*command, "--out", str(tmp_path / "out")]) == 2 and "broken.jpg" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["dress.png"]
    with pytest.raises(InputError, match="collide"):
        fitgan.refit("trousers", tmp_path / "dress.png", tmp_path / "DRESS.jpg", out=tmp_path / "new", fit="loose")


def test_predicted_fit_is_accurate_under_padding(refitter):
    catalog = open_catalog("rendered-dresses")
    padded = [np.pad(catalog.original(i), ((40, 70), (10, 50), (0, 0)), constant_values=255) for i in range(30)]
    assert ([refitter.fitting(photo).fit for photo in padded] == catalog.rows["fit"][:30]).mean() >= 0.85


def prepare_session(refitter, photo, mask, own_fit, category="dress", **fields):
    """Skip the segmenter, which other tests cover."""
    segmentation = Segmentation(mask, fields.pop("subject_mask", mask), "mask", category, **fields)
    return refitter.prepare_session(photo, own_fit, None, segmentation)


def measure_marks(image):
    """Return the widths and heights of the red marks that lie wholly on the garment."""
    labels, _ = ndimage.label((image[..., 0] > 150) & (image[..., 2] < 100))
    on_edge = np.unique(labels[dilate_mask(image.min(2) > 200, 3)])
    boxes = [box for label, box in enumerate(ndimage.find_objects(labels), 1) if label not in on_edge]
    return np.array([(columns.stop - columns.start, rows.stop - rows.start) for rows, columns in boxes])


@pytest.fixture(scope="module")
def jeans_refitter():
    return Refitter(fitgan.load("rendered-jeans"))


@pytest.mark.parametrize(("own_fit", "fit"), [("skinny", "oversized"), ("oversized", "skinny")])
def test_dots_keep_their_size(own_fit, fit, refitter):
    photo, mask = render_with_mask(Garment(fit=own_fit), (512, 384))
    rows, columns = np.indices(mask.shape)
    photo[(np.hypot(rows % 23 - 11, columns % 23 - 11) < 6) & (mask == 1)] = 220, 30, 30
    before = measure_marks(photo)
    after = measure_marks(prepare_session(refitter, photo, mask, own_fit).refit(fit))
    assert (np.abs(after - 11).max(1) <= 1).mean() > 0.85
    assert len(after) > 1.3 * len(before) if fit == "oversized" else len(before) > 1.3 * len(after)


def test_logo_keeps_its_shape(refitter):
    photo, mask = render_with_mask(Garment(fit="regular"), (512, 384))
    cv2.circle(photo, (205, 200), 24, (220, 30, 30), 6)
    edited = prepare_session(refitter, photo, mask, "regular").refit("oversized")
    assert np.abs(measure_marks(edited) - measure_marks(photo)).max() <= 2


def test_trouser_legs_widen_below_a_fixed_waist(jeans_refitter):
    photo, mask = render_with_mask(Garment("jeans", "skinny"))
    session = prepare_session(jeans_refitter, photo, mask, "skinny", "trousers")
    widths = np.array(
        [compute_silhouette(session.refit(fit)[None])[0].sum(1) for fit in ("skinny", "regular", "loose", "oversized")]
    )
    waist_row = np.flatnonzero(widths[0] > 20)[0] + 5
    assert np.ptp(widths[:, waist_row]) < 1.5 and (widths[1:, 180] > 1.08 * widths[:-1, 180]).all()


def test_oversized_top_is_longer_with_lower_shoulders(refitter):
    photo, mask = render_with_mask(Garment(fit="loose", sleeve=22.0, length=0))
    photo[150:] = 255
    mask[150:] = 0
    edited = compute_silhouette(prepare_session(refitter, photo, mask, "skinny", "top").refit("oversized")[None])[0]
    assert edited[:, 96].sum() > 1.04 * mask[:, 96].sum()
    cuff_rows = [
        np.flatnonzero(values[:, np.flatnonzero(values.max(0) > 0.5)[2]] > 0.5).mean() for values in (mask, edited)
    ]
    assert cuff_rows[1] > cuff_rows[0] + 5


def test_tighter_garment_uncovers_the_floor_pattern(refitter):
    packshot, mask = render_with_mask(Garment(fit="loose"))
    floor = np.where(np.indices((256, 192, 1))[0] % 14 < 7, [150, 110, 70], [200, 170, 130])
    photo = (packshot + (1 - mask[..., None]) * (floor - 255)).clip(0, 255).astype(np.uint8)
    edited = prepare_session(refitter, photo, mask, "loose").refit("skinny")
    is_uncovered = (mask == 1) & ~dilate_mask(edited[..., 2] > edited[..., 0], 2)
    assert is_uncovered.sum() > 0.12 * mask.sum() and np.abs(edited - floor)[is_uncovered].mean() < 8


def test_background_that_cannot_be_continued_is_refused(refitter):
    packshot, mask = render_with_mask(Garment(fit="oversized"))
    blocks = np.random.default_rng(0).integers(0, 256, (32, 24, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    session = prepare_session(refitter, np.where(mask[..., None] > 0.5, packshot, blocks), mask, "oversized")
    with pytest.raises(UnusablePhotoError, match="plainer background"):
        session.refit("skinny")


def test_wearer_keeps_skin_pixels_and_limits_tightening(jeans_refitter):
    photo, mask = render_with_mask(Garment("jeans", "bodycon", "body-hugging"))
    seam = int(np.flatnonzero(mask[100] > 0.5)[-1])
    hand = cv2.circle(np.zeros_like(mask), (seam + 3, 100), 8, 1, -1)
    photo[hand > 0] = 200, 140, 110
    fields = {"worn": True, "subject_mask": np.maximum(mask, hand), "body_mask": hand}
    session = prepare_session(jeans_refitter, photo, mask * (1 - hand), "regular", "trousers", **fields)
    edited = session.refit("oversized")
    is_hand = ~dilate_mask(hand == 0, 1)
    assert (edited[is_hand] == photo[is_hand]).all() and compute_silhouette(edited[None]).sum() > 1.15 * mask.sum()
    assert compute_silhouette(session.refit("bodycon")[None]).sum() > 0.88 * mask.sum()


def test_refit_keeps_file_properties_and_reports_each_photo(tmp_path, capsys):
    photo, mask = (values[:, 30:-30] for values in render_with_mask(DRESS))
    cutout = np.dstack([photo, np.rint(255 * mask).astype(np.uint8)])
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    (tmp_path / "photos").mkdir()
    Image.fromarray(cutout).save(tmp_path / "photos/dress.png", icc_profile=profile, dpi=(300, 300))
    command = ["refit", "rendered-dresses", str(tmp_path / "photos"), "--out", str(tmp_path / "out"), "--json"]
    assert main([*command, "--fit", "oversized", "--sheet"]) == 0
    output = json.loads(capsys.readouterr().out)
    expected = {"status": "refitted", "category": "dress", "fit_before": "regular", "fit_after": "oversized"}
    assert output["photos"][0].items() >= expected.items() and (tmp_path / "out" / output["sheet"]).exists()
    with Image.open(tmp_path / "out/dress.png") as image:
        alpha = np.asarray(image)[..., 3]
        assert image.info["icc_profile"] == profile and round(image.info["dpi"][0]) == 300
    assert alpha.shape[0] == 256 and alpha.shape[1] > 132 and not alpha[:, [0, -1]].any()
    assert np.allclose(alpha.sum(0) @ np.arange(alpha.shape[1]) / alpha.sum(), (alpha.shape[1] - 1) / 2, atol=1)
    Image.new("RGB", (90, 90), "white").save(tmp_path / "photos/blank.png")
    assert main([*command, "--fit", "regular"]) == 2
    assert [report["status"] for report in json.loads(capsys.readouterr().out)["photos"]] == ["refused", "unchanged"]
    assert (np.asarray(Image.open(tmp_path / "out/dress.png")) == cutout).all()


def test_ground_truth_print_has_one_size_in_every_fit():
    garments = [Garment(fit=fit, print="dots", lightness=0.2) for fit in ("skinny", "oversized")]
    for keeps_print_scale in (True, False):
        first, second = (
            render_with_mask(garment, keeps_print_scale=keeps_print_scale)[0][60:90, 82:110] for garment in garments
        )
        assert (np.corrcoef(first[..., 0].ravel(), second[..., 0].ravel())[0, 1] > 0.9) == keeps_print_scale


def test_auto_chooses_the_model_by_category():
    refitter = load_refitter("auto")
    for category, name in AUTO_MODELS.items():
        cutout = open_catalog(f"builtin:{name}", where=["fit=skinny"]).read_rgba(0)
        session = refitter.fitting(cutout)
        assert session.segmentation.category == category
        assert session.refit("loose")[..., 3].sum() > 1.1 * cutout[..., 3].sum()
