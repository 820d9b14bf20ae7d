PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
STUBS ?= services
PROTOC ?= $(BIN)/python -m grpc_tools.protoc

export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint stubs triton

demo: $(VENV)/.base triton
	$(BIN)/maculink demo

# In the order of their folders, which starts the slowest files first.
test: $(VENV)/.dev triton
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

stubs:
	$(PROTOC) -Iproto --python_out=$(STUBS) --pyi_out=$(STUBS) proto/maculink/*/*.proto
	$(PROTOC) -Iproto --grpc_python_out=$(STUBS) proto/maculink/pipeline/results.proto

# NVIDIA builds Triton for Linux only. Elsewhere the models run in-process.
triton: $(VENV)/.base
	@if [ "$$(uname)" = Linux ]; then $(BIN)/maculink triton install; fi

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) --editable '.[dev,heidelberg,postgresql,train]'
	@touch $@
