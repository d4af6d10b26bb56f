# Each target makes the virtual environment that it needs.
PYTHON ?= python3
# Python compiles the few modules that it imports, which is quicker than pip's compiling them all.
INSTALL = -m pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs

demo: .venv-demo/ready
	@.venv-demo/bin/semvis evaluate

test: .venv/ready-test
	OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/ready-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

docs: .venv/ready-docs
	.venv/bin/sphinx-build --fail-on-warning --quiet docs docs/_build/html

.venv/pyvenv.cfg .venv-demo/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv-demo/ready: setup.cfg | .venv-demo/pyvenv.cfg
	.venv-demo/bin/python $(INSTALL) .
	@touch $@

.venv/ready-%: setup.cfg | .venv/pyvenv.cfg
	.venv/bin/python $(INSTALL) '.[plot,$*]'
	@touch $@
