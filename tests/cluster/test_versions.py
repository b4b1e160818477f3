"""A short run of the main commands on the oldest and the newest versions that docs/tested.md names."""

import os
import re
from pathlib import Path

import pytest
from support.commands import ROOT, TOOLS, checksums, ok, run
from support.controlplane import control_plane
from support.objects import binding, claim_template, configmap, reading, secret, service, statefulset, workload
from support.release import Release, helm_env

pytestmark = pytest.mark.long

# The folders in .tools/ of Helm 3, Helm 4, Kubernetes and Python.
TOOL_SETS = {
    "oldest": {3: "helm3-oldest", 4: "helm4-oldest", "kubernetes": "kubernetes-oldest", "python": "venv-oldest"},
    "newest": {3: "helm3", 4: "helm4", "kubernetes": "kubernetes", "python": "venv-newest"},
}


@pytest.fixture(scope="module", params=TOOL_SETS)
def tools(request):
    return {key: TOOLS / folder for key, folder in TOOL_SETS[request.param].items()}


@pytest.fixture(scope="module")
def cluster(tools, tmp_path_factory, _own_home):
    with control_plane(tmp_path_factory.mktemp("cluster"), programs=tools["kubernetes"] / "bin") as running:
        yield running


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def release(request, tools, cluster, tmp_path, monkeypatch):
    folders = [str(tools[key] / "bin") for key in ("python", request.param, "kubernetes")]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
    monkeypatch.setenv("HELM_PLUGINS", str(helm_env(request.param, tmp_path, tools["python"])[1]))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    release = Release(cluster, tmp_path)
    monkeypatch.setenv("HELM_NAMESPACE", release.namespace)
    return release


def chart(setting="1", role="view", labels=None, claim_label="1"):
    return [
        configmap(data={"a": setting}),
        secret(),
        binding(role),
        service(selector=labels or {"app": "web"}),
        workload(pod=reading(), labels=labels, progressDeadlineSeconds=1e6),  # Helm sends it as an integer
        statefulset([claim_template(labels={"chart": claim_label})]),
    ]


def test_the_main_commands_work(release):
    def postrender(command, *words):
        return run("postrender", command, "rel", *words)

    ok(release.upgrade(chart()))
    release.await_pods(2)
    first_checksums = checksums(release.get("deployment/web"))

    # A roll, a rename and two holds, as Helm's post-renderer.
    ok(release.upgrade(chart("2", "edit", {"name": "web"}, "2")))
    ok(run("postrender", "verify", "--release=rel"))
    web = release.get("deployment/web")
    assert checksums(web) != first_checksums
    assert web["spec"]["selector"]["matchLabels"] == {"app": "web"}
    ((name, role),) = release.roles().items()
    assert (name.startswith("access-"), role) == (True, "edit")

    release.write(chart("2", "edit", {"app": "shop"}))
    blocked = postrender("plan", release.chart)
    assert (blocked.returncode, "--recreate" in blocked.stdout) == (1, True)
    assert "checksum.postrender/" in ok(postrender("template", release.chart)).stdout
    ok(postrender("upgrade", release.chart, "--recreate"))
    assert release.get("deployment/web")["spec"]["selector"]["matchLabels"] == {"app": "shop"}

    ok(postrender("rollback", "--yes"))
    assert release.get("deployment/web")["spec"]["selector"]["matchLabels"] == {"app": "web"}
    assert release.history()[-1] == "deployed"

    diff = run("postrender-helm", "diff", "upgrade", "rel", release.chart, "--detailed-exitcode", env=may_recreate())
    assert diff.returncode == 2, diff.stdout + diff.stderr


def may_recreate():
    Path("config.yaml").write_text("recreate: true\n")
    return {"POSTRENDER_CONFIG": Path("config.yaml").resolve()}


def test_the_manual_names_these_versions(tools):
    commands = [
        (tools[3] / "bin/helm", "version", "--short"),
        (tools[4] / "bin/helm", "version", "--short"),
        (tools["kubernetes"] / "bin/kube-apiserver", "--version"),
        (tools["python"] / "bin/python", "--version"),
    ]
    versions = [re.search(r"\d+\.\d+", ok(run(*command)).stdout)[0] for command in commands]
    page = (ROOT / "docs/tested.md").read_text()
    assert [version for version in versions if f"| {version} |" not in page] == []
