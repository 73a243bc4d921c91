"""A run keeps its split, its labels and its options, whatever happens to its catalog."""

import json
import shutil

import pandas as pd
import pytest
import torch

import fitgan
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.errors import InputError
from fitgan.latent import auxiliary
from fitgan.plots.training import TrainingMonitor
from fitgan.study.blinded import Study
from fitgan.training.origin import restore_catalog
from fitgan.training.stored_split import restore_split

SMALL_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]", "borrowed=false", "spread=0"]
TEST_ROWS = slice(3, 40, 4)


@pytest.fixture(autouse=True)
def disable_monitor(monkeypatch):
    monkeypatch.setattr(TrainingMonitor, "__call__", lambda *_: None)


@pytest.fixture
def table_path(jeans_directory, tmp_path):
    """The table of 40 images, with a split that is not the default one."""
    table = pd.read_csv(jeans_directory / "metadata.csv")[["file_name", "fit", "shape"]][:40].assign(split="train")
    table.loc[table.index[TEST_ROWS], "split"] = "test"
    (directory := tmp_path / "shop").mkdir()
    for name in table["file_name"]:
        shutil.copy(jeans_directory / name, directory)
    table.to_csv(directory / "metadata.csv", index=False)
    return directory / "metadata.csv"


def train_small(table_path, name="run", kimg=0.016, **options):
    return fitgan.train(table_path, table_path.parents[1] / name, kimg=kimg, **{"set": SMALL_OVERRIDES} | options)


def edit_table(table_path, edit):
    edit(pd.read_csv(table_path)).to_csv(table_path, index=False)


def get_test_digests(catalog):
    return set(catalog.image_metadata["digest"].iloc[catalog.indices("test")])


def convert_to_first_release(directory):
    """Leave what the first release stored: no manifest, and only names in split.csv."""
    for path in directory.glob(".fitgan-outputs*"):
        path.unlink()
    edit_table(directory / "split.csv", lambda table: table[["file_name", "split"]])


@pytest.mark.parametrize("change", ["renamed and sorted", "first release, sorted", "first release, renamed"])
def test_resume_restores_stored_split(table_path, change):
    expected = train_small(table_path, "uninterrupted", 0.032)
    model = train_small(table_path)
    test_digests = get_test_digests(open_catalog(table_path))
    edit_table(table_path, lambda table: table.drop(columns="split"))
    if "first release" in change:
        convert_to_first_release(model.directory)
    if "renamed" in change:
        for path in list(table_path.parent.glob("*.png")):
            path.rename(path.with_name(f"new{path.name}"))
        edit_table(table_path, lambda table: table.assign(file_name="new" + table["file_name"]))
    if "sorted" in change:
        edit_table(table_path, lambda table: table[::-1])
    assert get_test_digests(open_catalog(table_path)) != test_digests
    restored = restore_catalog(model, None, {})
    assert restored.difference is None and get_test_digests(restored.catalog) == test_digests
    assert get_test_digests(auxiliary.find_training_catalog(model)) == test_digests
    assert train_small(table_path, kimg=0.032).compute_fingerprint() == expected.compute_fingerprint()


@pytest.mark.parametrize("is_first_release", [False, True])
def test_changed_catalog_is_reported_and_keeps_test_split(table_path, is_first_release):
    model = train_small(table_path)
    test_digests = get_test_digests(open_catalog(table_path))
    if is_first_release:
        convert_to_first_release(model.directory)
    first_name = pd.read_csv(table_path)["file_name"][0]
    edit_table(table_path, lambda table: table[1:].drop(columns="split"))
    with pytest.raises(InputError, match=f"1 image is missing, such as {first_name}"):
        train_small(table_path, kimg=0.032)
    assert get_test_digests(restore_catalog(model, table_path, {}).catalog) == test_digests


def test_study_uses_model_split(table_path, tmp_path):
    model = train_small(table_path)
    test_digests = get_test_digests(open_catalog(table_path))
    splits = pd.read_csv(table_path).set_index("file_name")["split"]
    edit_table(table_path, lambda table: table.drop(columns="split"))
    fitgan.study.new(tmp_path / "study", model=[model], n=20)
    key = Study(tmp_path / "study").read_key()
    rows = [row for row in key["pictures"] if row["file_name"]]
    assert len(rows) == 20 and all(row["split"] == splits[row["file_name"]] for row in rows)
    restored = restore_split(open_catalog(table_path), key["catalog"]["fingerprint"], tmp_path / "study")
    assert restored.difference is None and get_test_digests(restored.catalog) == test_digests


