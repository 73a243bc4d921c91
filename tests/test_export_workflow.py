"""`make export` and `nbdev_test`, on a project of two notebooks."""

import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from fitgan import notebook_tests

ROOT = Path(__file__).parents[1]


def write_notebook(name, module, code):
    cells = [nbformat.v4.new_code_cell(source) for source in (f"#| default_exp {module}", f"#| export\n{code}")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), f"nbs/{name}.ipynb")


def commit_all():
    for command in (
        "init -q",
        "add nbs fitgan pyproject.toml",
        "-c user.name=test -c user.email=t@example.org commit -qm test",
    ):
        subprocess.run(["git", *command.split()], check=True)


@pytest.fixture
def run_export(tmp_path, monkeypatch):
    """A function that runs the export script in a project that has just been exported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    Path("nbs").mkdir()
    Path("pyproject.toml").write_bytes((ROOT / "pyproject.toml").read_bytes())
    write_notebook("first", "first", "value = 1")
    write_notebook("second", "package.second", "value = 2")

    def run_script(*arguments):
        monkeypatch.setattr(sys, "argv", ["export.py", *arguments])
        runpy.run_path(str(ROOT / ".ci/export.py"), run_name="__main__")

    run_script()
    return run_script


def test_export_removes_only_generated_modules(run_export):
    modification_time = Path("pyproject.toml").stat().st_mtime_ns
    Path("fitgan/scratch.py").write_text("mine = True\n")
    Path("nbs/second.ipynb").unlink()
    write_notebook("first", "first", "value = 3")
    with pytest.raises(SystemExit, match=r"first\.py.*second\.py"):
        run_export("--check")
    run_export()
    assert {path.name for path in Path("fitgan").rglob("*.py")} == {
        "__init__.py",
        "_modidx.py",
        "first.py",
        "scratch.py",
    }
    assert "value = 3" in Path("fitgan/first.py").read_text()
    assert Path("pyproject.toml").stat().st_mtime_ns == modification_time


def test_export_keeps_a_committed_manual_edit_until_nbdev_update(run_export):
    module = Path("fitgan/first.py")
    module.write_text(module.read_text() + "added = 4\n")
    commit_all()
    with pytest.raises(SystemExit, match=r"(?s)first\.py.*nbdev-update"):
        run_export()
    subprocess.run(["nbdev-update", "--fname", module], check=True)
    run_export()
    assert "added = 4" in module.read_text() and "'added'" in module.read_text()


def test_a_fresh_clone_exports_an_edited_notebook(run_export):
    commit_all()
    Path(".export-digests.json").unlink()
    write_notebook("first", "first", "value = 5")
    run_export()
    assert "value = 5" in Path("fitgan/first.py").read_text()


def test_duplicate_default_exp_is_an_error(run_export):
    write_notebook("copy", "first", "value = 6")
    with pytest.raises(SystemExit, match=r"copy\.ipynb and nbs/first\.ipynb"):
        run_export()


def test_nbdev_test_forwards_arguments_or_names_the_missing_extra(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", ["nbdev_test", "--help"])
    assert notebook_tests.main() == 0 and "--n-workers" in capfd.readouterr().out
    monkeypatch.setattr("sysconfig.get_path", lambda name: tmp_path)
    assert notebook_tests.main() == 2 and "pip install -e '.[dev]'" in capfd.readouterr().err
