"""Catalog formats, cache, split and data cards, tested on synthetic data."""

import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fitgan.commands.inspect import inspect
from fitgan.data.builtin import BUILTINS
from fitgan.data.catalog import cache, open_catalog
from fitgan.data.catalog.split import find_units, select_test_rows
from fitgan.errors import InputError


def write_files(root, *image_paths, **files):
    """Write a distinct image at each of `image_paths`, and text `files` whose last underscore stands for a dot."""
    root.mkdir(parents=True, exist_ok=True)
    for name in image_paths:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (24, 16, 3), np.uint8)
        Image.fromarray(noise).save(root / name)
    for name, text in files.items():
        (root / ".".join(name.rsplit("_", 1))).write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
    return root


def get_column(catalog, name):
    return catalog.rows[name].fillna("").tolist()


def create_zip(directory):
    return shutil.make_archive(str(directory), "zip", directory.parent, directory.name)


@pytest.fixture
def shop(tmp_path):
    table = (
        "Image;Fit ;Silhouette;Article;Category;View;note\n"
        "img\\1.jpg;Regular Fit;A-Line;007;Dresses;Packshot;=1+1\n"
        "img\\2.jpg;OVERSIZE;;007;Dresses;On model;\n"
        "IMG\\3.JPG;n/a;Straight;008;Jeans;Packshot;é\n"
    )
    return write_files(tmp_path / "shop", "img/1.jpg", "img/2.jpg", "img/3.jpg", range_csv=table)


@pytest.fixture
def fashionpedia(tmp_path):
    def make_annotation(annotation_id, category, attributes, image=1):
        box = [8, 12, 16, 24]
        return {
            "id": annotation_id,
            "image_id": image,
            "category_id": category,
            "attribute_ids": attributes,
            "bbox": box,
        }

    names = ["curved (fit)", "loose (fit)", "a-line", "flare", "wide leg", "straight"]
    coco = {
        "images": [{"id": index, "file_name": f"{index}.png", "width": 32, "height": 48} for index in (1, 2)],
        "categories": [{"id": 0, "name": "dress"}, {"id": 1, "name": "sleeve", "supercategory": "garment parts"}],
        "attributes": [{"id": 70 + index, "name": name} for index, name in enumerate(names)],
        "annotations": [
            make_annotation(1, 0, [70, 72, 73]),
            make_annotation(2, 0, [70, 71, 74, 75]),
            make_annotation(3, 1, [71]),
            make_annotation(4, 0, [71], image=2),
        ],
    }
    return write_files(tmp_path / "pedia", "test/1.png", instances_val_json=coco)


def test_user_table_is_parsed(shop):
    catalog = open_catalog(shop)
    assert get_column(catalog, "file_name") == ["img/1.jpg", "img/2.jpg", "img/3.jpg"]
    assert get_column(catalog, "group") == ["007", "007", "008"]
    assert (catalog.vocabulary.fit, catalog.vocabulary.shape) == (("regular", "oversized"), ("straight", "flared"))
    assert catalog.labels.tolist() == [[0, 1], [1, -1], [-1, 0]]
    assert open_catalog(**json.loads(json.dumps(catalog.origin))).fingerprint == catalog.fingerprint


def test_table_footer_is_skipped(tmp_path):
    table = "Style No.,Photo,Fit,Price\n1,train/a.png,loose,5\n1,train/b.png,loose,5\n2,test/c.png,skinny,5\n"
    write_files(
        tmp_path, "train/a.png", "train/b.png", "test/c.png", clean_csv=table, export_csv=table + "\nTotal,,,15\n"
    )
    clean = open_catalog(tmp_path / "clean.csv")
    export = open_catalog(tmp_path / "export.csv")
    assert export.rows.equals(clean.rows) and get_column(export, "group") == ["1", "1", "2"]
    assert export.skipped == [{"file_name": "export.csv, row 6", "reason": "the row names no image"}]


def test_filters(shop):
    assert get_column(open_catalog(shop, ["category=dress", "view=on-model"]), "file_name") == ["img/2.jpg"]
    assert len(open_catalog(shop, ["Fit=regular,oversized"])) == 2
    for where, message in ("color=red", "Unknown column"), ("category=coat", "Dresses"), ("dress", "NAME=VALUE"):
        with pytest.raises(InputError, match=message):
            open_catalog(shop, [where])


