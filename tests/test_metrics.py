import numpy as np
import pandas as pd
import pytest
import torch
from prdc import compute_prdc
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric
from torch_fidelity.metric_prc import calculate_precision_recall_full

from fitgan.benchmarks.evaluation import build_inception_pair, extract_reference_features
from fitgan.data.render.garment import sample_garments
from fitgan.data.render.studio import render
from fitgan.errors import InputError
from fitgan.evaluation import extractors
from fitgan.evaluation.faithfulness import compute_agreement
from fitgan.evaluation.label_shift import describe_label_shift
from fitgan.evaluation.memorization import measure_memorization
from fitgan.evaluation.metrics import (
    compare_features,
    compute_frechet_distance,
    compute_inception_score,
    compute_manifold_metrics,
)
from fitgan.labels import FITS, UNKNOWN


def sample_normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("counts", [(300, 200), (20, 300)])
def test_metrics_match_torch_fidelity_and_prdc(counts):
    real = sample_normal(counts[0], 24)
    generated = 0.9 * sample_normal(counts[1], 24, seed=1) + 0.3
    metrics = compare_features(real, generated)
    statistics = [fid_features_to_statistics(features) for features in (real, generated)]
    (fid,) = fid_statistics_to_metric(*statistics, verbose=False).values()
    prdc_k3 = compute_prdc(real.numpy(), generated.numpy(), 3)
    prdc_k5 = compute_prdc(real.numpy(), generated.numpy(), 5)
    assert metrics["frechet"] == pytest.approx(fid, rel=1e-4)
    assert [metrics["precision"], metrics["recall"]] == pytest.approx([prdc_k3["precision"], prdc_k3["recall"]])
    assert [metrics["precision"], metrics["recall"]] == pytest.approx(calculate_precision_recall_full(generated, real))
    assert [metrics["density"], metrics["coverage"]] == pytest.approx([prdc_k5["density"], prdc_k5["coverage"]])


def test_kid_and_inception_score_match_torch_fidelity():
    real = sample_normal(500, 24)
    generated = sample_normal(500, 24, seed=1) + 0.3
    kid = kid_features_to_metric(real, generated, kid_subsets=1, kid_subset_size=500, verbose=False)
    score = isc_features_to_metric(3 * real, shuffle=False)
    assert compare_features(real, generated)["kid"] == pytest.approx(kid["kernel_inception_distance_mean"], rel=1e-4)
    assert compute_inception_score(3 * real) == pytest.approx(
        (score["inception_score_mean"], score["inception_score_std"])
    )


def test_kid_standard_error_matches_spread_of_repeated_estimates():
    scores = [
        compare_features(sample_normal(150, 8, seed=seed), sample_normal(60, 8, seed=seed + 200) + 0.5)
        for seed in range(200)
    ]
    expected = np.std([score["kid"] for score in scores])
    assert np.mean([score["kid_std"] for score in scores]) == pytest.approx(expected, rel=0.15)


def test_frechet_distance_is_exact_across_blocks():
    real = sample_normal(40_000, 4)
    expected = (2 * real.mean(0) + 1).square().sum() + 4 * real.var(0).sum()
    assert compute_frechet_distance(real, 3 * real + 1) == pytest.approx(float(expected), rel=1e-4)


def test_label_shift_is_reported_only_if_large_and_significant():
    reference = pd.DataFrame({"fit": ["regular", "loose"] * 500, "shape": ["straight", "flared"] * 500})
    independent = reference.assign(shape=["straight", "straight", "flared", "flared"] * 250)
    attributes = ["fit", "shape"]
    assert not any(
        describe_label_shift(reference.sample(16, random_state=seed), reference, attributes) for seed in range(30)
    )
    assert not describe_label_shift(reference.assign(fit=np.nan, shape=np.nan), reference, attributes)
    (note,) = describe_label_shift(independent, reference, attributes)
    assert "fit and shape labels" in note and "distance 0.50" in note


def test_blockwise_metrics_are_order_invariant():
    real = sample_normal(4200, 4)
    generated = sample_normal(4200, 4, seed=1) + 0.5
    forward = compare_features(real, generated)
    backward = compare_features(real.flip(0), generated.flip(0))
    assert forward == pytest.approx(backward, abs=1e-3)
    assert abs(compare_features(real, generated - 0.5)["kid"]) < 0.005


