"""Any column of a catalog is an attribute, like fit and shape."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fitgan
from fitgan.backbones.data_spec import DataSpec
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.errors import InputError
from fitgan.labels import UNKNOWN, Attribute, Condition, Vocabulary
from fitgan.plots.training import TrainingMonitor
from fitgan.training.batches import BatchSampler
from fitgan.training.origin import restore_catalog

SMALL_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]", "borrowed=false", "spread=0"]
SLEEVE_ORDER = "sleeve=short,elbow,long"


@pytest.fixture(scope="module", autouse=True)
def disable_monitor():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(TrainingMonitor, "__call__", lambda *_: None)
        yield


def train_small(table_path, directory, kimg=0.016, **options):
    return fitgan.train(table_path, directory, kimg=kimg, set=SMALL_OVERRIDES, **options)


@pytest.fixture(scope="module")
def trained_project(jeans_directory, tmp_path_factory):
    """A directory with the catalog `shop`, and the `run` of its fit, sleeve and wash."""
    directory = tmp_path_factory.mktemp("attributes") / "project"
    shutil.copytree(jeans_directory, directory / "shop")
    table = pd.read_csv(jeans_directory / "metadata.csv")[["file_name", "fit", "shape"]]
    table["Sleeve"] = np.resize(["long", "short", "Elbow", None], len(table))
    table["wash"] = table["Sleeve"].map({"long": "dark", "short": "light", "Elbow": "light"})
    table["price"] = range(len(table))
    table["batch"] = table["price"] % 90
    table.to_csv(directory / "shop/metadata.csv", index=False)
    train_small(directory / "shop", directory / "run", labels="wash,fit,Sleeve", order=[SLEEVE_ORDER])
    return directory


@pytest.fixture
def project(trained_project, tmp_path):
    return shutil.copytree(trained_project, tmp_path / "project")


def test_attributes_change_neither_split_nor_fingerprint(trained_project):
    expected = open_catalog(trained_project / "shop")
    catalog = open_catalog(trained_project / "shop", order=[SLEEVE_ORDER], attributes=["wash", "sleeve"])
    assert catalog.fingerprint == expected.fingerprint == expected.cache_key != catalog.cache_key
    assert catalog.rows["split"].equals(expected.rows["split"])
    assert catalog.vocabulary.extra == (
        Attribute("sleeve", ("short", "elbow", "long"), is_ordered=True),
        Attribute("wash", ("dark", "light")),
    )
    assert catalog.labels[:4, 2:].tolist() == [[2, 0], [0, 1], [1, 1], [UNKNOWN, UNKNOWN]]
    assert open_catalog(**catalog.origin).cache_key == catalog.cache_key


def test_sample_takes_any_attribute(trained_project, tmp_path, capsys):
    command = ["sample", str(trained_project / "run"), "--label", "sleeve=long", "--out"]
    assert main([*command, str(tmp_path / "common")]) == 0
    table = pd.read_csv(tmp_path / "common/metadata.csv")
    assert list(table) == ["file_name", "fit", "shape", "sleeve", "wash"]
    assert set(table["sleeve"]) == {"long"} and set(table["wash"]) == {"dark"} and table["fit"].nunique() > 1
    assert "training image" not in capsys.readouterr().err
    assert main([*command, str(tmp_path / "rare"), "--label", "wash=light"]) == 0
    assert "No training image has sleeve=long and wash=light" in capsys.readouterr().err

    model = fitgan.load(trained_project / "run")
    images = [model.sample(1, fit="loose", labels={"sleeve": level, "wash": "dark"}).pictures for level in (0, 1.5, 2)]
    assert len({image.tobytes() for image in images}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label sleve=long", "Did you mean 'sleeve'"),
        ("--label sleeve=cap", "Known: short, elbow, long"),
        ("--label sleeve=3", "zero-based level"),
        ("--label wash=0.5", "Unknown wash"),
        ("--label sleeve", "ATTRIBUTE=CLASS"),
        ("--label sleeve=long --label Sleeve=short", "given twice"),
        ("--label fit=loose --fit skinny", "given twice"),
    ],
)
def test_sample_rejects_invalid_label(trained_project, tmp_path, capsys, options, message):
    assert main(["sample", str(trained_project / "run"), "--out", str(tmp_path / "out"), *options.split()]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "fit,wsh"}, "Did you mean 'wash'"),
        ({"labels": "price"}, "120 classes .* at most 100"),
        ({"labels": "batch"}, "2 images per class"),
        ({"labels": "split"}, "reserved"),
        ({"order": ["sleve=short,long"]}, "attribute in --order"),
        ({"order": ["sleeve=short,long"]}, "row 4: Unknown sleeve 'Elbow'"),
        ({"labels": "wash", "map": ["pale=light"]}, "label in --map"),
        ({"labels": "tone", "column": ["tone=colour"]}, "header in --column"),
    ],
)
def test_train_rejects_invalid_attribute(trained_project, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_small(trained_project / "shop", tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_resume_is_exact_and_detects_changed_column(project):
    table_path = project / "shop/metadata.csv"
    table = pd.read_csv(table_path)
    options = {"order": [SLEEVE_ORDER], "kimg": 0.032}
    expected = train_small(project / "shop", project / "uninterrupted", labels="fit,sleeve,wash", **options)
    table.assign(wash=table["wash"].to_numpy()[::-1]).to_csv(table_path, index=False)
    with pytest.raises(InputError, match="its wash labels"):
        train_small(project / "shop", project / "run", **options)
    assert "its wash labels" in restore_catalog(expected, None, {}).difference

    table[::-1].assign(price=0).to_csv(table_path, index=False)
    with pytest.raises(InputError, match="its sleeve labels"):
        train_small(project / "shop", project / "run", kimg=0.032, order=["sleeve=long,elbow,short"])
    resumed = train_small(project / "shop", project / "run", **options)
    assert resumed.compute_fingerprint() == expected.compute_fingerprint()


def test_restored_catalog_has_model_attributes(trained_project, jeans_directory):
    model = fitgan.load(trained_project / "run")
    restored = restore_catalog(model, None, {})
    assert restored.difference is None and restored.catalog.vocabulary.extra == model.domain.vocabulary.extra
    other_vocabulary = restore_catalog(model, jeans_directory, {}).catalog.vocabulary
    assert other_vocabulary.columns == model.domain.vocabulary.columns and not other_vocabulary["sleeve"]


def test_only_extra_attributes_raise_stored_format(trained_project, run):
    for directory, expected_format in ((run, 1), (trained_project / "run", 2)):
        for name in ("model.json", "run.json"):
            text = (directory / name).read_text()
            assert json.loads(text)["format"] == expected_format
            assert ("label_digests" in text) == (expected_format == 2)


def test_joint_counts_grow_with_images_not_attributes():
    rng = np.random.default_rng(0)
    extra = tuple(Attribute(f"attribute{index}", tuple(map(str, range(50)))) for index in range(20))
    labels = np.column_stack([np.full((500, 2), UNKNOWN), rng.integers(50, size=(500, 20))])
    domain = DataSpec.from_labels((32, 32), 1, Vocabulary((), (), extra), labels)
    domain = DataSpec.from_json(json.loads(json.dumps(domain.to_json())))
    assert len(domain.combinations) == 500
    assert set(map(tuple, domain.sample_labels(100, rng))) <= set(map(tuple, labels))
    assert domain.count_training_images(Condition(labels={"attribute3": "7"})) == (labels[:, 5] == 7).sum()


def sample_row_groups(labels, balance=0.3):
    rows = np.arange(len(labels))
    sampler = BatchSampler(rows, labels, rows, balance, seed=0, group_size=4)
    return sampler.sample_batch(step=0, batch_size=8000)[0].reshape(-1, 4)


@pytest.mark.parametrize("row_count", [100, 500, 5000])
def test_extra_attributes_do_not_repeat_images(row_count):
    labels = np.random.default_rng(0).integers([5, 6, 3, 8, 2], size=(row_count, 5))
    standard_rate, extended_rate = (
        np.mean([len(set(group)) < 4 for group in sample_row_groups(columns)]) for columns in (labels[:, :2], labels)
    )
    assert extended_rate < standard_rate


def test_extra_attribute_is_balanced_and_grouped():
    labels = np.array([[UNKNOWN, UNKNOWN, 0]] * 900 + [[UNKNOWN, UNKNOWN, 1]] * 100)
    washes = labels[sample_row_groups(labels, balance=0.5), 2]
    assert washes.mean() == pytest.approx(0.25, abs=0.03) and (washes == washes[:, :1]).all()


def test_inspect_counts_extra_attributes(trained_project, tmp_path):
    card = fitgan.inspect(trained_project / "shop", labels="wash", card=tmp_path / "card.md")
    assert card.to_json()["attributes"]["wash"] == {"dark": 30, "light": 60}
    assert "dark (30), light (60); unordered; 30 unlabeled" in repr(card)
    assert "elbow (30), long (30); ordered" in repr(fitgan.inspect(trained_project / "shop", order=[SLEEVE_ORDER]))
    with pytest.raises(InputError, match="Did you mean 'wash'"):
        fitgan.inspect(trained_project / "shop", labels="wsh")


def test_column_map_and_filter_apply_to_extra_attribute(trained_project):
    options = {"column": ["arm=sleeve"], "map": ["elbow=short", "long=Full"], "where": ["arm=short,full"]}
    catalog = open_catalog(trained_project / "shop", attributes=["arm"], **options)
    assert catalog.rows["arm"].value_counts(dropna=False).to_dict() == {"short": 60, "Full": 30}
