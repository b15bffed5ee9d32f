PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= default_recipe inference training ingest decoding graphs gcn sweep serving evaluation scale review similar commands
TEST_WORKERS ?= 2
export PATH := $(CURDIR)/$(BIN):$(PATH)

ifeq ($(OS),Windows_NT)
$(error surglake does not run on native Windows. Run make inside WSL2)
endif

.PHONY: install demo reference lint test acceptance bench

install: .venv/installed

.venv/installed-product: pyproject.toml infra/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint infra/constraints.txt --editable .
	touch $@

.venv/installed: .venv/installed-product
	$(BIN)/pip install --quiet --constraint infra/constraints.txt --editable '.[dev]'
	touch $@

demo: .venv/installed-product
	$(BIN)/surglake demo

reference: install
	$(BIN)/python docs/reference.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --durations=15 -n $(TEST_WORKERS) --dist loadfile

acceptance: install
	$(BIN)/surglake models fetch
	$(BIN)/surglake models fetch --preset tecno
	$(BIN)/pytest -q -m acceptance

.venv/installed-bench: .venv/installed
	$(BIN)/pip install --quiet --constraint infra/constraints.txt --editable '.[bench]'
	touch $@

bench: .venv/installed-bench
	$(BIN)/surglake models fetch
	$(BIN)/surglake models fetch --preset tecno
	code=0; for topic in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$topic || code=1; done; exit $$code