def test_metrics_of_identical_and_collapsed_sets():
    real = sample_normal(200, 32)
    identical = compare_features(real, real)
    assert (
        identical["frechet"] < 1e-6
        and identical["precision"] == identical["recall"] == identical["coverage"] == identical["variety"] == 1
    )
    collapsed = compare_features(real, real[:1].repeat(200, 1))
    assert collapsed["precision"] == 1 and collapsed["recall"] < 0.01 and collapsed["variety"] < 1e-3


def test_frechet_distance_is_exact_when_rank_deficient_and_seven_samples_raise():
    real = sample_normal(50, 2048)
    assert compute_frechet_distance(real, real + 0.1) == pytest.approx(20.48, abs=0.01)
    with pytest.raises(InputError, match="8 images"):
        compute_manifold_metrics(real, real[:7])


def test_tensorflow_inception_matches_torch_fidelity(tmp_path, monkeypatch):
    monkeypatch.setattr(extractors, "get_compute_dtype", lambda _: torch.float32)
    extractor, reference_network = build_inception_pair(tmp_path)
    images = np.stack([render(garment, (64, 48)) for garment in sample_garments("dress", 2)])
    assert torch.allclose(extractor(images), extract_reference_features(reference_network, images), atol=2e-3)
    assert (
        torch.equal(extractor.logit_weights, reference_network.fc.weight)
        and "TensorFlow" in extractor.metadata["weights"]
    )
    with pytest.raises(InputError, match="0 to 255"):
        extractor(images / 255)


def test_agreement_matches_scikit_learn_and_shuffled_labels_score_chance():
    rng = np.random.default_rng(0)
    intended = rng.choice(5, 1000, p=[0.1, 0.2, 0.5, 0.15, 0.05])
    predicted = (intended + rng.integers(-1, 2, 1000)).clip(0, 4)
    result = compute_agreement([*intended, UNKNOWN, 2], [*predicted, 1, UNKNOWN], FITS)
    assert (result.n, result.abstained, result.level_error, result.majority) == (1000, 1, None, np.mean(intended == 2))
    assert result.balanced_accuracy == pytest.approx(balanced_accuracy_score(intended, predicted))
    assert result.kappa == pytest.approx(cohen_kappa_score(intended, predicted))
    shuffled = compute_agreement(intended, rng.permutation(predicted), FITS, ordered=True)
    assert abs(shuffled.balanced_accuracy - shuffled.chance) < 0.04 and abs(shuffled.kappa) < 0.08
    assert compute_agreement([UNKNOWN], [0], FITS) is None and compute_agreement([1, 1], [1, 1], FITS).kappa is None
    with pytest.raises(InputError):
        compute_agreement([0, 5], [0, 1], FITS)


def test_intervals_have_nominal_coverage_and_ignore_grouped_repeats():
    rng = np.random.default_rng(0)
    intended = np.arange(60) % 2
    intervals = [
        compute_agreement(intended, intended ^ (rng.random(60) < 0.2), "ab").intervals["accuracy"] for _ in range(100)
    ]
    assert 90 <= sum(low <= 0.8 <= high for low, high in intervals) < 100
    predicted = intended ^ (np.arange(60) < 15)
    repeated = compute_agreement(intended.repeat(9), predicted.repeat(9), "ab", groups=np.arange(60).repeat(9))
    assert repeated.intervals["accuracy"] == pytest.approx(
        compute_agreement(intended, predicted, "ab").intervals["accuracy"], abs=0.02
    )


def test_noisy_mirrored_shifted_copies_are_detected():
    real = np.stack([render(garment, (96, 72)) for garment in sample_garments("dress", 120)])
    noise = np.random.default_rng(0).integers(-4, 5, (20, 96, 72, 3))
    copies = (np.roll(real[:20, :, ::-1], (-2, 4), (1, 2)) + noise).clip(0, 255).astype(np.uint8)
    result = measure_memorization(np.concatenate([copies, real[100:]]), real, np.arange(80), np.arange(80, 100))
    assert result.nearest_rows[:20].tolist() == list(range(20)) and result.to_json()["copies"] == 0.5
