PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed
SERVERS := build/servers

.PHONY: install demo test test-cluster lint bench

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
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/cluster

# As root, with the programs that .ci/run installs.
test-cluster: $(READY)
	PATH="$(CURDIR)/$(BIN):$(CURDIR)/$(SERVERS)/bin:$$PATH:/usr/sbin:/sbin" tests/cluster/run tests/cluster --durations 0

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/sampling.py
	$(BIN)/python benchmarks/metrics.py
	$(BIN)/python benchmarks/scan.py
