PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-shared test-models lint docs bench

demo: .venv/installed-demo
	$(BIN)/ragmon demo

# Tests start many processes, each of which would otherwise compile the source again.
test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto $(ARGS)

# The same tests of the store and the features, on Postgres and Delta Lake.
test-shared: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --engine shared $(ARGS)

# PyTorch is large, so it has a venv of its own, which `test` and `demo` do without.
test-models: .venv-models/installed
	PYTHONDONTWRITEBYTECODE= .venv-models/bin/pytest --confcutdir tests/models tests/models $(ARGS)

.venv-models/installed: pyproject.toml
	$(PYTHON) -m venv .venv-models
	.venv-models/bin/python -m pip install --quiet --no-compile --editable '.[models]' \
		hypothesis pytest pytest-timeout pytest-xdist
	touch $@

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m tests.docs.references

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

EXTRAS_dev := [judge,dev]
EXTRAS_bench := [judge,dev,bench]

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(EXTRAS_$*)'
	touch $@
