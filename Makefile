PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
OPENCODE := tests/agents/opencode/node_modules/.installed
CLIS := tests/agents/clis/node_modules/.installed
AGENT_SDK := tests/agents/claude/node_modules/.installed

.PHONY: demo test quick lowest lint install

demo: .venv/.installed $(OPENCODE)
	@$(BIN)/python -m demo

test: lint install
	$(BIN)/pytest -n 2 --dist loadfile --durations 10

quick: .venv/.installed
	$(BIN)/pytest -n 2 -m "not slow"

lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -n 2 -m "not slow"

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

# The test tools keep their pins. Then each library that stopline itself needs goes down to its floor.
$(LOWEST)/.installed: .venv/.installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint constraints.txt --editable '.[dev]'
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --no-deps --no-strip-extras \
		--extra postgres --output-file $(LOWEST)/floors.txt pyproject.toml
	$(BIN)/uv pip install --python $(LOWEST) --requirements $(LOWEST)/floors.txt
	@touch $@

tests/agents/%/node_modules/.installed: tests/agents/%/package.json
	cd $(<D) && npm install --no-audit --no-fund --no-package-lock
	@touch $@
