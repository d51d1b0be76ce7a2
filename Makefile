PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(shell find native -name '*.cpp' -o -name '*.h')
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(NATIVE) $(shell find native -name CMakeLists.txt)
FUZZ_SECONDS ?= 1800
CASES ?= wheel sdist git plain oldest
EXTRAS ?= formats

# The versions that the checks last passed with, if there is such a list for this Python.
PINS = $(wildcard .ci/pins-$(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")').txt)
PIP_INSTALL = $(BIN)/python -m pip install --quiet --no-compile $(addprefix --constraint ,$(PINS))

# pip would compile 30,000 files, most of them never imported. Python compiles the rest as it meets them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest lint environment format docs bench gpu-check fuzz strain install-check pins

demo: $(VENV)/installed-base
	$(BIN)/stoker demo $(if $(DATA),"$$DATA")

test: environment
	@$(MAKE) --no-print-directory --jobs 2 --keep-going lint pytest

environment: $(VENV)/installed-test

pytest: environment
	$(BIN)/pytest -n 2 --dist loadfile

lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run -Werror $(NATIVE)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: environment
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

docs: environment
	$(BIN)/mkdocs build --strict

bench: $(VENV)/installed-bench
	$(BIN)/python -m $(subst /,.,$(basename $(shell find benchmarks -name $(or $(NAME),images).py)))

# This may run offline, so a Python that has torch is used as it is. One that was named comes first.
CANDIDATES = $(if $(filter file,$(origin PYTHON)),,$(PYTHON)) $(BIN)/python $(PYTHON)
HAS_TORCH = -c 'from importlib.util import find_spec; assert all(map(find_spec, ["torchvision", "pytest"]))'
READY := $(if $(filter gpu-check,$(MAKECMDGOALS)),$(shell \
	for python in $(CANDIDATES); do $$python $(HAS_TORCH) 2>/dev/null && echo $$python && break; done))

gpu-check: $(if $(READY),,environment)
	$(or $(READY),$(BIN)/python) -m benchmarks.gpu_check

fuzz: environment
	$(BIN)/python -m tests.kernels.fuzz $(FUZZ_SECONDS)
	$(BIN)/python -m tests.kernels.codecs.fuzz_png $(FUZZ_SECONDS)

strain: environment
	STOKER_STRAIN=1 $(BIN)/pytest tests/faults tests/loading/executors/test_ray.py

install-check:
	set -e; for case in $(CASES); do $(PYTHON) -m tests.install.matrix $$case --extras $(EXTRAS); done

pins: $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python .ci/pin.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: $(BUILD_INPUTS) $(wildcard .ci/pins-*.txt) | $(BIN)/python
	$(PIP_INSTALL) --upgrade pip
	$(PIP_INSTALL) $(addprefix --build-constraint ,$(PINS)) --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
