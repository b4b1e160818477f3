"""The manual's examples that need a cluster."""

import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from support.commands import ROOT, TOOLS, example, examples, is_shown_as, ok, run, text_of, write_program
from support.recreating import uids
from support.storage import bind, storage_class


@pytest.mark.both_helms
def test_the_readmes_helm_commands_work(release):
    Path("testdata").symlink_to(ROOT / "testdata")
    for start in ("helm upgrade", "postrender upgrade"):
        ok(run("sh", "-ec", example("README.md", "sh", start), env={"HELM_NAMESPACE": release.namespace}))
    assert (release.names("deployments"), release.get("configmap/login")["data"]["motd"]) == (["login"], "Welcome")


def test_the_guides_ci_step_posts_the_plan(release):
    Path("testdata").symlink_to(ROOT / "testdata")
    (step,) = yaml.safe_load(example("docs/guide.md", "yaml", "gh pr comment"))
    folder = write_program("gh", 'cp "$5" posted.md').parent
    env = {"HELM_NAMESPACE": release.namespace, "PR": 1, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    ok(run("bash", "-ec", step["run"], env=env))
    assert "`Deployment/web`" in Path("posted.md").read_text()


@pytest.mark.long
def test_the_helmfile_example_and_its_ci_step_work(release):
    shutil.copytree(ROOT / "examples", "examples")
    Path("testdata").symlink_to(ROOT / "testdata")
    recipe = Path("examples/helmfile/helmfile.yaml")
    recipe.write_text(recipe.read_text().replace("namespace: prod", f"namespace: {release.namespace}"))
    folders = [str(write_program("gh", 'cp "$5" posted.md').parent), f"{TOOLS}/helmfile/bin", os.environ["PATH"]]
    env = {"PR": 1, "PATH": os.pathsep.join(folders)}

    (step,) = yaml.safe_load(example("docs/helmfile.md", "yaml", "gh pr comment"))
    ok(run("bash", "-ec", step["run"], env=env, cwd=recipe.parent))
    assert "`Deployment/web`" in (recipe.parent / "posted.md").read_text()
    ok(run("sh", "-ec", example("docs/helmfile.md", "sh", "helmfile apply"), env=env))
    assert release.names("deployments") == ["login", "web"]


def test_the_guides_tasks_print_what_the_manual_shows(release):
    Path("testdata").symlink_to(ROOT / "testdata")
    ok(release.kubectl("apply", "-f-", stdin=text_of([storage_class("expandable", allowVolumeExpansion=True)])))
    ok(release.helm("install", "shop", "testdata/shop"))
    databases = uids(pod for pod in release.await_pods(5) if pod["metadata"]["name"].startswith("db-"))
    for claim in release.names("pvc"):
        bind(release, claim)

    for session in examples("docs/guide.md", "console"):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", session):
            printed = run(
                "sh", "-c", f"exec 2>&1; {command}", env={"HELM_NAMESPACE": release.namespace}
            ).stdout.replace(release.namespace, "prod")
            assert is_shown_as(printed, shown), printed

    assert {claim["spec"]["resources"]["requests"]["storage"] for claim in release.get("pvc")} == {"20Gi"}
    assert databases.items() <= uids(release.pods()).items()
