PYTHON ?= python3
VENV ?= .venv
PORT ?= 3000
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
# The statistics, the scorer, the tables, and whole runs on a stored lake.
QUICK := tests/core tests/scorer tests/release/test_format_2.py \
	$(addprefix tests/models/,verdicts accuracy policy drift)

.PHONY: demo test test-quick lint validate bench ui

demo: $(VENV)/.installed
	$(BIN)/confidence-ledger demo

test: $(VENV)/.installed-dev
	$(PYTEST)

test-quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(QUICK)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

validate: $(VENV)/.installed-dev
	$(BIN)/python -m validation $(ARGS)

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

ui: demo
	$(BIN)/confidence-ledger ui --config lake/demo/ledger.toml --port $(PORT)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a few minutes."
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.installed
