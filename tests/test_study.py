import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import fitgan
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.data.render.garment import sample_garments
from fitgan.data.render.studio import write_catalog
from fitgan.errors import InputError
from fitgan.evaluation.classifier import load_or_train_classifier
from fitgan.labels import FITS, Vocabulary
from fitgan.study.answer_table import get_image_names
from fitgan.study.blinded import REPEAT_SUFFIX, Study, make_card_order, write_study
from fitgan.study.design import allocate_strata
from fitgan.study.scoring import score_study
from fitgan.study.session import CANNOT_TELL, AnnotationSession
from fitgan.study.simulated import simulate
from fitgan.study.store import AnswerStore
from fitgan.study.table import format_table_two, read_table_two

PUBLIC_KEYS = {"format", "id", "vocabulary", "repeats", "category"}
RELEASED_DIRECTORY = Path(__file__).parent / "fixtures/study-format-1"  # written by the first release
TINY_OVERRIDES = ["batch=8", "widths=[16,16,16]", "critic_widths=[16,16,16]", "borrowed=false", "spread=0"]


@pytest.fixture(scope="module")
def template_directory(jeans_directory, run, tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    external_directory = write_catalog(root / "other method", sample_garments("jeans", 30, seed=5), (96, 64))
    return fitgan.study.new(
        root / "study", data=jeans_directory, model=[run], folder=[external_directory], n=10, repeats=4
    ).folder


@pytest.fixture
def study(template_directory, tmp_path):
    return Study(shutil.copytree(template_directory, tmp_path / "study"))


def read_key_table(study):
    return pd.DataFrame(study.read_key()["pictures"])


def answer_all_cards(study, name, choose_answer):
    """Answer every card as `name`, with the values of `choose_answer(question, key_row, card)`."""
    session = AnnotationSession(study, name)
    key = read_key_table(study)
    while (card := session.card) is not None:
        session.submit_answer(choose_answer(session.question, key.iloc[int(card.removesuffix(REPEAT_SUFFIX))], card))


def write_answer_table(study, path, choose_answers):
    """Write a crowd platform's table, in which each worker in `choose_answers` answers every card."""
    key = read_key_table(study)
    records = [
        {"WorkerId": worker, "Input.image_url": f"images/{name}?size=1", "AssignmentStatus": "Approved"}
        | {
            f"Answer.{question}": choose_answer(question, key.iloc[int(card.removesuffix(REPEAT_SUFFIX))], card)
            for question in study.questions
        }
        for worker, choose_answer in choose_answers.items()
        for card, name in get_image_names(study).items()
    ]
    pd.DataFrame(records).to_csv(path, index=False)
    return path


def get_correct_answer(question, row, card):
    return row[question] if question != "realism" else "2" if row["source"].startswith("model") else "5"


def test_sources_are_balanced_shuffled_and_resized(study):
    key = read_key_table(study)
    assert study.images.shape == (30, 32, 32, 3) and study.category == "jeans"
    assert (pd.crosstab(key["source"], key["fit"]) == 2).all(axis=None) and key["source"].nunique() == 3
    assert pd.crosstab(key["source"], key["shape"]).isin([1, 2]).all(axis=None)
    assert (key["source"] != key["source"].shift()).sum() > 10


def test_key_rows_match_images(study, jeans_directory, run):
    catalog = open_catalog(jeans_directory)
    model = fitgan.load(run)
    rows = catalog.rows.reset_index().set_index("file_name")
    for image, row in zip(study.images, read_key_table(study).itertuples(), strict=True):
        if row.source.startswith("catalogue"):
            assert (image == catalog.original(rows["index"][row.file_name])).all()
            assert [row.fit, row.shape] == rows.loc[row.file_name, ["fit", "shape"]].tolist()
        elif row.source.startswith("model"):
            assert (image == model.sample(1, fit=row.fit, shape=row.shape, seed=int(row.seed)).pictures[0]).all()


def test_seed_determines_study_with_default_catalog(run, tmp_path):
    ids = [Study(fitgan.study.new(tmp_path / f"{i}", model=run, n=3, seed=i // 2).folder).id for i in range(3)]
    assert ids[0] == ids[1] != ids[2]


def test_grayscale_source_converts_all_images(jeans_directory, tmp_path):
    summary = fitgan.study.new(tmp_path / "s", data=jeans_directory, model=["trousers", "trousers"], n=2)
    assert Study(summary.folder).images.shape[-1] == 1
    assert list(summary.sources) == ["catalogue jeans", "model trousers", "model trousers (2)"]


def test_allocation_respects_capacities():
    strata = allocate_strata({(0, 0): 1, (1, 0): 50, (2, 1): 50}, 21, np.random.default_rng(0))
    assert sorted(map(strata.count, set(strata))) == [1, 10, 10]


@pytest.mark.parametrize("count", [1, 2, 7, 60])
def test_card_order_is_complete_and_separates_repeats(count):
    cards = make_card_order(count, count // 2, "A")
    assert len(set(cards)) == count + count // 2 and set(map(str, range(count))) <= set(cards)
    assert all(
        cards.index(card) - cards.index(card.removesuffix(REPEAT_SUFFIX)) > 1 for card in cards if REPEAT_SUFFIX in card
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-n", "500"], "Lower -n"),
        (["-n", "0"], "1 to 3,000"),
        (["--repeats", "99"], "repeat"),
        (["--model", "x"], "x"),
    ],
)
def test_invalid_options_write_no_output(options, message, jeans_directory, tmp_path, capsys):
    assert main(["study", "new", str(tmp_path / "s"), "--data", str(jeans_directory), *options]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "s").exists()


def test_existing_study_is_not_overwritten(study, jeans_directory):
    for command in (
        lambda: fitgan.study.new(study.directory, data=jeans_directory),
        lambda: fitgan.study.export(*[study.directory] * 2),
    ):
        with pytest.raises(InputError, match="already holds"):
            command()


def test_truncated_image_file_raises_input_error(study):
    file = study.directory / "pictures.npy"
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(InputError, match="damaged"):
        Study(study.directory)


def test_concurrent_writers_preserve_all_answers(tmp_path):
    code = (
        "import sys, pathlib; from fitgan.study.store import AnswerStore\n"
        "store = AnswerStore(pathlib.Path(sys.argv[1]), 'test'); print(flush=True); input()\n"
        "for i in range(150): store.add_answer(sys.argv[2], str(i), 'fit', sys.argv[2] + str(i))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.sqlite", name], **pipes) for name in "AB"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0, 0]
    values = AnswerStore(tmp_path / "a.sqlite", "test").read_latest_answers()["value"]
    assert sorted(values) == sorted(f"{name}{i}" for name in "AB" for i in range(150))


def test_latest_answer_is_independent_of_system_clock(study, monkeypatch):
    session = AnnotationSession(study, "simulated A")
    session.submit_answer("loose")
    monkeypatch.setattr("time.time", lambda: 0.0)
    session.submit_answer("skinny", "fit")
    assert study.store.read_latest_answers()["value"].tolist() == ["skinny"]


def test_failed_commit_leaves_session_unchanged(study):
    session = AnnotationSession(study, "simulated A")
    study.store.add_answer("simulated B", "0", "fit", "loose")
    with closing(sqlite3.connect(study.store.path)) as database, database:
        database.execute("CREATE TRIGGER fail BEFORE INSERT ON answers BEGIN SELECT RAISE(ABORT, 'disk full'); END")
    with pytest.raises(InputError, match="Cannot save"):
        session.submit_answer("loose")
    assert session.question == "fit" and session.get_answers(session.card) == {}


def test_newer_store_format_is_rejected(study):
    AnnotationSession(study, "simulated A").submit_answer("loose")
    with closing(sqlite3.connect(study.store.path)) as database, database:
        database.execute("UPDATE about SET format = 99")
    with pytest.raises(InputError, match="Upgrade"):
        study.store.read_log()


def test_export_is_blinded_and_merge_is_idempotent(study, tmp_path):
    AnnotationSession(study, "simulated home").submit_answer("loose")
    copy = Study(fitgan.study.export(study.directory, tmp_path / "copy").folder)
    exported_bytes = b"".join(file.read_bytes() for file in copy.directory.iterdir())
    assert not any(word in exported_bytes for word in (b"model", b"other method", b"seed", b".png", b"simulated"))
    assert set(json.loads((copy.directory / "study.json").read_text())) == PUBLIC_KEYS
    with pytest.raises(InputError, match="blinded copy"):
        fitgan.study.score(copy.directory)
    name = simulate(copy)
    assert copy.list_cards(name) == study.list_cards(name) != study.list_cards("simulated home")
    returned_path = shutil.copy(copy.store.path, tmp_path / "answers (1).sqlite")
    assert fitgan.study.merge(study.directory, returned_path).added == {name: 34 * 3}
    original_bytes = study.store.path.read_bytes()
    assert (
        fitgan.study.merge(study.directory, copy.directory).added == {}
        and study.store.path.read_bytes() == original_bytes
    )

    AnnotationSession(study, name).submit_note("ignored on the end page")
    resumed = AnnotationSession(copy, name)
    resumed.select_card(0)
    resumed.submit_note("added after the merge")
    assert fitgan.study.merge(study.directory, copy.directory).added == {name: 1}


def test_merge_rejects_other_study_and_name_conflict(study, tmp_path):
    AnswerStore(tmp_path / "other.sqlite", "other").add_answer("simulated A", "0", "fit", "loose")
    with pytest.raises(InputError, match="another study"):
        fitgan.study.merge(study.directory, tmp_path / "other.sqlite")
    copy = Study(fitgan.study.export(study.directory, tmp_path / "copy").folder)
    AnnotationSession(study, "simulated A").submit_answer("loose")
    AnnotationSession(copy, "Simulated a").submit_answer("skinny")
    with pytest.raises(InputError, match="--rename"):
        fitgan.study.merge(study.directory, copy.directory)
    with pytest.raises(InputError, match="has to start with 'simulated'"):
        fitgan.study.merge(study.directory, copy.directory, rename=["Simulated a=expert"])
    fitgan.study.merge(study.directory, copy.directory, rename=["Simulated a=simulated B"])
    assert fitgan.study.merge(study.directory, copy.directory).added == {}
    assert study.store.read_latest_answers().set_index("annotator")["value"].to_dict() == {
        "simulated A": "loose",
        "simulated B": "skinny",
    }


def test_scores_match_known_accuracy(study):
    def get_biased_answer(question, row, card):
        if question == "shape":
            return CANNOT_TELL if row["fit"] == "loose" else row["shape"]
        return (
            "bodycon"
            if question == "fit" and row["source"].startswith("model")
            else get_correct_answer(question, row, card)
        )

    answer_all_cards(study, "simulated oracle", get_correct_answer)
    answer_all_cards(study, "simulated biased", get_biased_answer)
    key = read_key_table(study)
    scores = score_study(study, key[["fit", "shape"]])
    table = scores.accuracy.set_index(["reader", "source", "attribute"]).sort_index()
    model = study.read_key()["sources"][1]
    assert (table.loc["simulated oracle", "accuracy"] == 1).all() and (table.loc["simulated oracle", "n"] == 10).all()
    assert table.loc[("simulated biased", model, "fit"), ["accuracy", "chance"]].tolist() == [0.2, 0.2]
    shapes = table.loc[("simulated biased", model, "shape")]
    assert shapes[["accuracy", "n", "cannot_tell", "accuracy_of_all"]].tolist() == [1, 8, 2, 0.8]
    assert table.loc[("[all 2 simulated]", model, "fit"), "accuracy"] == pytest.approx(0.6)
    assert scores.matrix("simulated biased", model, "fit")["bodycon"].to_dict() == dict.fromkeys(FITS, 2)
    assert scores.realism.groupby("source")["mean"].mean().to_dict() == dict(
        zip(study.read_key()["sources"], (5, 2, 5), strict=True)
    )

    is_test_image = key["source"].str.startswith("catalogue") & (key["split"] == "test")
    assert table.loc[("[classifier]", "catalogue jeans", "fit"), "n"] == is_test_image.sum()

    pairs = scores.agreement.set_index(["annotator", "against", "question"])
    levels = key["fit"].map(FITS.index)
    kappa = cohen_kappa_score(levels, levels.mask(key["source"] == model, 0), weights="quadratic")
    assert pairs.loc[("simulated biased", "simulated oracle", "fit"), "kappa"] == pytest.approx(kappa)
    assert pairs.loc[("simulated oracle", "[repeats]", "fit"), ["n", "same"]].tolist() == [4, 1]


def test_scores_include_classifier_accuracy(jeans_directory, tmp_path):
    study = Study(fitgan.study.new(tmp_path / "s", data=jeans_directory, folder=[jeans_directory], n=30).folder)
    AnnotationSession(study, "simulated A").submit_answer("loose")
    classifier = load_or_train_classifier(open_catalog(jeans_directory), (32, 32))
    classifier.save(tmp_path / "saved")
    key = read_key_table(study).assign(
        predicted=classifier.vocabulary.get_class_names("fit", classifier.predict(study.images)[:, 0])
    )
    expected = (key["fit"] == key["predicted"])[key["source"] == "folder jeans"].mean()
    for directory in (None, tmp_path / "saved"):
        table = fitgan.study.score(study.directory, classifier=directory).accuracy.set_index(
            ["reader", "source", "attribute"]
        )
        assert table.loc[("[classifier]", "folder jeans", "fit"), "accuracy"] == pytest.approx(expected)


def test_repeats_affect_only_intra_annotator_agreement(study):
    answer_all_cards(
        study,
        "simulated A",
        lambda question, row, card: (
            "1" if question == "realism" and REPEAT_SUFFIX in card else get_correct_answer(question, row, card)
        ),
    )
    scores = score_study(study)
    assert set(scores.realism["mean"]) == {2, 5}
    assert scores.agreement.set_index("question")["same"].to_dict() == {"fit": 1, "shape": 1, "realism": 0}


def test_incomplete_study_exports_valid_json_and_escaped_csv(study, tmp_path, capsys):
    assert main(["study", "score", str(study.directory)]) == 2 and "no answers" in capsys.readouterr().err
    session = AnnotationSession(study, "=1+1")
    session.submit_note("@SUM(A1)")
    assert "finished 0 of 34" in str(score_study(study))
    session.submit_answer(CANNOT_TELL)
    AnnotationSession(study, "simulated A").submit_answer("loose")
    assert (
        main(["study", "score", str(study.directory), "--no-classifier", "--json", "--out", str(tmp_path / "o")]) == 0
    )
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert {row["reader"] for row in result["accuracy"]} == {"=1+1", "simulated A"}
    for file in (tmp_path / "o").glob("*.csv"):
        assert not pd.read_csv(file, dtype="str").stack().dropna().str.match("[=@]").any()
    assert "'@SUM(A1)" in (tmp_path / "o" / "answers.csv").read_text()


def test_merge_remembers_rename(study, tmp_path):
    copy = Study(fitgan.study.export(study.directory, tmp_path / "copy").folder)
    AnnotationSession(study, "simulated A").submit_answer("loose")
    sessions = [AnnotationSession(copy, f"simulated {name}") for name in "AB"]
    for value, rename in (("skinny", ["simulated A=simulated C", "simulated B=simulated D"]), ("flared", [])):
        for session in sessions:
            session.submit_answer(value)
        added = fitgan.study.merge(study.directory, copy.directory, rename=rename).added
        assert added == {"simulated C": 1, "simulated D": 1}
    with pytest.raises(InputError, match="were merged as 'simulated C'"):
        fitgan.study.merge(study.directory, copy.directory, rename=["simulated A=simulated E"])
    AnnotationSession(copy, "simulated C").submit_answer("loose")
    with pytest.raises(InputError, match="other answers by 'simulated C'"):
        fitgan.study.merge(study.directory, copy.directory)


def test_predictions_outside_study_classes_are_errors(tmp_path):
    fits = ["skinny", "skinny", "loose", "loose"]
    key = {"sources": ["model a"], "pictures": [{"source": "model a", "fit": fit, "split": ""} for fit in fits]}
    write_study(tmp_path, np.zeros((4, 8, 8, 1), np.uint8), Vocabulary(("skinny", "loose"), ()), 0, "jeans", key)
    AnnotationSession(Study(tmp_path), "simulated A").submit_answer("loose")
    for other_class, level_error in (("regular", 0.25), ("custom", np.nan)):
        scores = score_study(Study(tmp_path), pd.DataFrame({"fit": [*fits[:3], other_class]}))
        row = scores.accuracy.set_index("reader").loc["[classifier]", ["n", "accuracy", "chance", "level_error"]]
        assert row.astype(float).tolist() == pytest.approx([4, 0.75, 0.5, level_error], nan_ok=True)
        assert scores.matrix("[classifier]", "model a", "fit").loc["loose", other_class] == 1


def test_released_study_resumes_and_scores_into_released_output(tmp_path):
    directory = shutil.copytree(RELEASED_DIRECTORY, tmp_path / "released")
    expected = json.loads((directory / "scores/scores.json").read_text())
    assert AnnotationSession(Study(directory / "study"), "simulated A").card is None
    expected_table = format_table_two(read_table_two(directory / "scores"))
    assert expected_table[["Annotator", "Model"]].to_numpy().tolist() == [["simulated A", "trousers"]]
    for _ in range(2):
        fitgan.study.score(directory / "study", out=directory / "scores", no_classifier=True)
    actual = json.loads((directory / "scores/scores.json").read_text())
    assert all(actual[name] == expected[name] for name in ("answers", "confusion", "realism"))
    assert [row["accuracy"] for row in actual["accuracy"]] == [row["accuracy"] for row in expected["accuracy"]]
    assert [source["kind"] for source in actual["sources"]] == ["real", "model"]


def test_crowd_table_gives_table_two_majority_alpha_and_differences(study, tmp_path):
    def get_biased_answer(question, row, card):
        is_biased = question == "fit" and row["source"].startswith("model")
        return "Tight" if is_biased else get_correct_answer(question, row, card)

    workers = {"simulated 1": get_correct_answer, "simulated 2": get_biased_answer, "simulated 3": get_biased_answer}
    table_path = write_answer_table(study, tmp_path / "batch.csv", workers)
    assert fitgan.study.merge(study.directory, table_path).added == dict.fromkeys(workers, 34 * 3)
    assert fitgan.study.merge(study.directory, table_path).added == {}
    scores = fitgan.study.score(study.directory, out=tmp_path / "scores", no_classifier=True)
    real_source, model, _ = study.read_key()["sources"]

    table = pd.read_csv(tmp_path / "scores/table_two.csv", header=[0, 1], index_col=[0, 1])
    assert table.columns.tolist() == [
        (f"{kind} Images", name) for kind in ("Fake", "Real") for name in ("Fit", "Shape")
    ]
    row = table.loc[("[majority of 3 simulated]", model.removeprefix("model "))]
    assert [text[:5] for text in row] == ["0.200", "1.000", "1.000", "1.000"]
    assert (
        format_table_two(read_table_two(tmp_path / "scores")).to_numpy().tolist()
        == scores.table_two.to_numpy().tolist()
    )

    panel = scores.panel.set_index("question")
    assert panel.loc["shape", "alpha"] == 1 and panel["n"].tolist() == [30] * 3
    assert 0 < panel.loc["fit", "alpha_low"] < panel.loc["fit", "alpha"] < panel.loc["fit", "alpha_high"] <= 1
    differences = scores.differences.set_index(["reader", "source", "against", "question"]).sort_index()
    rows = differences.loc[("[majority of 3 simulated]", model, real_source)]
    assert rows.loc["fit", "difference"] == pytest.approx(-0.8) and rows.loc["fit", "high"] < 0
    assert rows.loc["shape", "low"] < -0.1 < 0.1 < rows.loc["shape", "high"]
    assert differences.loc[("[all 3 simulated]", model, real_source, "realism"), "difference"] == -3


def test_long_table_updates_answers_under_earlier_rename(study, tmp_path):
    copy_directory = fitgan.study.export(study.directory, tmp_path / "copy", images=True).folder
    names = pd.read_csv(copy_directory / "tasks.csv")["image"]
    name = get_image_names(study)["7"]
    assert names.nunique() == 34 and (np.asarray(Image.open(copy_directory / name)) == study.images[7]).all()
    for value, rename in (("loose", ["simulated 1=simulated A"]), ("skinny", []), ("loose", [])):
        (tmp_path / "long.csv").write_text(
            f"Judge,image,question,value,status\nsimulated 1,{name},Fit,{value},\nsimulated 2,{name},fit,x,Rejected\n"
        )
        fitgan.study.merge(study.directory, tmp_path / "long.csv", rename=rename, column=["annotator=Judge"])
        answers = study.store.read_latest_answers()[["annotator", "card", "question", "value"]]
        assert answers.to_numpy().tolist() == [["simulated A", "7", "fit", value]]


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("worker,image,fit", "simulated 1,{name},baggy", "row 3: Unknown fit 'baggy'"),
        ("worker,image,fit", "simulated 1,{name},skinny", "row 3: .* two fit answers"),
        ("worker,image,fit", "simulated 1,0123456789abcdef0123.png,loose", "row 3: Unknown image"),
        ("worker,image,fit", ",{name},loose", "row 3: Invalid name"),
        ("judge,image,fit", "", "--column annotator=HEADER"),
        ("worker,image,q1", "", "has no answers"),
    ],
)
def test_invalid_table_merges_nothing(header, row, message, study, tmp_path):
    text = f"{header}\nsimulated 1,{{name}},loose\n{row}\n"
    (tmp_path / "batch.csv").write_text(text.format(name=get_image_names(study)["0"]))
    with pytest.raises(InputError, match=message):
        fitgan.study.merge(study.directory, tmp_path / "batch.csv")
    assert study.store.read_log().empty


