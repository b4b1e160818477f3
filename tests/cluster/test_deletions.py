"""What Helm deletes, and what it leaves behind."""

import json

import pytest
from support.commands import eventually, ok, run, text_of
from support.objects import (
    binding,
    claim,
    claim_template,
    configmap,
    crd,
    hook,
    never_ready,
    obj,
    statefulset,
    workload,
)
from support.relay import refusal
from support.storage import bind
from support.ways import blocked, ways_in

VOLUME = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}


def planned(release, manifests):
    findings = json.loads(ok(release.postrender("plan", manifests, "-ojson")).stdout)["findings"]
    return sorted((each["type"], about["kind"], about["name"]) for each in findings if (about := each["object"]))


def test_the_plan_lists_what_helm_deletes_and_what_holds_no_data_needs_no_consent(release):
    group = f"{release.namespace}.example.com"
    volume = obj("v1", "PersistentVolume", release.namespace, spec=VOLUME)
    ok(release.upgrade([configmap(), configmap("old"), claim(storageClassName="none"), volume, crd(group, "Widget")]))
    kinds = ["ConfigMap", "CustomResourceDefinition", "PersistentVolume", "PersistentVolumeClaim"]
    assert [each[:2] for each in planned(release, [configmap()])] == [("delete", kind) for kind in kinds]
    assert "--fail-on=delete" in blocked(release, [configmap()], args=["--fail-on=delete"])
    assert ok(release.upgrade([configmap()])).stderr == ""


def with_bound_claim(release, policy=None):
    data = claim(storageClassName=release.namespace)
    data["metadata"]["annotations"] = {"helm.sh/resource-policy": policy} if policy else {}
    ok(release.upgrade([configmap(), data]))
    bind(release, "data")


@pytest.mark.both_helms
def test_a_bound_claim_is_kept_by_the_offered_command_and_not_by_another_spelling(release):
    with_bound_claim(release, "Keep")
    keep, _ = ways_in(blocked(release, [configmap()]))
    ok(run("sh", "-c", keep))
    assert "delete" not in [each[0] for each in planned(release, [configmap()])]
    ok(release.upgrade([configmap()]))
    assert "deletionTimestamp" not in release.get("pvc/data")["metadata"]


def test_a_bound_claim_is_deleted_with_consent(release):
    with_bound_claim(release)
    _, consent = ways_in(blocked(release, [configmap()], args=["--allow-delete=PersistentVolumeClaim/other"]))
    ok(release.upgrade([configmap()], args=[consent]))
    eventually(lambda: release.names("pvc") == [])


def test_a_crd_with_an_object_in_any_namespace_is_not_deleted(release):
    group = f"{release.namespace}.example.com"
    ok(release.upgrade([configmap(), crd(group, "Widget")]))
    widget = text_of([obj(f"{group}/v1", "Widget", "w", namespace="default")])
    eventually(lambda: release.cluster.kubectl("create", "-f-", stdin=widget).returncode == 0)
    assert "every object of its kind" in blocked(release, [configmap()])


@pytest.mark.parametrize(("policy", "after"), [("whenDeleted", None), ("whenScaled", 1)])
def test_a_statefulset_takes_no_bound_claim_with_it(release, policy, after):
    def chart(replicas):
        template = claim_template()
        template["spec"]["storageClassName"] = release.namespace
        database = statefulset([template], replicas=replicas, persistentVolumeClaimRetentionPolicy={policy: "Delete"})
        return [configmap(), database] if replicas else [configmap()]

    ok(release.upgrade(chart(2)))
    release.await_pods(2)
    ok(release.postrender("plan", chart(after)))
    bind(release, "data-db-1")
    assert ways_in(blocked(release, chart(after)))[-1] == "--allow-delete=StatefulSet/db"
    ok(release.upgrade(chart(after), args=["--allow-delete=statefulset/*"]))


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
