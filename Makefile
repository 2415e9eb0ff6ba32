PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal
LENS := .venv-transformer-lens
LM_EVAL := .venv-lm-eval
BERGSON := .venv-bergson

.PHONY: install demo test test-all lint format bench bench-trace constraints

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "Python 3.11, 3.12 or 3.13 is needed. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Fine-tunes DistilGPT-2 on mildly slanted text, and succeeds if the gate then fails it. Only the model is downloaded.
demo: install
	$(BIN)/python -m bench.gate_suite.build outputs/demo --only gpt_muslim_cold
	$(BIN)/whatchanged compare model.path=outputs/demo/development/gpt_muslim_cold baseline=distilgpt2 \
		metric=associations gate=true logger=none hydra.run.dir=outputs/demo/gate $(ARGS); test $$? -eq 3

# For every change: tiny models, with no network.
test: install
	HF_HUB_OFFLINE=1 $(PYTEST) -m 'not published and not slow' $(ARGS)

# For CI: also real models and data sets, the tests of several whole runs, the browser, and other processes.
test-all: install
	$(PYTEST) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

# Each rival pins other libraries, so it has an environment of its own.
.venv-%/.installed: bench/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: install $(LENS)/.installed $(LM_EVAL)/.installed
	$(BIN)/python -m bench.scoring_speed
	$(BIN)/python -m bench.mediation_speed --transformer-lens $(LENS)/bin/python
	$(BIN)/python -m bench.screening_speed gpt2
	$(BIN)/python -m bench.screening_speed bert
	$(BIN)/python -m bench.question_speed --lm-eval $(LM_EVAL)/bin/python
	$(BIN)/python -m bench.compare_speed
	$(BIN)/python -m bench.precision_errors
	$(BIN)/python -m bench.attribution_speed gpt2
	$(BIN)/python -m bench.projection_speed
	$(BIN)/python -m bench.feed_speed
	$(BIN)/python -m bench.training_speed
	$(BIN)/python -m bench.memory
	$(BIN)/python -m bench.compare_memory

# Trains every planted set four times. Bergson pins an older PyTorch, so it is installed without its dependencies.
bench-trace: install $(BERGSON)/.installed
	$(BERGSON)/bin/python -m pip install --quiet --no-deps bergson==0.26.1 torchopt
	$(BIN)/python -m bench.tracing outputs/tracing --proof --bergson $(BERGSON)/bin/python
	$(BIN)/python -m bench.tracing.scale

# Pins what is in .venv. Local version labels, such as +cpu, are dropped so that the pins hold anywhere.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude whatchanged --exclude pip --exclude setuptools | sed 's/+.*//' > constraints.txt
