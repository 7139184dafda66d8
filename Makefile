PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
INSTALLED := .venv/.installed
FOR_TESTS := .venv/.installed-for-tests

.PHONY: install demo test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

# braindecode imports torchaudio, whose compiled parts are built for CUDA and do not load beside a
# CPU-only torch. No test needs them, and torchaudio imports without them.
$(FOR_TESTS): $(INSTALLED)
	$(INSTALL) '.[dev]'
	$(BIN)/python -c 'import torchaudio' 2>/dev/null \
		|| rm -f .venv/lib/python*/site-packages/torchaudio/lib/*.so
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
