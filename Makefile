# Every target sets up what it needs, on Debian 12, Ubuntu 24.04 or later. ARGS goes to the program that it runs.

PYTHON ?= python3
JOBS ?= $(shell nproc)
VENV := .venv
BIN := $(VENV)/bin
BUILD := build-dev
CPP_TESTS := $(BUILD)/tests/cpp/roost_tests

BUILD_PACKAGES := ca-certificates ccache cmake g++ libclblast-dev libdeflate-dev libfmt-dev libgmock-dev libgtest-dev \
  libhwy-dev libprotozero-dev libpthreadpool-dev libre2-dev libxxhash-dev ninja-build nlohmann-json3-dev ocl-icd-libopencl1 \
  opencl-c-headers pocl-opencl-icd python3-dev python3-venv
LINT_PACKAGES := clang-format clang-tidy-19

# Folders are listed too, so that removing a file counts as a change.
PACKAGE_SOURCES := CMakeLists.txt $(shell find cmake include src python -name __pycache__ -prune -o -print)
CPP_FILES := $(shell find include src python/src tests/cpp tests/cuda_stand_in -name '*.cpp' -o -name '*.h' -o -name '*.cuh')
OUT_OF_TREE_FILES := $(shell find examples tests/python -name '*.cpp' -o -name '*.h')

export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

.PHONY: setup demo test test-gpu test-opencl test-threads bench lint format system-packages lint-packages cpp-tests

setup: $(VENV)/.roost-installed

demo: setup
	$(BIN)/python examples/fill_mask.py $(ARGS)

test: cpp-tests
	$(CPP_TESTS) --gtest_brief=1
	$(BUILD)/tests/cpp/roost_stand_in_tests --gtest_brief=1
	$(BIN)/python -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal $(ARGS)

test-gpu: cpp-tests
	PYTHON=$(BIN)/python ROOST_TESTS=$(CPP_TESTS) scripts/test_gpu.sh $(ARGS)

test-opencl: cpp-tests
	ROOST_WHOLE_OPENCL_SUITE=1 $(CPP_TESTS) --gtest_filter='*/opencl*:OpenCl*' $(ARGS)

test-threads: setup
	cmake -S . -B build-threads -G Ninja -DROOST_TESTS=ON -DPython_EXECUTABLE=$(abspath $(BIN)/python) \
	  -DCMAKE_CXX_FLAGS="-fsanitize=thread -g1"
	cmake --build build-threads --target roost_tests
	build-threads/tests/cpp/roost_tests --gtest_filter='*.RefitsBeside*/cpu*:*.RefitFrom*/cpu*:Refit.*' $(ARGS)

bench: setup
	$(BIN)/python -m bench $(ARGS)

lint: setup lint-packages
	@echo clang-format
	@clang-format --dry-run --Werror $(CPP_FILES) $(OUT_OF_TREE_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	@echo clang-tidy
	@printf '%s\n' $(filter %.cpp,$(CPP_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy-19 -p $(BUILD) --quiet
	@printf '%s\n' $(filter %.cpp,$(OUT_OF_TREE_FILES)) | xargs -P $(JOBS) -I FILE clang-tidy-19 --quiet FILE \
	  -- -std=c++20 -Iinclude -Isrc -I$(BUILD)/interface -Iexamples/npu_backend

format: $(VENV)/.requirements-installed lint-packages
	@clang-format -i $(CPP_FILES) $(OUT_OF_TREE_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

system-packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES)

lint-packages: system-packages
	@scripts/install_packages.sh $(LINT_PACKAGES)

$(BIN)/python: | system-packages
	$(PYTHON) -m venv $(VENV)

$(BIN)/pip3: | $(BIN)/python
	$(BIN)/python -m ensurepip

# uv installs PyTorch's gigabytes faster than pip.
$(BIN)/uv: | $(BIN)/pip3
	$(BIN)/python -m pip install uv

$(VENV)/.requirements-installed: pyproject.toml | $(BIN)/uv system-packages
	$(BIN)/uv pip install --python $(BIN)/python --requirements pyproject.toml --extra test --extra bench --group dev
	touch $@

# If the build folder is gone, the package is built again.
$(BUILD)/build.ninja:

# The package and the C++ tests share one build folder, so libroost is compiled once.
$(VENV)/.roost-installed: $(VENV)/.requirements-installed $(PACKAGE_SOURCES) $(BUILD)/build.ninja
	$(BIN)/python -m pip install --verbose --no-build-isolation --no-deps --force-reinstall . \
	  --config-settings build-dir=$(BUILD) --config-settings cmake.define.ROOST_TESTS=ON
	touch $@

cpp-tests: setup
	cmake --build $(BUILD) --target roost_tests
