PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint install benchmarks docs

run: install
	$(BIN)/fracreg run studies/lane-emden/quick.toml

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/pip install -c constraints.txt -e ".[benchmarks]"
	$(BIN)/python benchmarks/run.py

docs: install
	$(BIN)/python docs/options.py > docs/options.md

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[test]"
	touch $@
