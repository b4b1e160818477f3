"""`postrender verify` passes only when each rollout is complete."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.commands import eventually, ok, run
from support.objects import (
    binding,
    configmap,
    container,
    crd,
    job,
    never_ready,
    obj,
    pod_spec,
    reading,
    statefulset,
    workload,
)
from support.relay import DROP
from support.ways import ways_in

NEW_IMAGE = pod_spec(container(image="app:2"))
ARGO = "argoproj.io/v1"


def verify(release, *flags, **options):
    return release.postrender("verify", "", *flags, **options)


def report(release, *flags, **options):
    result = verify(release, "--output=json", *flags, **options)
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["met"] else 1)
    return found


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_rollout_that_is_stuck_on_a_new_image_is_not_in_effect(release, kind):
    ok(release.upgrade([workload(kind)]))
    ok(verify(release))
    ok(release.upgrade([workload(kind, pod=never_ready())]))
    eventually(lambda: "container main runs, but has not passed its probes" in verify(release, "--timeout=0s").stdout)
    (stuck,) = report(release, "--timeout=0s")["workloads"]
    assert (stuck["met"], stuck["failed"], bool(stuck["rollout"])) == (False, False, True)


def test_a_passed_progress_deadline_fails_at_once_and_the_next_revision_is_judged_afresh(release):
    ok(release.upgrade([workload(pod=never_ready(), progressDeadlineSeconds=1)]))
    result = verify(release, "--timeout=1h")
    assert (result.returncode, "has passed its progress deadline" in result.stdout) == (1, True)
    ok(release.upgrade([workload()]))
    ok(verify(release))


def test_it_says_why_a_pod_is_not_ready_and_quotes_no_message(release):
    ok(release.upgrade([workload(pod=never_ready()), workload(name="far", pod=pod_spec(nodeSelector={"a": "b"}))]))
    (pod,) = eventually(lambda: [each for each in release.pods() if each["status"]["phase"] == "Running"])
    crashed = {
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "hunter2"}, "running": None},
        "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": "hunter2"}},
    }
    status = {"containerStatuses": [pod["status"]["containerStatuses"][0] | crashed]}
    release.patch(f"pod/{pod['metadata']['name']}", {"status": status}, "--subresource=status")
    text = verify(release, "--timeout=0s").stdout
    assert "container main is waiting (CrashLoopBackOff); it last ended with exit code 137 (OOMKilled)" in text
    assert "it is not scheduled to a node" in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"kind": "StatefulSet", "updateStrategy": {"type": "OnDelete"}}, "OnDelete"),
        ({"kind": "StatefulSet", "updateStrategy": {"rollingUpdate": {"partition": 1}}}, "partition"),
        ({"paused": True}, "paused"),
    ],
)
def test_a_workload_that_by_design_does_not_roll_is_named_and_waited_for_by_checksums_alone(release, fields, reason):
    def chart(value, image, **spec):
        return [configmap(data={"a": value}), workload(pod=reading(image=image), **spec)]

    ok(release.upgrade(chart("1", "app:1", **{key: value for key, value in fields.items() if key != "paused"})))
    release.await_pods(1)
    ok(release.upgrade(chart("1", "app:2", **fields)))
    found = report(release)
    assert found["met"] and reason in found["unchecked"][0]["message"]
    ok(release.upgrade(chart("2", "app:2", **fields)))
    assert report(release, "--timeout=0s")["workloads"][0]["stale"] == release.names("pods")


def test_the_pods_above_a_partition_are_waited_for(release):
    partition = {"updateStrategy": {"rollingUpdate": {"partition": 1}}, "replicas": 2}
    ok(release.upgrade([statefulset(**partition)]))
    release.await_pods(2)
    ok(release.upgrade([statefulset(pod=NEW_IMAGE, **partition)]))
    ok(verify(release))
    assert [pod["spec"]["containers"][0]["image"] for pod in release.ready_pods()] == ["app:1", "app:2"]


def test_a_users_rule_for_a_built_in_kind_keeps_its_rollout_checked(release):
    Path("config.yaml").write_text("workloads: [{kind: DaemonSet, podTemplate: /spec/template, checksums: never}]")
    ok(release.upgrade([workload("DaemonSet", pod=never_ready())]))
    eventually(lambda: report(release, "--config=config.yaml", "--timeout=0s")["workloads"][0]["wanted"] == 2)
    assert not report(release, "--config=config.yaml", "--timeout=0s")["met"]


@pytest.mark.parametrize("edit", ["set image deployment/web main=app:3", "rollout undo deployment/web"])
def test_an_image_that_kubectl_has_set_is_not_the_revision_until_reconcile(release, make, edit):
    ok(make("upgrade", chart=[workload()]))
    ok(make("upgrade", chart=[workload(pod=NEW_IMAGE)]))
    ok(release.kubectl(*edit.split()))
    assert "containers[main].image has another value" in verify(release, "--timeout=1h").stdout
    ok(make("reconcile"))


def test_adopted_pods_must_have_their_statefulsets_dns_name(release):
    ok(release.upgrade([statefulset(serviceName="old")]))
    release.await_pods(1)
    ok(release.kubectl("delete", "statefulset/db", "--cascade=orphan"))
    ok(release.upgrade([statefulset(serviceName="new")], plain=True))
    eventually(lambda: "db-0: its DNS name is not under the Service new" in verify(release, "--timeout=0s").stdout)
    ok(release.kubectl("rollout", "restart", "statefulset/db"))
    ok(verify(release))


def test_a_rollout_is_judged_by_the_template_that_it_names_and_by_its_own_status(release):
    def set_status(**status):
        release.patch("rollout/web", {"status": status}, "--subresource=status")

    def rollout():
        return next(each for each in report(release, "--timeout=0s")["workloads"] if each["kind"] == "Rollout")

    release.cluster.apply(crd("argoproj.io", "Rollout"))
    spec = {"replicas": 1, "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    ok(release.upgrade([configmap(), workload(pod=reading(), replicas=0), obj(ARGO, "Rollout", "web", spec=spec)]))
    assert (rollout()["met"], rollout()["wanted"]) == (False, 1)

    # What Argo's controller would do.
    template = release.get("deployment/web")["spec"]["template"]
    template["metadata"]["labels"] = {"app": "argo"}
    replica_set = workload("ReplicaSet", "argo", namespace=release.namespace, template=template)
    owner = {"apiVersion": ARGO, "kind": "Rollout", "name": "web", "uid": release.uid("rollout/web")}
    replica_set["metadata"]["ownerReferences"] = [owner]
    release.cluster.apply(replica_set)
    release.await_pods(1)
    set_status(observedGeneration="1", workloadObservedGeneration="1", updatedReplicas=1, availableReplicas=1)
    set_status(phase="Paused")
    assert rollout()["rollout"] == "its controller has not finished the rollout"
    set_status(phase="Healthy")
    assert rollout()["met"]
    set_status(workloadObservedGeneration="0")
    assert rollout()["rollout"] == "its controller has not seen it yet"
    set_status(workloadObservedGeneration="1", abort=True)
    assert rollout()["failed"]


def test_a_namespaces_admin_can_verify_and_is_told_what_was_not_checked(release):
    release.cluster.apply(crd("example.com", "Gadget"))
    for_the_cluster = binding(name=release.namespace, kind="ClusterRoleBinding")
    ok(release.upgrade([workload(), statefulset(), job(), obj("example.com/v1", "Gadget", "g"), for_the_cluster]))
    ok(release.kubectl("create", "rolebinding", "ci", "--clusterrole=admin", "--user=ci"))
    eventually(lambda: release.kubectl("auth", "can-i", "get", "secrets", "--as=ci").returncode == 0)
    found = report(release, env={"HELM_KUBEASUSER": "ci"})
    assert found["met"]
    assert sorted(each["kind"] for each in found["unchecked"]) == ["ClusterRoleBinding", "Gadget", "Gadget", "Job"]
    short, full = (verify(release, *flags, env={"HELM_KUBEASUSER": "ci"}).stdout for flags in ([], ["--verbose"]))
    assert "Not checked" not in short
    assert "Not checked: Job/migrate: pods of this kind are not waited for" in full


def test_the_printed_command_frees_a_statefulset_that_is_stuck_on_a_bad_revision(release):
    ok(release.upgrade([statefulset(pod=never_ready())]))
    eventually(lambda: "unready  db-0" in verify(release, "--timeout=0s").stdout)
    assert not ways_in(verify(release, "--timeout=0s").stdout)
    ok(release.upgrade([statefulset()]))
    (command,) = eventually(lambda: ways_in(verify(release, "--timeout=0s").stdout))
    assert report(release, "--timeout=0s")["workloads"][0]["stuck"] == {"db-0": command}
    ok(run(*shlex.split(command)))
    ok(verify(release))


def test_a_lost_connection_during_the_wait_is_no_failure(release, relay):
    ok(release.upgrade([workload(pod=never_ready())]))
    (pod,) = eventually(lambda: [each for each in release.pods() if each["status"]["phase"] == "Running"])
    lists = []

    def drop_some(request, forward):
        if not request.path.endswith("/pods"):
            return forward()
        lists.append(request)
        return DROP if 1 < len(lists) <= 8 else forward()

    relay.hook = drop_some
    with ThreadPoolExecutor() as pool:
        verifying = pool.submit(verify, release, "--timeout=1m", env=relay.env)
        eventually(lambda: len(lists) > 8)
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        release.patch(f"pod/{pod['metadata']['name']}", ready, "--subresource=status")
        ok(verifying.result())
