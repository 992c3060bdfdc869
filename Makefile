PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Where to get torch first. PyPI's Linux build brings CUDA, which is useless without a GPU.
# Set it to nothing to use pip's own index, which also serves if this one cannot be reached.
ifeq ($(shell uname -s)$(shell command -v nvidia-smi),Linux)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
endif

.PHONY: demo test test-slow lint install

demo: $(VENV)/.has-core
	$(BIN)/kg demo

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: $(VENV)/.has-dev
	$(BIN)/python -m pytest -m slow

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.has-all

EXTRAS_dev := [test,lint]
EXTRAS_all := [pbg,gnn,words,benchmarks,test,lint]

$(VENV)/.has-%: setup.cfg constraints.txt | $(BIN)/python
	$(PIP) --editable ".$(EXTRAS_$*)"
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
ifneq ($(TORCH_INDEX),)
	-$(PIP) --retries 1 --index-url $(TORCH_INDEX) torch
endif
