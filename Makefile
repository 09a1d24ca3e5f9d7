PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench fuzz record schemas pictures clean

demo: .venv/installed ## Build the example management pack
	$(BIN)/scalim run examples/pack/demand.yaml

test: .venv/installed-dev ## Run the tests
	$(BIN)/python -m compileall -q scalim_cli # Or each start of the command may compile it again.
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -q

lint: .venv/installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

bench: .venv/installed-dev ## Measure scalim beside its peers; ONLY=name picks workloads, ROUNDS=3 repeats them
	$(BIN)/python -m tests.benchmarks $(ONLY)

fuzz: .venv/installed-dev ## Run the tests with many more random inputs
	$(BIN)/pytest -n auto -q --hypothesis-profile long --timeout 3600

record: .venv/installed-dev ## Record the bytes that the cases and examples write, after a change meant to alter them
	SCALIM_RECORD=1 $(BIN)/pytest -q tests/test_bytes.py

schemas: .venv/installed-dev ## Rebuild the JSON Schemas and docs/keys.md from schemas/source
	$(BIN)/python -m scalim_cli.schemas.source.build

pictures: .venv/installed-dev ## Redraw the manual's pictures from its examples; needs LibreOffice, Poppler and Chromium
	$(BIN)/python -m tests.pictures $(ONLY)

clean:
	rm -rf .venv .bench build dist examples/*/out examples/cookbook/*/out

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
