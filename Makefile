# Needs only Python 3.11+ and make. Pass options on like this: make serve ARGS="--port 9000"

# `make serve PYTHON=python3.12` chooses the interpreter, for uv too.
ifdef PYTHON
export UV_PYTHON := $(PYTHON)
endif
PYTHON ?= python3
UV := $(if $(shell command -v uv),uv,.tools/bin/uv)
BIN := .venv/bin

# --inexact leaves alone whatever else is in the environment.
SYNC := $(UV) sync --frozen --inexact
# Tests often wait for a server or a timeout, so it takes three workers to fill two cores.
TEST_WORKERS ?= 3
# Files are handed out in the order that tests/scheduling.py gives them.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist loadfile \
	--no-loadscope-reorder
# Without cached bytecode, each process that a test starts would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help serve test test-extended test-all lint format install uv

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

serve: $(UV) ## Run the API and a training worker
	$(SYNC) --no-default-groups --no-compile-bytecode
	@exec $(BIN)/slopewise serve $(ARGS)

test: install ## Run the tests that take seconds
	$(PYTEST) -m "not extended" $(ARGS)

test-extended: install ## Run the tests that take minutes
	$(PYTEST) -m extended $(ARGS)

test-all: install ## Run both sets together, which is quicker than one after the other
	$(PYTEST) $(ARGS)

lint: install ## Check style, types, import rules and the lock file
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(UV) lock --check

format: install ## Format the code and sort its imports
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

install: $(UV) ## Create .venv, with every extra and the development tools
	$(SYNC) --all-extras

# Some systems ship Python without venv and some without pip, so try both.
.tools/bin/uv:
	($(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv) \
	|| $(PYTHON) -m pip install --quiet --upgrade --target .tools uv
