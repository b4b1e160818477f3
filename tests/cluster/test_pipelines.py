"""postrender among other tools: the real helmfile, and Helm flags that hide things from it."""

import os
from pathlib import Path

import pytest
import yaml
from support.commands import POSTRENDER, ROOT, TOOLS, checksums, load, ok, run, write_program
from support.objects import binding, configmap, reading, reading_secret, secret, statefulset, workload

RECIPE = (ROOT / "examples/helmfile/helmfile.yaml").read_text()
SETTINGS = (ROOT / "examples/helmfile/postrender.yaml").read_text()


@pytest.fixture
def helmfile(release, monkeypatch):
    """Runs helmfile with the example's files, which name the test's release and chart."""
    recipe = yaml.safe_load(RECIPE)
    recipe["helmDefaults"]["timeout"] = 60
    recipe["releases"] = [{"name": "rel", "namespace": release.namespace, "chart": "./chart"}]
    Path("postrender.yaml").write_text(SETTINGS.replace("login:", "rel:"))
    Path("helmfile.yaml").write_text(yaml.safe_dump(recipe))
    # Last on the PATH, since a Helm comes with it.
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{TOOLS}/helmfile/bin")
    env = {"POSTRENDER_CONFIG": Path("postrender.yaml").resolve(), "HELMFILE_UPGRADE_NOTICE_DISABLED": "1"}

    def invoke(chart, *arguments):
        release.write(chart)
        return run("helmfile", *arguments, env=env)

    return invoke


def chart(app, role="view"):
    return [configmap(data={"a": app}), workload(pod=reading(), labels={"app": app}), binding(role)]


def test_one_file_serves_each_release_of_the_example(release, helmfile):
    Path("postrender.yaml").write_text(SETTINGS)
    Path("helmfile.yaml").write_text(RECIPE.replace("../..", str(ROOT)))
    rendered = load(ok(helmfile([], "template")).stdout)
    stamped = {each["metadata"]["name"]: list(checksums(each)) for each in rendered if each["kind"] == "Deployment"}
    assert stamped == {"login": ["configmap-login"], "web": []}


@pytest.mark.both_helms
def test_helmfile_plans_and_applies_a_new_selector_and_fails_if_that_is_blocked(release, helmfile):
    ok(helmfile(chart("old"), "apply"))
    unchanged = ok(helmfile(chart("old"), "diff", "--detailed-exitcode", "--output=markdown")).stdout
    assert len(unchanged.strip().splitlines()) <= 1
    result = helmfile(chart("new", "edit"), "diff", "--detailed-exitcode", "--output=markdown")
    assert result.returncode == 2 and "### Plan for `rel`" in result.stdout and "RoleBinding/access" in result.stdout

    result = helmfile(chart("new", "edit"), "apply", "--diff-args=--no-recreate --fail-on=rename")
    assert (result.returncode, release.revisions()) == (1, 1)
    assert "roleRef.name" in result.stdout + result.stderr

    ok(helmfile(chart("new", "edit"), "apply"))
    assert release.names("deployments") == ["web"]
    assert [pod["metadata"]["labels"]["app"] for pod in release.ready_pods()] == ["new"]


def test_a_rollback_in_helms_place_asks_nothing_and_recreates_only_with_consent(release):
    for app in ("old", "new"):
        ok(release.drive("upgrade", [statefulset(replicas=0, labels={"app": app})], "--install", "--recreate"))
    command = (f"{POSTRENDER}-helm", "-n", release.namespace, "rollback", "rel", "1")
    result = run(*command)
    assert (result.returncode, release.revisions()) == (1, 2) and "--recreate" in result.stderr
    Path("postrender.yaml").write_text("recreate: true")
    ok(run(*command, env={"POSTRENDER_CONFIG": "postrender.yaml"}))
    assert release.get("statefulset/db")["spec"]["selector"]["matchLabels"] == {"app": "old"}


@pytest.mark.both_helms
def test_a_deploy_script_can_verify_and_helms_hidden_flags_work(release):
    ok(release.upgrade([binding("view")]))
    ok(release.upgrade([binding("edit")], "-v", "1"))
    write_program("deploy", f"postrender verify --release=rel --namespace={release.namespace}; exit $?")
    ok(run("./deploy", "upgrade", "other", "chart", "--post-renderer", "postrender"))


@pytest.mark.both_helms
def test_hide_secret_warns_where_it_changes_the_checksums(release, helm):
    manifests = [secret(), workload(pod=reading_secret(), replicas=0)]
    result = ok(release.upgrade(manifests, "--dry-run=server", "--hide-secret"))
    assert ("--hide-secret took" in result.stderr) == ("checksum.postrender" not in result.stdout) == (helm == 3)
