"""Labeling a catalog: its cards, their order, and the exported table."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from fitgan.data.catalog import open_catalog
from fitgan.errors import InputError
from fitgan.evaluation.classifier import load_or_train_classifier
from fitgan.labels import FITS
from fitgan.study.labelling import Labelling
from fitgan.study.session import CANNOT_TELL, AnnotationSession


@pytest.fixture
def shop(jeans_directory, tmp_path):
    """A catalog of a.png, b.png and c.png, with empty fit and sleeve columns."""
    (tmp_path / "shop").mkdir()
    for name, path in zip("abc", sorted(jeans_directory.rglob("*.png")), strict=False):
        shutil.copy(path, tmp_path / f"shop/{name}.png")
    (tmp_path / "shop/metadata.csv").write_text("file_name,fit,Sleeve\na.png,,\nb.png,,\nc.png,,\n")
    return tmp_path / "shop"


def open_task(shop, attribute="fit", **options):
    catalog = open_catalog(shop, attributes=[attribute], **options)
    return Labelling(catalog, shop.parent / "labels.csv", attributes=[attribute])


def answer_image(task, row, value, name="simulated A"):
    session = AnnotationSession(task, name)
    session.select_card(session.cards.index(task.catalog.image_metadata["look"][row]))
    session.submit_answer(value)


def read_text_table(path):
    return pd.read_csv(path, dtype="str", keep_default_na=False)


def test_labeling_fills_missing_labels_without_overwriting(jeans_directory, tmp_path):
    catalog_directory = shutil.copytree(jeans_directory, tmp_path / "shop")
    table = pd.read_csv(catalog_directory / "metadata.csv")[["file_name", "fit", "shape"]]
    table.assign(shape=table["shape"].mask(table.index < 2)).to_csv(catalog_directory / "metadata.csv", index=False)
    task = Labelling(open_catalog(catalog_directory), tmp_path / "out" / "labels.csv")
    session = AnnotationSession(task, "simulated A")
    assert (len(session.cards), session.question) == (2, "shape")
    first_path = task.write_table()
    session.submit_answer("cocoon")
    session.submit_answer("cocoon")
    second_path = task.write_table()
    rows = open_catalog(second_path).rows
    assert (first_path.name, second_path.name) == ("labels.csv", "labels-2.csv")
    assert open_catalog(first_path).rows["shape"].count() == 118
    assert rows["fit"].tolist() == table["fit"].tolist()
    assert rows["shape"].tolist() == ["cocoon"] * 2 + table["shape"][2:].tolist()
    assert rows["labelled_by"][:3].tolist() == ["the catalogue; shape by simulated A"] * 2 + ["the catalogue"]
    moved = Labelling(open_catalog(catalog_directory.rename(tmp_path / "moved")), task.output_path)
    assert AnnotationSession(moved, "simulated A").card is None


def test_review_changes_only_answered_labels(jeans_directory, tmp_path):
    catalog = open_catalog(jeans_directory)
    with pytest.raises(InputError, match="nothing to do"):
        Labelling(catalog, tmp_path / "labels.csv")
    review_table = catalog.rows.loc[[7, 3, 5], ["file_name"]].assign(predicted_fit="loose", score=[0.9, 0.6, 0.4])
    review_table.to_csv(tmp_path / "review.csv", index=False)
    task = Labelling(catalog, tmp_path / "labels.csv", tmp_path / "review.csv", ["fit"])
    session = AnnotationSession(task, "simulated A")
    new_fit = next(fit for fit in FITS if fit != catalog.rows["fit"][7])
    assert "classifier says loose" in task.get_hint(session.card) and len(session.cards) == 2
    session.submit_answer(new_fit)
    session.submit_answer(CANNOT_TELL)
    changed = open_catalog(task.write_table()).labels != catalog.labels
    assert np.argwhere(changed).tolist() == [[7, 0]]
    (tmp_path / "review.csv").write_text("file_name\ngone.png\n")
    with pytest.raises(InputError, match=r"row 2.*gone\.png"):
        Labelling(catalog, tmp_path / "labels.csv", tmp_path / "review.csv")


def test_answers_survive_edited_table_and_resaved_image(shop):
    task = open_task(shop)
    answer_image(task, 0, "loose")
    metadata = PngInfo()
    metadata.add_text("Author", "the shop")
    Image.open(shop / "a.png").save(shop / "renamed.png", pnginfo=metadata)
    (shop / "a.png").unlink()
    (shop / "metadata.csv").write_text("file_name,fit\nc.png,skinny\nrenamed.png,regular\nb.png,oversized\n")
    for exporting_task in (task, open_task(shop)):
        assert read_text_table(exporting_task.write_table())["fit"].tolist() == ["skinny", "loose", "oversized"]
    assert len(AnnotationSession(open_task(shop), "simulated A").completed_cards) == 1
    (shop / "renamed.png").unlink()
    (shop / "metadata.csv").write_text("file_name,fit\nc.png,\n")
    assert "no longer in shop: 1" in open_task(shop).list_warnings()[0]


def test_answers_stored_by_file_digest_resume(shop):
    task = open_task(shop)
    task.store.add_answer("simulated A", task.catalog.image_metadata["digest"][1], "fit", "loose")
    assert len(AnnotationSession(task, "simulated A").completed_cards) == 1
    assert read_text_table(task.write_table())["fit"].tolist() == ["", "loose", ""]
    answer_image(task, 1, "skinny")
    assert read_text_table(task.write_table())["fit"].tolist() == ["", "skinny", ""]


def test_content_hash_is_stable(tmp_path):
    """Stored answers are keyed by this hash, so a change to it needs a migration."""
    (tmp_path / "shop").mkdir()
    Image.new("RGB", (16, 16), "navy").save(tmp_path / "shop/a.png")
    assert open_task(tmp_path / "shop").list_cards("simulated A") == ["786800f9dc11be15eb95b838"]


def test_corrections_carry_over_until_answered_again(shop):
    task = open_task(shop)
    answer_image(task, 0, "loose")
    answer_image(task, 1, "loose")
    first_path = task.write_table()
    read_text_table(first_path).assign(fit=["skinny", "", ""])[::-1].to_csv(first_path, index=False)
    answer_image(task, 2, "regular")
    table = read_text_table(open_task(shop).write_table())
    assert table["fit"].tolist() == ["skinny", "", "regular"]
    assert table["labelled_by"][0] == "fit by an edit of labels.csv"
    answer_image(task, 0, "loose")
    first_path.touch()
    assert read_text_table(task.write_table())["fit"].tolist() == ["loose", "", "regular"]
    first_path.unlink()
    assert read_text_table(task.write_table())["fit"].tolist() == ["loose", "", "regular"]


def test_export_marks_ties_and_reports_unreadable_images(shop):
    (shop / "c.png").write_text("invalid")
    task = open_task(shop)
    answer_image(task, 0, "loose")
    answer_image(task, 0, "skinny", "simulated B")
    table = read_text_table(task.write_table())
    assert table["label_tie"].tolist() == ["fit: loose (simulated A) or skinny (simulated B)", ""]
    assert table["fit"].tolist() == ["", ""]
    unreadable_warning, tie_warning = task.list_warnings()
    assert "c.png" in unreadable_warning and "label_tie: 1" in tie_warning


def test_export_into_catalog_directory_is_repeatable(shop):
    (shop / "metadata.csv").unlink()
    task = Labelling(open_catalog(shop), shop / "labels.csv", attributes=["fit"])
    for row in range(3):
        answer_image(task, row, "loose")
        table = read_text_table(task.write_table())
    assert table["labelled_by"].tolist() == ["fit by simulated A"] * 3


def test_any_attribute_is_labeled_and_stays_in_later_exports(shop):
    with pytest.raises(InputError, match="--order sleeve="):
        open_task(shop, "sleeve")
    answer_image(open_task(shop, "sleeve", order=["sleeve=short,long"]), 1, "long")
    task = open_task(shop)
    answer_image(task, 0, "loose")
    rows = open_catalog(task.write_table(), attributes=["sleeve"]).rows[["fit", "sleeve"]].fillna("")
    assert rows.to_numpy().tolist() == [["loose", ""], ["", "long"], ["", ""]]


def test_least_certain_images_come_first_once_classifier_exists(jeans_directory, tmp_path):
    table = pd.read_csv(jeans_directory / "metadata.csv")[["file_name", "fit"]][:36]
    table["file_name"] = [jeans_directory / name for name in table["file_name"]]
    table.assign(fit=table["fit"].mask(table.index >= 24)).to_csv(tmp_path / "shop.csv", index=False)
    catalog = open_catalog(tmp_path / "shop.csv")
    task = Labelling(catalog, tmp_path / "labels.csv", attributes=["fit"])
    assert task.list_cards("simulated A") != task.list_cards("simulated B")

    classifier = load_or_train_classifier(catalog, (32, 32))
    top_two = classifier.unseen[24:].topk(2).values
    expected = catalog.image_metadata["look"][24:].iloc[(top_two[:, 0] - top_two[:, 1]).argsort().numpy()].tolist()
    assert Labelling(catalog, task.output_path, attributes=["fit"]).list_cards("simulated A") == expected

    classifier.save(tmp_path / "saved")
    table[["file_name"]][24:].to_csv(tmp_path / "unlabeled.csv", index=False)
    unlabeled = open_catalog(tmp_path / "unlabeled.csv")
    assert (
        Labelling(unlabeled, task.output_path, None, ["fit"], tmp_path / "saved").list_cards("simulated A") == expected
    )
    with pytest.raises(InputError, match="does not predict shape"):
        Labelling(unlabeled, task.output_path, None, ["shape"], tmp_path / "saved")
