# Each target installs what it needs: system packages with scripts/system-packages, and Python packages
# into .venv.

PYTHON ?= python3
# `PROFILE=dev` builds faster, with overflow checks and debug assertions.
PROFILE ?= release
PYTEST_ARGS ?= -n auto
# See `python -m benchmarks --help`.
BENCH_ARGS ?=

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export LIBRARY_PATH := $(if $(LIBRARY_PATH),$(LIBRARY_PATH):)$(CURDIR)/.tools/lib

BIN := .venv/bin
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(patsubst dev,debug,$(PROFILE))
# Every build selects the same crates, so that they get the same features and are compiled once.
CRATES := --locked --workspace

.PHONY: demo test test-dpctl test-numba-dpex bench lint wheel build toolchain clean
.NOTPARALLEL:

demo: build .venv/opencl.installed
	$(BIN)/python -m syclone demo

test: build .venv/test.installed
	scripts/system-packages spirv-val
	scripts/system-packages gdb
	cargo test $(CRATES) --profile $(PROFILE) --lib --tests
	$(BIN)/python -m mypy.stubtest syclone._native
	SYCLONE_C_LIBRARY=$(abspath $(BUILT))/libsyclone.so $(BIN)/python -m pytest $(PYTEST_ARGS)

# These run dpctl's or numba-dpex's own tests against syclone.
test-dpctl test-numba-dpex: build .venv/test.installed
	$(BIN)/python scripts/upstream_tests.py $(@:test-%=%)

bench: build
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

lint: toolchain .venv/lint.installed
	cargo fmt --all --check
	cargo clippy $(CRATES) --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

wheel: toolchain .venv/wheel.installed
	$(BIN)/maturin build --locked --release --out dist

# Afterwards, .venv imports syclone from python/.
build: toolchain $(BIN)/python
	cargo build $(CRATES) --profile $(PROFILE)
	install $(BUILT)/lib_native.so python/syclone/_native.abi3.so

toolchain:
	scripts/system-packages llvm

clean:
	rm -rf .tools .venv dist target python/syclone/_native.abi3.so

$(BIN)/python:
	PYTHON=$(PYTHON) scripts/system-packages venv
	$(PYTHON) -m venv .venv && $(BIN)/python scripts/develop.py || { rm -rf .venv; exit 1; }

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python scripts/develop.py $*
	touch $@