def test_map_and_order(tmp_path):
    write_files(
        tmp_path, "a.png", "b.png", "c.png", metadata_csv="file_name,fit\na.png,wide\nb.png,Slim Fit\nc.png,normal"
    )
    assert get_column(open_catalog(tmp_path, map=["slim=skinny", "wide="]), "fit") == ["", "skinny", "regular"]
    assert open_catalog(tmp_path, order=["fit=slim,regular,wide"]).labels[:, 0].tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="Did you mean 'skinny'"):
        open_catalog(tmp_path, map=["slim=skiny"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file_name,fit\na.png,loose\n\na.png,lose", "row 4: Unknown fit 'lose'. Did you mean 'loose'.*--map"),
        ("file_name\na.png\nb.png\nc.png", "row 3: the image 'b.png' is missing.*2 of 3"),
        ("file_name,fit\n,loose", "row 2: no image"),
        ("file_name,fit\n", "empty"),
        ("color,fit\nred,loose", "no image column"),
        ("file_name,split\na.png,side", "Unknown split"),
        ("file_name\nmetadata.csv", "None of the 1 images"),
    ],
)
def test_invalid_table_raises_input_error(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        open_catalog(write_files(tmp_path, "a.png", metadata_csv=table))


def test_ids_and_absolute_paths(tmp_path):
    write_files(tmp_path / "a", "images/007.jpg", "images/012.png", t_csv="id,fit\n7,loose\n012,loose")
    assert get_column(open_catalog(tmp_path / "a/t.csv"), "file_name") == ["images/007.jpg", "images/012.png"]
    write_files(tmp_path / "b", t_csv=f"path\n{tmp_path}/a/images/007.jpg\n../a/images/012.png")
    assert open_catalog(tmp_path / "b").original(1).tolist() == open_catalog(tmp_path / "a").original(1).tolist()


def test_directory_ignores_hidden_files_and_reports_corrupt_images(tmp_path):
    write_files(
        tmp_path, "Loose Fit/a.JPG", "skinny/b.webp", "skinny/._b.jpg", "c.png", Thumbs_db="", prices_csv="a,b\n1,2"
    )
    (tmp_path / "skinny/cut.jpg").write_bytes((tmp_path / "Loose Fit/a.JPG").read_bytes()[:-50])
    catalog = open_catalog(tmp_path)
    assert get_column(catalog, "fit") == ["loose", "", "skinny"]
    assert [item["file_name"] for item in catalog.skipped] == ["skinny/cut.jpg"]
    with pytest.raises(InputError, match="Did you mean 'regular'"):
        open_catalog(write_files(tmp_path, "regluar/d.png"))


def test_directory_with_builtin_name_is_ambiguous(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, "dresses/a.png"))
    with pytest.raises(InputError, match="both"):
        open_catalog("dresses")
    assert len(open_catalog("./dresses")) == 1 < len(open_catalog("builtin:dresses"))


def test_imagefolder_keeps_its_split(tmp_path):
    write_files(tmp_path / "train", "a.png", metadata_csv="file_name,fit\na.png,loose")
    write_files(tmp_path / "validation", "b.png", metadata_jsonl={"file_name": "b.png", "shape": "cocoon"})
    catalog = open_catalog(write_files(tmp_path, "test/c.png"))
    assert get_column(catalog, "split") == ["test", "train", "test"]
    assert catalog.labels.tolist() == [[-1, -1], [0, -1], [-1, 0]]


@pytest.mark.parametrize(
    ("labels", "map", "fit", "shape"),
    [
        ([10, 2], [], ["10", "2"], ["", ""]),
        ([[0, 1.0], [1, 0]], ["0=cocoon", "1=flared"], ["", ""], ["flared", "cocoon"]),
        ([[1, 0, 1, 0], [0, 1, 0, 1]], ["0=skinny", "1=loose"], ["skinny", "loose"], ["2", "3"]),
        (None, [], ["", ""], ["", ""]),
    ],
)
def test_stylegan_zip(tmp_path, labels, map, fit, shape):
    names = ["00000/a.png", "00000/b.png"]
    directory = write_files(
        tmp_path / "ada", *names, dataset_json={"labels": labels and list(zip(names, labels, strict=True))}
    )
    catalog = open_catalog(create_zip(directory), map=map)
    assert (get_column(catalog, "fit"), get_column(catalog, "shape")) == (fit, shape)


