PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo serve test check wheel install bench

demo: .venv/core.installed
	$(BIN)/ringfence demo

serve: .venv/core.installed
	$(BIN)/ringfence demo --serve

# Two test processes, each with one OpenMP thread, as more of them would spin against each other.
test: .venv/test.installed
	@sh .ci/system-packages
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

check: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: | $(BIN)/python
	$(BIN)/python .ci/check_install.py

install: .venv/all.installed

bench: .venv/all.installed
	$(BIN)/python -m benchmarks

EXTRAS_core :=
EXTRAS_test := [neural,spark,consortium,postgres,dev]
EXTRAS_all := [neural,spark,consortium,postgres,dev,bench]

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".$(EXTRAS_$*)"
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Ringfence needs Python 3.11 or newer. Try: make PYTHON=python3.13"; exit 1; }
	$(PYTHON) -m venv .venv
