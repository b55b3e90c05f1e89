PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs test-gpu benchmark

demo: .venv/installed
	$(BIN)/hf-sslre demo --output demo-output --overwrite

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

test-gpu: .venv/installed-dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'no CUDA device'"
	$(BIN)/pytest tests/test_cuda.py

# On a GPU if there is one. For example: make benchmark OPTIONS="--tasks TASKS --encoder google-bert/bert-base-uncased"
benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed $(OPTIONS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[cpu]"
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --constraint constraints.txt --editable ".[all,dev]"
	touch $@
