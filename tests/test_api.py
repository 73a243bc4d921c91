"""The names that `fitgan` exports, and the cost of starting its command line."""

import ast
import json
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import fitgan
from fitgan.cli import build_app

ROOT = Path(__file__).parents[1]
HELP_SCRIPT = """
import json, sys, time
from fitgan.cli import main
assert main(["--help"]) == 0
seconds = time.process_time()
for command in sys.argv[1:]:
    assert main([*command.split(), "--help"]) == 0
print(json.dumps([seconds, sorted({"numpy", "pandas", "torch"} & set(sys.modules))]))
"""


def run_help(*commands):
    command = [sys.executable, "-c", HELP_SCRIPT, *commands]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return output, *json.loads(output.splitlines()[-1])


def list_imported_modules(tree, package):
    modules = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
    from_imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    return modules | {resolve_name("." * node.level + (node.module or ""), package) for node in from_imports}


def test_help_is_fast_and_imports_no_heavy_library():
    commands = [name for name in build_app() if not name.startswith("-")]
    output, seconds, heavy_modules = run_help(*commands, "study new", "app slider")
    assert heavy_modules == []
    assert "--seeds" in output and not re.search("--(losses|callbacks|objective)", output)
    assert seconds < 0.3 or any(run_help()[1] < 0.3 for _ in range(4))  # the first run may compile bytecode


def test_every_lazy_module_is_imported_by_its_file():
    stale_names = []
    for path in (ROOT / "fitgan").rglob("*.py"):
        if "__lazy_modules__" in (source := path.read_text(encoding="utf-8")):
            tree = ast.parse(source)
            (declaration,) = [node for node in tree.body if ast.unparse(node).startswith("__lazy_modules__")]
            imported = list_imported_modules(tree, ".".join(path.parent.relative_to(ROOT).parts))
            stale_names += [(path.name, name) for name in ast.literal_eval(declaration.value) if name not in imported]
    assert stale_names == []


def test_every_exported_name_is_lazy_and_resolves():
    tree = ast.parse(Path(fitgan.__file__).read_text(encoding="utf-8"))
    names = {alias.name for node in tree.body if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert names == set(fitgan.__all__)
    assert list_imported_modules(tree, "fitgan") - {"fitgan"} == set(fitgan.__lazy_modules__)
    assert [name for name in fitgan.__all__ if not getattr(fitgan, name).__doc__] == []


def test_tutorials_and_docs_import_only_exported_names():
    paths = [*ROOT.glob("nbs/tutorials/*.ipynb"), ROOT / "nbs/index.ipynb", *ROOT.glob("docs/*.md")]
    for path in paths:
        text = path.read_text(encoding="utf-8")
        assert re.findall(r"(?:from|import) fitgan\.\S+", text) == [], path
        names = {name for line in re.findall(r"from fitgan import ([\w, ]+)", text) for name in line.split(", ")}
        assert names <= set(fitgan.__all__), path
