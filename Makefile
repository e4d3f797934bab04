PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The folder of real data, for `models`, `accuracy`, `bench` and the tests that need it.
DATA = $(or $(PCADTOOL_DATA),$(error set PCADTOOL_DATA to the folder of real data))
EXTRAS = train,cluster,openvino,dev
# The tests compare with these. The extra `dev` has the dependencies that they need. Of the others, one is GPL, and
# PyPI's torchvision cannot load beside a CPU-only torch, which would break transformers too.
CHECKERS = nnunet==1.7.1 nnunetv2==2.8.1 dynamic-network-architectures==0.4.4 picai_prep

.PHONY: demo test test-slow test-lowest lint lint-scripts man schema lock models accuracy bench viewer-test clean

demo: $(VENV)/.installed
	$(BIN)/pcadtool demo -o demo

PYTEST = pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Compiled beforehand, since the tests start many processes and may not be allowed to write bytecode.
test: lint
	$(BIN)/python -m compileall -q pcadtool
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.developer
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST) -m slow

# The lower bounds of pyproject.toml become exact versions, in an environment of their own.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/support/lowest.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt --editable '.[$(EXTRAS)]'
	.venv-lowest/bin/pip install --quiet --no-deps $(CHECKERS)
	OMP_NUM_THREADS=1 .venv-lowest/bin/$(PYTEST)

lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# The pages' scripts. This alone needs Node.js.
lint-scripts:
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

man: $(VENV)/.developer
	$(BIN)/python -m tests.support.manpages man

schema: $(VENV)/.installed
	$(BIN)/python -m pcadtool.results.serial > docs/findings.schema.json

lock: $(VENV)/.installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
		--custom-compile-command 'make lock' pyproject.toml -o deploy/requirements.txt

models: $(addprefix model-,anatomy default autocontext blob pca-vip slide-default entropy clinical)

SLICES = $(DATA)/mri/slices.csv $(DATA)/mri/studies.csv
RECIPE_anatomy = $(DATA)/mri/t2.csv $(DATA)/mri/studies.csv --folds 4 --seed 7 --group-by source
RECIPE_default = $(SLICES) --folds 5 --seed 7
RECIPE_autocontext = $(SLICES) --require t2w --folds 3 --set forests=3
RECIPE_blob = $(SLICES) --require t2w --folds 3
RECIPE_pca-vip = $(SLICES) --require t2w --folds 3
include recipes/slides.mk

# One thread, so that the weights do not depend on the number of cores; use `make -j` instead.
model-%: $(VENV)/.developer
	OMP_NUM_THREADS=1 $(BIN)/pcadtool train $(RECIPE_$*) --method $* --about recipes/$*.toml \
		--cache build/training --no-held-out -o pcadtool/models/$*

model-clinical: $(VENV)/.developer
	$(BIN)/python recipes/clinical.py $(DATA)/mri/clinical.csv

accuracy: $(VENV)/.developer
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.accuracy $(DATA) docs/accuracy.md
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.slide_accuracy $(DATA) docs/slides.md

bench: $(VENV)/.developer
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/peers monai nibabel lavlab-taps
	$(BIN)/python -m compileall -q pcadtool
	$(BIN)/python -m benchmarks.speed $(DATA) docs/speed.md
	$(BIN)/python -m benchmarks.nnunet_speed $(DATA) docs/speed.md

viewer-test: $(VENV)/.developer
	$(BIN)/python -m tests.viewers.ohif $(DATA) build/viewer
	$(BIN)/python -m tests.viewers.ohif_exports $(DATA) build/viewer
	$(BIN)/python -m tests.viewers.slim build/slim

clean:
	rm -rf build dist demo

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developer: $(VENV)/.installed constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/pip install --quiet --no-deps $(CHECKERS)
	touch $@
