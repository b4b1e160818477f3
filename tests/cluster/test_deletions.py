"""What Helm deletes, and what it leaves behind."""

import json

import pytest
from support.commands import ok, run
from support.objects import binding, claim, configmap, hook, never_ready, obj, workload
from support.relay import refusal
from support.ways import blocked, ways_in


def planned(release, manifests):
    findings = json.loads(ok(release.postrender("plan", manifests, "-ojson")).stdout)["findings"]
    return sorted((each["type"], about["kind"], about["name"]) for each in findings if (about := each["object"]))


def test_the_plan_lists_what_helm_deletes_and_the_filter_warns_of_a_claim(release):
    ok(release.upgrade([configmap(), configmap("old"), claim()]))
    assert planned(release, [configmap()]) == [
        ("delete", "ConfigMap", "old"),
        ("delete", "PersistentVolumeClaim", "data"),
        ("warning", "PersistentVolumeClaim", "data"),
    ]
    assert "--fail-on=delete" in blocked(release, [configmap()], args=["--fail-on=delete"])
    notices = ok(release.upgrade([configmap()])).stderr
    assert "warning: PersistentVolumeClaim/data: Helm deletes it" in notices
    assert "ConfigMap/old" not in notices


def test_the_command_that_keeps_a_claim_works(release):
    ok(release.upgrade([configmap(), claim()]))
    (way,) = ways_in(ok(release.postrender("plan", [configmap()])).stdout)
    ok(run("sh", "-c", way))
    assert planned(release, [configmap()]) == []
    ok(release.upgrade([configmap()]))
    assert "deletionTimestamp" not in release.get("pvc/data")["metadata"]


def test_what_a_failed_install_holds_is_deleted_too(release):
    assert release.upgrade([workload(pod=never_ready()), configmap("old")], "--wait", "--timeout=1s").returncode
    assert ("delete", "ConfigMap", "old") in planned(release, [workload()])
    assert "may have left" not in ok(release.upgrade([workload()])).stderr
    assert "old" not in release.names("configmaps")


@pytest.mark.both_helms
def test_a_chart_that_renders_nothing_can_be_installed_and_upgraded(release):
    for manifests in ("", [configmap()], "", "# nothing\n"):
        ok(release.upgrade(manifests))
    assert "settings" not in release.names("configmaps")


def assert_reported_until_deleted(release, chart):
    (left,) = (name for name, role in release.roles().items() if role == "admin")
    verdict = release.postrender("verify", "", "--timeout=1s")
    assert verdict.returncode == 1
    assert left in verdict.stdout + verdict.stderr
    (way,) = ways_in(ok(release.postrender("plan", chart)).stdout)
    ok(run("sh", "-c", way))
    assert list(release.roles().values()) == ["view"]
    ok(release.postrender("verify", ""))


def test_a_binding_that_a_rollback_leaves_in_force_is_reported(release):
    ok(release.upgrade([binding("view")]))
    ok(release.upgrade([binding("admin")]))
    failing_hook = obj("v1", "ConfigMap", "hook", hook("pre-upgrade"), data={"bad key!": "x"})
    assert release.upgrade([binding("edit"), failing_hook]).returncode
    ok(release.helm("rollback", "rel", 1))
    assert_reported_until_deleted(release, [binding("view")])


@pytest.mark.parametrize("helm", [3], indirect=True)  # Helm 4 fails such an upgrade
def test_a_binding_that_helm_could_not_delete_is_reported(release, relay):
    ok(release.upgrade([binding("admin")]))
    relay.hook = lambda request, forward: refusal(403) if request.method == "DELETE" else forward()
    release.upgrade([binding("view")], env=relay.env)
    assert_reported_until_deleted(release, [binding("view")])
