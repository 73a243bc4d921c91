import json
import shutil
from copy import copy
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import fitgan
from fitgan.cli import main
from fitgan.commands import evaluation_job, reproduce
from fitgan.data.catalog import open_catalog
from fitgan.data.render.garment import Garment
from fitgan.data.render.studio import write_catalog
from fitgan.errors import InputError
from fitgan.evaluation import classifier as classifiers
from fitgan.evaluation import extractors
from fitgan.evaluation.measurement_classifier import fit_measurement_classifier
from fitgan.evaluation.mislabels import rank_mislabels
from fitgan.evaluation.quality import select_real_rows
from fitgan.labels import UNKNOWN
from fitgan.nn.features import find_weights, load_network
from fitgan.report import page
from fitgan.study.blinded import Study
from fitgan.study.simulated import simulate

MARKUP_CLASS_NAME = "<script>$x^{"
SMALL_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]", "borrowed=false", "spread=0"]


@pytest.fixture(scope="module", autouse=True)
def patch_extractors():
    """Replace both extractors by a linear layer on a thumbnail. The notebooks and test_metrics.py run the real ones."""
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(192, 32))
    metadata = dict.fromkeys(["network", "weights", "sha256", "resizing", "precision"], "thumbnail")
    extractor = extractors.FeatureExtractor(metadata, network, lambda images: images, torch.eye(32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extractors, "load_inception", lambda *_: extractor)
        patch.setattr(extractors, "load_dinov2", lambda *_: extractor)
        patch.setattr("fitgan.plots.training.TrainingMonitor.__call__", lambda *_: None)
        yield


@pytest.fixture
def disable_figures(monkeypatch):
    monkeypatch.setattr(page, "_render_figures", lambda _: {})


@pytest.fixture(scope="module")
def report(run, tmp_path_factory, patch_extractors):
    return fitgan.evaluate(run, tmp_path_factory.mktemp("evaluation"), n=100)


def copy_catalog(source, directory, transform):
    """Copy the catalog `source` to `directory`, and apply `transform` to its table."""
    shutil.copytree(source, directory)
    transform(pd.read_csv(directory / "metadata.csv")).to_csv(directory / "metadata.csv", index=False)
    return directory


def test_report_is_complete_and_self_contained(report, jeans_directory):
    metrics = json.loads((report.directory / "metrics.json").read_text(), parse_constant=pytest.fail)
    counts = {
        record["source"]: (record["n"], record["n_real"])
        for record in metrics["quality"]
        if record["attribute"] == "all"
    }
    train_count = metrics["catalogue"]["train"]
    held_out_counts = (120 - train_count, train_count)
    assert counts == {"generated": (100, train_count), "matched": held_out_counts, "floor": held_out_counts}
    assert metrics["quality"][0]["kid_std"] > 0 and metrics["quality"][0]["inception_score_std"] > 0
    provenance = metrics["subject"]["provenance"]
    assert (provenance["kimg"], provenance["seed"], provenance["preset"]) == (0.128, 0, "default")
    assert provenance["catalog_fingerprint"] == metrics["catalogue"]["fingerprint"] and metrics["fitgan_version"]
    assert metrics["faithfulness"]["classifier"]["real"]["fit"]["n"] == metrics["catalogue"]["test"]
    assert metrics["drift"][0]["drift"] >= 0 and metrics["copying"]["novelty"] > 1
    ranking = pd.read_csv(report.directory / "mislabelled.csv")
    assert list(ranking) == ["file_name", "fit", "shape", "predicted_fit", "predicted_shape", "score"]
    assert len(ranking) == 120 and ranking["score"].is_monotonic_decreasing
    html = (report.directory / "report.html").read_text(encoding="utf-8")
    assert html.count("src=") == html.count('src="data:image/png') > 8 and "href=" not in html
    assert str(jeans_directory.parent) not in html + json.dumps(metrics) and "<html" not in report._repr_html_()


def test_copies_are_detected_and_shuffled_labels_score_chance(
    report, jeans_directory, tmp_path, disable_figures, monkeypatch
):
    monkeypatch.setattr(classifiers, "train_classifier", pytest.fail)  # the classifier must come from the cache
    train = open_catalog(jeans_directory).indices("train")
    copier = copy_catalog(jeans_directory, tmp_path / "copier", lambda rows: rows.iloc[train])
    shuffled = copy_catalog(copier, tmp_path / "shuffled", lambda rows: rows.assign(fit=np.roll(rows["fit"], 7)))
    copier_metrics = fitgan.evaluate(copier, f"{copier}-out", data=jeans_directory, n=100).metrics
    shuffled_metrics = fitgan.evaluate(
        shuffled, f"{shuffled}-out", data=jeans_directory, n=100, metrics="accuracy"
    ).metrics
    assert copier_metrics["copying"]["copies"] == 1 and copier_metrics["copying"]["novelty"] < 0.01
    assert copier_metrics["quality"][0]["precision"] > 0.9
    for annotator in ("classifier", "tape"):
        assert copier_metrics["faithfulness"][annotator]["generated"]["fit"]["kappa"] > 0.8
        assert abs(shuffled_metrics["faithfulness"][annotator]["generated"]["fit"]["kappa"]) < 0.3
    joint_accuracies = [
        metrics["combinations"]["classifier"]["generated"]["joint_accuracy"]["value"]
        for metrics in (copier_metrics, shuffled_metrics)
    ]
    assert joint_accuracies[0] > 0.7 > 0.45 > joint_accuracies[1]
    comparison = fitgan.compare(report.directory, tmp_path / "copier-out" / "metrics.json", out=tmp_path / "both.html")
    assert comparison.differences["accuracy_fit_low"].item() > 0
    html = (tmp_path / "both.html").read_text(encoding="utf-8")
    assert "copier" in html and html.count("floor: other real images") == 2


def test_changed_catalog_requires_data_option(jeans_directory, run, tmp_path, disable_figures):
    unlabeled = copy_catalog(jeans_directory, tmp_path / "unlabeled", lambda rows: rows[["file_name"]])
    model = shutil.copytree(run, tmp_path / "model")
    record = json.loads((model / "model.json").read_text())
    record["domain"]["origin"]["data"] = str(unlabeled)
    (model / "model.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="have changed"):
        fitgan.evaluate(model, tmp_path / "out", n=8)
    unlabeled_report = fitgan.evaluate(model, tmp_path / "out", data=unlabeled, n=8)
    assert (
        "not the catalog that the model was trained on" in unlabeled_report._repr_html_()
        and unlabeled_report.mislabelled is None
    )
    assert fitgan.evaluate(model, tmp_path / "moved", data=jeans_directory, n=8, metrics="fid").metrics["notes"] == []
    assert "The catalogs differ" in str(fitgan.compare(tmp_path / "out", tmp_path / "moved"))


@pytest.mark.parametrize("labels", ["fit", "none"])
def test_models_with_fewer_attributes_are_evaluated(jeans_directory, tmp_path, labels, disable_figures):
    model = fitgan.train(jeans_directory, tmp_path / "run", kimg=0.008, labels=labels, set=SMALL_OVERRIDES)
    metrics = fitgan.evaluate(model, tmp_path / "out", n=16).metrics
    assert set(metrics["faithfulness"]["classifier"]["generated"]) == {labels} - {"none"}
    assert "The generated images have no intended shape." in metrics["notes"]


def test_special_characters_in_names_are_escaped(jeans_directory, tmp_path):
    def assign_special_names(rows):
        return rows[:18].assign(fit=[MARKUP_CLASS_NAME, "=1+1"] * 9, shape="")

    catalog_path = copy_catalog(jeans_directory, tmp_path / "<i>shop", assign_special_names)
    report = fitgan.evaluate(catalog_path, tmp_path / "out", data=catalog_path, order=[f"fit={MARKUP_CLASS_NAME},=1+1"])
    html = (report.directory / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in html and "<script" not in html and "<i>" not in html
    assert ",=1+1" not in (report.directory / "mislabelled.csv").read_text()


def test_invalid_input_names_cause_and_overwrites_nothing(report, run, jeans_directory, tmp_path, capsys):
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign" / "metrics.json").write_text('{"loss": 1}')
    edited = shutil.copytree(report.directory, tmp_path / "edited")
    (edited / "report.html").unlink()
    (edited / "mislabelled.csv").write_text("file_name,checked")
    out = ["--out", tmp_path / "out"]
    for arguments, cause in [
        (["evaluate", run, "--out", tmp_path / "foreign"], "not fitgan's"),
        (["evaluate", run, "--out", edited], "has been edited"),
        (["evaluate", jeans_directory, "--data", jeans_directory, "--out", report.directory], "another model"),
        (["evaluate", jeans_directory, *out], "--data"),
        (["evaluate", run, "-n", "3", *out], "-n must be"),
        (["evaluate", run, "--size", "64", *out], "its own size"),
        (["evaluate", run, "--where", "fit=loose", *out], "--data"),
        (["evaluate", run, "--inception", "tensorflow", *out], "inception-2015-12-05.safetensors"),
        (["evaluate", run, "--classifier-weights", run / "model.safetensors", *out], "not a ResNet50"),
        (["evaluate", run, "--metrics", "fid,kyd", *out], "Did you mean 'kid'"),
        (["evaluate", run, "--truncation", "1,7", *out], "truncation=7"),
        (["evaluate", run, "--truncation", "1;2", *out], "separated by commas"),
        (["evaluate", run, "--guidance", "2", *out], "for diffusion models"),
        (["evaluate", "trousers-diffusion", "--steps", "2.5", *out], "expected integers"),
        (["evaluate", jeans_directory, "--data", jeans_directory, "--steps", "2", *out], "only to a model"),
        (["evaluate", run, "--reference-count", "0", *out], "--reference-count must be"),
        (["reproduce", "--preset", "papers", *out], "Did you mean 'paper'"),
        (["reproduce", "--seeds", "0,0", *out], "distinct integers"),
        (["reproduce", "--data", jeans_directory, "--only", "real/S-D-P-F", *out], "data/S-F+S"),
        (["compare", run / "run.json"], "not the metrics.json"),
        (["label", jeans_directory, "--by", run, "--out", tmp_path / "x.csv"], "no classifier"),
    ]:
        assert main([str(argument) for argument in arguments]) == 2 and cause in capsys.readouterr().err, arguments
    assert not (tmp_path / "out").exists() and (tmp_path / "foreign" / "metrics.json").read_text() == '{"loss": 1}'


def test_evaluation_is_not_overwritten_after_run_is_extended(jeans_directory, run, tmp_path):
    directory = shutil.copytree(run, tmp_path / "run")
    expected = (
        fitgan.evaluate(directory, tmp_path / "out", n=8, metrics="fid").directory / "metrics.json"
    ).read_bytes()
    fitgan.train(jeans_directory, directory, kimg=0.15)
    with pytest.raises(InputError, match="trained further"):
        fitgan.evaluate(directory, tmp_path / "out", n=8)
    assert (tmp_path / "out" / "metrics.json").read_bytes() == expected


def test_cached_classifier_of_report_uses_current_catalog_name(report, jeans_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(classifiers, "train_classifier", pytest.fail)
    catalog = open_catalog(shutil.copytree(jeans_directory, tmp_path / "renamed"))
    assert classifiers.load_or_train_classifier(catalog, (32, 32)).metadata["catalogue"] == "renamed"


def test_missing_weights_error_names_network_and_setting(tmp_path, monkeypatch):
    name = "resnet18.a1_in1k"
    file = find_weights(name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=rf"{name}.*FITGAN_WEIGHTS"):
        load_network(name)
    monkeypatch.setenv("FITGAN_WEIGHTS", str(tmp_path))
    (tmp_path / f"{name}.safetensors").write_text("<html>")
    with pytest.raises(InputError, match="does not hold"):
        load_network(name)
    shutil.copyfile(file, tmp_path / f"{name}.safetensors")
    assert torch.equal(load_network(name).conv1.weight, load_file(file)["conv1.weight"])


def test_label_uses_saved_classifier(report, jeans_directory, tmp_path):
    partly_labeled = copy_catalog(
        jeans_directory, tmp_path / "partly_labeled", lambda rows: rows[:30].assign(fit=["loose"] + [""] * 29)
    )
    result = fitgan.label(partly_labeled, out=tmp_path / "new.csv", by=report.directory)
    new = open_catalog(tmp_path / "new.csv").rows
    expected = open_catalog(jeans_directory).rows[:30]
    assert new["fit"][0] == "loose" and new["shape"].equals(expected["shape"]) and result.proposed["shape"] == {}
    assert (new["fit"] == expected["fit"]).mean() > 0.8
    assert "fit predicted by a classifier trained on jeans" in new["labelled_by"].tolist()[1]


def test_out_of_fold_predictions_do_not_leak_with_custom_weights_and_sparse_labels(tmp_path):
    jeans = [
        Garment(
            "jeans",
            "oversized" if seed % 8 == 0 else "bodycon",
            hue=47 * seed % 360,
            lightness=0.2 + seed % 7 / 15,
            seed=seed,
        )
        for seed in range(80)
    ]
    catalog = open_catalog(write_catalog(tmp_path / "shop", jeans, (32, 32)))
    stem = load_file(find_weights(classifiers.PRETRAINED_NETWORK))
    save_file({f"module.{name}": stem[name] for name in stem if "layer" not in name}, tmp_path / "own.safetensors")
    sparse = copy(catalog)
    sparse.labels = np.where(np.arange(80)[:, None] % 3 == [[1, -1]], UNKNOWN, catalog.labels)
    first = classifiers.train_classifier(sparse, (32, 32), weights=tmp_path / "own.safetensors", stages=[0])
    assert (first.decode_labels(first.unseen)[:, 0] == catalog.labels[:, 0]).all()
    sparse.labels[catalog.indices("test"), 0] = 1
    row = next(row for row in catalog.indices("train") if sparse.labels[row, 0] == 0)
    sparse.labels[row, 0] = 1
    second = classifiers.train_classifier(sparse, (32, 32), weights=tmp_path / "own.safetensors", stages=[0])
    assert torch.equal(first.unseen[row], second.unseen[row])  # neither its own label nor a test label reaches it
    assert rank_mislabels(second, sparse)["score"][row] > 0.9 and second.metadata["weights"] == "own.safetensors"


def test_reference_is_training_split_and_floor_is_held_out(jeans_directory):
    catalog = open_catalog(jeans_directory)
    reference, floor = select_real_rows(catalog, 8)
    assert set(reference) == set(catalog.indices("train")) and len(set(floor) & set(catalog.indices("test"))) == 8
    assert select_real_rows(catalog, 8, reference_count=20)[0].tolist() == reference[:20].tolist()
    small_catalog = open_catalog(jeans_directory, where=["fit=loose"])
    assert [len(rows) for rows in select_real_rows(small_catalog, 8)] == [len(small_catalog), 0]


def test_letterbox_padding_is_not_a_plain_background(tmp_path):
    rng = np.random.default_rng(0)
    catalog_path = write_catalog(tmp_path / "shop", [Garment("jeans", seed=seed) for seed in range(12)], (64, 48))
    assert fit_measurement_classifier(open_catalog(catalog_path), (64, 48), 3).category == "trousers"
    for file in catalog_path.glob("*.png"):
        narrow = np.array(Image.open(file))[:, 10:38]
        narrow[:, [0, -1]] = np.where(rng.random((64, 2, 1)) < 0.5, 200, narrow[0, 0])
        Image.fromarray(narrow).save(file)
    assert fit_measurement_classifier(open_catalog(catalog_path), (64, 48), 3) is None


@pytest.fixture
def evaluated_directories(monkeypatch):
    """The output directory of every evaluation that is run."""
    directories = []
    run_job = evaluation_job.EvaluationJob.run

    def record_job(job, directory):
        directories.append(directory)
        return run_job(job, directory)

    monkeypatch.setattr(evaluation_job.EvaluationJob, "run", record_job)
    return directories


@pytest.fixture
def small_reproduction(monkeypatch, disable_figures):
    """Train small networks in `reproduce`, and compute only the FID."""

    def train_small(**options):
        paper_overrides = ["batch=8", "widths=[16,16,16,16]", "critic_widths=[16,16,16,16]"]
        return fitgan.train(**options, set=paper_overrides if options["preset"] == "paper" else SMALL_OVERRIDES)

    monkeypatch.setattr(reproduce, "train", train_small)
    options = partial(evaluation_job.EvaluationOptions, metric_names=("fid",))
    monkeypatch.setattr(reproduce, "EvaluationOptions", options)


def test_reproduce_resumes_and_reevaluates_only_changed_variants(
    jeans_directory, tmp_path, small_reproduction, evaluated_directories, monkeypatch
):
    parse_variant = reproduce.parse_variant
    monkeypatch.setattr(reproduce, "parse_variant", lambda variant: parse_variant(variant) | {"data": jeans_directory})
    for kimg, variant in [(0.008, "S-D-P-F"), (0.008, "SS-J-P-S"), (0.008, "S-D-P-F"), (0.016, "S-D-P-F")]:
        results = fitgan.reproduce(tmp_path, kimg=kimg, n=16, only=[f"rendered/{variant}"]).results
    assert [directory.parent.name for directory in evaluated_directories] == ["S-D-P-F", "SS-J-P-S", "S-D-P-F"]
    assert [(result["kimg"], list(result["geometry"])) for result in results.values()] == [
        (0.016, ["fit"]),
        (0.008, ["shape"]),
    ]
    fid = results["rendered/S-D-P-F"]["quality"][0]["frechet"]
    tables = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert f"| {fid:.2f} |" in tables and "other data" in tables and "7.550" in tables


def test_reproduce_takes_data_preset_and_seeds(jeans_directory, tmp_path, small_reproduction):
    options = {"kimg": 0.008, "n": 8, "data": jeans_directory, "only": "data/S-F"}
    reproduction = fitgan.reproduce(tmp_path, preset="paper", seeds="3,4", **options)
    provenances = [result["subject"]["provenance"] for result in reproduction.results.values()]
    assert [(provenance["seed"], provenance["preset"]) for provenance in provenances] == [(3, "paper"), (4, "paper")]
    mean_fid = np.mean([result["quality"][0]["frechet"] for result in reproduction.results.values()])
    assert "| data/S-F | 2 |" in str(reproduction) and rf"| {mean_fid:.2f} \[" in str(reproduction)
    with pytest.raises(InputError, match="--preset paper, not default"):
        fitgan.reproduce(tmp_path, **options)


def train_seed(catalog_path, directory, seed, kimg=0.008):
    overrides = SMALL_OVERRIDES + ["gamma=0"] * (directory.name == "gamma0")
    fitgan.train(catalog_path, directory / f"seed{seed}", kimg=kimg, seed=seed, set=overrides)


@pytest.fixture(scope="module")
def ablation_directory(jeans_directory, tmp_path_factory, patch_extractors):
    """A directory with the variants `default` and `gamma0`, each with two seeds."""
    directory = tmp_path_factory.mktemp("ablation")
    for name, seed in product(("default", "gamma0"), (0, 1)):
        train_seed(jeans_directory, directory / name, seed)
    return directory


def test_compare_averages_study_scores_over_seeds(ablation_directory, tmp_path):
    fitgan.study.new(tmp_path / "study", model=sorted(ablation_directory.glob("*/seed?")), n=5, repeats=0)
    for name in ("one", "two"):
        simulate(Study(tmp_path / "study"), name, noise_rate=1)
    accuracy = fitgan.study.score(tmp_path / "study", out=tmp_path / "scores", no_classifier=True).accuracy
    pooled = accuracy.query("reader == '[all 2 simulated]' and attribute == 'fit'")
    expected = [pooled[pooled["source"].str.contains(name)]["accuracy"].mean() for name in ("default", "gamma0")]
    comparison = fitgan.compare(tmp_path / "scores")
    assert comparison.table[["variant", "seed_count"]].to_numpy().tolist() == [
        ["default (study)", 2],
        ["gamma0 (gamma=0) (study)", 2],
    ]
    assert comparison.table["study_accuracy_fit"].tolist() == pytest.approx(expected)
    assert comparison.differences["study_accuracy_fit"].item() == pytest.approx(expected[1] - expected[0])
    assert "Fake fit" in str(comparison) and "not people" in str(comparison)


def test_compare_evaluates_each_seed_once(jeans_directory, ablation_directory, tmp_path, evaluated_directories):
    def compare_variants():
        return fitgan.compare(tmp_path / "default", tmp_path / "gamma0", n=8, metrics="fid,kid")

    shutil.copytree(ablation_directory, tmp_path, dirs_exist_ok=True)
    table = compare_variants().table
    assert table[["variant", "seed_count", "options"]].to_numpy().tolist() == [
        ["default", 2, "gamma=default"],
        ["gamma0", 2, "gamma=0"],
    ]
    assert (table["fid"] < table["fid_high"]).all() and "recall" not in table
    assert compare_variants().table.equals(table) and len(evaluated_directories) == 4
    assert fitgan.compare(*evaluated_directories).table.equals(table)
    train_seed(jeans_directory, tmp_path / "gamma0", 1, kimg=0.016)
    assert "gamma0: 0.008, 0.016" in str(compare_variants())
    assert [directory.parents[1].name for directory in evaluated_directories[4:]] == ["seed1"]


def test_every_combination_of_classes_is_sampled(report, jeans_directory):
    catalog = open_catalog(jeans_directory)
    scores = report.metrics["combinations"]["classifier"]["generated"]
    records = scores["combinations"]
    train_counts = catalog.rows.iloc[catalog.indices("train")].value_counts(["fit", "shape"])
    assert len(records) == np.prod(catalog.vocabulary.class_counts) and len({record["n"] for record in records}) == 1
    assert all(record["train_count"] == train_counts.get(tuple(record["classes"]), 0) for record in records)
    assert scores["uniform_mean"]["value"] == pytest.approx(
        np.mean([record["accuracy"]["value"] for record in records])
    )
    accuracies = [
        agreement["accuracy"] for agreement in report.metrics["faithfulness"]["classifier"]["generated"].values()
    ]
    assert scores["n"] == 100 and scores["joint_accuracy"]["value"] <= min(accuracies)


def test_metrics_option_computes_only_those_metrics(report, run, tmp_path, monkeypatch):
    for name in ("extractors.load_dinov2", "classifier.load_classifier", "metrics.compute_manifold_metrics"):
        monkeypatch.setattr(f"fitgan.evaluation.{name}", pytest.fail)
    monkeypatch.setattr("fitgan.evaluation.pipeline.fit_measurement_classifier", pytest.fail)
    metrics = fitgan.evaluate(run, tmp_path, n=100, metrics="fid,kid").metrics
    record = metrics["quality"][0]
    assert list(record)[4:] == ["n", "n_real", "frechet", "kid", "kid_std"]
    assert record.items() <= report.metrics["quality"][0].items()
    assert not any(metrics[key] for key in ("faithfulness", "drift", "copying", "mislabelled", "curve", "notes"))


def test_truncation_list_gives_precision_recall_curve(tmp_path):
    options = {"n": 60, "reference_count": 100, "metrics": "precision,recall"}
    report = fitgan.evaluate("trousers", tmp_path / "curve", truncation="0.5,1,0", **options)
    points = report.metrics["curve"]
    recalls = [point["quality"][0]["recall"] for point in points]
    assert [point["sampler"]["truncation"] for point in points] == [0, 0.5, 1] and recalls[0] < recalls[1] < recalls[2]
    assert (
        report.metrics["subject"]["sampler"] == {"truncation": 1} and "Precision against recall" in report._repr_html_()
    )
    single = fitgan.evaluate("trousers", tmp_path / "single", truncation=0.5, **options).metrics
    assert single["quality"][0] == points[1]["quality"][0] and single["quality"][0]["n_real"] == 100


def test_guidance_and_steps_reach_diffusion_sampler(tmp_path, disable_figures):
    options = {"n": 8, "reference_count": 8, "metrics": "fid", "guidance": [1, 3], "steps": "1,2"}
    points = fitgan.evaluate("trousers-diffusion", tmp_path, **options).metrics["curve"]
    assert [tuple(point["sampler"].values()) for point in points] == [(1, 1), (1, 2), (3, 1), (3, 2)]
    assert len({point["quality"][0]["frechet"] for point in points}) == 4


def test_extra_attribute_is_evaluated_like_fit(tmp_path):
    washes = ["dark", "light"] * 24
    jeans = [
        Garment(
            "jeans",
            ("bodycon", "oversized")[seed // 2 % 2],
            lightness=0.25 + seed % 2 / 3,
            hue=47 * seed % 360,
            seed=seed,
        )
        for seed in range(48)
    ]
    source = write_catalog(tmp_path / "source", jeans, (32, 32))
    shop = copy_catalog(source, tmp_path / "shop", lambda rows: rows[["file_name", "fit"]].assign(wash=washes))
    dark = copy_catalog(shop, tmp_path / "dark", lambda rows: rows.assign(wash="dark"))
    dark_metrics = fitgan.evaluate(
        dark, tmp_path / "dark-out", data=shop, labels="wash", metrics="fid,accuracy"
    ).metrics
    for annotator in ("classifier", "tape"):
        scores = dark_metrics["faithfulness"][annotator]
        assert (scores["real"]["wash"]["accuracy"], scores["generated"]["wash"]["accuracy"]) == (1, 0.5)
    assert any("wash labels are distributed unlike" in note for note in dark_metrics["notes"])
    model = fitgan.train(shop, tmp_path / "run", kimg=0.008, labels="fit,wash", set=SMALL_OVERRIDES)
    report = fitgan.evaluate(model, tmp_path / "out", n=32)
    assert report.metrics["combinations"]["classifier"]["generated"]["attributes"] == ["fit", "wash"]
    assert all(text in report._repr_html_() for text in ("Generated wash", "wash: dark", "oversized with light"))
    assert (report.mislabelled["wash"] == report.mislabelled["predicted_wash"]).all()
    assert classifiers.load_classifier(report.directory).vocabulary["wash"] == ("dark", "light")
    assert "accuracy_wash" in fitgan.compare(report.directory).table


def test_directory_named_like_bundled_model_is_ambiguous(tmp_path, monkeypatch, capsys, disable_figures):
    monkeypatch.chdir(tmp_path)
    fitgan.sample("dresses", "dresses", n=12)
    options = ["--data", "./dresses", "-n", "8", "--metrics", "fid", "--out"]
    assert main(["evaluate", "dresses", *options, "neither"]) == 2
    assert "builtin:dresses or ./dresses" in capsys.readouterr().err
    fingerprint = fitgan.load("builtin:dresses").compute_fingerprint()
    subjects = []
    for name, out in [("builtin:dresses", "model"), ("./dresses", "directory")]:
        assert main(["evaluate", name, *options, out]) == 0
        subjects.append(json.loads((tmp_path / out / "metrics.json").read_text())["subject"])
    assert [subject["fingerprint"] == fingerprint for subject in subjects] == [True, False]
