# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-federation lint prior

demo: .venv/installed
	$(BIN)/celltide demo

test: .venv/tested lint
	$(BIN)/pytest -q -n auto --ignore tests/flare

test-federation: .venv/tested
	$(BIN)/pytest -q tests/flare

lint: .venv/tested
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

prior: .venv/installed
	$(BIN)/python scripts/train_prior.py
	$(BIN)/python scripts/train_daily.py
	$(BIN)/python scripts/train_capacity.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tested: .venv/installed
	$(BIN)/pip install --quiet --editable '.[flare,test]'
	touch $@
