import io
import itertools
import socket

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

import fitgan
from fitgan.backbones.base import Backbone
from fitgan.backbones.data_spec import DataSpec
from fitgan.cli import main
from fitgan.commands.app import build_widget
from fitgan.data.catalog import open_catalog
from fitgan.display import to_image, to_png
from fitgan.labels import UNKNOWN, Attribute, Vocabulary
from fitgan.widgets.refit import RefitExplorer
from fitgan.widgets.search import SearchExplorer
from fitgan.widgets.slider import FitSlider


class ConstantBackbone(Backbone):
    """A backbone whose output is one gray level, computed from the labels and codes."""

    kind = "constant"
    latent_size = 1
    network = torch.nn.Linear(1, 1)

    def __init__(self, vocabulary, code_count=0, labels=None):
        self.code_count = code_count
        if labels is None:  # 50 images of each combination
            indices = [range(count) if count else [UNKNOWN] for count in vocabulary.class_counts]
            labels = list(itertools.product(*indices)) * 50
        super().__init__(DataSpec.from_labels((8, 8), 1, vocabulary, np.array(labels)), {})

    def render(self, latents, labels, codes, truncation):
        gray_level = labels @ torch.linspace(0, 0.3, labels.shape[1]) + sum(codes or []) / 4
        return gray_level[:, None, None, None].expand(-1, 1, 8, 8)


def send_action(page, name, *arguments, buffers=()):
    page.handle_message({"action": name, "arguments": list(arguments)}, buffers)


def send_upload(page, file_name, data):
    send_action(page, "receive_chunk", file_name, len(data), 0, buffers=[memoryview(data)])


def capture_downloads(page):
    downloads = []
    page.send_download = lambda name, data: downloads.append(Image.open(io.BytesIO(data)))
    return downloads


def test_slider_downloads_and_pins_match_model_output():
    slider = FitSlider("trousers")
    downloads = capture_downloads(slider)
    slider.fit.value = 2.5
    slider.shape.value = "tapered"
    slider.truncation.value = 0.5
    for action in ("increment_seed", "pin_image", "save_image", "save_grid", "save_gif", "increment_seed"):
        send_action(slider, action)
        assert not slider.error
    expected = slider.model.sample(1, fit=2.5, shape="tapered", seed=1, truncation=0.5).pictures[0]
    assert (np.asarray(downloads[0]) == expected[..., 0]).all()
    assert downloads[1].height > len(slider.shape.options) * 192 and downloads[1].width > 5 * 192
    assert downloads[2].is_animated

    slider.fit.value = 0
    slider.truncation.value = 1
    send_action(slider, "restore_pin", slider.pins[0]["id"])
    assert (slider.picture == expected).all() and slider.controls["labels"][0]["value"] == 2.5
    send_action(slider, "remove_pin", slider.pins[0]["id"])
    assert slider.pins == []


@pytest.mark.parametrize(
    ("vocabulary", "code_count", "expected_labels"),
    [
        (Vocabulary((), ()), 0, []),
        (Vocabulary(("loose",), ()), 0, []),
        (Vocabulary((), ("flared", "cocoon")), 2, ["Shape", "Unsupervised code 1", "Unsupervised code 2"]),
        (Vocabulary(("slim", "wide"), (), (Attribute("seed", ("a, b", "c")),)), 0, ["Fit", "Seed"]),
        (Vocabulary((), ("flared", "cocoon"), (Attribute("sleeve", ("short", "long"), True),)), 0, ["Shape", "Sleeve"]),
    ],
)
def test_slider_has_an_effective_control_for_each_attribute(vocabulary, code_count, expected_labels):
    slider = FitSlider(ConstantBackbone(vocabulary, code_count))
    controls = slider.controls["labels"] + slider.controls["sampling"]
    assert [control["label"] for control in controls] == expected_labels
    for control in controls:
        previous_png = slider.view["image"]
        value = control["options"][-1] if control["kind"] == "choice" else control["max"]
        slider.handle_message({"control": control["id"], "value": value})
        assert slider.view["image"] != previous_png
    for action in ["pin_image", "save_grid"] + ["save_gif"] * slider.can_animate:
        send_action(slider, action)
        assert not slider.error
    assert slider.can_animate == bool({"Fit", "Sleeve"} & set(expected_labels))


def test_slider_reports_rare_and_untrained_labels():
    vocabulary = Vocabulary(("slim", "wide"), ("flared", "cocoon", "straight"))
    slider = FitSlider(ConstantBackbone(vocabulary, labels=[(0, 0)] * 60 + [(1, 1)] * 80 + [(1, 0)]))
    downloads = capture_downloads(slider)
    assert (slider.view["caption"], slider.view["notice"]) == ("wide, cocoon", "")
    slider.shape.value = "flared"
    assert "Only 1 training image" in slider.view["notice"]
    slider.shape.value = "straight"
    assert "no training image" in slider.error and slider.view == {}
    for action in ("save_image", "pin_image"):
        send_action(slider, action)
        assert "no image" in slider.error and downloads == slider.pins == []
    slider.shape.value = "cocoon"
    assert not slider.error and slider.view["image"]


