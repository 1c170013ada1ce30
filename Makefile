PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: .venv/trainer-installed
	$(BIN)/ampcast demo

test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/trainer-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e ".[trainer]"
	touch $@

# The independent Sparkplug decoder needs paho 1, so it lives in a folder of its own.
.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e ".[dev]"
	$(PIP) --upgrade --no-warn-conflicts --target .venv/pysparkplug pysparkplug==0.6.1
	touch $@ .venv/trainer-installed
