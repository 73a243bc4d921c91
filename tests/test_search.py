import json
import shutil
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fitgan
from fitgan.benchmarks.search import simulate_photo
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.errors import InputError
from fitgan.latent.search import Index


@pytest.fixture(scope="module")
def photos():
    return open_catalog("photo-trousers", where=["split=test"])


@pytest.fixture(scope="module")
def thumbnails():
    return open_catalog("trousers", where=["split=test"])


@pytest.fixture(scope="module")
def model():
    return fitgan.load("trousers")


def test_phone_photo_finds_its_article(model, photos):
    index = Index(model, photos)
    rng = np.random.default_rng(2)
    queries = [simulate_photo(photos.read_rgba(row), rng) for row in (3, 6)] + [np.rot90(photos.original(7)).copy()]
    assert [index.query(photo, 1)["row"][0] for photo in queries] == [3, 6, 7]
    with pytest.raises(InputError, match="no garment"):
        index.query(np.full((200, 150, 3), 255, np.uint8))


def test_packshot_query_works_offline(model, photos, monkeypatch, tmp_path):
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path))
    offline_error = Mock(side_effect=InputError("offline"))
    monkeypatch.setattr("fitgan.nn.features.find_weights", offline_error)
    monkeypatch.setattr("fitgan.data.segmentation.masks.analyze_image", offline_error)
    index = Index(model, photos)
    assert [index.query(photos.original(row), 1)["row"][0] for row in range(8)] == list(range(8))


@pytest.mark.parametrize("space", ["resnet", "pixels", "w"])
def test_results_have_only_the_requested_fit(space, model, thumbnails):
    index = Index(model, thumbnails, space)
    row = int(np.flatnonzero(thumbnails.rows["fit"] == "skinny")[0])
    photo = thumbnails.original(row)
    assert index.query(photo)["row"][0] == row
    for fit, expected in {"oversized": {"oversized"}, "looser": {"regular"}, 2.5: {"regular", "loose"}}.items():
        assert set(index.query(photo, len(thumbnails), fit)["fit"]) == expected


def test_each_article_appears_once_and_unlabeled_ones_get_a_predicted_fit(model, thumbnails, tmp_path):
    rows = np.concatenate([np.flatnonzero(thumbnails.rows["fit"] == fit)[:6] for fit in ("skinny", "oversized")])
    for row in rows:
        Image.fromarray(thumbnails.original(row)[..., 0]).save(tmp_path / f"{row}.png")
    table = pd.DataFrame({"file_name": [f"{row}.png" for row in rows], "group": np.arange(12) // 2})
    table.to_csv(tmp_path / "metadata.csv", index=False)
    catalog = open_catalog(tmp_path)
    index = Index(model, catalog)
    results = index.query(catalog.original(1), 12)
    assert results["row"][0] == 1 and sorted(results["row"] // 2) == list(range(6))
    assert sorted(index.query(catalog.original(1), 12, "oversized")["row"] // 2) == [3, 4, 5]
    with pytest.raises(InputError, match="no fit labels"):
        Index(fitgan.load("trousers-diffusion"), catalog).query(catalog.original(1), fit="loose")


def test_diffusion_model_searches_in_every_space_but_w(photos):
    diffusion_model = fitgan.load("trousers-diffusion")
    photo = photos.read_rgba(int(np.flatnonzero(photos.rows["fit"] == "skinny")[0]))
    assert set(Index(diffusion_model, photos).query(photo, fit="looser")["fit"]) == {"regular"}
    with pytest.raises(InputError, match="has none"):
        Index(diffusion_model, photos, "w")


def test_command_prints_json_and_writes_a_sheet(photos, tmp_path, capsys):
    query_path = tmp_path / "query.png"
    Image.fromarray(photos.original(4)).save(query_path)
    command = ["search", "trousers", str(query_path), "--data", "photo-trousers", "--where", "split=test", "-k", "3"]
    assert main([*command, "--json", "--out", str(tmp_path / "sheet.jpg")]) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert list(results[0]) == ["file_name", "distance", "fit", "shape"] and len(results) == 3
    assert results[0]["file_name"] == photos.rows["file_name"][4]
    assert main([*command, "--out", str(tmp_path / "out")]) == 0
    assert Image.open(tmp_path / "sheet.jpg").size == Image.open(tmp_path / "out/results.png").size
    assert main([*command, "--out", str(query_path)]) == 2 and "already exists" in capsys.readouterr().err
    assert main([*command, "--space", "dino"]) == 2 and "dinov2" in capsys.readouterr().err
    assert main([*command, "--where", "fit=skinny", "--fit", "loose"]) == 2 and "No article" in capsys.readouterr().err


@pytest.mark.parametrize("space", ["resnet", "w"])
def test_gallery_of_phone_photos_and_a_truncated_index(space, model, photos, tmp_path):
    rng = np.random.default_rng(0)
    for row in range(3):
        Image.fromarray(simulate_photo(photos.read_rgba(row), rng)).save(tmp_path / f"{row}.png")
    gallery = open_catalog(tmp_path)
    Index(model, gallery, space).path.write_bytes(b"truncated")
    assert Index(model, gallery, space).query(photos.read_rgba(1), 1)["row"][0] == 1


def test_index_is_cached_by_model_fingerprint(run, jeans_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("fitgan.latent.auxiliary.TRAINING_STEPS", 3)
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path / "cache"))
    run_directory = shutil.copytree(run, tmp_path / "run")
    catalog = open_catalog(jeans_directory)
    first_path = Index(fitgan.load(run_directory), catalog, "w").path
    cached_paths = [first_path, *(tmp_path / "cache/companions").iterdir()]
    modification_times = [path.stat().st_mtime_ns for path in cached_paths]
    assert Index(fitgan.load(run_directory), catalog, "w").path == first_path
    assert Index(fitgan.train(jeans_directory, run_directory, kimg=0.2), catalog, "w").path != first_path
    assert modification_times == [path.stat().st_mtime_ns for path in cached_paths]
