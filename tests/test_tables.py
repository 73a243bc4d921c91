"""The table reader and writer, and labels from product text."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitgan.data.catalog.aliases import LabelAliases
from fitgan.data.catalog.product_text import extract_label_terms, resolve_labels
from fitgan.data.tables import read_table, write_table
from fitgan.errors import InputError

HEADERS = ["file_name", "fit"]
BASE_CSV = "file_name,fit,id\na.png,loose,007\nb.png,,008\n"
RECORDS = [{"file_name": "a.png", "fit": "loose", "id": "007"}, {"file_name": "b.png", "fit": None, "id": "008"}]


def read_records(path):
    return json.loads(read_table(path, HEADERS).to_json(orient="records"))


@pytest.mark.parametrize(
    "text",
    [
        BASE_CSV,
        BASE_CSV.replace(",", ";"),
        BASE_CSV.replace(",", "\t"),
        BASE_CSV.replace(",", " , "),
        BASE_CSV.replace("\n", "\r\n"),
        BASE_CSV.replace("\n", "\r"),
        BASE_CSV.replace("\n", ",,\n"),
        BASE_CSV.replace("\n", "\n\n,,\n"),
        "\ufeff" + BASE_CSV,
        "sep=;\n" + BASE_CSV.replace(",", ";"),
        "Fit\nSpring, summer; autumn\n\n" + BASE_CSV,
        BASE_CSV.replace("b.png", "file_name,fit,id\nb.png"),
    ],
)
def test_csv_dialects_give_same_records(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_records(tmp_path / "t.csv") == RECORDS


def test_other_table_formats(tmp_path):
    frame = pd.DataFrame(RECORDS)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"Read me": ["Spring"]}).to_excel(workbook, sheet_name="Notes")
        frame.to_excel(workbook, sheet_name="Range", index=False, startrow=2, startcol=1)
    assert [read_records(path) for path in tmp_path.iterdir()] == [RECORDS] * 3


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"a.png,loose\n", "no header"),
        ("t.csv", b"file_name,fit\na.png,loose\nb,c.png,loose\n", "row 3 has 3 cells"),
        ("t.csv", b'file_name,fit\n"a.png,loose\nb.png,loose\n', "quotation marks from line 2"),
        ("t.csv", b"file_name,fit,fit\na.png,loose,skinny\n", "two columns"),
        ("t.csv", "file_name\né.png\n".encode("cp1252"), "not UTF-8"),
        ("t.jsonl", b'{"file_name": "a.png"}\n[1]\n', "line 2"),
        ("t.xlsx", b"text", "Cannot read"),
        ("t.parquet", b"text", "Cannot read"),
    ],
)
def test_invalid_table_raises_input_error(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, HEADERS)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("=+-@'\",;\t\n é1", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4))
def test_write_table_round_trip_escapes_formulas(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(pd.DataFrame({"file_name": cells, "=note": cells}), path)
    assert read_table(path, HEADERS).to_dict("list") == {"file_name": cells, "=note": cells}
    for cell in pd.read_csv(path, header=None, dtype=str).to_numpy().ravel():
        assert cell[0] not in "=+-@" or cell[1:].isdigit()


@pytest.mark.parametrize(
    ("text", "fit", "shape"),
    [
        ("5-pocket jeans in washed denim with a regular waist and skinny legs.", "skinny", None),
        ("Jeans with a regular waist, zip fly and straight legs with raw hems.", None, "straight"),
        ("Jeans with straight, wide legs.", None, None),
        ("Jeans with wide, straight legs.", None, None),
        ("Short dress with wide sleeves and a fitted bodice.", None, None),
        ("Dress with a fitted bodice and a flared skirt.", None, None),
        ("Dress with loose, long sleeves and oversized pockets.", None, None),
        ("Short, fitted dress with long sleeves.", None, "fitted"),
        ("Calf-length dress, fitted at the top.", None, None),
        ("OVERSIZE A-LINE DRESS", "oversized", "flared"),
        ("Relaxed fit with dropped shoulders.", "loose", None),
        ("Oversized V-neck dress", "oversized", None),
        ("Skinny high waist jeans", "skinny", None),
        ("Loose fit over the thighs.", None, None),
        ("Dress with a skinny belt", None, None),
        ("Slim skinny jeans", None, None),
        ("Regular fit. Oversized.", None, None),
        ("A dress that is not oversized.", None, None),
        ("Wear it with skinny jeans.", None, None),
        ("A dress with a line of buttons.", None, None),
        ("Fit & Flare Dress", None, "fitted"),
        ("Flared skirt in cotton", None, "flared"),
    ],
)
def test_labels_from_text(text, fit, shape):
    assert [
        resolve_labels(LabelAliases(), key, [extract_label_terms(text, key)])[0][0] for key in ("fit", "shape")
    ] == [
        fit,
        shape,
    ]
