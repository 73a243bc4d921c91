"""Models that generate at a quarter of their size and enlarge with the detail decoder."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import fitgan
from fitgan.data.catalog import open_catalog
from fitgan.errors import InputError
from fitgan.labels import Condition
from fitgan.nn.decoder import DetailDecoder
from fitgan.nn.devices import to_pixels, to_tensor
from fitgan.training.config import resolve_configs

TINY_RUN = {"kimg": 0.008, "set": ["batch=4"]}


@pytest.fixture(scope="module")
def photos():
    return open_catalog("photo-trousers").pictures((64, 48))[:4]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitgan.train("photo-trousers", tmp_path_factory.mktemp("decoder-run"), **TINY_RUN)


def test_default_is_256x192_and_reduces_to_coarse_model(model):
    samples = model.sample(4, fit="loose").pictures
    coarse = model.get_coarse_model().sample(4, fit="loose").pictures
    assert samples.shape == (4, 256, 192, 3) and coarse.shape == (4, 64, 48, 3)
    assert (F.avg_pool2d(to_tensor(samples), 4) - to_tensor(coarse)).abs().mean() < 0.04
    assert (fitgan.load(model.directory).sample(4, fit="loose").pictures == samples).all()


def test_pretrained_start_generates_trousers_in_order_of_fit(model):
    is_garment = model.get_coarse_model().vary([Condition("skinny"), Condition("oversized")], 32).min(-1) < 240
    assert is_garment[:, 0, 50:56, 23:25].mean() < 0.3  # the gap between the legs
    areas = is_garment.mean((2, 3))
    assert (areas[:, 1] > areas[:, 0]).mean() > 0.7


def test_resumed_run_matches_uninterrupted_run(model, tmp_path):
    fitgan.train("photo-trousers", tmp_path, kimg=0.004, set=["batch=4"])
    assert fitgan.train("photo-trousers", tmp_path, **TINY_RUN).compute_fingerprint() == model.compute_fingerprint()


@pytest.mark.parametrize("background", [(255, 255, 255), (30, 60, 90)])
def test_plain_background_stays_exact(background, photos):
    images = np.where(photos.min(-1, keepdims=True) > 240, np.uint8(background), photos)
    decoded = to_pixels(DetailDecoder((256, 192), is_plain=True)(to_tensor(images)))
    assert (decoded[:, :6, :6] == background).all()


def test_gray_images_without_plain_background_keep_their_content():
    gradient = torch.linspace(-0.8, 0.8, 30).expand(1, 1, 34, 30)
    decoded = DetailDecoder((136, 120), is_plain=False)(gradient)
    assert (F.avg_pool2d(decoded, 4) - gradient).abs().mean() < 0.06


def test_decoder_is_continuous_along_a_slider(photos):
    images = to_tensor(photos[:2])
    frames = DetailDecoder((256, 192), is_plain=True)(torch.stack([images[0], images[0].lerp(images[1], 0.002)]))
    assert (frames[0] - frames[1]).abs().mean() < 0.01


def test_init_crosses_sizes(model, tmp_path):
    options = {"init": model.directory, "kimg": 0.004, "set": ["batch=4", "lr=1e-9"]}
    for size, expected_shape in (("64x48", (64, 48)), ("512x384", (512, 384))):
        started = fitgan.train("photo-trousers", tmp_path / size, size=size, **options)
        assert started.sample(1).pictures.shape[1:3] == expected_shape
        assert torch.allclose(started.network.synthesis.seed, model.network.synthesis.seed, atol=1e-5)


def test_diffusion_rounds_default_size_and_uses_decoder(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(4):
        Image.new("RGB", (100, 150), (60 * index, 40, 200)).save(tmp_path / f"photos/{index}.png")
    model = fitgan.train(tmp_path / "photos", tmp_path / "run", backbone="diffusion", labels="none", **TINY_RUN)
    assert json.loads((tmp_path / "run/model.json").read_text())["architecture"]["decoder"]
    assert model.sample(1).pictures.shape == (1, 160, 128, 3)


def test_decoder_choice_follows_size_preset_and_override():
    def has_decoder(size, preset="default", overrides=()):
        return resolve_configs("stylegan", preset, size, False, None, overrides)[0]["decoder"]

    assert has_decoder((256, 192)) and has_decoder((128, 96), overrides=["decoder=true"])
    assert not has_decoder((128, 96)) and not has_decoder((260, 196)) and not has_decoder((256, 192), "paper")
    assert not has_decoder((256, 192), overrides=["decoder=false"])
    with pytest.raises(InputError, match="multiples of 8"):
        has_decoder((260, 196), overrides=["decoder=true"])
