"""Samplers, pretrained weights and the copy search return the correct value or raise an error."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageEnhance
from safetensors.torch import load_file, save_file

import fitgan
from fitgan.data.catalog import open_catalog
from fitgan.errors import InputError
from fitgan.evaluation.extractors import load_inception
from fitgan.evaluation.memorization import measure_memorization
from fitgan.nn.features import find_weights, load_network

NETWORK = "resnet18.a1_in1k"


def test_timesteps_are_distinct_and_valid_for_every_step_count():
    model = fitgan.load("trousers-diffusion")
    for model.steps in range(1, 1001):
        times = model.get_timesteps()
        assert len(times) == model.steps and times[0] == 999 and times[-1] >= 0 and (times.diff() < 0).all()


def test_sample_is_stable_when_steps_does_not_divide_1000():
    model = fitgan.load("trousers-diffusion")
    expected = model.sample(1).pictures.astype(float)
    model.steps = 61
    assert np.abs(model.sample(1).pictures - expected).mean() < 3


@pytest.mark.parametrize("guidance", [float("nan"), float("inf"), -1])
def test_invalid_guidance_is_rejected(guidance, tmp_path):
    with pytest.raises(InputError, match="Invalid guidance"):
        fitgan.sample("trousers-diffusion", tmp_path / "out", n=1, guidance=guidance)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("fault", ["other values", "missing layer"])
def test_wrong_pretrained_weights_are_rejected(fault, tmp_path, monkeypatch):
    tensors = load_file(find_weights(NETWORK))
    weight = tensors.pop("conv1.weight")
    tensors |= {"conv1.weight": -weight} if fault == "other values" else {}
    save_file(tensors, tmp_path / f"{NETWORK}.safetensors")
    monkeypatch.setenv("FITGAN_WEIGHTS", str(tmp_path))
    with pytest.raises(InputError, match=f"does not hold the weights of {NETWORK}"):
        load_network(NETWORK)


def test_untrained_tensorflow_inception_is_rejected(tmp_path):
    save_file(timm.create_model("inception_v3", num_classes=1008).state_dict(), tmp_path / "weights.safetensors")
    with pytest.raises(InputError, match="untrained"):
        load_inception(torch.device("cpu"), tmp_path / "weights.safetensors")


def test_proxy_error_is_reported_as_missing_weights(monkeypatch):
    class ProxyError(Exception):
        """Like the HTTP client's, it is no OSError."""

    def fail_download(*_):
        raise ProxyError("407 Proxy Authentication Required")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    monkeypatch.setenv("FITGAN_WEIGHTS", "")
    with pytest.raises(InputError, match=f"{NETWORK} is not on this computer.*407.*FITGAN_WEIGHTS"):
        find_weights(NETWORK)


def scale_and_brighten(pixels, scale, brightness):
    image = Image.fromarray(pixels.squeeze())
    width, height = image.size
    offset = (1 - 1 / scale) / 2
    matrix = (1 / scale, 0, width * offset, 0, 1 / scale, height * offset)
    image = image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC, fillcolor="white")
    return np.asarray(ImageEnhance.Brightness(image).enhance(brightness)).reshape(pixels.shape)


@pytest.mark.parametrize(("scale", "brightness"), [(0.94, 1), (1, 1.15), (1.1, 0.85)])
def test_scaled_and_brightened_training_images_count_as_copies(scale, brightness):
    images = open_catalog("trousers").pictures((32, 32))[:340]
    copies = np.stack([scale_and_brighten(pixels, scale, brightness) for pixels in images[:20]])
    metrics = measure_memorization(copies, images, np.arange(300), np.arange(300, 340)).to_json()
    assert metrics["copies"] > 0.9 and metrics["held_out_copies"] < 0.06
