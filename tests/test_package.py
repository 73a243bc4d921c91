"""The package as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
USER_SCRIPT = """
import pathlib, sys, urllib.request, fitgan
from fitgan.cli import main
from fitgan.widgets.slider import FitSlider

assert pathlib.Path(fitgan.__file__).is_relative_to(sys.argv[1])
assert main("demo --minutes 0.01".split()) == 0
assert main("sample trousers --out looks -n 1 --fit regular --truncation 0.5".split()) == 0
assert main("refit trousers looks/00000.png --out edits --fit looser".split()) == 0
slider = FitSlider("rendered-dresses")
before = slider.picture
slider.fit.value = 4
assert not slider.error and (slider.picture != before).any()
server = fitgan.app.slider("trousers", no_browser=True)
try:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    assert b"application/vnd.jupyter.widget-view+json" in opener.open(server.url).read()
finally:
    server.stop()
"""


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a clone of the working tree would hold, as far as a build reads it."""
    directory = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "fitgan", directory / "fitgan")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        subprocess.run(["git", *command.split()], cwd=directory, check=True)
    return directory


def test_the_wheel_runs_from_an_empty_directory(repository, tmp_path):
    run_pip("wheel", repository, "--wheel-dir", tmp_path)
    run_pip("install", *tmp_path.glob("*.whl"), "--target", site := tmp_path / "site")
    (empty := tmp_path / "empty").mkdir()
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", USER_SCRIPT, site], cwd=empty, env=environment, check=True, timeout=400)
    assert (empty / "runs/demo/fits.png").exists() and (empty / "edits/00000.png").exists()
    assert list_files(site / "fitgan") == list_files(ROOT / "fitgan") and (site / "bin/fitgan").exists()


def test_a_git_url_installs_every_file(repository, tmp_path):
    run_pip("install", f"git+{repository.as_uri()}", "--target", tmp_path)
    assert list_files(tmp_path / "fitgan") == list_files(ROOT / "fitgan")


def test_the_bundled_models_and_tutorials_stay_small():
    assert sum(path.stat().st_size for path in (ROOT / "fitgan/assets/models").rglob("*.*")) <= 20e6
    assert max(path.stat().st_size for path in (ROOT / "nbs/tutorials").glob("*.ipynb")) < 500e3
