"""`compare` on stored results with synthetic scores. test_evaluate.py compares runs."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fitgan
from fitgan.cli import main
from fitgan.evaluation.intervals import Estimate, estimate_difference, estimate_mean
from fitgan.storage import write_record

DEFAULT_FIDS = [30.0, 31.5, 29.1]
ABLATION_FIDS = [35.2, 38.0, 34.1]


def write_evaluation(directory, name, fid, *, n=2000, catalog="a" * 24, weights="published", **provenance):
    """Write a metrics.json with one FID and one accuracy. Without `provenance`, it has only the released keys."""
    record = {"extractor": "inception", "source": "generated", "attribute": "all", "class": "all", "frechet": fid}
    agreement = {"accuracy": 0.9, "intervals": {"accuracy": [0.87, 0.92]}, "classes": ["a", "b"], "n": n}
    subject = {"name": name, "n": n, "size": [32, 32], "seed": 0}
    if provenance:
        subject["provenance"] = {"kimg": 40, "overrides": []} | provenance
    metrics = {
        "subject": subject,
        "catalogue": {"name": "shop", "fingerprint": catalog},
        "notes": [],
        "extractors": {"inception": dict.fromkeys(["network", "weights", "sha256", "resizing", "precision"], weights)},
        "quality": [record | {"n": n, "n_real": 5000}],
        "classifier": {"weights": "resnet"},
        "faithfulness": {"classifier": {"generated": {"fit": agreement | {"abstained": 0}}, "real": {}}},
    }
    path = directory / str(len(list(directory.glob("[0-9]*"))))
    write_record(path / "metrics.json", metrics, 1)
    return path


@pytest.fixture
def ablation_paths(tmp_path):
    return [
        write_evaluation(tmp_path, f"{name}/seed{seed}", fid, seed=seed, overrides=overrides)
        for name, overrides, fids in (("default", [], DEFAULT_FIDS), ("gamma0", ["gamma=0"], ABLATION_FIDS))
        for seed, fid in enumerate(fids)
    ]


def test_seeds_give_one_row_with_scipy_intervals(ablation_paths, tmp_path):
    fitgan.compare(*ablation_paths, ablation_paths[0] / "metrics.json", out=tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv")
    assert table[["variant", "seed_count", "options", "interval_covers"]].to_numpy().tolist() == [
        ["default", 3, "gamma=default", "training and sampling"],
        ["gamma0", 3, "gamma=0", "training and sampling"],
    ]
    expected = [np.mean(DEFAULT_FIDS), *stats.ttest_1samp(DEFAULT_FIDS, 0).confidence_interval()]
    assert table.loc[0, ["fid", "fid_low", "fid_high"]].tolist() == pytest.approx(expected)
    assert table["accuracy_fit"].eq(0.9).all() and table["accuracy_fit_low"].isna().all()  # equal in every seed
    (difference,) = pd.read_csv(tmp_path / "table-differences.csv").to_dict("records")
    expected = stats.ttest_ind(ABLATION_FIDS, DEFAULT_FIDS, equal_var=False).confidence_interval()
    assert (difference["variant"], difference["baseline"]) == ("gamma0", "default")
    assert (difference["fid_low"], difference["fid_high"]) == pytest.approx(expected)


def test_intervals_over_three_seeds_have_nominal_coverage():
    scores = np.random.default_rng(0).normal([[0], [1]], [[1], [2]], (400, 2, 3))
    pairs = [[list(map(Estimate, side)) for side in pair] for pair in scores]
    means = [estimate_mean(baseline) for baseline, _ in pairs]
    differences = [estimate_difference(variant, baseline) for baseline, variant in pairs]
    assert 0.92 < np.mean([mean.low <= 0 <= mean.high for mean in means]) < 0.98
    assert 0.92 < np.mean([difference.low <= 1 <= difference.high for difference in differences]) < 0.99


def test_one_seed_never_claims_training_variance(ablation_paths, tmp_path):
    repeated = write_evaluation(tmp_path, "default/seed0", 30.4, seed=0)
    comparison = fitgan.compare(ablation_paths[0], repeated, *ablation_paths[3:])
    assert comparison.table["seed_count"].tolist() == [1, 1, 3] and comparison.table["variant"].is_unique
    assert comparison.table["interval_covers"].tolist() == ["sampling only"] * 2 + ["training and sampling"]
    assert comparison.table["fid_low"].isna().tolist() == [True, True, False]
    assert comparison.differences["interval_covers"].tolist() == ["sampling only", "no interval"]
    assert "cover sampling only" in str(comparison) and "only one side has several seeds" in str(comparison)


@pytest.mark.parametrize(
    ("change", "note", "subtracted_keys"),
    [
        ({"kimg": 20}, "budgets differ, in kimg (a: 40; b: 20)", {"fid", "accuracy_fit"}),
        ({"n": 100}, "sample counts differ (a: 2000; b: 100)", {"accuracy_fit"}),
        ({"weights": "other"}, "behind fid differ", {"accuracy_fit"}),
        ({"catalog": "b" * 24}, "catalogs differ", set()),
    ],
)
def test_unequal_conditions_are_reported_and_not_averaged(change, note, subtracted_keys, tmp_path):
    comparison = fitgan.compare(
        write_evaluation(tmp_path, "a", 30, seed=0), write_evaluation(tmp_path, "b", 31, seed=1, **change)
    )
    assert comparison.table["seed_count"].tolist() == [1, 1] and len(comparison.notes) == 2
    assert note in comparison.notes[1]
    assert set(comparison.differences) & {"fid", "accuracy_fit"} == subtracted_keys


def test_evaluations_without_provenance_are_separate_rows(tmp_path, capsys):
    paths = [str(write_evaluation(tmp_path, "shop", fid)) for fid in (30, 32)]
    assert main(["compare", *paths, "--metrics", "fid", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [(row["fid"], row["kimg"]) for row in result["variants"]] == [(30, None), (32, None)]
    assert list(result["evaluations"]) == [f"shop ({path})" for path in paths]
    assert result["differences"][0]["fid"] == 2 and "accuracy_fit" not in result["variants"][0]


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("csv", r"'=<i>\input{x}|$"),
        ("md", r"=\<i\>\\input{x}\|\$"),
        ("html", r"=&lt;i&gt;\input{x}|$"),
        ("tex", r"=\textless{}i\textgreater{}\textbackslash{}input\{x\}\textbar{}\$"),
    ],
)
def test_every_format_escapes_names(suffix, expected, ablation_paths, tmp_path):
    special = write_evaluation(tmp_path, r"=<i>\input{x}|$", 30)
    fitgan.compare(*ablation_paths, special, out=tmp_path / f"table.{suffix}")
    text = (tmp_path / f"table.{suffix}").read_text(encoding="utf-8")
    assert expected in text and re.search(r"30\.20?\b", text) and "training and sampling" in text


def test_invalid_arguments_name_cause_and_overwrite_nothing(ablation_paths, tmp_path, capsys):
    (tmp_path / "mine-differences.csv").write_text("mine")
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([], "Nothing to compare"),
        ([tmp_path / "empty"], "has no model.json, metrics.json or scores.json"),
        ([tmp_path / "absent"], "does not exist"),
        ([ablation_paths[0], "--out", tmp_path / "table.xlsx"], ".csv, .tex, .md, .html"),
        ([ablation_paths[0], "--out", tmp_path / "mine.csv"], "mine-differences.csv already exists"),
        ([ablation_paths[0], "-n", "100"], "-n applies only to runs"),
    ]:
        assert main(["compare", *map(str, arguments)]) == 2 and cause in capsys.readouterr().err, arguments
    assert (tmp_path / "mine-differences.csv").read_text() == "mine" and not (tmp_path / "mine.csv").exists()
