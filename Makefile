# Each target sets up what it needs, in .venv and .simulator.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := setup.py $(shell find ze_streamer_magic -name '*.c' -o -name '*.h' -o -name '*.cdef')

.PHONY: demo demo-intel lab test lint benchmark clean

demo: $(VENV)/with-cpu
	$(BIN)/gpumetrics demo

demo-intel: $(VENV)/with-cpu $(VENV)/with-intel system-packages
	$(BIN)/python -m tests.support.simulated_demo

lab: $(VENV)/with-cpu $(VENV)/with-lab
	$(BIN)/jupyter lab notebooks/quick_start.ipynb

test: $(VENV)/with-test system-packages
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/with-test system-packages
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) .simulator build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the package with one extra. Installing is also what compiles the native parts.
$(VENV)/with-%: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

.PHONY: system-packages
system-packages:
	tests/install-system-packages
