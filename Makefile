# Each target sets up .venv by itself. Another interpreter: make PYTHON=python3.15 demo
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test lint model

demo: .venv/installed
	$(BIN)/python main.py --config=configs/quickstart.py
	$(BIN)/wafer-jax classify examples/lot.stdf.gz --report runs/lot.html
	@echo
	@echo "Open runs/lot.html: W02 has two signatures, W09 a reticle signature, and the lot a repeater."
	@echo "The training run's report is" runs/quickstart-*/report.html

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

# Trains the model that ships in the package. It needs WM-811K.
model: .venv/installed
	$(BIN)/python main.py --config=configs/bundled.py --workdir=runs/bundled
	cp runs/bundled/model/* wafer_jax/bundled/

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or later is required: make PYTHON=python3.14 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
