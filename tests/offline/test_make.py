"""postrender.mk, as far as it needs no cluster, and the project's own Makefile."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.commands import ROOT, load, ok, run

INCLUDE = f"include {ROOT}/postrender/postrender.mk\n"
OWN_TARGETS = "upgrade: postrender-upgrade\n\t@echo 'Now tell the team.'\n\ntemplate: lint\n"
SEVERAL_RELEASES = f"""
ENV = staging
CHART = charts/$(RELEASE)
NAMESPACE = shop
KUBE_CONTEXT = $(ENV)
VALUES = $(wildcard values/$(RELEASE).yaml values/$(ENV)/$(RELEASE).yaml)
{INCLUDE}
all-%:
\t@set -e; for release in db web; do $(MAKE) $* RELEASE=$$release; done
"""


def make(*args, before="", after=""):
    Path("Makefile").write_text(f"RELEASE = rel\nCHART = {ROOT}/testdata/demo\n{before}\n{INCLUDE}{after}\n")
    return run("make", *args)


def commands(*args, **rules):
    return [shlex.split(line) for line in ok(make("--dry-run", *args, **rules)).stdout.splitlines()]


@pytest.mark.parametrize("place", ["before", "after"])
def test_the_users_default_goal_is_left_alone(place):
    assert ok(make(**{place: "mine:\n\t@echo mine"})).stdout == "mine\n"


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    "rule",
    [
        "help:\n\t@echo mine",
        "help: ; @echo mine",
        "help: ; @word=mine; echo $$word",
        "help::\n\t@echo mine",
        ".PHONY: help\nusage help : ## a=b; c\n# why\n\n\t@echo mine",
        "help: \\\n\tMakefile\nifndef UNSET\n\t@echo mine\nendif",
    ],
)
def test_a_recipe_of_the_users_own_wins_without_a_warning(place, rule):
    result = ok(make("help", **{place: rule}))
    assert (result.stdout, result.stderr) == ("mine\n", "")
    assert "make postrender-help" not in ok(make("postrender-help", **{place: rule})).stdout


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    "rule",
    [
        ".PHONY: help\nhelp: Makefile\nother:\n\t@echo help: mine",
        "help: \\\n\tMakefile",
        "help: WORDS = a;b",
        "help := a;b",
        "help: # nothing; at all",
        "helper:\n\t@echo mine",
    ],
)
def test_a_rule_with_no_recipe_leaves_ours_in_place(place, rule):
    assert "make reconcile" in ok(make("help", **{place: rule})).stdout


def test_a_bare_export_does_not_run_our_checks_for_the_users_targets():
    assert ok(make("mine", "RELEASE=", before="export\nmine:\n\t@echo mine")).stdout == "mine\n"


def test_the_makefile_may_have_any_name():
    Path("it's(mine).mk").write_text(f"help:\n\t@echo mine\n{INCLUDE}")
    result = ok(run("make", "--file=it's(mine).mk", "help"))
    assert (result.stdout, result.stderr) == ("mine\n", "")


def test_the_manuals_own_targets_build_on_ours():
    rules = f"{OWN_TARGETS}lint:\n\tlinting"
    assert [words[0] for words in commands("upgrade", after=rules)] == ["postrender", "echo"]
    assert commands("template", after=rules)[0] == ["linting"]
    assert "make postrender-upgrade " in ok(make("help", after=rules)).stdout


def test_one_makefile_serves_several_releases_and_environments(helm):
    for release in ("db", "web"):
        shutil.copytree(ROOT / "testdata/demo", f"charts/{release}")
    Path("values/prod").mkdir(parents=True)
    Path("values/web.yaml").write_text("role: view\n")
    Path("values/prod/web.yaml").write_text("role: admin\n")
    Path("Makefile").write_text(SEVERAL_RELEASES)
    for environment, roles in (("staging", ["edit", "view"]), ("prod", ["edit", "admin"])):
        result = ok(run("make", "--silent", "all-template", f"ENV={environment}"))
        assert [each["roleRef"]["name"] for each in load(result.stdout) if "roleRef" in each] == roles
        assert result.stderr.count(f"--kube-context={environment}") == 2


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ("upgrade RELEASE=", "Set RELEASE"),
        ("upgrade CHART=", "Set CHART"),
        ("upgrade HELM_FLAGS=--force", "can lose data"),
        ("upgrade 'UPGRADE_FLAGS=--wait --force-replace'", "can lose data"),
        ("rollback ROLLBACK_FLAGS=--force", "can lose data"),
        ("upgrade HELM_FLAGS=--kube-context=other", "set NAMESPACE, KUBE_CONTEXT"),
        ("recreate 'HELM=helm --kube-context other'", "set NAMESPACE, KUBE_CONTEXT"),
        ("recreate 'HELM=env KUBECONFIG=other helm'", "set NAMESPACE, KUBE_CONTEXT"),
        ("rollback HELM_FLAGS=--kube-context=other", "set NAMESPACE, KUBE_CONTEXT"),
        ("upgrade 'HELM=nice -n 5 helm -n other'", "set NAMESPACE, KUBE_CONTEXT"),
        ("upgrade 'HELM=helm secrets --evaluate-templates true'", "--before=PROGRAM"),
        ("upgrade 'HELM=helm secrets' HELM_SECRETS_EVALUATE_TEMPLATES=true", "--before=PROGRAM"),
    ],
)
def test_a_dangerous_setting_stops_make_before_helm_runs(arguments, why):
    result = make(*shlex.split(arguments))
    assert (result.returncode, result.stdout) == (2, "")
    assert why in result.stderr


def test_flags_that_only_look_dangerous_pass():
    flags = "--kube-version=1.34.0 --post-renderer-args=--always-rename"
    assert "original-name" in ok(make("template", f"HELM_FLAGS={flags}", "UPGRADE_FLAGS=--force-conflicts")).stdout


def test_no_value_is_printed(helm):
    result = ok(make("template", "HELM_FLAGS=--set unused=hunter2 --password hunter2"))
    assert "running helm template rel" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("upgrade KUBE_CONTEXT=prod", "upgrade rel chart --kube-context=prod --install"),
        ("upgrade 'VALUES=a b' UPGRADE_FLAGS=--atomic", "upgrade rel chart --values=a --values=b --install --atomic"),
        ("upgrade 'VERIFY_FLAGS=--timeout 1m'", "upgrade rel chart --install '--verify-options=--timeout 1m'"),
        ("plan UPGRADE_FLAGS=--atomic PLAN_FLAGS=--diff", "plan rel chart --install --atomic --diff"),
        ("template 'HELM=helm secrets' UPGRADE_FLAGS=--wait", "template rel chart '--helm=helm secrets'"),
        ("template POSTRENDER_FLAGS=--set=a=1,b=2", "template rel chart --ignore-unused --set=a=1,b=2"),
        ("recreate RECREATE_FLAGS=--yes", "upgrade rel chart --install --recreate --ask --yes"),
        ("rollback CHART= HELM_FLAGS=--version=1 ROLLBACK_FLAGS=--wait", "rollback rel --wait"),
        ("rollback REVISION=4 NAMESPACE=a RECREATE_FLAGS=--yes", "rollback rel 4 --namespace=a --ignore-unused --yes"),
        (
            "verify CHART= POSTRENDER_FLAGS=--yes VERIFY_FLAGS=-ojson",
            "verify --release=rel --ignore-unused --yes -ojson",
        ),
    ],
)
def test_each_target_is_one_command(arguments, line):
    assert commands("CHART=chart", *shlex.split(arguments)) == [["postrender", *shlex.split(line)]]


def test_our_own_help_lists_every_target():
    own = re.search(r"\.PHONY: help (.*)", (ROOT / "Makefile").read_text())[1].split()
    listed = re.findall(r"(?m)^make (\S+)", ok(run("make", "help", cwd=ROOT)).stdout)
    assert {*own, "test", "upgrade", "rollback"} <= set(listed)
