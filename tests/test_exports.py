"""Shop exports, column selection, article inference and downloads, tested on synthetic data."""

import io
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook
from PIL import Image
from pyarrow.parquet import write_table
from test_catalog import get_column, write_files

from fitgan.commands.inspect import inspect
from fitgan.data import image_io
from fitgan.data.catalog import downloads, open_catalog
from fitgan.data.catalog.articles import find_articles
from fitgan.errors import InputError
from fitgan.storage import OutputWriter

URL = "https://example.com/files"
EXPORTS = {
    "shopify": f"Handle,Tags,Image Src\nx,fit:loose,{URL}/a.jpg?v=1\nx,,\nx,,{URL}/b.jpg\ny,Skinny Fit,{URL}/c.jpg",
    "woocommerce": "ID,Parent,Images,Attribute 1 name,Attribute 1 value(s)\n"
    f"1,,{URL}/a.jpg,Fit,Loose\n2,id:1,{URL}/b.jpg,Size,M\n3,,{URL}/c.jpg,Fit,Skinny",
    "magento": "sku,base_image,additional_attributes,configurable_variations\n"
    'x-s,/m/a.jpg,size=S,\nx,/m/b.jpg,"new=1,fit=Loose","sku=x-s,size=S"\ny,/m/c.jpg,fit=Skinny,',
    "merchant": "id\ttitle\timage_link\tadditional_image_link\titem_group_id\n"
    f"1\tLoose dress\t{URL}/a.jpg\t{URL}/b.jpg\tx\n2\tLoose dress\t{URL}/a.jpg\t\tx\n3\tSkinny jeans\t{URL}/c.jpg\t\ty",
    "label studio": "image,choice,Style\n/data/upload/1/0a1b2c3d-a.jpg,Loose,S1\n"
    "/data/local-files/?d=m%2Fb.jpg,Loose,S1\n/data/upload/1/0a1b2c3e-c.jpg,Skinny,S2",
    "own": 'Foto,Product Fit,Sleeve Fit,title\n"a.jpg, b.jpg",Loose,Skinny,Oversized\nc.jpg,Skinny,Loose,Oversized',
}


@pytest.mark.parametrize("name", EXPORTS)
def test_export_gives_each_image_its_label_and_article(tmp_path, name):
    catalog = open_catalog(write_files(tmp_path, "m/a.jpg", "m/b.jpg", "m/c.jpg", export_csv=EXPORTS[name]))
    assert get_column(catalog, "file_name") == ["m/a.jpg", "m/b.jpg", "m/c.jpg"] and not catalog.skipped
    assert get_column(catalog, "fit") == ["loose", "loose", "skinny"] and catalog.image_metadata["unit"].tolist() == [
        0,
        0,
        1,
    ]


def test_conflicting_columns_require_column_option(tmp_path):
    write_files(tmp_path, "1.jpg", "2.jpg", t_csv="id,Main Image,Old,New\n2,1.jpg,loose,skinny\n1,2.jpg,loose,loose")
    with pytest.raises(InputError, match="'Old' and 'New'"):
        open_catalog(tmp_path)
    card = inspect(tmp_path, column=["fit=new"])
    assert get_column(card.catalog, "file_name") == ["1.jpg", "2.jpg"]
    assert get_column(card.catalog, "fit") == ["skinny", "loose"]
    assert "Images from  the column 'Main Image'\nFit from     the column 'New'" in repr(card)


def test_every_sheet_is_read_with_its_merged_cells(tmp_path):
    workbook = Workbook()
    for row in (["image", "fit"], ["a.jpg", "loose"], ["b.jpg"]):
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    sheet = workbook.create_sheet("Autumn")
    for row in (["Fit", "Photo"], ["skinny", "c.jpg"]):
        sheet.append(row)
    workbook.save(write_files(tmp_path, "a.jpg", "b.jpg", "c.jpg") / "t.xlsm")
    assert get_column(open_catalog(tmp_path), "fit") == ["loose", "loose", "skinny"]


def test_directory_labels_override_product_text(tmp_path):
    write_files(tmp_path, "loose/classic/a.jpg", "skinny/b.jpg", credits_csv="photo,title\nskinny/b.jpg,Oversized")
    assert get_column(open_catalog(tmp_path), "fit") == ["skinny", "loose"]


def test_written_labels_omit_split_and_include_new_images(tmp_path):
    catalog = open_catalog(write_files(tmp_path, *(f"{index}.png" for index in range(10))))
    catalog.write_labels(tmp_path / "labels.csv", pd.DataFrame({"fit": ["loose"], "labelled_by": ["tape"]}))
    assert not catalog.has_given_split and "split" not in pd.read_csv(tmp_path / "labels.csv")
    assert get_column(open_catalog(write_files(tmp_path, "new.png")), "fit") == ["loose", *[""] * 10]


