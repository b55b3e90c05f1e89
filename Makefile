PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv/oldest/bin/python
CORE_TESTS := tests/model tests/data tests/metrics tests/selection tests/cli tests/test_registration.py \
	$(foreach name,onnx pipeline predictor triples graphs,tests/inference/test_$(name).py) \
	$(foreach name,trainer faults formats hub,tests/training/test_$(name).py)

.PHONY: demo test test-oldest lint docs test-gpu benchmark

demo: .venv/installed
	$(BIN)/hf-sslre demo --output demo-output --overwrite

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The core tests, and the rehearsal of the GPU command, on the oldest versions that pyproject.toml allows.
test-oldest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable ".[cpu,onnx]"
	$(BIN)/uv pip install --quiet --python $(OLDEST) peft pytest pytest-xdist hypothesis
	OMP_NUM_THREADS=1 $(OLDEST) -m pytest -n auto --maxprocesses 4 --dist loadfile $(CORE_TESTS)
	$(OLDEST) -m benchmarks.gpu --rehearse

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
