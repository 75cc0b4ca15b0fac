# Thin wrappers over the CMake presets. Each target installs what it lacks.
#   MLIR_DIR=PATH  use this MLIR 22 (its lib/cmake/mlir folder) and install none
#   VENV=PATH      the Python environment to use or create
#   ARGS=...       options for `make bench`

VENV ?= .venv
PYTHON := $(abspath $(VENV))/bin/python
INSTALL := VENV="$(abspath $(VENV))" MLIR_DIR="$(MLIR_DIR)" utils/install.sh
PRESET = $$(command -v clang++-22 >/dev/null && echo default || echo portable)
CXX_FILES = $(shell find benchmarks examples include lib plugins python test tools -name '*.cpp' -o -name '*.h')
LINTERS := lint-clang-format lint-clang-tidy lint-ruff lint-mypy

.PHONY: build demo test test-full wheel bench cuda-bundle docs format lint $(LINTERS) test-tools
.NOTPARALLEL:

build:
	@$(INSTALL) build
	cmake --preset $(PRESET) -DLUMINAL_PYTHON="$(PYTHON)" $(if $(MLIR_DIR),-DMLIR_DIR="$(MLIR_DIR)")
	cmake --build build

demo: build
	python3 examples/demo.py

# Before `build`, so that CMake finds GoogleTest.
test-tools:
	@$(INSTALL) build test

test: test-tools build
	cmake --build build --target check-luminal

test-full: test-tools build
	@$(INSTALL) peers
	cmake --build build --target check-luminal-full

wheel:
	@$(INSTALL) wheel
	test -x "$(PYTHON)" || python3 -m venv "$(VENV)"
	"$(PYTHON)" -m pip wheel --no-deps --wheel-dir=dist $(if $(MLIR_DIR),-Ccmake.define.MLIR_DIR="$(MLIR_DIR)") .

bench: build
	@$(INSTALL) peers
	cmake --build build --target luminal-machine-limits
	"$(PYTHON)" -m benchmarks.kernels $(ARGS)

cuda-bundle: build
	@$(INSTALL) peers
	cmake --build build --target luminal-bundled
	PYTHONPATH=test/python:utils "$(PYTHON)" -m benchmarks.cuda.bundle build/luminal-cuda.tar.xz

docs: build
	python3 utils/generate_references.py docs/reference

format:
	@$(INSTALL) lint
	@clang-format-22 -i $(CXX_FILES) utils/*.cpp
	"$(PYTHON)" -m ruff check --select I --fix --quiet
	"$(PYTHON)" -m ruff format --quiet

lint: $(LINTERS)

lint-clang-format:
	@$(INSTALL) lint
	@clang-format-22 --dry-run --Werror $(CXX_FILES) utils/*.cpp

# clang-tidy reads the generated and the precompiled headers of a build.
lint-clang-tidy: test-tools build
	@$(INSTALL) lint
	@utils/tidy.sh $(filter %.cpp,$(CXX_FILES))

lint-ruff:
	@$(INSTALL) lint
	"$(PYTHON)" -m ruff check
	"$(PYTHON)" -m ruff format --check

lint-mypy:
	@$(INSTALL) lint
	"$(PYTHON)" -m mypy
