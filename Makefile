SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
CANDIDATES := python3 python3.13 python3.12 python3.11 python3.14
PYTHON ?= $(shell for p in $(CANDIDATES); do $$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
WHEEL_PYTHON ?= $(BIN)/python
BIN := .venv/bin
LOCK := requirements.lock
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints $(LOCK) --build-constraints $(LOCK)

# uv compiles nothing, so without cached bytecode every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint lock test-wheel

demo: .venv/.installed
	$(BIN)/momentloc demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-slow: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Keeps each version that still fits pyproject.toml. LOCK_FLAGS=--upgrade takes the newest.
lock: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --extra dev --group lock --universal --python-version 3.11 \
		--no-header --no-annotate --output-file $(LOCK) $(LOCK_FLAGS)

# What a user gets: the wheel and the newest dependencies, with no compiler and away from this folder.
test-wheel: | $(UV)
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(UV) build --quiet --python $(WHEEL_PYTHON) --out-dir "$$folder"; \
	$(UV) venv --quiet --python $(WHEEL_PYTHON) "$$folder/venv"; \
	$(UV) pip install --quiet --python "$$folder/venv" --only-binary :all: "$$folder"/*.whl; \
	cd "$$folder"; \
	env -u PYTHONPATH venv/bin/python "$(CURDIR)/tests/check_wheel.py"

$(UV):
	@test -n "$(PYTHON)" || { echo "momentloc needs Python 3.11 to 3.14. Install one, or give PYTHON=/path/to/it." >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep '^uv==' $(LOCK))

.venv/.installed: pyproject.toml $(LOCK) | $(UV)
	$(INSTALL) -e .
	touch $@

.venv/.installed-dev: pyproject.toml $(LOCK) | $(UV)
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.installed
