# Make targets for a Helm release that goes through postrender. Set RELEASE and CHART, then include this file.
# `make help` lists the targets, and docs/make.md the variables.

_pr_goal := $(.DEFAULT_GOAL)
_pr_folder := $(dir $(lastword $(MAKEFILE_LIST)))

HELM ?= helm
# Beside this file in the Helm 4 plugin, or else on the PATH.
POSTRENDER ?= $(or $(wildcard $(_pr_folder).plugin-venv/bin/postrender),postrender)

# RELEASE, CHART, NAMESPACE, KUBE_CONTEXT, VALUES and REVISION are text. HELM and the *_FLAGS are words, as in a shell.
_pr_quote = '$(subst ','\'',$(strip $1))'
_pr_option = $(if $(strip $2),$1=$(call _pr_quote,$2))
_pr_required = $(if $(strip $($1)),$(call _pr_quote,$($1)),$(error Set $1 before including postrender.mk))

# The targets take their flags from different variables, and all of them must reach the same cluster.
_pr_flags = $(HELM_FLAGS) $(UPGRADE_FLAGS) $(ROLLBACK_FLAGS)
_pr_check = $(if $(filter -n% --namespace% --kubeconfig% --kube-%,$(filter-out --kube-version%,$(_pr_flags))), \
    $(error A connection flag would reach only some targets; set NAMESPACE, KUBE_CONTEXT, or Helm's variables)) \
  $(if $(filter --force --force=% --force-replace%,$(HELM) $(_pr_flags)), \
    $(error --force replaces objects and can lose data; use `make recreate`))

_pr_helm = $(if $(filter-out helm,$(HELM)),$(call _pr_option,--helm,$(HELM)))
# For the options that several targets get, since not every command takes every option.
_pr_shared = $(if $(strip $1),--ignore-unused $1)
_pr_run = $(strip $(_pr_check)) $(POSTRENDER) $1 $(_pr_helm) \
  $(call _pr_option,--namespace,$(NAMESPACE)) $(call _pr_option,--kube-context,$(KUBE_CONTEXT)) \
  $(call _pr_shared,$(POSTRENDER_FLAGS))
_pr_with_chart = $(call _pr_run,$1 $(call _pr_required,RELEASE) $(call _pr_required,CHART)) \
  $(foreach file,$(VALUES),$(call _pr_option,--values,$(file))) $(HELM_FLAGS)
_pr_verify = $(if $(strip $(VERIFY_FLAGS)),--verify-options=$(call _pr_quote,$(VERIFY_FLAGS)))
_pr_upgrade = $(call _pr_with_chart,upgrade) --install $1 $(UPGRADE_FLAGS) $(_pr_verify)

# Without --server-side, Helm 4 refuses --force-conflicts for a release that Helm 3 installed.
_pr_take_back = $(if $(filter v3.%,$(shell $(HELM) version --short)),,--server-side=true --force-conflicts)
_pr_revision = $(if $(strip $(REVISION)),$(call _pr_quote,$(REVISION)))
_pr_rollback = $(call _pr_run,rollback $(call _pr_required,RELEASE) $(_pr_revision))

# After a bare `export`, make would expand these, and so run the checks, for the user's own targets too.
unexport $(filter _pr_%,$(.VARIABLES))

# The targets that have a recipe in the user's makefiles. Make can't be asked, and lets the later of two recipes win.
_pr_taken := $(shell awk '{ sub("\043.*", ""); line = line $$0 } sub(/\\$$/, " ", line) { next } \
  line ~ /^\t/ { print targets; line = "" } \
  line !~ /^ *(ifn?eq|ifn?def|else|endif|$$)/ { targets = line ~ /^[^=]*:[^=]*(;|$$)/ ? line : ""; sub(/:.*/, "", targets) } \
  line ~ /;/ { print targets } { line = "" }' \
  $(foreach file,$(wildcard $(MAKEFILE_LIST)),$(call _pr_quote,$(file))) </dev/null)
# Each target is postrender-NAME, and NAME too unless the user has taken that.
_pr_names = postrender-$1 $(filter-out $(_pr_taken),$1)
_pr_help = printf 'make %-13s %s\n' $(lastword $(call _pr_names,$1))

.PHONY: $(foreach name,template plan upgrade recreate reconcile rollback verify help,$(call _pr_names,$(name)))

# Make prints none of these lines, since a flag may hold a secret. postrender prints Helm's line without the values.
$(call _pr_names,template):
	@$(call _pr_with_chart,template)

$(call _pr_names,plan):
	@$(call _pr_with_chart,plan) --install $(UPGRADE_FLAGS) $(PLAN_FLAGS)

$(call _pr_names,upgrade):
	@$(call _pr_upgrade)

$(call _pr_names,recreate):
	@$(call _pr_upgrade,--recreate --ask $(RECREATE_FLAGS))

$(call _pr_names,reconcile):
	@$(call _pr_upgrade,$(_pr_take_back))

$(call _pr_names,rollback):
	@$(_pr_rollback) $(call _pr_shared,$(RECREATE_FLAGS)) $(ROLLBACK_FLAGS) $(_pr_verify)

$(call _pr_names,verify):
	@$(call _pr_run,verify --release=$(call _pr_required,RELEASE)) $(VERIFY_FLAGS)

$(call _pr_names,help):
	@$(call _pr_help,template) 'render locally, with no cluster'
	@$(call _pr_help,plan) 'show what an upgrade would do to the live release'
	@$(call _pr_help,upgrade) 'upgrade or install, then verify'
	@$(call _pr_help,recreate) 'replace the objects that must keep their name, then upgrade'
	@$(call _pr_help,reconcile) 'upgrade, and put back what was edited by hand'
	@$(call _pr_help,rollback) 'go back to the last good revision, or to REVISION, then verify'
	@$(call _pr_help,verify) 'wait until only pods with the config of the release are running'

.DEFAULT_GOAL := $(_pr_goal)
