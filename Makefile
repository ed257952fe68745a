PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/installed
ISOLATED := PATH="$(CURDIR)/$(BIN):$(CURDIR)/build/servers/bin:$$PATH:/usr/sbin:/sbin" tests/cluster/run --durations 5

.PHONY: install demo test test-tutorials test-cluster lint bench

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
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The starter job and the pages of docs/tutorials at a small size, from a wheel, outside the checkout.
test-tutorials: $(READY)
	$(BIN)/pytest tests/tutorials --durations 6

# As root, with the programs that .ci/run installs. One cluster at a time: on a busy machine Ray's nodes fail to start.
test-cluster: $(READY)
	$(ISOLATED) tests/cluster -k fills_the_memory
	$(ISOLATED) tests/cluster/test_faults.py
	$(ISOLATED) tests/cluster --ignore tests/cluster/test_faults.py -k "not fills_the_memory"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/sampling.py
	$(BIN)/python benchmarks/metrics.py
	$(BIN)/python benchmarks/scan.py
