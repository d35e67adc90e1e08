# Everything runs in .venv, which the first target that needs it creates.
SYSTEM_PYTHON ?= python3
PYTHON := .venv/bin/python
PIP := $(PYTHON) -m pip install --quiet
SOURCES := pyproject.toml CMakeLists.txt $(shell find csrc src -type f -not -name '*.pyc')
CXX_FILES := $(shell find csrc fuzz -name '*.[ch]pp')
OLDEST_TRITON := build/triton-3.6

.PHONY: demo install extras test test-all lint format bench validate screenshot test-packages clean

demo: install
	.venv/bin/numaloc analyze examples/gqa-decode.jsonl.zst --operands examples/gqa-decode.operands.json --machine mcm4

install: .venv/.installed

$(PYTHON):
	$(SYSTEM_PYTHON) -m venv .venv

.venv/.installed: $(SOURCES) | $(PYTHON)
	$(PIP) --config-settings=build-dir=build/release --editable '.[test]'
	$(PYTHON) -m compileall -q src
	touch $@

# The packages of the extras named in $(1), without building numaloc again.
install-extras = $(PYTHON) -c "import tomllib; extras = tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']; print(*(each for name in '$(1)'.split() for each in extras[name]), sep='\n')" | $(PIP) --requirement /dev/stdin

extras: install
	$(PIP) torch==2.13.0
	$(call install-extras,arrow capture cluster partition browser)
	$(PIP) --no-deps --requirement tests/sources/triton/requirements.txt

$(OLDEST_TRITON): | install
	$(PIP) --no-deps --target $@ triton==3.6.0

test: install
	$(PYTHON) -m pytest -m 'not extras'

# The tests that need torch, Triton, Arrow, Dask, Mt-KaHyPar or Chromium.
test-all: extras $(OLDEST_TRITON)
	$(PYTHON) -m pytest -m extras
	PYTHONPATH=$(abspath $(OLDEST_TRITON)) $(PYTHON) -m pytest -m extras tests/sources/triton

test-packages: install
	$(PIP) build
	$(PYTHON) .ci/check_packages.py

lint: install
	$(call install-extras,lint)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/clang-format --dry-run --Werror $(CXX_FILES)

format: install
	$(call install-extras,lint)
	.venv/bin/ruff format
	.venv/bin/clang-format -i $(CXX_FILES)

bench: extras
	$(call install-extras,bench)
	$(PYTHON) -m pytest bench $(BENCH_ARGS)

validate: install
	$(PYTHON) -m bench.validate

screenshot: install
	$(call install-extras,browser)
	$(PYTHON) -m docs.screenshot

clean:
	rm -rf .venv build dist

-include fuzz/fuzz.mk
