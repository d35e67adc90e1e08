# Everything runs in .venv, which the first target that needs it creates.
SYSTEM_PYTHON ?= python3
PYTHON := .venv/bin/python
export PATH := $(abspath .venv/bin):$(PATH)
PIP := $(PYTHON) -m pip install --quiet
PYTEST := $(PYTHON) -m pytest --numprocesses=auto --dist=worksteal
# The install is editable, so only these need it to be made again.
CORE_SOURCES := CMakeLists.txt $(shell find csrc -type f)
CXX_FILES := $(shell find csrc fuzz -name '*.[ch]pp')
OLDEST_TRITON := build/triton-3.6

.PHONY: demo install extras test test-all lint format bench validate screenshot test-packages clean

demo: install
	.venv/bin/numaloc analyze examples/gqa-decode.jsonl.zst --operands examples/gqa-decode.operands.json --machine mcm4

install: .venv/.installed

$(PYTHON):
	$(SYSTEM_PYTHON) -m venv .venv

# Installs the packages in a list of pyproject.toml, without building numaloc again.
install-listed = $(PYTHON) -c "import tomllib; toml = tomllib.load(open('pyproject.toml', 'rb')); print(*$(1), sep='\n')" | $(PIP) --requirement /dev/stdin

# With the build tools in .venv, their paths stay the same and every later build is incremental.
.venv/.build-tools: pyproject.toml | $(PYTHON)
	$(call install-listed,toml['build-system']['requires'] + 'build cmake ninja'.split())
	touch $@

# The test tools are installed apart, because one is built from source and needs its isolation.
.venv/.installed: .venv/.build-tools .venv/.extra-test $(CORE_SOURCES)
	$(PIP) --no-build-isolation --config-settings=build-dir=build/release --editable .
	touch $@

.venv/.extra-%: pyproject.toml | $(PYTHON)
	$(call install-listed,toml['project']['optional-dependencies']['$*'])
	touch $@

.venv/.third-party: tests/sources/triton/requirements.txt | $(PYTHON)
	$(PIP) torch==2.13.0
	$(PIP) --no-deps --requirement $<
	touch $@

extras: install .venv/.third-party $(addprefix .venv/.extra-,arrow capture cluster model partition browser)

$(OLDEST_TRITON): | install
	$(PIP) --no-deps --target $@ triton==3.6.0

test: install
	$(PYTEST) -m 'not extras'

# The tests that need torch, Triton, Arrow, Dask, Mt-KaHyPar or Chromium.
test-all: extras $(OLDEST_TRITON)
	$(PYTEST) -m extras
	PYTHONPATH=$(abspath $(OLDEST_TRITON)) $(PYTEST) -m extras tests/sources/triton

test-packages: install
	$(PYTHON) .ci/check_packages.py

lint: install .venv/.extra-lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/.extra-lint
	.venv/bin/ruff format
	.venv/bin/clang-format -i $(CXX_FILES)

bench: extras .venv/.extra-bench
	$(PYTHON) -m pytest bench $(BENCH_ARGS)

validate: install
	$(PYTHON) -m validation $(VALIDATE_ARGS)
	$(if $(VALIDATE_ARGS),,$(PYTHON) -m validation.end_to_end)

screenshot: install .venv/.extra-browser
	$(PYTHON) -m docs.screenshot

clean:
	rm -rf .venv build dist

-include fuzz/fuzz.mk tests/sanitize.mk
