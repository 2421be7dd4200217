PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test lint docs bounds lock

demo: .venv/core
	$(BIN)/reach demo

test: .venv/dev tests/node/node_modules
	$(BIN)/pytest -n auto --dist loadfile $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the manual into site/. `.venv/bin/mkdocs serve` then shows it with search.
docs: .venv/docs
	$(BIN)/mkdocs build

# Checks that the core installs from wheels on each Python that it admits, and works with its oldest dependencies.
bounds: .venv/dev
	for version in 3.11 3.12 3.13 3.14; do \
		$(BIN)/uv pip compile --quiet --only-binary :all: --python-version $$version pyproject.toml >/dev/null || exit; \
	done
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip compile --quiet --python .venv/oldest --only-binary :all: --resolution lowest-direct pyproject.toml >.venv/oldest.txt
	$(BIN)/uv pip install --quiet --python .venv/oldest --requirement .venv/oldest.txt --editable . \
		aiohttp asyncpg httpx hypothesis pytest pytest-asyncio pytest-timeout redis
	.venv/oldest/bin/pytest --quiet tests/cli/test_commands.py tests/server/test_rest.py tests/integrations/test_images.py

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate pyproject.toml -o requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable ".[all,dev]"
	touch $@ .venv/core

.venv/docs: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable ".[docs]"
	touch $@ .venv/core

# Without npm, the tests that need these skip and say so.
tests/node/node_modules: tests/node/package-lock.json
	if command -v npm >/dev/null; then npm ci --silent --prefix tests/node && touch $@; fi
