PYTHON ?= python3
BIN := .venv/bin
STUBS ?= common

.PHONY: demo test soak lint stubs

demo: .venv/.installed
	$(BIN)/veilboost demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2

soak: .venv/.installed-dev
	$(BIN)/pytest -v -s -m soak tests/node

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/.installed-dev
	$(BIN)/python -m grpc_tools.protoc -Iveilboost_common/wire=proto/veilboost/v1 \
		--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy \
		--python_out=$(STUBS) --mypy_out=quiet:$(STUBS) proto/veilboost/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iveilboost_common/wire=proto/veilboost/v1 \
		--grpc_python_out=$(STUBS) $$(grep -l '^service' proto/veilboost/v1/*.proto)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
