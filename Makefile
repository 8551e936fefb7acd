PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
COMPILE := $(BIN)/python -m ranwatch.monitors.rehearsal

.PHONY: demo install test test-long kafka bench chaos constraints

demo: install
	$(BIN)/ranwatch demo

install: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadscope -m "not long"

# These mostly wait for servers, so more run at once than there are cores.
test-long: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadscope -m long

kafka:
	@exec $(PYTHON) ops/kafka/launch.py

bench: .venv/.installed-dev .venv/peers/.installed
	$(BIN)/python -m benchmarks $(ONLY)

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.cluster.chaos --faults $(or $(FAULTS),50) --seed $(or $(SEED),1)

# Pins what is installed. Upgrade in .venv first.
constraints: .venv/.installed-dev
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

# venv makes bin/python before it can fail, so pip shows that it got to the end.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("ranwatch needs Python 3.11 or newer")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "$(PYTHON) cannot make a virtual environment. On Debian and Ubuntu: apt install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing ranwatch into .venv, which takes a minute or two"
	@$(PIP_INSTALL) --editable .
	@$(COMPILE)
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[dev]'
	$(COMPILE)
	@touch $@ .venv/.installed

# Apart, because Quix Streams needs older versions of what ranwatch pins.
.venv/peers/.installed: benchmarks/peers/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
