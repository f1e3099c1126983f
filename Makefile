PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)

.PHONY: install demo test test-cluster lint cluster bench real-model pictures schemas lock

install: $(VENV)/.installed

# What the demo needs: the package and the embedded model. On Linux, the default torch build includes gigabytes of
# CUDA, so install the CPU build first: from pip's configured index if it has one, otherwise from PyTorch's.
$(VENV)/.installed-demo: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	@echo "Installing into $(VENV). The first time, this takes a few minutes."
	$(PYTHON) -m venv $(VENV)
ifeq ($(shell uname),Linux)
	$(PIP) '$(TORCH)+cpu' 2>/dev/null || $(PIP) --no-deps --index-url https://download.pytorch.org/whl/cpu '$(TORCH)+cpu'
endif
	$(PIP) --editable '.[local]'
	$(BIN)/python -m compileall -q runner
	touch $@

# Everything else, on top of that.
$(VENV)/.installed: $(VENV)/.installed-demo
	@echo "Installing the other extras and the development tools into $(VENV)."
	$(PIP) --editable '.[local,cluster,otel,ui,dev]'
	touch $@

demo: $(VENV)/.installed-demo
	$(BIN)/runner run workflows/reflection/workflow.yaml

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --ignore tests/cluster

test-cluster: install
	$(BIN)/pytest -q tests/cluster
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --postgres tests/api tests/batch tests/cli tests/control \
		tests/journal tests/mcp_server tests/web

cluster: install
	$(BIN)/python -m tests.cluster.servers

bench: install
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.growth

# make real-model URL=http://127.0.0.1:8080/v1 MODEL=smol
real-model: install
	@test -n "$(URL)" -a -n "$(MODEL)" || { echo "usage: make real-model URL=http://HOST:PORT/v1 MODEL=NAME"; exit 2; }
	OPENAI_BASE_URL='$(URL)' $(BIN)/python -m benchmarks.real_model --model 'openai/$(MODEL)'

pictures: install
	$(BIN)/python -m tests.diagram.patterns

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

schemas: install
	$(BIN)/runner schema > schemas/workflow.json
	$(BIN)/runner schema tests > schemas/tests.json
	$(BIN)/runner schema suite > schemas/suite.json

lock: install
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
