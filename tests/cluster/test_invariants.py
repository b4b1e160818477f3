"""The release that results, with live pods and claims."""

import pytest
from support.commands import eventually, ok
from support.objects import claim, configmap, hook, obj, reading, service, workload
from support.recreating import app, budget, network_policy, settle
from support.storage import bind
from support.ways import blocked, ways_in

OLD, NEW = {"app": "db"}, {"app": "db", "tier": "back"}


@pytest.mark.both_helms
def test_old_config_a_selector_and_replicas_are_held_while_pods_need_them(release):
    def chart(value, labels, *more, image="app:1", **spec):
        web = workload(pod=reading(image=image), **spec)
        web["spec"]["template"]["metadata"]["labels"] |= labels
        return [configmap(data={"a": value}, immutable=True), web, service(selector={"app": "web"} | labels), *more]

    def state():
        kept = "settings" in release.names("configmaps")
        return kept, release.get("service/web")["spec"]["selector"], release.get("deployment/web")["spec"]["replicas"]

    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = obj("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"maxReplicas": 4, "scaleTargetRef": target})
    tier = {"tier": "front"}
    ok(release.upgrade(chart("1", {}, replicas=2)))
    release.await_pods(2)
    ok(release.upgrade(chart("2", tier, scaler, image="app:never-ready")))
    ok(release.upgrade(chart("2", tier, scaler)))
    assert state() == (True, {"app": "web"}, 2)
    settle(release)
    manifest = release.manifest()
    ok(release.upgrade(chart("2", tier, scaler)))
    assert release.manifest() == manifest
    ok(release.upgrade(chart("2", tier, scaler, configmap("more"))))
    assert state() == (False, {"app": "web"} | tier, 2)
    ok(release.helm("rollback", "rel", 3))
    assert state() == (True, {"app": "web"}, 2)


def test_a_hold_sends_no_traffic_to_the_pods_of_another_release(release):
    ok(release.upgrade(app("Deployment", OLD)))
    release.cluster.apply(workload(name="other", labels=OLD | {"tier": "other"}, namespace=release.namespace))
    release.await_pods(3)
    assert "> --recreate" in blocked(release, app("Deployment", NEW))


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_null_is_sent_only_where_it_removes_a_key(release):
    def chart(labels):
        return [*app("Deployment", labels), budget(labels), network_policy(labels)]

    ok(release.upgrade(chart(OLD)))
    assert release.upgrade(chart(NEW), plain=True).returncode
    ok(release.upgrade(chart(NEW)))
    assert release.get("pdb/db")["spec"]["selector"] == {"matchLabels": OLD}
    assert network_policy(OLD)["spec"].items() <= release.get("networkpolicy/allow")["spec"].items()
    assert 'stores a null as ""' in blocked(release, [*app("Deployment", OLD), budget(OLD | {"tier": None})])


@pytest.mark.both_helms
def test_a_bound_claim_is_not_deleted_as_a_hook_or_with_its_owner(release):
    data = claim(storageClassName=release.namespace)
    data["metadata"]["annotations"] = hook("pre-install,pre-upgrade")
    ok(release.upgrade([configmap(), configmap("owner"), data]))
    bind(release, "data")
    ways = ways_in(blocked(release, [configmap(), configmap("owner"), data]))
    assert ways == ["--no-hooks", "--allow-delete=PersistentVolumeClaim/data"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": release.uid("configmap/owner")}
    release.patch("pvc/data", {"metadata": {"ownerReferences": [owner]}})
    *_, consent = ways_in(blocked(release, [configmap()]))
    ok(release.upgrade([configmap()], args=[consent]))
    eventually(lambda: release.names("pvc") == [])
