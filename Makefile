PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export UV_COMPILE_BYTECODE ?= 1
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: demo test lint docs lab bench

demo: $(VENV)/.package
	$(INSTALL) -e '.[data]'
	$(BIN)/python notebooks/demo.py

test: $(VENV)/.group-test
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/check-algorithms

docs: $(VENV)/.group-docs
	$(BIN)/mkdocs build --strict

lab: $(VENV)/.package
	$(INSTALL) -e '.[lab]'
	$(BIN)/jupyter lab notebooks/tour.ipynb

# One case by name: make bench CASE=cur-greedy
bench: $(VENV)/.group-bench
	$(BIN)/python -m benchmarks $(CASE)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.package: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	@touch $@

$(VENV)/.group-%: $(VENV)/.package
	$(INSTALL) -e . --group $*
	@touch $@
