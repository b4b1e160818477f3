"""`postrender verify`."""

import json
import subprocess
from pathlib import Path

import pytest
from support.commands import POSTRENDER, TOOLS, eventually, ok, on_terminal, run
from support.objects import (
    binding,
    configmap,
    container,
    hook,
    job,
    never_ready,
    pod_spec,
    reading,
    statefulset,
    workload,
)

DEPENDS_ON = """\
patches:
  - target: {kind: Deployment, name: scheduler}
    patch: [{op: add, path: /metadata/annotations/postrender~1depends-on, value: configmap/settings}]
"""


def scheduler(queue, pod=None):
    return [configmap(data={"queue": queue}), workload(name="scheduler", pod=pod)]


def test_verify_waits_for_the_last_old_pod_even_a_terminating_one(release, make):
    Path("my config.yaml").write_text(DEPENDS_ON)
    flags = "POSTRENDER_FLAGS=--config 'my config.yaml'"
    timed_out = make("upgrade", flags, "VERIFY_FLAGS=--timeout=3s", chart=scheduler("a", never_ready()))
    assert timed_out.returncode
    assert f"unready  {release.names('pods')[0]}" in timed_out.stdout
    ok(make("upgrade", flags, chart=scheduler("a")))
    (old,) = (f"pod/{pod['metadata']['name']}" for pod in release.await_pods(1))

    release.patch(old, {"metadata": {"finalizers": ["example.com/shutting-down"]}})
    release.write(scheduler("b"))
    assert "ConfigMap/settings changed" in ok(make("plan", flags)).stdout
    with open("log", "w") as log, subprocess.Popen(["make", "upgrade", flags], stdout=log, stderr=log) as upgrade:
        try:
            eventually(lambda: "deletionTimestamp" in release.get(old)["metadata"])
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
    eventually(lambda: make("verify", "VERIFY_FLAGS=--timeout=0s").returncode == 0)
    assert old["metadata"]["name"] in release.names("pods")


def test_verify_shows_live_progress_on_a_terminal_and_needs_only_read_access(release):
    ok(release.upgrade([configmap(), statefulset(pod=reading()), workload("DaemonSet", pod=reading()), binding()]))
    release.await_pods(3)
    resources = "--resource=secrets,pods,statefulsets,daemonsets,rolebindings"
    ok(release.kubectl("create", "role", "reader", "--verb=get,list", resources))
    ok(release.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader"))
    command = (POSTRENDER, "verify", "--release=rel", "-n", release.namespace)
    code, screen = on_terminal(*command, env={"HELM_KUBEASUSER": "reader"})
    assert code == 0, screen
    assert "\x1b[2K" in screen
    assert "1 current, 0 stale, 1 wanted" in screen


@pytest.mark.parametrize("installed_by_helm_3", [False, True])
@pytest.mark.both_helms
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


def test_verify_waits_for_the_pods_of_a_deployments_former_name(release):
    ok(release.upgrade([configmap(), workload(pod=reading())]))
    old = release.await_pods(1)[0]["metadata"]["name"]
    release.patch(f"pod/{old}", {"metadata": {"finalizers": ["example.com/shutting-down"]}})
    chart = [configmap(data={"a": "2"}), workload(pod=reading(), labels={"app": "new"})]
    ok(release.upgrade(chart, args=["--strategy=Deployment/web=rename"]))
    eventually(lambda: "deletionTimestamp" in release.get(f"pod/{old}")["metadata"])
    assert f"stale    {old}" in release.postrender("verify", "", "--timeout=0s").stdout


def test_a_failed_revision_is_not_in_effect(release):
    ok(release.upgrade([configmap()]))
    assert release.upgrade(
        [configmap(data={"a": "2"}), job(pod=never_ready(), annotations=hook("pre-upgrade"))], "--timeout=1s"
    ).returncode
    result = release.postrender("verify", "")
    assert result.returncode == 1
    assert "Not in effect: revision 2 (failed)" in result.stdout


def test_verify_says_what_a_revision_without_postrender_undid(release):
    chart = [configmap(), workload(pod=reading(), replicas=0)]
    ok(release.upgrade(chart))
    ok(release.upgrade(chart, plain=True))
    assert "it took the checksums off Deployment/web" in ok(release.postrender("verify", "")).stdout
    refused = release.postrender("verify", "", "--output=markdown")
    assert (refused.returncode, "only for plan" in refused.stderr) == (2, True)


def test_a_checksum_that_a_failed_revision_has_left_for_unread_config_makes_no_pod_stale(release, helm):
    def chart(name):
        return [configmap(name), workload(pod=reading(name))]

    ok(release.upgrade(chart("first"), *(["--server-side=false"] if helm == 4 else [])))
    refused_hook = job(pod=pod_spec(container(name="Not a name")), annotations=hook("post-upgrade"))
    assert release.upgrade([*chart("second"), refused_hook]).returncode
    ok(release.upgrade(chart("first")))
    assert len(release.get("deployment/web")["spec"]["template"]["metadata"]["annotations"]) == 2
    ok(release.postrender("verify", "", "--timeout=20s"))
