PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BOOTSTRAP := $(CURDIR)/build/uv
UV := build/uv/bin/uv

.PHONY: setup demo test check docs bench lock

setup: $(VENV)/.installed

# Any Python can install uv. This runs from / because pyenv's python3 fails beside a .python-version that it lacks.
$(UV):
	cd / && $(PYTHON) -m venv "$(BOOTSTRAP)"
	"$(BOOTSTRAP)/bin/python" -m pip install --quiet $$(grep -o '^uv==[0-9.]*' requirements.lock || echo uv)

# uv finds the interpreter that .python-version names, or downloads it.
$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --no-project --python "$$(cat .python-version)" $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg pyproject.toml requirements.lock | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/cohortrank demo

test: setup
	$(BIN)/pytest -q -n 2 --dist loadgroup

# mypy cannot follow the folder-to-package mapping, so it reads a tree of links.
check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/import_rules.py
	rm -rf build/types && mkdir -p build/types && cp -rs "$(CURDIR)/app" build/types/cohortrank
	for part in flows compute storage report; do ln -s "$(CURDIR)/$$part" build/types/cohortrank/$$part; done
	MYPYPATH=build/types $(BIN)/mypy -p cohortrank

docs: setup
	$(BIN)/python docs/make_options.py

bench: setup
	$(UV) pip install --quiet --python $(BIN)/python --constraints requirements.lock --group peers
	$(BIN)/python -m benchmarks $(ROWS)

lock: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version "$$(cat .python-version)" \
		--generate-hashes --no-header --no-annotate --all-extras --group dev pyproject.toml -o requirements.lock
