# For working on postrender. It needs Python 3.10+, make and git, and fetches everything else into .tools/.

PYTHON ?= python3
BIN := .tools/venv/bin
DIST := dist
# Cluster tests often wait for pods, so three workers keep two cores busy. Each has a control plane of its own.
WORKERS := --numprocesses=3 --dist=worksteal
PYTEST := $(BIN)/pytest $(WORKERS)
PIP_FLAGS := --quiet --disable-pip-version-check
CLUSTER_TOOLS := .tools/helm3/ready .tools/helm4/ready .tools/kubernetes/ready
TEST_TOOLS := $(CLUSTER_TOOLS) .tools/helmfile/ready .tools/peers/ready .tools/shells/ready .tools/wheels/ready
# For the short run on the oldest and newest versions that the manual names.
VERSION_TOOLS := .tools/helm3-oldest/ready .tools/helm4-oldest/ready .tools/kubernetes-oldest/ready \
  .tools/venv-oldest/ready .tools/venv-newest/ready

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
	@echo 'make test          lint, then all but the long tests, the offline ones on the oldest Python'
	@echo '                   with PYTEST_FLAGS, only the tests that they select, on the default Python'
	@echo 'make test-offline  the tests that need no cluster, except a few slow ones'
	@echo 'make test-long     every test under both Helms, and a short run on the oldest and newest versions'
	@echo 'make lint          ruff, mypy and the import rules'
	@echo 'make fuzz          the random tests, with many more examples and longer sequences'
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

ifdef PYTEST_FLAGS
test: lint $(TEST_TOOLS)
	$(PYTEST) $(PYTEST_FLAGS)
else
test: lint $(TEST_TOOLS) .tools/venv-oldest/ready
	.tools/venv-oldest/bin/pytest $(WORKERS) tests/offline
	$(PYTEST) tests/cluster
endif

test-offline: $(TEST_TOOLS)
	$(PYTEST) -m 'not slow' tests/offline $(PYTEST_FLAGS)

test-long: $(TEST_TOOLS) $(VERSION_TOOLS)
	$(PYTEST) --long $(PYTEST_FLAGS)

lint: $(BIN)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(CLUSTER_TOOLS) .tools/peers/ready
	$(PYTHON) -m venv .tools/bench
	rm -rf build
	.tools/bench/bin/pip install $(PIP_FLAGS) .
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
	$(BIN)/pip install $(PIP_FLAGS) --editable '.[dev,test]'
	$(BIN)/python -m compileall -q postrender
	@touch $@

.tools/venv-oldest/ready: pyproject.toml .tools/python-oldest/ready
	.tools/python-oldest/bin/python -m venv $(@D)
	$(@D)/bin/pip install $(PIP_FLAGS) --editable '.[test]'
	$(@D)/bin/pip download $(PIP_FLAGS) --dest .tools/wheels . setuptools wheel
	$(@D)/bin/python -m compileall -q postrender
	@touch $@

.tools/venv-newest/ready: pyproject.toml .tools/python-newest/ready
	.tools/python-newest/bin/python -m venv $(@D)
	$(@D)/bin/pip install $(PIP_FLAGS) --editable .
	@touch $@

# So that the tests of installation need no network.
.tools/wheels/ready: $(BIN)/ready
	$(BIN)/pip download $(PIP_FLAGS) --dest $(@D) . setuptools wheel
	@touch $@

.tools/%/ready: scripts/fetch_tools.py | $(BIN)/ready
	$(BIN)/python scripts/fetch_tools.py $*
	@touch $@
