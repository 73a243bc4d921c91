PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint sync export lab site

demo: .venv/installed
	$(BIN)/fitgan demo

# One thread each, because the notebooks and the tests run side by side.
test: sync lint
	OMP_NUM_THREADS=1 $(BIN)/nbdev_test --n-workers 2 --timing
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile --durations 10

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check nbs tests .ci
	$(BIN)/mypy
	$(BIN)/lint-imports

# Changes no file: fails if `make export` would.
sync: .venv/installed-dev
	$(BIN)/python .ci/export.py --check
	@copy=$$(mktemp -d) && trap 'rm -rf $$copy' EXIT && cp -R nbs pyproject.toml $$copy && \
	(cd $$copy && nbdev-clean) && diff -rq nbs $$copy/nbs || \
	{ echo 'nbdev-clean changes these notebooks. Run `make export`.'; exit 1; }

# The first export detects manual edits of fitgan/, before formatting changes what nbdev-update copied from there.
export: .venv/installed-dev
	$(BIN)/python .ci/export.py
	$(BIN)/ruff format nbs tests .ci
	$(BIN)/nbdev-clean
	$(BIN)/python .ci/export.py

site: .venv/installed-dev
	@command -v quarto >/dev/null || { echo "The site needs quarto on PATH: https://quarto.org"; exit 1; }
	$(BIN)/nbdev-docs

lab: .venv/installed
	$(BIN)/jupyter lab nbs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ .venv/installed
