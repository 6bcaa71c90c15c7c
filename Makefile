PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
TORCH := .venv-torch/.installed
PIP_INSTALL := pip install --quiet --constraint constraints.txt
# JAX's CUDA build is installed where the NVIDIA driver lists a GPU. Override with, say, EXTRAS=dev,cuda13.
comma := ,
EXTRAS ?= dev$(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),$(comma)cuda12)
# The extra that brings ONNX Runtime to a new .venv, for the same CUDA as JAX.
ONNX ?= $(if $(findstring cuda12,$(EXTRAS)),onnx-gpu-cuda12,$(if $(findstring cuda13,$(EXTRAS)),onnx-gpu,onnx))
# Targets that install nothing use .venv if it is there, unless the command line names a PYTHON.
RUN := $(if $(filter command line,$(origin PYTHON)),$(PYTHON),$(or $(wildcard $(BIN)/python),$(PYTHON)))
packages_of = $$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

.PHONY: install torch demo test test-fast test-gpu test-lowest lint docs bench gpu-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fairjax needs Python 3.11 or newer: run make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/$(PIP_INSTALL) --editable '.[$(EXTRAS)]'
	$(BIN)/python -c 'import onnxruntime' 2>/dev/null || $(BIN)/$(PIP_INSTALL) --editable '.[$(ONNX)]'
	touch $@

# PyTorch has an environment of its own, because its CUDA libraries would overwrite JAX's.
torch: $(TORCH)

$(TORCH): benchmarks/torch-requirements.txt constraints.txt | $(INSTALLED)
	test -x .venv-torch/bin/pip || $(BIN)/python -m venv .venv-torch
	.venv-torch/bin/$(PIP_INSTALL) --requirement benchmarks/torch-requirements.txt
	touch $@

demo: $(INSTALLED)
	$(BIN)/fairjax demo

# After `make torch`, this includes the tests that need PyTorch. Its packages come after JAX's, so they replace none.
test: $(INSTALLED)
	if test -e $(TORCH); then \
		export PYTHONPATH="$(call packages_of,.venv):$(call packages_of,.venv-torch)" && $(BIN)/python -c 'import torch'; \
	fi && $(BIN)/pytest -n 2 -q

test-fast: $(INSTALLED)
	$(BIN)/pytest -n 2 -q -m "not slow"

test-gpu:
	JAX_PLATFORMS=cuda,cpu $(RUN) -m pytest -n 4 -q $(ARGS)

# Installs the lowest version of each dependency that pyproject.toml allows, in a throwaway environment. Needs uv.
test-lowest:
	uv venv --quiet --clear --python $(PYTHON) build/lowest
	uv pip install --quiet --python build/lowest --resolution lowest-direct --editable '.[dev,onnx]'
	build/lowest/bin/pytest -n 2 -q $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the manual to build/site. A broken link, or a config field with no meaning, is an error.
docs: $(INSTALLED)
	$(BIN)/mkdocs build

# Choose among the benchmarks with, say, ONLY="regularizer favoritism".
bench: $(INSTALLED) $(TORCH)
	$(BIN)/python benchmarks $(ONLY)

# Pass flags with, say, ARGS="--out=h100.json --devices=4".
gpu-check:
	$(RUN) benchmarks/gpu_check.py $(ARGS)