@pytest.mark.parametrize(
    ("name", "size", "text", "message"),
    [
        ("../a.png", 1, "x", "outside"),
        ("dataset.json", 1, '{"labels": [["../a.png", 0]]}', "outside"),
        ("metadata.csv", 1, "file_name\n../a.png", "outside"),
        ("a.png", 2**40, "x", "over the limit"),
    ],
)
def test_invalid_archive_raises_input_error(tmp_path, name, size, text, message):
    with ZipFile(tmp_path / "a.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
        archive.filelist[0].file_size *= size
    with pytest.raises(InputError, match=message):
        open_catalog(tmp_path / "a.zip")


def test_fashionpedia(fashionpedia):
    catalog = open_catalog(fashionpedia)
    assert (get_column(catalog, "fit"), get_column(catalog, "shape")) == (["skinny", ""], ["flared", ""])
    assert (catalog.original(0) == np.array(Image.open(fashionpedia / "test/1.png"))[6:18, 4:12]).all()
    assert catalog.skipped == [{"file_name": "2.png#4", "reason": "the image is missing"}]


def test_h_and_m(tmp_path):
    articles = (
        "article_id,product_code,prod_name,product_type_name,detail_desc\n"
        "0108775015,0108775,Ada,Trousers,Slim-fit jeans with a regular waist and tapered legs.\n"
        "108775016,0108775,Ada,Trousers,\n"
        "0200000001,0200000,Bo,Dress,Oversized dress.\n"
    )
    write_files(
        tmp_path, "images/010/0108775015.jpg", "images/010/0108775016.jpg", articles_csv=articles, customers_csv="id"
    )
    catalog = open_catalog(tmp_path)
    assert (get_column(catalog, "fit"), get_column(catalog, "shape")) == (["", ""], ["tapered", ""])
    assert len(catalog.skipped) == catalog.rows["group"].nunique() == 1 and "slim (1)" in catalog.listing.notes[0]
    assert get_column(open_catalog(tmp_path, map=["slim=skinny"]), "fit") == ["skinny", ""]


def test_fashion_product_images(tmp_path):
    styles = "id,articleType,productDisplayName\n1,Jeans,Blue, washed jeans\n2,Jeans,Skinny Jeans\n3,Dresses,Red\n"
    write_files(tmp_path, "images/1.jpg", "images/2.jpg", styles_csv=styles)
    fits = {"1_json": "Regular Fit", "2_json": "Bootcut"}
    write_files(
        tmp_path / "styles", **{name: {"data": {"articleAttributes": {"Fit": fit}}} for name, fit in fits.items()}
    )
    catalog = open_catalog(tmp_path)
    assert (get_column(catalog, "fit"), get_column(catalog, "shape")) == (["regular", "skinny"], ["", "flared"])
    assert len(catalog.skipped) == 1 and get_column(catalog, "productDisplayName")[0] == "Blue, washed jeans"


@pytest.mark.parametrize("kind", ["directory", "zip", "crops"])
def test_write_labels_round_trip(tmp_path, shop, fashionpedia, kind):
    catalog = open_catalog({"directory": shop, "zip": create_zip(shop), "crops": fashionpedia}[kind])
    out = tmp_path / "x/l.csv"
    catalog.write_labels(out, pd.DataFrame({"fit": ["loose"], "labelled_by": ["tape"]}, index=[1]))
    reopened = open_catalog(out)
    assert (reopened.pictures((16, 16)) == catalog.pictures((16, 16))).all()
    assert get_column(reopened, "fit")[:2] == [get_column(catalog, "fit")[0], "loose"]
    assert all(get_column(reopened, name) == get_column(catalog, name) for name in catalog.rows.columns[2:])
    assert "tape (1)" in inspect(out).to_json()["labelling"]
    with pytest.raises(InputError, match="already exists"):
        catalog.write_labels(out, pd.DataFrame())


def test_fingerprint_depends_on_content_not_path(tmp_path):
    file = write_files(tmp_path / "a", "1.bmp") / "1.bmp"
    before = open_catalog(file.parent)
    status = file.stat()
    images = before.pictures((24, 16))
    assert open_catalog(shutil.copytree(file.parent, tmp_path / "b")).fingerprint == before.fingerprint
    Image.new("RGB", (16, 24), "grey").save(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = open_catalog(file.parent)
    assert after.fingerprint != before.fingerprint and (before.channels, after.channels) == (3, 1)
    assert (after.pictures((24, 16), 3) == 128).all() and images.std() > 0


def test_corrupt_cache_is_rebuilt(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path / "cache"))
    images = open_catalog(shop).pictures((16, 16)).copy()
    for file in (tmp_path / "cache").glob("*/*-*.*"):
        file.write_bytes(file.read_bytes()[:200])
    assert (open_catalog(shop).pictures((16, 16)) == images).all()


def test_only_stale_cache_entries_are_evicted(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 1)
    write_files(tmp_path, "old.png", "new.png", "unpacked/a.png")
    for name in ("old.png", "unpacked"):
        os.utime(tmp_path / name, (0, 0))
    cache.ensure_free_space(tmp_path, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["new.png"]
    with pytest.raises(InputError, match="GB free"):
        cache.ensure_free_space(tmp_path, 2**60)


def test_concurrent_processes_share_cache(tmp_path):
    archive = create_zip(write_files(tmp_path / "a", *(f"{index}.png" for index in range(100))))
    script = f"from fitgan.data.catalog import open_catalog; print(open_catalog({archive!r}).pictures((64, 48)).sum())"
    processes = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    assert {int(process.communicate()[0]) for process in processes} == {
        open_catalog(tmp_path / "a").pictures((64, 48)).sum()
    }


def test_one_colored_picture_makes_a_catalogue_color(tmp_path):
    for index in range(40):
        Image.new("RGB", (8, 8), (index, index, index)).save(tmp_path / f"{index}.jpg")
    assert open_catalog(tmp_path).channels == 1
    assert open_catalog(write_files(tmp_path, "z.png")).channels == 3


@pytest.mark.parametrize("seed", range(8))
def test_split_is_stratified_disjoint_and_order_invariant(seed):
    rng = np.random.default_rng(seed)
    groups = pd.Series(rng.integers(0, 1500, 3000))
    digests = pd.Series(rng.integers(0, 50_000, 3000)).astype(str)
    labels = np.stack([groups % 3 - 1, groups % 2], axis=1)
    labels[0] = 4, 0
    is_test = select_test_rows(find_units(groups, digests), labels, digests)
    assert (
        not is_test[0]
        and not set(groups[is_test]) & set(groups[~is_test])
        and not set(digests[is_test]) & set(digests[~is_test])
    )
    assert np.allclose(pd.Series(is_test).groupby(groups % 6).mean(), 0.1, atol=0.025)
    order = rng.permutation(3000)
    assert (
        select_test_rows(find_units(groups[order], digests[order]), labels[order], digests[order]) == is_test[order]
    ).all()


@pytest.mark.parametrize("count", [1, 2, 5, 10])
def test_tiny_catalog_split(tmp_path, count):
    result = inspect(
        write_files(tmp_path / "a", *(f"{index}.png" for index in range(count))), card=tmp_path / "card.md"
    )
    assert result.to_json()["split"] == {"train": count - (count >= 5), "test": int(count >= 5)}
    assert result.catalog.pictures((32, 32)).shape == (count, 32, 32, 3)


def test_data_card_content(tmp_path):
    table = "file_name,fit,shape,labelled_by\na.jpg,loose,cocoon,<b>|[x](y)\nb.jpg,skinny,,\nc.jpg,loose,flared,"
    directory = write_files(tmp_path / "shop", "a.jpg", "c.jpg", metadata_csv=table)
    card = tmp_path / "my card.md"
    data = (directory / "a.jpg").read_bytes()
    (directory / "b.jpg").write_bytes(data[:2] + b"\xff\xfe\x00\x05tag" + data[2:])
    summary = json.loads(json.dumps(inspect(directory, card=card).to_json()))
    assert (summary["images"], summary["fit"], summary["skipped"]) == (3, {"skinny": 1, "loose": 2}, [])
    assert (summary["duplicates"], summary["conflicting_duplicates"]) == ([["a.jpg", "b.jpg"]], 1)
    text = card.read_text("utf-8")
    assert "| skinny | empty | empty | 1 |\n| loose | 1 (rare) | 1 (rare) | 0 |" in text
    assert r"\<b\>\|\[x\](y) (1), not marked (2)" in text and "(my%20card.jpg)" in text
    with pytest.raises(InputError, match="already exists"):
        inspect(directory, card=card)


@pytest.mark.parametrize("name", BUILTINS)
def test_builtin_data_card_is_up_to_date(tmp_path, name):
    inspect(name, card=tmp_path / f"{name}.md")
    stored = (Path(__file__).parents[1] / "data_cards" / f"{name}.md").read_text("utf-8")
    remedy = f"rm data_cards/{name}.*; fitgan inspect {name} --card data_cards/{name}.md"
    assert (tmp_path / f"{name}.md").read_text("utf-8") == stored, remedy
