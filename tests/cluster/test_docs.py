"""The manual's examples that need a cluster."""

import re
from pathlib import Path

import pytest
from support.commands import ROOT, examples, ok, run, text_of
from support.recreating import uids
from support.storage import bind, storage_class


@pytest.mark.both_helms
def test_the_readmes_helm_commands_work(release):
    Path("testdata").symlink_to(ROOT / "testdata")
    (script,) = (block for block in examples("README.md", "sh") if block.startswith("helm template"))
    ok(run("sh", "-ec", script, env={"HELM_NAMESPACE": release.namespace}))
    assert release.names("deployments") == ["login"]


def test_the_tasks_print_what_the_manual_shows(release):
    Path("testdata").symlink_to(ROOT / "testdata")
    Path("Makefile").write_text(examples("docs/tasks.md", "make")[0].replace("prod", release.namespace))
    Path("values.yaml").touch()
    ok(release.kubectl("apply", "-f-", stdin=text_of([storage_class("expandable", allowVolumeExpansion=True)])))
    ok(release.helm("install", "shop", "testdata/shop"))
    databases = uids(pod for pod in release.await_pods(5) if pod["metadata"]["name"].startswith("db-"))
    for claim in release.names("pvc"):
        bind(release, claim)

    for session in examples("docs/tasks.md", "console"):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", session):
            printed = run("sh", "-c", f"exec 2>&1; {command}").stdout.replace(release.namespace, "prod")
            assert re.fullmatch(".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown))), printed, re.DOTALL), printed

    assert {claim["spec"]["resources"]["requests"]["storage"] for claim in release.get("pvc")} == {"20Gi"}
    assert databases.items() <= uids(release.pods()).items()
