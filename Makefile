PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests and benchmarks read only their price files. Their dependencies would bring pandas.
PRICE_HISTORIES := --no-deps 'arch>=9,<10' 'skfolio>=1.12,<2'
# Phoenix does not start with a later SDK, and pip cannot resolve it with this one.
PHOENIX_OPENTELEMETRY := --no-deps opentelemetry-semantic-conventions==0.64b0 $(patsubst %,opentelemetry-%==1.43.0,\
	api sdk proto exporter-otlp exporter-otlp-proto-common exporter-otlp-proto-http exporter-otlp-proto-grpc)

.PHONY: run test test-slow test-model model-threshold test-traces soak lint format bench pictures snapshots

run: $(VENV)/.installed
	@$(BIN)/finsoc demo

# Compiled first, since many tests start a Python of their own, which may not be allowed to cache bytecode.
test test-slow: $(VENV)/.dev
	$(BIN)/python -m compileall -q engine replays finsoc_tui
	$(BIN)/pytest -q -n auto --dist worksteal $(if $(filter test-slow,$@),-m slow)

test-model: $(VENV)/.local-model
	$(BIN)/python scripts/local_model.py 135M $(BIN)/pytest -q -m real_model

model-threshold: $(VENV)/.local-model
	$(BIN)/python scripts/local_model.py 1.7B $(BIN)/python -m benchmarks.model_threshold

# The frameworks get an environment of their own, so that they neither slow nor constrain the others.
test-traces: $(VENV)/.dev $(VENV)-frameworks/.installed
	FRAMEWORKS_PYTHON=$(abspath $(VENV))-frameworks/bin/python $(BIN)/pytest -q -m frameworks

$(VENV)-frameworks/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)-frameworks
	$(VENV)-frameworks/bin/python -m pip install --quiet --editable '.[frameworks]'
	@touch $@

soak: $(VENV)/.dev
	$(BIN)/pytest -q -m soak

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

snapshots: $(VENV)/.dev
	UPDATE_SNAPSHOTS=1 $(BIN)/pytest -q tests/app -k snapshot

pictures: $(VENV)/.installed
	$(BIN)/python scripts/pictures.py

# The peers bring pandas, which slows DuckDB's and Arrow's start, so they get an environment of their own.
bench: $(VENV)/.dev $(VENV)-bench/.installed $(VENV)-phoenix/.installed
	PHOENIX_PYTHON=$(abspath $(VENV))-phoenix/bin/python \
	FINSOC_COMMAND=$(abspath $(BIN))/finsoc $(VENV)-bench/bin/python -m benchmarks $(ONLY) \
		$(if $(SEED),--seed $(SEED)) $(if $(WRITE),--write) $(if $(SMALL),--small)

$(VENV)-bench/.installed: pyproject.toml Makefile
	$(PYTHON) -m venv $(VENV)-bench
	$(VENV)-bench/bin/python -m pip install --quiet --editable '.[bench,cluster]'
	$(VENV)-bench/bin/python -m pip install --quiet $(PRICE_HISTORIES)
	@touch $@

$(VENV)-phoenix/.installed:
	$(PYTHON) -m venv $(VENV)-phoenix
	$(VENV)-phoenix/bin/python -m pip install --quiet 'arize-phoenix==20.26.*'
	$(VENV)-phoenix/bin/python -m pip install --quiet $(PHOENIX_OPENTELEMETRY)
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.local-model: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --editable '.[local-model]'
	@touch $@

$(VENV)/.dev: pyproject.toml Makefile | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet $(PRICE_HISTORIES)
	@touch $@ $(VENV)/.installed