def test_masks_and_outputs_are_excluded(tmp_path):
    write_files(tmp_path, "a.jpg", "a_mask.png", "images/b.jpg", "masks/b.png", "run/c.png", "run/d.png")
    write_files(tmp_path / "run", run_json={"format": 1})
    with OutputWriter(tmp_path / "samples", "sample") as writer:
        writer.write("0.jpg", (tmp_path / "a.jpg").read_bytes())
    inspect(tmp_path, card=tmp_path / "card.md")
    catalog = open_catalog(tmp_path)
    assert get_column(catalog, "file_name") == ["a.jpg", "images/b.jpg"]
    assert [catalog.get_mask_path(index) for index in (0, 1)] == [tmp_path / "a_mask.png", tmp_path / "masks/b.png"]


@pytest.mark.parametrize(
    ("pattern", "article_count"),
    [
        ("loose/AB{article}/{index}.jpg", 20),
        ("AB{article:04}_{view}.jpg", 20),
        ("dress-{article}-{side}.jpg", 20),
        ("{side}/{article}.jpg", 20),
        ("IMG_{index}.jpg", 0),
        ("dress-{index}.jpg", 0),
        ("{index:04}.jpg", 0),
    ],
)
def test_articles_from_paths(pattern, article_count):
    sides = ["front", "back", "side"]
    paths = [
        pattern.format(index=index, article=index // 3, view=index % 3 + 1, side=sides[index % 3])
        for index in range(60)
    ]
    articles, _ = find_articles(pd.Series(paths), "loose".__eq__)
    assert articles.value_counts().tolist() == [3] * article_count


def test_parquet_with_embedded_images(tmp_path):

    content = (write_files(tmp_path / "source", "a.png") / "a.png").read_bytes()
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["skinny", "loose"]}}}})}
    (tmp_path / "hub/data").mkdir(parents=True)
    for split, label in (("test", -1), ("train", 1)):
        table = pa.Table.from_pylist([{"image": {"bytes": content, "path": None}, "label": label}], metadata=metadata)
        write_table(table, tmp_path / f"hub/data/{split}-00000-of-00001.parquet")
    catalog = open_catalog(tmp_path / "hub")
    assert (get_column(catalog, "fit"), get_column(catalog, "split")) == (["", "loose"], ["test", "train"])


def test_read_error_is_not_cached(tmp_path, monkeypatch):
    read_bytes = image_io._read_bytes

    def fail_for_one(path):
        if path.endswith("b.png"):
            raise MemoryError
        return read_bytes(path)

    with monkeypatch.context() as patch:
        patch.setattr(image_io, "_read_bytes", fail_for_one)
        assert len(open_catalog(write_files(tmp_path, "a.png", "b.png"))) == 1
    assert len(open_catalog(tmp_path)) == 2


def test_download_retries_and_limits(tmp_path, monkeypatch):
    Image.fromarray(np.eye(16, dtype=np.uint8) * 255).save(image := io.BytesIO(), "PNG")
    request_counts = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_counts[self.path] += 1
            is_busy = self.path == "/busy.png" and request_counts[self.path] == 1
            self.send_response(503 if is_busy else 404 if self.path == "/gone.png" else 200)
            self.end_headers()
            self.wfile.write({"/large.png": bytes(2000), "/page.png": b"<html>"}.get(self.path, image.getvalue()))

    monkeypatch.setattr(downloads, "RETRY_DELAYS", (0,))
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 1000)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{name}.png" for name in ("busy", "gone", "large", "page")]
        with pytest.raises(InputError, match="--download"):
            open_catalog(write_files(tmp_path, t_csv="\n".join(["image", *urls])))
        assert not request_counts
        catalog = open_catalog(tmp_path, download=True)
        server.shutdown()
    assert request_counts == {"/busy.png": 2, "/gone.png": 1, "/large.png": 1, "/page.png": 1}
    for item, message in zip(catalog.skipped, ["404", "over the limit", "not an image"], strict=True):
        assert message in item["reason"]
    assert open_catalog(**catalog.origin).fingerprint == catalog.fingerprint


def test_ods_with_merged_cells(tmp_path):
    cell = '<table:table-cell office:value-type="string" table:number-rows-spanned="{}"><text:p>{}</text:p></table:table-cell>'.format  # noqa: E501
    rows = [cell(1, "image") + cell(1, "fit"), cell(1, "a.jpg") + cell(2, "loose"), cell(1, "b.jpg")]
    with ZipFile(write_files(tmp_path, "a.jpg", "b.jpg") / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content xmlns:office="o" xmlns:text="t" '
            'xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"><table:table table:name="S">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:document-content>",
        )
    assert get_column(open_catalog(tmp_path), "fit") == ["loose", "loose"]
