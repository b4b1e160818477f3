"""What a recreated object keeps of the old one, and what a failed upgrade leaves."""

import pytest
from support.commands import eventually, ok, text_of
from support.history import recording
from support.objects import configmap, hook, job, never_ready, obj, service
from support.recreating import RECREATE, app, assert_tidy, settle

CLASS = {"type": "LoadBalancer", "loadBalancerClass": "example.test/lb"}
STUCK_HOOK = job(pod=never_ready(), annotations=hook("pre-upgrade"))


@pytest.mark.both_helms
def test_a_load_balancer_keeps_its_addresses_and_what_others_have_set(release):
    ok(release.upgrade([service(type="LoadBalancer", externalTrafficPolicy="Local")]))
    metadata = {"annotations": {"example.test/internal": "true"}, "labels": {"team": "a"}}
    release.patch("service/web", {"metadata": metadata, "spec": {"loadBalancerSourceRanges": ["10.0.0.0/8"]}})
    release.patch(
        "service/web", {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}, "--subresource=status"
    )
    before, new = release.get("service/web"), [service(externalTrafficPolicy="Local", **CLASS)]
    assert "> --strategy=Service/web=recreate" in release.upgrade(new, args=RECREATE).stderr
    assert release.uid("service/web") == before["metadata"]["uid"]

    ok(release.upgrade(new, args=[*RECREATE, "--strategy=Service/web=recreate"]))
    after = release.get("service/web")
    assert after["spec"] == before["spec"] | CLASS
    assert [after["metadata"][key] for key in metadata] == [before["metadata"][key] for key in metadata]

    said = ok(release.upgrade([service(clusterIP="None")], args=RECREATE)).stderr
    assert "does not allow what others have set: spec.loadBalancerSourceRanges" in said
    assert "it loses its address" in said and "it loses the node ports" in said
    assert release.get("service/web")["metadata"]["labels"]["team"] == "a"


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_a_storage_class_stays_the_default(release):
    name, mark = release.namespace, "storageclass.kubernetes.io/is-default-class"
    ok(release.upgrade([obj("storage.k8s.io/v1", "StorageClass", name, provisioner="a.test")]))
    try:
        release.patch(f"storageclass/{name}", {"metadata": {"annotations": {mark: "true"}}})
        ok(release.upgrade([obj("storage.k8s.io/v1", "StorageClass", name, provisioner="b.test")], args=RECREATE))
        assert release.get(f"storageclass/{name}")["metadata"]["annotations"][mark] == "true"
    finally:  # other tests expect no default class
        release.kubectl("delete", "storageclass", name)


def test_hand_made_endpoints_and_owned_objects_survive(release):
    ok(release.upgrade([service(selector=None), job()]))
    subsets = [{"addresses": [{"ip": "192.0.2.9"}], "ports": [{"port": 80, "protocol": "TCP"}]}]
    owners = {"of-service": "service/web", "of-job": "job/migrate"}
    made = [obj("v1", "Endpoints", "web", subsets=subsets)]
    for name, what in owners.items():
        owner = release.get(what)
        reference = {key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
        made.append(configmap(name))
        made[-1]["metadata"]["ownerReferences"] = [reference]
    ok(release.kubectl("create", "-f", "-", stdin=text_of(made)))
    before = [release.uid(what) for what in owners.values()]

    new = [service(selector=None, clusterIP="None"), job(pod=never_ready())]
    ok(release.upgrade(new, args=[*RECREATE, "--strategy=Job/migrate=recreate"]))
    assert release.get("endpoints/web")["subsets"] == subsets
    for name, what in owners.items():
        (reference,) = release.get(f"configmap/{name}")["metadata"]["ownerReferences"]
        assert reference["uid"] == release.uid(what) not in before


def test_a_deletion_that_outlasts_the_timeout_still_ends_with_a_service(release):
    ok(release.upgrade([service(type="LoadBalancer")]))
    release.patch("service/web", {"metadata": {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]}})
    said = ok(release.recreate([service(**CLASS)], "--timeout=1s")).stdout
    assert "check that the old load balancer" in said
    after = release.get("service/web")
    assert (after["spec"]["loadBalancerClass"], after["metadata"].get("finalizers")) == ("example.test/lb", None)


@pytest.mark.both_helms
def test_a_recreated_service_serves_if_helm_fails_and_the_old_chart_restores_it(release):
    old = app("Deployment", {"app": "db"})
    ok(release.upgrade(old))
    release.await_pods(2)
    new = app("Deployment", {"app": "db"})
    new[0]["spec"] |= {"clusterIP": "None", "selector": {"app": "db", "role": "a"}, "ports": [{"port": 81}]}
    new[1]["spec"]["template"]["metadata"]["labels"]["role"] = "a"
    assert release.upgrade([*new, STUCK_HOOK], "--timeout=1s", args=RECREATE).returncode
    spec = release.get("service/db")["spec"]
    assert (spec["clusterIP"], spec["selector"], spec["ports"][0]["port"]) == ("None", {"app": "db"}, 80)

    assert "> --recreate" in release.upgrade(old).stderr
    ok(release.upgrade(old, args=RECREATE))
    assert release.get("service/db")["spec"]["clusterIP"] != "None"


@pytest.mark.both_helms
def test_the_old_chart_restores_the_selectors_and_labels_after_a_failed_hook(release):
    old = app("Deployment", {"app": "db"})
    ok(release.upgrade(old))
    release.await_pods(2)
    with recording(release) as history:
        new = app("Deployment", {"app": "other", "tier": "a"})
        assert release.upgrade([*new, STUCK_HOOK], "--timeout=1s", args=RECREATE).returncode
        ok(release.kubectl("delete", "job", "migrate"))
        assert "> --recreate" in release.upgrade(old).stderr
        ok(release.upgrade(old, args=RECREATE))
        settle(release)
    assert history.fewest_endpoints("db") == 2
    assert release.get("service/db")["spec"]["selector"] == {"app": "db"}
    assert release.get("deployment/db")["spec"]["template"]["metadata"]["labels"] == {"app": "db"}
    assert_tidy(release)


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_key_that_a_recreate_added_leaves_the_service_when_the_workload_is_renamed(release):
    old = app("Deployment", {"app": "db"})
    ok(release.upgrade(old))
    ok(release.recreate(app("Deployment", {"app": "other", "tier": "a"})))
    ok(release.upgrade(old, args=["--strategy=Deployment/db=rename"]))
    assert release.get("service/db")["spec"]["selector"] == {"app": "db"}
    eventually(lambda: [pod["metadata"]["labels"]["app"] for pod in release.ready_pods()] == ["db", "db"])
