# Make targets for a Helm release that goes through postrender. Set RELEASE and CHART, then include this file.
# `make help` lists the targets, and docs/make.md the variables.

_pr_goal := $(.DEFAULT_GOAL)
_pr_folder := $(dir $(lastword $(MAKEFILE_LIST)))

HELM ?= helm
# Beside this file in the Helm 4 plugin, or else on the PATH.
POSTRENDER ?= $(or $(wildcard $(_pr_folder).plugin-venv/bin/postrender),postrender)

# RELEASE, CHART, NAMESPACE, KUBE_CONTEXT and VALUES are text. The *_FLAGS are words for the shell.
_pr_quote = '$(subst ','\'',$(strip $1))'
_pr_option = $(if $(strip $2),$1=$(call _pr_quote,$2))
_pr_where = $(call _pr_option,--namespace,$(NAMESPACE)) $(call _pr_option,--kube-context,$(KUBE_CONTEXT))
_pr_args = $(if $(strip $(POSTRENDER_FLAGS)),$(shell printf '%s\n' $(POSTRENDER_FLAGS) \
  | sed -e "s/'/'\\\\''/g" -e "s/.*/--post-renderer-args='&'/"))

_pr_flags = $(HELM_FLAGS) $(UPGRADE_FLAGS)
_pr_forced = $(filter --force --force=% --force-replace --force-replace=%,$(_pr_flags))
_pr_misplaced = $(filter -n% --namespace% --kube-% --kubeconfig%,$(filter-out --kube-version%,$(_pr_flags)))
_pr_check = $(if $(strip $(RELEASE)),,$(error Set RELEASE before including postrender.mk)) \
  $(if $(_pr_forced),$(error $(_pr_forced) replaces objects and can lose data; use `make recreate`)) \
  $(if $(_pr_misplaced),$(error $(firstword $(subst =, ,$(_pr_misplaced))) among Helm's flags would send postrender \
    elsewhere than Helm; set NAMESPACE, KUBE_CONTEXT, or Helm's environment variables))

_pr_helm = $(strip $(_pr_check) $(if $(strip $(CHART)),,$(error Set CHART before including postrender.mk)) \
  $(HELM) $1 $(call _pr_quote,$(RELEASE)) $(call _pr_quote,$(CHART)) $(_pr_where) \
  $(foreach file,$(VALUES),$(call _pr_option,--values,$(file)))) $(HELM_FLAGS) --post-renderer postrender
_pr_run = $(strip $(_pr_check) $(if $(filter-out helm,$(HELM)),HELM_BIN=$(HELM)) \
  $(POSTRENDER) $1 $(call _pr_option,--release,$(RELEASE)) $(_pr_where)) $(POSTRENDER_FLAGS)

# The very text that an upgrade would send the post-renderer: Helm 4 changes it on the way, Helm 3 leaves out
# hooks, and `lookup` works. It comes through descriptor 3, so that no Secret is written to disk.
_pr_pipe = manifests=$$($(call _pr_helm,upgrade --install --dry-run=server) $(UPGRADE_FLAGS) \
  --post-renderer-args=--capture=/dev/fd/3 3>&1 >/dev/null) && printf '%s\n' "$$manifests" |

define _pr_upgrade
$(call _pr_helm,upgrade --install --cleanup-on-fail $1) $(_pr_args) $(UPGRADE_FLAGS)
$(call _pr_run,verify) $(VERIFY_FLAGS)
endef

# Without --server-side, Helm 4 refuses --force-conflicts for a release that Helm 3 installed.
_pr_take_back = $(if $(filter v3.%,$(shell $(HELM) version --short)),,--server-side=true --force-conflicts)

.PHONY: template plan upgrade recreate reconcile verify help

# The echo goes to stderr, so that stdout is the manifests alone.
template:
	@printf '%s\n' $(call _pr_quote,$(call _pr_helm,template) $(_pr_args)) >&2
	@$(call _pr_helm,template) $(_pr_args)

plan:
	$(_pr_pipe) $(call _pr_run,plan) $(PLAN_FLAGS)

upgrade:
	$(call _pr_upgrade)

recreate:
	$(if $(filter --dry-run%,$(_pr_flags)),$(error --dry-run would not stop recreate from deleting; use `make plan`))
	$(_pr_pipe) $(call _pr_run,recreate) $(RECREATE_FLAGS)
	$(call _pr_upgrade)

reconcile:
	$(call _pr_upgrade,$(_pr_take_back))

verify:
	$(call _pr_run,verify) $(VERIFY_FLAGS)

help:
	@echo 'make template   render locally, with no cluster'
	@echo 'make plan       show what an upgrade would do to the live release'
	@echo 'make upgrade    upgrade or install, then verify'
	@echo 'make recreate   replace the objects that must keep their name, then upgrade'
	@echo 'make reconcile  upgrade, and put back what was edited by hand'
	@echo 'make verify     wait until only pods with the config of the release are running'

.DEFAULT_GOAL := $(_pr_goal)