def test_study_of_variants_has_extra_attribute_and_provenance(jeans_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("fitgan.plots.training.TrainingMonitor.__call__", lambda *_: None)
    table = pd.read_csv(jeans_directory / "metadata.csv")[["file_name", "fit"]]
    table["file_name"] = [jeans_directory / name for name in table["file_name"]]
    table.assign(wash=np.resize(["dark", "light", "light"], len(table))).to_csv(tmp_path / "shop.csv", index=False)
    runs = [tmp_path / "default/seed0", tmp_path / "gamma0/seed0"]
    for run, overrides in zip(runs, ([], ["gamma=0"]), strict=True):
        fitgan.train(tmp_path / "shop.csv", run, kimg=0.008, labels="fit,wash", set=TINY_OVERRIDES + overrides)
    summary = fitgan.study.new(tmp_path / "study", model=runs, n=4)
    assert list(summary.sources)[1:] == ["model default/seed0", "model gamma0/seed0 (gamma=0)"]
    assert all(counts["wash"] == {"dark": 2, "light": 2} for counts in summary.sources.values())

    study = Study(summary.folder)
    row = next(read_key_table(study).query("source == 'model default/seed0'").itertuples())
    sample = fitgan.load(runs[0]).sample(1, fit=row.fit, labels={"wash": row.wash}, seed=int(row.seed))
    assert (study.images[row.Index] == sample.pictures[0]).all()
    copy = Study(fitgan.study.export(study.directory, tmp_path / "copy").folder)
    record = json.loads((copy.directory / "study.json").read_text())
    assert list(copy.questions) == ["fit", "wash", "realism"] and set(record) == PUBLIC_KEYS and record["format"] == 2

    answer_all_cards(study, "simulated A", get_correct_answer)
    scores = score_study(study)
    rows = scores.accuracy.query("attribute == 'wash'")
    assert rows["accuracy"].tolist() == [1] * 3 and rows["level_error"].isna().all()
    source = scores.to_json()["sources"][2]
    assert "gamma=0" in source["provenance"]["overrides"] and source["provenance"]["kimg"] == pytest.approx(0.008)
    assert source["fingerprint"] == fitgan.load(runs[1]).provenance.model_fingerprint is not None

    wash_study = Study(fitgan.study.new(tmp_path / "wash", model=runs[0], n=2, labels="wash").folder)
    assert list(wash_study.questions) == ["wash", "realism"]
    with pytest.raises(InputError, match="--labels 'sleeve'"):
        fitgan.study.new(tmp_path / "sleeve", model=runs[0], labels="sleeve")