def test_internal_error_is_displayed_and_unlisted_action_is_ignored(monkeypatch):
    slider = FitSlider(ConstantBackbone(Vocabulary(("slim", "wide"), ())))
    send_action(slider, "close")
    assert slider.comm is not None
    monkeypatch.setattr(slider.model, "render", lambda *_: 1 / 0)
    slider.handle_message({"id": "first", "control": slider.fit.model_id, "value": 1})
    assert "ZeroDivisionError" in slider.error and slider.reply_id == "first"


@pytest.fixture(scope="module")
def trousers():
    return open_catalog("trousers", where=["split=test"])


def test_refused_upload_leaves_nothing_of_previous_photo(trousers):
    blank_png = to_png(Image.new("RGB", (90, 120), "white"))
    refit_explorer = RefitExplorer("trousers", trousers)
    search_explorer = SearchExplorer("trousers", trousers)
    downloads = capture_downloads(refit_explorer)
    for byte_count, data, message in (
        (3, b"abc", "Cannot read"),
        (2**30, b"", "over the limit"),
        (len(blank_png), blank_png, "no garment"),
    ):
        for explorer in (refit_explorer, search_explorer):
            send_action(explorer, "select_photo", 0)
            assert explorer.view and not explorer.error
            send_action(explorer, "receive_chunk", "refused.png", byte_count, 0, buffers=[data])
            assert message in explorer.error and explorer.view == {}
        send_action(refit_explorer, "save_image")
        assert downloads == [] and search_explorer.results.empty
        assert refit_explorer.mask_view.get("name") == ("refused.png" if data == blank_png else None)


def test_search_excludes_selected_row_but_matches_upload(trousers):
    explorer = SearchExplorer("trousers", trousers, k=4)
    row = explorer.photo.row
    assert len(explorer.results) == 4 and row not in explorer.results["row"].tolist()
    send_upload(explorer, "query.png", to_png(to_image(trousers.original(row))))
    assert explorer.results["row"].iloc[0] == row and explorer.results["distance"].is_monotonic_increasing


def test_clicked_mask_makes_segment_keep_a_rejected_photo(tmp_path):
    cutout = to_image(open_catalog("photo-trousers").read_rgba(0))
    floor = np.random.default_rng(0).normal((205, 180, 140), 10, (300, 460, 3)).clip(0, 255).astype(np.uint8)
    (tmp_path / "photos").mkdir()
    for name, offsets in (("one.png", [130]), ("two.png", [20, 250])):
        photo = to_image(floor)
        for left in offsets:
            photo.paste(cutout, (left, 20), cutout)
        photo.save(tmp_path / "photos" / name)
    paths = {"data": tmp_path / "photos", "out": tmp_path / "out", "masks": tmp_path / "masks"}
    assert [row["file_name"] for row in fitgan.segment(paths["data"], out=paths["out"]).rejected] == ["two.png"]

    corrector = build_widget("segment", paths)
    assert corrector.view["name"] == "two.png" and "Rejected" in corrector.view["reason"]
    photo_id = corrector.mask_view["photo_id"]
    send_action(corrector, "edit_mask", photo_id, [[346 / 460, 0.2]])
    mask = corrector.mask_editor.mask
    assert mask[:, 230:].sum() < 0.05 * mask[:, :230].sum()
    for _ in range(2):  # a repeated message must not save the next photo's mask
        send_action(corrector, "save_correction", photo_id)
    assert [path.name for path in paths["masks"].glob("*.png")] == ["two.png"] and not corrector.error
    assert fitgan.segment(**paths).kept == 2


def test_refit_keeps_transparency_profile_and_resolution_of_an_upload():
    cutout = to_image(open_catalog("photo-trousers", where=["fit=skinny"]).read_rgba(0)).resize((576, 768))
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    cutout.save(buffer := io.BytesIO(), "PNG", icc_profile=profile)
    explorer = RefitExplorer("trousers")
    downloads = capture_downloads(explorer)
    send_upload(explorer, "cut-out.png", buffer.getvalue())
    assert explorer.session.segmentation.source == "alpha"
    for fit_level in (explorer.session.source_levels[0], 4):
        explorer.fit.value = fit_level
        send_action(explorer, "save_image")
        assert not explorer.error
    unchanged, oversized = map(np.asarray, downloads)
    assert np.array_equal(unchanged, cutout) and downloads[1].info["icc_profile"] == profile
    assert oversized[0, 0, 3] == 0 and oversized[..., 3].sum() > 1.1 * unchanged[..., 3].sum()
    assert Image.open(io.BytesIO(explorer.view["before"])).size == Image.open(io.BytesIO(explorer.view["after"])).size


def test_invalid_arguments_fail_before_serving(jeans_directory, capsys):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        for arguments, message in (
            (["slider", "no such model"], "no model.json"),
            (["slider", "trousers", "--port", occupied_socket.getsockname()[1]], "Cannot use port"),
            (["search", "trousers", "--data", "no such data"], "no such data"),
            (["refit", "--where", "fit=loose"], "needs --data"),
            (["annotate", jeans_directory], "--out"),
        ):
            assert main(["app", *map(str, arguments), "--no-browser"]) == 2
            assert message in capsys.readouterr().err
