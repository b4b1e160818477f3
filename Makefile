# For working on postrender. It needs Python 3.10+, make and git, and fetches everything else into .tools/.

PYTHON ?= python3
BIN := .tools/venv/bin
DIST := dist
# Cluster tests often wait for pods, so three workers keep two cores busy. Each has a control plane of its own.
PYTEST := $(BIN)/pytest --numprocesses=3 --dist=worksteal
CLUSTER_TOOLS := .tools/helm3/ready .tools/helm4/ready .tools/kubernetes/ready
TEST_TOOLS := $(CLUSTER_TOOLS) .tools/helmfile/ready .tools/peers/ready .tools/shells/ready .tools/wheels/ready

# The demo is an ordinary user of postrender.mk.
RELEASE := demo
CHART := testdata/demo
HELM := .tools/helm3/bin/helm
include postrender/postrender.mk

export PATH := $(CURDIR)/$(BIN):$(PATH)
export HELM_CACHE_HOME := $(CURDIR)/.tools/home/cache
export HELM_CONFIG_HOME := $(CURDIR)/.tools/home/config
export HELM_DATA_HOME := $(CURDIR)/.tools/home/data
export HELM_PLUGINS := $(CURDIR)/.tools/home/plugins
export KUBECONFIG := $(CURDIR)/.tools/home/kubeconfig
export XDG_STATE_HOME := $(CURDIR)/.tools/home/state

.PHONY: help demo test test-offline test-long lint bench fuzz dist
.DEFAULT_GOAL := demo

help:
	@echo 'make demo          the findings for the demo chart, and a diff of its manifests'
	@echo 'make test          lint, then all but the long tests, most under one Helm; PYTEST_FLAGS narrows them'
	@echo 'make test-offline  the tests that need no cluster, except a few slow ones'
	@echo 'make test-long     every test under both Helms, with a kill after each write and each way to install'
	@echo 'make lint          ruff, mypy and the import rules'
	@echo 'make fuzz          the random tests, unseeded and long'
	@echo 'make bench         the benchmarks'
	@echo 'make dist          the wheel and the Helm 4 plugin archive, in dist/'
	@printf '\nFrom postrender.mk, for the demo chart:\n'
	@$(MAKE) -s postrender-help

template: .tools/helm3/ready

demo: .tools/helm3/ready
	@$(HELM) template $(RELEASE) $(CHART) --set role=view >.tools/deployed.yaml
	@$(HELM) template $(RELEASE) $(CHART) >.tools/before.yaml
	@$(MAKE) -s template POSTRENDER_FLAGS=--previous=.tools/deployed.yaml >.tools/after.yaml 2>.tools/notices.txt; \
	  status=$$?; cat .tools/notices.txt; echo; exit $$status
	@git --no-pager diff --no-index --no-prefix --unified=2 .tools/before.yaml .tools/after.yaml | tail -n +3

test: lint $(TEST_TOOLS)
	$(PYTEST) $(PYTEST_FLAGS)

test-offline: $(TEST_TOOLS)
	$(PYTEST) -m 'not slow' tests/offline $(PYTEST_FLAGS)

test-long: $(TEST_TOOLS)
	$(PYTEST) --long $(PYTEST_FLAGS)

lint: $(BIN)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(CLUSTER_TOOLS) .tools/peers/ready
	$(PYTHON) -m venv .tools/bench
	rm -rf build
	.tools/bench/bin/pip install --quiet --disable-pip-version-check .
	PYTHONPATH=tests $(BIN)/python scripts/bench.py .tools/bench/bin

fuzz: $(BIN)/ready $(CLUSTER_TOOLS)
	$(BIN)/pytest --numprocesses=2 --hypothesis-profile=fuzz tests/offline/test_properties.py
	POSTRENDER_FUZZ=1 $(BIN)/pytest --numprocesses=2 --long tests/cluster/test_sequences.py

# Both come from a copy, since Helm and setuptools would pack whatever else lies in the checkout.
dist: $(BIN)/ready .tools/helm4/ready
	copy=$$(mktemp -d) && trap 'rm -r "$$copy"' EXIT && \
	  tar -cf - --exclude=__pycache__ plugin.yaml pyproject.toml README.md postrender \
	    scripts/install-plugin.sh | tar -xf - -C "$$copy" && \
	  .tools/helm4/bin/helm plugin package --sign=false --destination '$(DIST)' "$$copy" && \
	  $(BIN)/python -m build --quiet --wheel --outdir '$(DIST)' "$$copy"

$(BIN)/ready: pyproject.toml
	$(PYTHON) -m venv .tools/venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q postrender
	@touch $@

# So that the tests of installation need no network.
.tools/wheels/ready: $(BIN)/ready
	$(BIN)/pip download --quiet --disable-pip-version-check --dest $(@D) . setuptools wheel
	@touch $@

.tools/%/ready: scripts/fetch_tools.py | $(BIN)/ready
	$(BIN)/python scripts/fetch_tools.py $*
	@touch $@
