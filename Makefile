PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# JAX's CUDA build is installed where the NVIDIA driver lists a GPU. Override with, say, EXTRAS=dev,cuda13.
comma := ,
EXTRAS ?= dev$(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),$(comma)cuda12)

.PHONY: install demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fairjax needs Python 3.11 or newer: run make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/fairjax demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 -q

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PyTorch is installed only here. Choose among the benchmarks with, say, ONLY="regularizer favoritism".
bench: .venv/.bench-installed
	$(BIN)/python benchmarks $(ONLY)

.venv/.bench-installed: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS),bench]'
	touch $@
