"""postrender among other tools: the real helmfile, and Helm flags that hide things from it."""

import os
from pathlib import Path

import pytest
import yaml
from support.commands import ROOT, TOOLS, checksums, example, load, ok, run, write_program
from support.objects import binding, configmap, never_ready, reading, reading_secret, secret, workload

RECIPE = (ROOT / "examples/helmfile/helmfile.yaml").read_text()
SETTINGS = (ROOT / "examples/helmfile/postrender.yaml").read_text()
SYNC = example("docs/guide.md", "sh", "helmfile").split()


@pytest.fixture
def helmfile(release, prod_context, monkeypatch):
    """The recipe, pointed at the test's release."""
    recipe = yaml.safe_load(RECIPE)
    recipe["releases"] = [recipe["releases"][0] | {"name": "rel", "namespace": release.namespace, "chart": "./chart"}]
    Path("postrender.yaml").write_text(SETTINGS.replace("login:", "rel:"))
    Path("helmfile.yaml").write_text(yaml.safe_dump(recipe))
    # Last on the PATH, since a Helm comes with it.
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{TOOLS}/helmfile/bin")
    env = prod_context | {"HELMFILE_UPGRADE_NOTICE_DISABLED": "1"}

    def invoke(chart, *command):
        release.write(chart)
        return run(*command, env=env)

    return invoke


def chart(app, role="view"):
    return [configmap(data={"a": app}), workload(pod=reading(), labels={"app": app}), binding(role)]


def test_one_file_serves_each_release_of_the_example(release, helmfile):
    assert example("docs/guide.md", "yaml", "releases:") == SETTINGS
    Path("postrender.yaml").write_text(SETTINGS)
    Path("helmfile.yaml").write_text(RECIPE.replace("../..", str(ROOT)))
    rendered = load(ok(helmfile([], "helmfile", "template")).stdout)
    stamped = {each["metadata"]["name"]: list(checksums(each)) for each in rendered if each["kind"] == "Deployment"}
    assert stamped == {"login": ["configmap-login"], "web": []}


@pytest.mark.both_helms
def test_helmfile_gets_a_new_selector_through_shows_the_findings_and_verifies(release, helmfile):
    ok(helmfile(chart("old"), *SYNC))
    before = release.uid("deployment/web")
    ok(helmfile(chart("new"), "helmfile", "template"))
    assert release.uid("deployment/web") == before
    result = ok(helmfile(chart("new", "edit"), *SYNC))
    assert "RoleBinding/access" in result.stdout + result.stderr
    assert release.names("deployments") == ["web"]
    assert [pod["metadata"]["labels"]["app"] for pod in release.ready_pods()] == ["new"]


def test_helmfile_fails_if_verify_does_and_is_not_taken_for_helm(release, helmfile):
    recipe = yaml.safe_load(Path("helmfile.yaml").read_text())
    recipe["templates"]["verified"]["hooks"][0]["args"].append("--timeout=1s")
    Path("helmfile.yaml").write_text(yaml.safe_dump(recipe))
    result = helmfile([workload(pod=never_ready())], *SYNC, "--post-renderer=postrender")
    assert (result.returncode, release.revisions()) == (1, 1)
    assert "Deployment/web" in result.stdout + result.stderr


def test_helmfile_fails_if_the_upgrade_is_blocked_although_its_hook_passes(release, helmfile):
    ok(helmfile([binding("view")], *SYNC))
    result = helmfile([binding("edit")], *SYNC, "--post-renderer-args=--fail-on=rename")
    assert (result.returncode, release.revisions()) == (1, 1)
    assert "roleRef.name" in result.stdout + result.stderr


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
