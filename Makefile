PYTHON ?= python3
BIN := .venv/bin
C_SOURCES = $(shell find runners tests examples -path '*/build' -prune -o -path '*/hil-agent' -prune -o \( -name '*.c' -o -name '*.cpp' -o -name '*.h' \) -print)

.PHONY: run test lint setup system-packages pretrained benchmark

run: setup
	$(BIN)/pytest models/test_networks.py --target=corstone-300

# One new cache serves both runs, so that no earlier run can stand in for this one.
test: lint
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	export HIL_CACHE="$$cache" OMP_NUM_THREADS=1 && \
	$(BIN)/pytest models -n 2 -m sample --target=corstone-300 --target=host && \
	$(BIN)/pytest tests -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

pretrained: setup
	$(BIN)/pip install -q -c constraints.txt -e '.[pretrained]'
	$(BIN)/pytest models/test_pretrained.py --target=corstone-300 -rs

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
	$(BIN)/python -m benchmarks.shrinking
	$(BIN)/python -m benchmarks.large_report

setup: .venv/.ready .venv-labgrid/.ready

system-packages:
	@PYTHON=$(PYTHON) bash .ci/system-packages

.venv/.ready: pyproject.toml constraints.txt | system-packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,ethos-u,pyocd]'
	touch $@

.venv-labgrid/.ready: .ci/neighbours.txt constraints.txt | system-packages
	$(PYTHON) -m venv .venv-labgrid
	.venv-labgrid/bin/pip install -q -c constraints.txt -r .ci/neighbours.txt
	touch $@
