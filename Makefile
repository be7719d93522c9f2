PYTHON ?= python3
BIN := .venv/bin
C_SOURCES = $(shell find runners tests examples -path '*/build' -prune -o -path '*/hil-agent' -prune -o \( -name '*.c' -o -name '*.cpp' -o -name '*.h' \) -print)
# Each worker takes a part of the tests in order, and the first to finish relieves the others.
# There are three for two cores, since the tests of boards mostly wait.
WORKERS := -n 3 --dist worksteal
# One new cache serves the whole run, so that no earlier run can stand in for this one.
SIDE_BY_SIDE = cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	HIL_CACHE="$$cache" OMP_NUM_THREADS=1 $(MAKE) --no-print-directory --jobs

# Without bytecode, each of the many processes that the tests start takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test thorough lint style setup system-packages pretrained benchmark pages
.PHONY: _types _quick _tests _sample _npu_sample _bytecode

run: setup
	$(BIN)/pytest models/test_networks.py --target=corstone-300

quick: style
	@$(SIDE_BY_SIDE) _types _quick

test: style
	@$(SIDE_BY_SIDE) _types _sample _npu_sample _tests

lint: style
	@$(MAKE) --no-print-directory _types

style: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

_types:
	$(BIN)/mypy

_quick: _bytecode
	$(BIN)/pytest tests -m "not slow" $(WORKERS)

# Some tests run make themselves, which must not inherit --jobs.
_tests: _bytecode
	MAKEFLAGS= $(BIN)/pytest tests -m "not thorough" $(WORKERS)

LONG_SAMPLE = mobilenet or resnet or transformer or attention

thorough: setup _bytecode
	$(BIN)/pytest tests -m thorough $(WORKERS)
	$(BIN)/pytest models -m sample -k '$(LONG_SAMPLE)' --target=corstone-300 --target=host

# One process, since both targets share each program, and a second would only wait for it.
# The output is held back, so that it does not mix with that of the tests.
_sample: _bytecode
	@said=$$($(BIN)/pytest models -m sample -k 'not ($(LONG_SAMPLE))' --hil-no-advice \
	--target=corstone-300 --target=host 2>&1); \
	status=$$?; printf '\n%s\n' "$$said"; exit $$status

_npu_sample: _sample
	@said=$$($(BIN)/pytest models -k yolo --target=corstone-300 --hil-flow=ethos-u \
	--hil-launcher=npu-model --hil-strict 2>&1); status=$$?; printf '\n%s\n' "$$said"; exit $$status

_bytecode:
	@$(BIN)/python -m compileall -q harness

pretrained: setup
	$(BIN)/pip install -q -c constraints.txt -e '.[pretrained]'
	$(BIN)/pytest models/test_pretrained.py --target=corstone-300 -rs

pages: setup
	$(BIN)/python -m pytest_executorch.rules.kernels.page > docs/reference/kernel-rules.md

benchmark: setup
	$(BIN)/python -m benchmarks.runner_latency
	$(BIN)/python -m benchmarks.against_upstream
	$(BIN)/python -m benchmarks.shortcuts
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.many_samples
	$(BIN)/python -m benchmarks.evaluation
	$(BIN)/python -m benchmarks.serial_payload
	$(BIN)/python -m benchmarks.agent_size
	$(BIN)/python -m benchmarks.planted_faults
	$(BIN)/python -m benchmarks.clean_networks
	$(BIN)/python -m benchmarks.retraining
	$(BIN)/python -m benchmarks.sensitivity
	$(BIN)/python -m benchmarks.shrinking
	$(BIN)/python -m benchmarks.npu_model
	$(BIN)/python -m benchmarks.large_report
	$(BIN)/python -m benchmarks.long_history

setup: .venv/.ready .venv-labgrid/.ready

system-packages:
	@PYTHON=$(PYTHON) bash .ci/system-packages

.venv/.ready: pyproject.toml constraints.txt | system-packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev,ethos-u,pyocd]'
	@# On every core, unlike pip. Some packages ship files that are not for this Python.
	@$(BIN)/python -W ignore -m compileall -qq -j0 .venv/lib || true
	touch $@

.venv-labgrid/.ready: .ci/neighbours.txt constraints.txt | system-packages
	$(PYTHON) -m venv .venv-labgrid
	.venv-labgrid/bin/pip install -q -c constraints.txt -r .ci/neighbours.txt
	touch $@
