PYTHON ?= python3
BIN := .venv/bin
OPENCODE := tests/agents/opencode/node_modules/.installed
CLIS := tests/agents/clis/node_modules/.installed
AGENT_SDK := tests/agents/claude/node_modules/.installed

.PHONY: demo test quick lint install

demo: .venv/.installed $(OPENCODE)
	@$(BIN)/python -m demo

test: lint install
	$(BIN)/pytest -n 2 --dist loadfile --durations 10

quick: .venv/.installed
	$(BIN)/pytest -n 2 -m "not slow"

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed $(OPENCODE) $(CLIS) $(AGENT_SDK)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

tests/agents/%/node_modules/.installed: tests/agents/%/package.json
	cd $(<D) && npm install --no-audit --no-fund --no-package-lock
	@touch $@
