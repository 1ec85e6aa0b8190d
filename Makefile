# `make run` and `make test` need only Python 3.11 or newer. The rest is in docs/cli.md.

VENV := .venv
BIN := $(VENV)/bin
TOOLS := .tools
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)

PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := $(BIN)/python -m pytest
WITH_TOOLS := env ACP_BRIDGE_TOOLS="$(CURDIR)/$(TOOLS)" PATH="$(CURDIR)/$(TOOLS)/node/bin:$$PATH"
OFFLINE := $(WITH_TOOLS) $(BIN)/python .ci/offline.py

# To add a program, give it a stamp rule below and list it here. An npm package needs only a pin.
AGENTS := codex opencode gemini hermes claude
TEST_TOOLS := $(AGENTS:%=agent-%) npm-wscat
BENCH_TOOLS := npm-sandbox-agent npm-stdio-to-ws
PIN_wscat := wscat@6.1.0
PIN_sandbox-agent := @sandbox-agent/cli@0.4.2
PIN_stdio-to-ws := stdio-to-ws@0.2.0

STAMPS := $(TOOLS)/stamps

include .ci/make/*.mk

.PHONY: run test test-slow test-all test-real test-packaging tools lint bench constraints
.DEFAULT_GOAL := run

run: $(VENV)/runtime.stamp
	@$(BIN)/acp-bridge serve $(ARGS)

test: $(VENV)/dev.stamp
	$(PYTEST) --numprocesses=4 -m "not (slow or real or packaging)" $(ARGS)

test-slow: $(VENV)/dev.stamp
	$(PYTEST) --numprocesses=3 -m "slow and not (real or packaging)" $(ARGS)

test-all: test test-slow test-postgres test-packaging test-real

# These install from the package index, so they cannot run offline.
test-packaging: $(VENV)/dev.stamp
	$(PYTEST) -m packaging

# One file: make test-real ARGS=tests/path/test_name.py
test-real: tools
	$(OFFLINE) $(PYTEST) -m real --numprocesses=2 --dist=loadfile $(ARGS)

tools: $(VENV)/dev.stamp $(TEST_TOOLS:%=$(STAMPS)/%)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/dev.stamp $(AGENTS:%=$(STAMPS)/agent-%) $(BENCH_TOOLS:%=$(STAMPS)/%)
	$(OFFLINE) $(BIN)/python -m tests.bench $(ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && $(PYTHON) -m venv "$$scratch" \
	&& "$$scratch/bin/pip" install --quiet -e '.[dev]' \
	&& "$$scratch/bin/pip" freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(if $(PYTHON),,$(error Python 3.11 or newer is needed. Name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the bridge into $(VENV)"
	@$(PIP) -e .
	@touch $@

$(VENV)/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the bridge and its test tools into $(VENV)"
	@$(PIP) -e '.[dev]'
	@touch $@ $(VENV)/runtime.stamp

$(STAMPS)/node: .ci/install-node
	sh .ci/install-node $(TOOLS)/node
	@mkdir -p $(STAMPS) && touch $@

$(STAMPS)/agent-%: compat/presets/%.py catalog/install.py $(STAMPS)/node | $(VENV)/dev.stamp
	$(WITH_TOOLS) $(BIN)/acp-bridge agent install $* --data-dir $(TOOLS)
	@touch $@

$(STAMPS)/npm-%: Makefile $(STAMPS)/node
	$(WITH_TOOLS) npm install --prefix $(TOOLS)/$* --no-audit --no-fund --ignore-scripts $(PIN_$*)
	@touch $@
