"""postrender.mk and `verify`, under both Helms. With no nodes, the tests set pod status as a kubelet would."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from objects import asking, binding, configmap, crd, hook, job, obj, reading, service, statefulset, workload
from support import POSTRENDER, ROOT, TOOLS, checksums, eventually, load, ok, on_terminal, run

INCLUDE = next(line for line in (ROOT / "README.md").read_text().splitlines() if line.startswith("include "))
DEPENDS_ON = """\
patches:
  - target: {kind: Deployment, name: scheduler}
    patch: [{op: add, path: /metadata/annotations/postrender~1depends-on, value: configmap/settings}]
"""


@pytest.fixture
def make(release, helm, monkeypatch):
    """As a user would have it: under Helm 4 with the plugin alone, and no postrender on the PATH."""
    Path("Makefile").write_text(f"RELEASE = rel  # spaces\nCHART = chart\nNAMESPACE = {release.namespace}\n{INCLUDE}\n")
    if helm == 4:
        folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if not Path(folder, "postrender").exists()]
        monkeypatch.setenv("PATH", os.pathsep.join(folders))

    def invoke(*args, chart=None):
        if chart is not None:
            release.write(chart)
        return run("make", *args)

    return invoke


def scheduler(queue):
    return [configmap(data={"queue": queue}), workload(name="scheduler")]


def test_verify_waits_for_the_last_old_pod_even_a_terminating_one(release, make):
    Path("my config.yaml").write_text(DEPENDS_ON)
    flags = "POSTRENDER_FLAGS=--config 'my config.yaml'"
    timed_out = make("upgrade", flags, "VERIFY_FLAGS=--timeout=3s", chart=scheduler("a"))
    (old,) = (f"pod/{pod['metadata']['name']}" for pod in release.await_pods(1))
    assert timed_out.returncode
    assert f"unready  {old[4:]}" in timed_out.stdout
    ok(make("verify"))

    release.patch(old, {"metadata": {"finalizers": ["example.com/shutting-down"]}})
    release.write(scheduler("b"))
    assert "ConfigMap/settings changed" in ok(make("plan", flags)).stdout
    with open("log", "w") as log, subprocess.Popen(["make", "upgrade", flags], stdout=log, stderr=log) as upgrade:
        try:
            eventually(lambda: release.start_pods() or "deletionTimestamp" in release.get(old)["metadata"])
            eventually(lambda: "1 current, 1 stale, 1 wanted" in Path("log").read_text())
            result = release.postrender("verify", "", "--timeout=2s", "--output=json")
            assert (result.returncode, json.loads(result.stdout)["workloads"][0]["stale"]) == (1, [old[4:]])
            assert f"stale    {old[4:]}" in make("verify", "VERIFY_FLAGS=--timeout=0s").stdout
            assert upgrade.poll() is None
        finally:
            release.patch(old, {"metadata": {"finalizers": None}})
        assert upgrade.wait() == 0
    assert Path("log").read_text().count("1 current, 1 stale, 1 wanted") == 1


def test_an_evicted_pod_and_a_neighbours_pod_hold_nothing_up(release, make):
    ok(release.upgrade([configmap(), workload(pod=reading())]))
    (old,) = release.await_pods(1)
    evicted = {"status": {"phase": "Failed", "reason": "Evicted"}}
    release.patch(f"pod/{old['metadata']['name']}", evicted, "--subresource=status")
    release.cluster.apply(workload(name="web-canary", labels={"app": "web", "a": "b"}, namespace=release.namespace))
    ok(release.upgrade([configmap(data={"a": "2"}), workload(pod=reading())]))
    eventually(lambda: release.start_pods() or make("verify", "VERIFY_FLAGS=--timeout=0s").returncode == 0)
    assert old["metadata"]["name"] in release.names("pods")


def test_verify_shows_live_progress_on_a_terminal_and_needs_only_read_access(release):
    ok(release.upgrade([configmap(), statefulset(pod=reading()), workload("DaemonSet", pod=reading()), binding()]))
    release.await_pods(1)
    resources = "--resource=secrets,pods,statefulsets,daemonsets,rolebindings"
    ok(release.kubectl("create", "role", "reader", "--verb=get,list", resources))
    ok(release.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader"))
    command = (POSTRENDER, "verify", "--release=rel", "-n", release.namespace)
    code, screen = on_terminal(*command, env={"HELM_KUBEASUSER": "reader"})
    assert code == 0, screen
    assert "\x1b[2K" in screen
    assert "1 current, 0 stale, 1 wanted" in screen


@pytest.mark.parametrize("installed_by_helm_3", [False, True])
def test_verify_reports_edited_subjects_and_reconcile_puts_them_back(release, make, installed_by_helm_3):
    release.write([binding()])
    if installed_by_helm_3:
        ok(
            run(
                TOOLS / "helm3/bin/helm", "install", "rel", "chart", "-n", release.namespace, env={"HELM_PLUGINS": None}
            )
        )
    ok(make("upgrade"))
    uid = release.uid(f"namespace/{release.namespace}")
    release.patch("rolebinding/access", {"subjects": binding(subjects=["mallory"])["subjects"]})
    result = make("verify")
    assert result.returncode
    assert "subject User alice is missing" in result.stdout
    assert "subject User mallory is not in the release" in result.stdout
    ok(make("reconcile"))
    assert release.get("rolebinding/access")["subjects"] == binding()["subjects"]
    assert release.uid(f"namespace/{release.namespace}") == uid


def test_verify_finds_subjects_that_were_added_where_the_chart_has_none(release):
    ok(release.upgrade([binding(subjects=[])]))
    ok(release.postrender("verify", ""))
    release.patch("rolebinding/access", {"subjects": binding()["subjects"]})
    result = release.postrender("verify", "", "--output=json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["drift"][0]["message"] == "subject User alice is not in the release"


def test_a_deployment_config_gets_its_checksum_in_place_and_is_never_replaced(release, make):
    def chart(value, annotations=None):
        spec = {"replicas": 0, "template": workload(pod=reading())["spec"]["template"]}
        return [
            configmap(data={"a": value}),
            obj("apps.openshift.io/v1", "DeploymentConfig", "web", annotations, spec=spec),
        ]

    release.cluster.apply(crd("apps.openshift.io", "DeploymentConfig"))
    ok(make("upgrade", chart=chart("1")))
    release.patch("deploymentconfig/web", {"status": {"latestVersion": 10}}, "--subresource=status")
    before = release.get("deploymentconfig/web")
    ok(make("upgrade", chart=chart("2")))
    for target, strategy in (("upgrade", "rename"), ("recreate", "recreate")):
        result = make(target, "RECREATE_FLAGS=--yes", chart=chart("3", asking(strategy)))
        assert result.returncode
        assert f"a DeploymentConfig is never {strategy}d: its revision would start again at 1" in result.stderr
    (after,) = release.get("deploymentconfigs")
    assert checksums(after) != checksums(before)
    assert (after["metadata"]["uid"], after["status"]) == (before["metadata"]["uid"], {"latestVersion": 10})


def test_plan_blocks_and_recreate_gets_past(release, make):
    ok(make("upgrade", chart=[service()]))
    result = make("plan", chart=[service(clusterIP="None")])
    assert result.returncode
    assert "1 blocked" in result.stdout
    ok(make("recreate", "RECREATE_FLAGS=--yes"))
    assert release.manifest() == [service(clusterIP="None")]


def test_plan_sees_what_the_upgrade_would_even_with_lookup_and_block_scalars(release, make):
    release.write([workload(pod=reading(), replicas=0)])
    Path("chart/templates/config.yaml").write_text(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n"
        '  uid: {{ (lookup "v1" "Namespace" "" .Release.Namespace).metadata.uid }}\n'
        "  folded: >\n    one\n      two\n  last: |\n    line\n"
    )
    assert "not installed yet" in ok(make("plan")).stdout
    ok(make("upgrade"))
    assert "Plan: nothing to do." in ok(make("plan")).stdout
    Path("chart/templates/config.yaml").write_text("{{ broken")
    assert make("plan").returncode


def test_template_needs_no_cluster_and_prints_its_helm_line(release, make, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "nowhere")
    shutil.copytree(ROOT / "testdata/demo", "it's a $(chart)")
    Path("values.yaml").write_text("role: admin\n")
    result = ok(make("template", "CHART=it's a $$(chart)", "VALUES=values.yaml", "POSTRENDER_FLAGS=--always-rename"))
    assert "--post-renderer postrender --post-renderer-args='--always-rename'" in result.stderr
    assert [each["roleRef"]["name"] for each in load(result.stdout) if "login-" in each["metadata"]["name"]] == [
        "admin"
    ]


@pytest.mark.parametrize("rules", ["mine:\n\t@echo mine\n{}\n", "{}\nmine:\n\t@echo mine\n"])
def test_the_users_default_goal_is_left_alone(make, rules):
    Path("Makefile").write_text(rules.format(INCLUDE))
    assert ok(make()).stdout == "mine\n"
    assert "make reconcile" in ok(make("help")).stdout


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("RELEASE=", "Set RELEASE"),
        ("HELM_FLAGS=--force", "can lose data"),
        ("UPGRADE_FLAGS=--wait --force-replace", "can lose data"),
        ("HELM_FLAGS=--kube-context=other", "set NAMESPACE, KUBE_CONTEXT"),
    ],
)
def test_a_dangerous_setting_stops_make_before_helm_runs(make, setting, why):
    result = make("upgrade", setting)
    assert (result.returncode, result.stdout) == (2, "")
    assert why in result.stderr


def test_the_context_goes_to_helm_and_to_postrender(make):
    upgrade, verify = ok(make("--dry-run", "upgrade", "KUBE_CONTEXT=prod")).stdout.splitlines()
    assert upgrade.startswith("helm upgrade --install --cleanup-on-fail 'rel' 'chart'")
    assert "--kube-context='prod'" in upgrade
    assert "--kube-context='prod'" in verify


def test_recreate_refuses_a_dry_run_that_it_would_not_honour(make):
    result = make("recreate", "HELM_FLAGS=--dry-run", "RECREATE_FLAGS=--yes")
    assert (result.returncode, result.stdout) == (2, "")
    assert "use `make plan`" in result.stderr


def test_upgrade_flags_reach_plan_and_upgrade_but_not_template(make):
    for target in ("upgrade", "plan", "template"):
        ok(make(target, "UPGRADE_FLAGS=--reuse-values", chart=[configmap()]))
    assert "--reuse-values" in ok(make("plan", "UPGRADE_FLAGS=--reuse-values")).stdout


def test_verify_waits_for_the_pods_of_a_deployments_former_name(release):
    ok(release.upgrade([configmap(), workload(pod=reading())]))
    old = release.await_pods(1)[0]["metadata"]["name"]
    release.patch(f"pod/{old}", {"metadata": {"finalizers": ["example.com/shutting-down"]}})
    ok(release.upgrade([configmap(data={"a": "2"}), workload(pod=reading(), labels={"app": "new"})]))
    eventually(lambda: "deletionTimestamp" in release.get(f"pod/{old}")["metadata"])
    assert f"stale    {old}" in release.postrender("verify", "", "--timeout=0s").stdout


def test_a_failed_revision_is_not_in_effect(release):
    ok(release.upgrade([configmap()]))
    assert release.upgrade(
        [configmap(data={"a": "2"}), job(annotations=hook("pre-upgrade"))], "--timeout=1s"
    ).returncode
    result = release.postrender("verify", "")
    assert result.returncode == 1
    assert "Not in effect: revision 2 (failed)" in result.stdout