def test_data_option_keeps_model_filters(table_path, tmp_path):
    edit_table(table_path, lambda table: table.assign(category=["trousers"] * 20 + ["dress"] * 20))
    model = train_small(table_path, where=["category=trousers"])
    other_path = shutil.copytree(table_path.parent, tmp_path / "other") / "metadata.csv"
    edit_table(other_path, lambda table: table[1:])
    for where, expected in (([], {"trousers"}), (["category=dress"], {"dress"})):
        assert set(restore_catalog(model, other_path, {"where": where}).catalog.rows["category"]) == expected
    fitgan.study.new(tmp_path / "study", model=[model], data=other_path, n=15)
    names = {row["file_name"] for row in Study(tmp_path / "study").read_key()["pictures"]} - {""}
    assert len(names) == 15 and names <= set(pd.read_csv(table_path)["file_name"][:20])


def test_training_without_labels_needs_labels_none(table_path, tmp_path, capsys):
    labeled = pd.read_csv(table_path)
    edit_table(table_path, lambda table: table[["file_name", "split"]])
    assert main(["train", str(table_path), "--out", str(tmp_path / "run"), "--kimg", "0.016"]) == 2
    assert "--labels none" in capsys.readouterr().err and not (tmp_path / "run").exists()
    train_small(table_path, labels="none")
    labeled.to_csv(table_path, index=False)  # labels that the run never used do not block it
    assert train_small(table_path, kimg=0.024).domain.vocabulary.attributes == ()


def test_train_shows_the_notes_of_inspect(table_path, capsys):
    edit_table(table_path, lambda table: table.assign(group=table.index // 2))
    train_small(table_path)
    assert "10 test images with a duplicate or the same article in train" in capsys.readouterr().err


def test_class_without_training_images_is_never_sampled(table_path, capsys):
    edit_table(table_path, lambda table: table.assign(fit=table["split"].map({"train": "skinny", "test": "loose"})))
    model = train_small(table_path)
    assert model.domain.vocabulary.fit == ("skinny",) and "No training image has the fit" in capsys.readouterr().err
    with pytest.raises(InputError, match="loose"):
        model.sample(1, fit="loose")


def test_older_model_rejects_untrained_class(run, tmp_path):
    path = shutil.copytree(run, tmp_path / "model") / "model.json"
    record = json.loads(path.read_text())
    record["domain"]["counts"][0] = [0] * len(record["domain"]["counts"][0])
    path.write_text(json.dumps(record))
    model = fitgan.load(path.parent)
    untrained = model.domain.vocabulary.fit[0]
    assert untrained not in set(model.sample(50).labels["fit"])
    with pytest.raises(InputError, match="no training image"):
        model.sample(1, fit=untrained)


def test_smaller_budget_is_rejected(table_path):
    model = train_small(table_path, kimg=0.03)  # four steps of 8 images
    assert train_small(table_path, kimg=0.03).compute_fingerprint() == model.compute_fingerprint()
    with pytest.raises(InputError, match=r"already trained for 0\.032 kimg"):
        train_small(table_path, kimg=0.024)


@pytest.mark.parametrize("values", [(2, 10), (10, 2)])
def test_last_override_takes_precedence(table_path, values):
    model = train_small(table_path, kimg=0.008, set=[*SMALL_OVERRIDES, *(f"gamma={value}" for value in values)])
    assert json.loads((model.directory / "run.json").read_text())["recipe"]["gamma"] == values[-1]


def test_mps_uses_cpu_size_and_config(tmp_path, monkeypatch):
    monkeypatch.setattr("fitgan.commands.train.run_training", lambda plan, *_: plan)
    monkeypatch.setattr("fitgan.commands.train.choose_device", torch.device)
    cpu, mps, cuda = (
        fitgan.train("rendered-jeans", tmp_path, preset="paper", device=name) for name in ("cpu", "mps", "cuda")
    )
    assert mps == cpu and cuda.options.size != cpu.options.size


def test_auxiliary_model_is_retrained_when_catalog_becomes_available(table_path, tmp_path):
    model = train_small(table_path, seed=7)
    image_counts = []

    def load_auxiliary_model():
        def count_images(_):
            image_counts.append(len(auxiliary.load_training_images(model)[0]))

        auxiliary.load_auxiliary_model(model, "probe", lambda: torch.nn.Linear(1, 1), count_images)

    table_path.parent.rename(tmp_path / "unmounted")
    load_auxiliary_model()
    (tmp_path / "unmounted").rename(table_path.parent)
    load_auxiliary_model()
    load_auxiliary_model()
    auxiliary.get_auxiliary_model_path(model, "probe").write_bytes(b"truncated")
    load_auxiliary_model()
    assert image_counts == [0, 30, 30]
