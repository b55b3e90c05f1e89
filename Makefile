PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv/oldest/bin/python
# In the order of the files: xdist would else leave the demo, one long test, for last.
IN_PARALLEL := -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
CORE_TESTS := tests/model tests/metrics tests/selection tests/test_registration.py \
	$(foreach name,loading writing,tests/data/test_$(name).py) \
	$(foreach name,onnx pipeline predictor,tests/inference/test_$(name).py) \
	$(foreach name,trainer formats,tests/training/test_$(name).py)

.PHONY: demo test test-oldest lint docs test-gpu benchmark

demo: .venv/installed
	$(BIN)/hf-sslre demo --output demo-output --overwrite

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL)

# The core tests, and the rehearsal of the GPU command, on the oldest versions that pyproject.toml allows.
test-oldest: .venv/oldest/installed
	OMP_NUM_THREADS=1 $(OLDEST) -m pytest $(IN_PARALLEL) $(CORE_TESTS)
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

.venv/oldest/installed: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable ".[cpu,onnx]"
	$(BIN)/uv pip install --quiet --python $(OLDEST) peft pytest pytest-xdist hypothesis
	touch $@
