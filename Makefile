PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The folder of real data, for `models`, `accuracy`, `bench` and the tests that need it.
DATA = $(or $(PCADTOOL_DATA),$(error set PCADTOOL_DATA to the folder of real data))
TRAIN = $(BIN)/pcadtool train --cache build/training

.PHONY: demo test lint man models accuracy bench viewer-test clean

demo: $(VENV)/.installed
	$(BIN)/pcadtool demo -o demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

man: $(VENV)/.installed
	$(BIN)/python -m pcadtool.cli.manpages man

models: $(VENV)/.developer
	$(TRAIN) $(DATA)/mri/t2.csv $(DATA)/mri/studies.csv --method anatomy --folds 4 --group-by source \
		--about recipes/anatomy.toml -o pcadtool/models/anatomy
	$(TRAIN) $(DATA)/mri/slices.csv $(DATA)/mri/studies.csv --method default --folds 5 \
		--about recipes/default.toml -o pcadtool/models/default

accuracy: $(VENV)/.developer
	$(BIN)/python -m tests.benchmarks.accuracy $(DATA) docs/accuracy.md

bench: $(VENV)/.developer
	$(BIN)/python -m tests.benchmarks.speed $(DATA) docs/speed.md

viewer-test: $(VENV)/.developer
	$(BIN)/python -m tests.viewer $(DATA) build/viewer

clean:
	rm -rf build dist demo

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developer: $(VENV)/.installed constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[train,cluster,dev]'
	touch $@
