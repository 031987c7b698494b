# `make PYTHON=...` chooses the Python. `make TORCH_INDEX=` takes torch from pip's own index.
export TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable

.PHONY: run test lock

run: .venv/installed
	$(BIN)/sealroom run acw

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# On a first run, the kernels compile on the core that mypy leaves idle.
	$(BIN)/python -m sealroom.portable /dev/null & $(BIN)/mypy && wait
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist loadfile

.venv/installed: requirements.lock pyproject.toml
	@sh deploy/install.sh venv .venv
	@echo "Installing Sealroom into .venv. With PyTorch, that takes a few minutes."
	@sh deploy/install.sh torch .venv
	$(INSTALL) .
	@# Sandboxed processes cannot write bytecode, so each would compile the source again.
	$(BIN)/python -m compileall -q shared services cli studies
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev]'
	touch $@

# Pin the newest versions that pyproject.toml allows, but keep torch's. Its "+cpu" names a build, not a version.
lock:
	rm -rf .venv
	sh deploy/install.sh venv .venv
	sh deploy/install.sh torch .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -Eiv '^(nvidia-|cuda-|triton)' > requirements.lock
