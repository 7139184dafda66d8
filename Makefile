PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --editable
INSTALLED := .venv/.installed
FOR_TESTS := .venv/.installed-for-tests

.PHONY: install demo test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

$(FOR_TESTS): $(INSTALLED)
	$(INSTALL) '.[dev]'
	touch $@

demo: install
	$(BIN)/evenband demo --out demo

test: $(FOR_TESTS)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(FOR_TESTS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
