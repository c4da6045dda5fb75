PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/has-base
	$(BIN)/oddsmith demo
	@echo "To have the oddsmith command, first run: . $(BIN)/activate"

test: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

bench: .venv/has-bench .venv-adelie/ready
	$(BIN)/python -m benchmarks $(ONLY)

# adelie needs NumPy 1, so it gets an environment of its own.
.venv-adelie/ready:
	$(PYTHON) -m venv .venv-adelie
	.venv-adelie/bin/python -m pip install -q adelie "numpy<2" pandas
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
