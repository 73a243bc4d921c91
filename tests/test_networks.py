import numpy as np
import pytest
import torch

from fitgan.backbones.data_spec import DataSpec
from fitgan.backbones.store import get_backbone_class
from fitgan.labels import Vocabulary
from fitgan.nn.augment import augment_images, flip_horizontally, translate_images
from fitgan.nn.discriminator import ConvEncoder, Discriminator
from fitgan.nn.generator import StyleGANConfig
from fitgan.training.adversarial import GANObjective, compute_r1_penalty
from fitgan.training.config import resolve_configs


def make_data_spec(size=(32, 32), channels=1):
    return DataSpec(size, channels, Vocabulary(("skinny", "loose"), ()), [[1], [1], [0]], [255] * channels)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("size", [(32, 32), (96, 64), (36, 44), (32, 100), (512, 340)])
def test_generator_and_discriminator_accept_any_valid_size(preset, size):
    architecture, config = resolve_configs("stylegan", preset, size, is_cuda=False, codes=None)
    narrow_widths = {key: [8] * len(architecture[key]) for key in ("widths", "critic_widths")}
    model = get_backbone_class("stylegan")(make_data_spec(size, 3), architecture | narrow_widths)
    pixels = model.sample(1).pictures
    assert pixels.shape == (1, *size, 3)
    assert GANObjective(model, config).critic(torch.zeros(1, 3, *size)).logits.shape == (1,)


@pytest.mark.parametrize("is_cuda", [False, True])
@pytest.mark.parametrize("size", [(32, 32), (64, 48), (40, 56)])
def test_diffusion_accepts_any_multiple_of_eight(size, is_cuda):
    architecture, _ = resolve_configs("diffusion", "default", size, is_cuda, None, ["steps=1"])
    architecture["widths"] = [32] * len(architecture["widths"])
    assert get_backbone_class("diffusion")(make_data_spec(size, 3), architecture).sample(1).pictures.shape == (
        1,
        *size,
        3,
    )


@pytest.mark.parametrize("classic", [False, True])
def test_r1_through_every_augmentation_matches_finite_differences(classic, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    torch.manual_seed(0)
    trunk = ConvEncoder(StyleGANConfig([], [4, 4], classic=classic), (16, 16), 3, None)
    trunk.dtype = torch.float64
    discriminator = Discriminator(trunk, 2, 0).double()
    images = torch.randn(4, 3, 16, 16, dtype=torch.float64, requires_grad=True)

    def compute_logits(x):
        torch.manual_seed(1)
        return discriminator(augment_images(x, p=1)).logits

    step = 1e-7 * torch.randn_like(images)
    (gradient,) = torch.autograd.grad(compute_logits(images).sum(), images)
    assert (2 * gradient * step).sum().item() == pytest.approx(
        (compute_logits(images + step) - compute_logits(images - step)).sum().item(), rel=1e-4
    )

    weight = trunk.stem.weight
    (gradient,) = torch.autograd.grad(compute_r1_penalty(compute_logits(images), images), weight)
    step = 1e-7 * torch.randn_like(weight)
    penalties = []
    for perturbation in (step, -2 * step):
        weight.data += perturbation
        penalties.append(compute_r1_penalty(compute_logits(images), images).item())
    assert (2 * gradient * step).sum().item() == pytest.approx(penalties[0] - penalties[1], rel=1e-4)


def test_augmentation_preserves_row_widths():
    torch.manual_seed(0)
    masks = (torch.rand(64, 1, 32, 24) < torch.rand(64, 1, 32, 1)).float()
    translated = translate_images(flip_horizontally(masks), p=1)
    assert not torch.equal(translated, masks)
    assert torch.equal(translated.sum(3).sort().values, masks.sum(3).sort().values)
    jittered = augment_images(masks.expand(-1, 3, -1, -1), p=1)[:, 0].flatten(1)
    foreground = jittered > jittered.mean(1, keepdim=True)
    assert torch.equal(foreground.sum(1), masks.sum((1, 2, 3)).long())


def test_augmentation_probability_is_clamped():
    architecture, config = resolve_configs("stylegan", "default", (32, 32), False, None, ["ada_kimg=1"])
    objective = GANObjective(get_backbone_class("stylegan")(make_data_spec(), architecture), config)
    for sign, expected_probability in ((1.0, 0.8), (0.0, 0.0)):
        for _ in range(200):
            objective.update_running_state({"real sign": sign})
        assert objective.augment_p.item() == pytest.approx(expected_probability)


@pytest.mark.parametrize("foreground, mask", [(0, -20), (20, 20)], ids=["no mask", "white foreground"])
def test_saturated_generator_recovers(foreground, mask):
    torch.manual_seed(0)
    architecture, config = resolve_configs("stylegan", "default", (32, 32), False, None, ["spread=0"])
    objective = GANObjective(get_backbone_class("stylegan")(make_data_spec(), architecture), config)
    (output_layer,) = objective.network.synthesis.painters.values()
    output_layer.conv.bias.data[:2] = torch.tensor([foreground, mask])
    real = torch.ones(4, 1, 32, 32)
    labels = np.array([[0, -1]] * 4)
    contrasts = []
    real[..., 4:28, 10:22] = -0.5
    for step in range(1, 16):
        generated = None
        for phase in objective.phases:
            batch = objective.prepare_batch(real, labels, step)
            _, generated = objective.compute_gradients(phase, batch, generated=generated)
            objective.apply_gradients(phase, step)
        contrasts.append(objective.model.sample(4).pictures.std())
    assert contrasts[0] == 0 and max(contrasts) > 10


def test_paper_preset_has_published_hyperparameters():
    architecture, config = resolve_configs("stylegan", "paper", (256, 256), is_cuda=True, codes=None)
    assert (architecture["widths"], architecture["mapping_layers"]) == ([512, 512, 512, 512, 256, 128, 64], 2)
    assert (config.lr, config.path_length, config.mixing, config.gamma) == (0.0025, 2, 0.9, 0)
    assert config.r1 == pytest.approx(0.0002 * 256**2 / config.batch)
    assert resolve_configs("stylegan", "paper", (32, 32), False, codes=2)[0]["mapping_layers"] == 8
