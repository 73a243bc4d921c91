"""A saved model has no absolute path, and still finds its catalog."""

import json
import shutil

import fitgan


def read_location(directory):
    return json.loads((directory / "model.json").read_text())["domain"]["origin"]["data"]


def test_run_finds_catalog_without_absolute_path(run, jeans_directory, tmp_path, monkeypatch):
    for path in run.rglob("*"):
        assert path.is_dir() or str(jeans_directory.parent).encode() not in path.read_bytes(), path
    moved_run = shutil.copytree(run, tmp_path / "moved/without/catalog")
    assert fitgan.load(moved_run).domain.origin["data"] == str(jeans_directory)
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path / "empty_cache"))
    for path in run.rglob("model.json"):
        assert fitgan.load(path.parent).domain.origin["data"] == str(jeans_directory)


def test_location_does_not_name_home_directory(run, jeans_directory, tmp_path, monkeypatch):
    model = fitgan.load(run)
    monkeypatch.setenv("HOME", str(jeans_directory.parent))
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path / "cache"))
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "cache")
    assert read_location(tmp_path / "model") == "~/jeans"
    assert fitgan.load(tmp_path / "model").domain.origin["data"] == str(jeans_directory)


def test_absolute_location_of_older_model_is_read(run, tmp_path):
    directory = shutil.copytree(run, tmp_path / "run")
    (tmp_path / "shop").mkdir()
    record = json.loads((directory / "model.json").read_text())
    record["domain"]["origin"]["data"] = str(tmp_path / "shop")
    (directory / "model.json").write_text(json.dumps(record))
    assert fitgan.load(directory).domain.origin["data"] == str(tmp_path / "shop")
