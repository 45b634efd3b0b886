BIN := .venv/bin
# Without a uv on the PATH, any Python installs one here. uv then finds or downloads Python 3.14.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-all lint

install: .venv/installed-all

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv

.venv/installed-core: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) .
	touch $@

.venv/installed-dev: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) ".[dev,onnx]"
	touch .venv/installed-core $@

.venv/installed-all: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) ".[cuda,dev,examples,onnx,s3]"
	touch .venv/installed-core .venv/installed-dev $@

# Two minutes, since an older processor spends the first of them compiling.
demo: RUN := runs/demo-$(shell date +%Y%m%d-%H%M%S)
demo: .venv/installed-core
	$(BIN)/trafficmbrl train cologne8 --minutes 2 --out $(RUN)
	$(BIN)/trafficmbrl evaluate cologne8 --run $(RUN) --baselines actuated --out $(RUN)-evaluation

test: .venv/installed-dev
	$(PYTEST) -m "not integration"

# Adds the integration tests. They share one process pool with the others, so
# that the slow files overlap with the quick ones.
test-all: .venv/installed-all
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
