PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
INSTALLED := .venv/.installed
DEMO_INSTALLED := .venv/.demo-installed

# The tests start the foil command hundreds of times, and each would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest lint

demo: $(DEMO_INSTALLED)
	$(BIN)/foil demo $(ARGS)

test: $(INSTALLED)
	$(MAKE) --no-print-directory --jobs 2 lint pytest

# Many tests wait for leases and servers, so there are more processes than a small machine has cores.
pytest: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Foil and its local models, at the tested versions, with none of the tools for development.
$(DEMO_INSTALLED): requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint requirements.txt --editable '.[local]'
	touch $@

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@ $(DEMO_INSTALLED)
