PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: install demo test lint bench

install: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	$(BIN)/cyscan compile
	touch $@

demo: $(READY)
	$(BIN)/cyscan run jobs/quickstart.yaml --out out/demo
	@echo "MLflow has the run: $(BIN)/cyscan runs out/demo, or $(BIN)/cyscan ui out/demo"

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/sampling.py
	$(BIN)/python benchmarks/metrics.py
	$(BIN)/python benchmarks/scan.py
