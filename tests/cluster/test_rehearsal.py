"""What only the live cluster shows: each mend, and each block with its ways forward."""

import json
import threading
from contextlib import suppress

import pytest
import yaml
from support.commands import eventually, ok, run, text_of
from support.objects import (
    RBAC,
    binding,
    claim,
    claim_template,
    configmap,
    container,
    crd,
    obj,
    pod_spec,
    secret,
    service,
    statefulset,
    workload,
)
from support.storage import bind, size, storage_class
from support.ways import blocked, follow, ways_in

only_helm_4 = pytest.mark.parametrize("helm", [4], indirect=True)


@pytest.mark.both_helms
def test_a_claim_keeps_the_class_that_the_server_filled_in(release):
    chart = [claim(storageClassName=None)]
    default = storage_class(release.namespace, {"storageclass.kubernetes.io/is-default-class": "true"})
    release.cluster.apply(default)
    try:
        ok(release.upgrade(chart, plain=True))
        eventually(lambda: release.get("pvc/data")["spec"].get("storageClassName"))
    finally:
        ok(release.kubectl("delete", "storageclass", release.namespace))
    assert release.upgrade(chart, plain=True).returncode
    for said in ("keeps the one that it has", "still held"):
        assert said in ok(release.upgrade(chart)).stderr
    assert release.get("pvc/data")["spec"]["storageClassName"] == release.namespace


@pytest.mark.both_helms
def test_a_claim_keeps_its_volume_and_the_size_that_it_was_given_by_hand(release):
    def chart(storage):
        return [claim(storageClassName=release.namespace, volumeName="", **size(storage))]

    release.cluster.apply(storage_class(release.namespace, allowVolumeExpansion=True))
    ok(release.upgrade(chart("1Gi"), plain=True))
    bind(release, "data")
    release.patch("pvc/data", {"spec": size("5Gi")})
    assert release.upgrade(chart("1Gi"), plain=True).returncode
    for said in ("cannot shrink", "still held"):
        assert said in ok(release.upgrade(chart("1Gi"))).stderr
        assert release.get("pvc/data")["spec"]["resources"] == size("5Gi")["resources"]
    assert release.get("pvc/data")["spec"]["volumeName"] == f"{release.namespace}-data"


@pytest.mark.parametrize("rules", [[], None])
@pytest.mark.both_helms
def test_the_rules_of_an_aggregated_role_are_left_to_its_controller(release, rules):
    name, reading = release.namespace, [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    part = obj(f"{RBAC}/v1", "ClusterRole", f"{name}-part", rules=reading)
    part["metadata"]["labels"] = {"part-of": name}
    selectors = {"clusterRoleSelectors": [{"matchLabels": {"part-of": name}}]}
    chart = [part, obj(f"{RBAC}/v1", "ClusterRole", name, aggregationRule=selectors, rules=rules)]
    ok(release.upgrade(chart))
    for _ in range(2):
        eventually(lambda: release.get(f"clusterrole/{name}")["rules"] == reading)
        ok(release.upgrade(chart))


@pytest.mark.both_helms
def test_a_class_with_empty_parameters_can_be_upgraded(release):
    for value in ("1", "2"):
        ok(release.upgrade([storage_class(release.namespace, {"a": value}, parameters={})]))
    assert release.get(f"storageclass/{release.namespace}")["metadata"]["annotations"]["a"] == "2"


@pytest.mark.both_helms
def test_a_headless_service_that_becomes_a_node_port_is_blocked_until_it_is_recreated(release):
    ok(release.upgrade([configmap(), service(clusterIP="None")]))
    new = [configmap(data={"a": "2"}), service(type="NodePort")]
    notices = blocked(release, new)
    assert "Service/web" in notices
    assert "spec.clusterIP" in notices
    assert not any("hold" in way for way in ways_in(notices))
    assert release.get("configmap/settings")["data"] == {"a": "1"}
    follow(release, ways_in(notices)[0], new)
    assert release.get("service/web")["spec"]["type"] == "NodePort"


@pytest.mark.parametrize("way", ["--recreate", "--server-side=false"])
@only_helm_4
def test_a_strategy_that_becomes_recreate_is_blocked_with_ways_that_work(release, way):
    ok(release.upgrade([workload(replicas=0)]))
    new = [workload(replicas=0, strategy={"type": "Recreate"})]
    notices = blocked(release, new)
    assert "spec.strategy.rollingUpdate" in notices
    assert ways_in(notices) == ["--recreate", "--server-side=false"]
    follow(release, way, new)
    assert release.get("deployment/web")["spec"]["strategy"] == {"type": "Recreate"}


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_helm_3_can_change_the_strategy_by_itself(release):
    ok(release.upgrade([workload(replicas=0)]))
    assert ok(release.upgrade([workload(replicas=0, strategy={"type": "Recreate"})])).stderr == ""


@pytest.mark.parametrize("way", ["--force-conflicts", "--server-side=false"])
@only_helm_4
def test_a_field_of_another_manager_is_blocked_with_ways_that_work(release, way):
    ok(release.upgrade([configmap()]))
    release.patch("configmap/settings", {"data": {"a": "by-hand"}})
    notices = blocked(release, [configmap()])
    assert 'data.a: conflict with "kubectl-patch"' in notices
    assert ways_in(notices) == ["--force-conflicts", "--server-side=false"]
    assert release.postrender("plan", [configmap()]).returncode == 1
    ok(release.postrender("plan", [configmap()], way))
    follow(release, way, [configmap()])
    assert release.get("configmap/settings")["data"] == {"a": "1"}


@pytest.mark.both_helms
def test_a_crd_that_moved_into_the_templates_is_blocked_until_helm_may_take_it_over(release):
    group = f"{release.namespace}.example.com"
    release.cluster.apply(crd(group, "Widget", {"type": "object"}))
    ok(release.upgrade([configmap()]))
    new = [configmap(), crd(group, "Widget")]
    (way,) = ways_in(blocked(release, new))
    assert way.startswith("--take-ownership")
    follow(release, way, new)


@pytest.mark.both_helms
def test_an_object_that_is_taken_over_is_compared_with_its_live_version(release, helm):
    ok(release.upgrade([configmap()]))
    release.cluster.apply(workload(namespace=release.namespace, replicas=0))
    new, flags = (
        [workload(labels={"app": "new"}, replicas=0)],
        ["--take-ownership", *["--force-conflicts"] * (helm == 4)],
    )
    notices = blocked(release, new, *flags)
    assert "spec.selector" in notices
    ok(run("sh", "-c", ways_in(notices)[0]))
    ok(release.upgrade(new, *flags))


@pytest.mark.parametrize("is_installed", [True, False], ids=["too old", "missing"])
def test_a_crd_in_the_crds_folder_is_blocked_with_the_command_that_updates_it(release, is_installed):
    def definition(most):
        return crd(group, "Widget", {"type": "object", "properties": {"size": {"type": "integer", "maximum": most}}})

    group = f"{release.namespace}.example.com"
    ok(release.upgrade([configmap()]))
    if is_installed:
        release.cluster.apply(definition(1))
    (release.chart / "crds").mkdir()
    (release.chart / "crds/widget.yaml").write_text(text_of([definition(9)]))
    (release.chart / "crds/zone.yaml").write_text(yaml.safe_dump(crd(group, "Zone"), sort_keys=False))
    new = [configmap(), obj(f"{group}/v1", "Widget", "w", spec={"size": 5})]
    (way,) = ways_in(blocked(release, new))
    ok(run("sh", "-c", way))
    eventually(lambda: release.postrender("plan", new).returncode == 0)
    ok(release.upgrade(new))


@pytest.mark.both_helms
def test_an_immutable_field_of_a_custom_resource_is_blocked_with_strategies_that_work(release):
    group = f"{release.namespace}.example.com"
    engine = {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    release.cluster.apply(crd(group, "Widget", {"type": "object", "properties": {"engine": engine}}))
    old, new = ([obj(f"{group}/v1", "Widget", "w", spec={"engine": name})] for name in ("first-engine", "next-engine"))
    ok(release.upgrade(old))
    notices = blocked(release, new)
    assert "spec.engine" in notices
    assert "-engine" not in notices
    hold, rename, recreate = ways_in(notices)
    assert (hold, rename) == ("--strategy=Widget/w=hold", "--strategy=Widget/w=rename")
    assert recreate == "--recreate --strategy=Widget/w=recreate"
    for way, engine in ((hold, "first-engine"), (rename, "next-engine")):
        follow(release, way, new)
        assert [each["spec"]["engine"] for each in release.get(f"widgets.{group}")] == [engine]


def test_hold_is_offered_and_accepted_only_where_the_server_takes_it(release):
    ok(release.upgrade([statefulset(replicas=0)]))
    larger = [statefulset([claim_template(size="2Gi")], replicas=0)]
    (way,) = (way for way in ways_in(blocked(release, larger)) if "hold" in way)
    follow(release, way, larger)
    pod = pod_spec(container(volumeMounts=[{"name": "logs", "mountPath": "/logs"}]))
    renamed = [statefulset([claim_template("logs")], replicas=0, pod=pod)]
    offered = ways_in(blocked(release, renamed))
    assert "cannot be held" in blocked(release, renamed, args=[way])
    assert [way.split()[0] for way in offered] == ["kubectl"]  # a recreate would refuse too
    ok(run("sh", "-c", offered[0]))
    ok(release.upgrade(renamed))


@pytest.mark.both_helms
def test_a_block_names_each_object_and_field_but_no_value(release):
    ok(release.upgrade([secret(), workload(replicas=0)]))
    pod = pod_spec(container(ports=[{"containerPort": 70707}], imagePullPolicy="Tulip-policy"))
    labelled = configmap()
    labelled["metadata"]["labels"] = {"note": 'Tulip: "seven" & [more]'}
    mistyped = service(sessionAffinityConfig="Tulip-affinity")
    new = [obj("v1", "Secret", "login", data={"password": "Tulip is no base64"}), labelled, mistyped]
    notices = blocked(release, [*new, workload(replicas=0, pod=pod)])
    assert '"Always", "IfNotPresent", "Never"' in notices
    for words in ("Secret/login", "Service/web", "metadata.labels", "containerPort", "must be between 1 and 65535"):
        assert words in notices
    assert [value for value in ("Tulip", "70707", "seven") if value in notices] == []


def test_skip_rehearsal_asks_only_about_the_tables_suspects(release, relay):
    ok(release.upgrade([binding(), service()]))
    result = release.upgrade([binding("edit"), service(type="Wrong")], args=["--skip=rehearsal"], env=relay.env)
    assert (result.returncode, release.revisions()) == (1, 2)
    assert "renamed to access-" in result.stderr
    assert [request for request in relay.from_postrender if "/services" in request.path] == []


def test_ignore_leaves_a_refused_object_to_helm(release):
    ok(release.upgrade([service(clusterIP="None")]))
    ok(release.postrender("plan", [service(type="NodePort")], "--strategy=Service/*=ignore"))


@pytest.mark.parametrize(("make", "plural"), [(configmap, "configmaps"), (service, "services")])
def test_objects_are_rehearsed_several_at_a_time(release, relay, make, plural):
    chart, together = [make(f"part-{number}") for number in range(4)], threading.Barrier(4, timeout=60)

    def wait_for_the_others(request, forward):
        if request.from_postrender and f"/{plural}/" in request.path:
            with suppress(threading.BrokenBarrierError):
                together.wait()
        return forward()

    ok(release.upgrade(chart))
    relay.hook = wait_for_the_others
    ok(release.upgrade(chart, env=relay.env))
    assert len([request for request in relay.from_postrender if f"/{plural}/" in request.path]) >= 4
    assert not together.broken


def test_the_plan_says_that_the_release_is_pending(release, relay):
    plans = []

    def plan_meanwhile(request, forward):
        if request.is_write and "/configmaps" in request.path:
            plans.append(ok(release.postrender("plan", [configmap()], "-ojson")).stdout)
        return forward()

    ok(release.upgrade([configmap()]))
    relay.hook = plan_meanwhile
    ok(release.upgrade([configmap(data={"a": "2"})], plain=True, env=relay.env))
    assert any(
        "revision 2 has been pending-upgrade" in finding["message"] for finding in json.loads(plans[0])["findings"]
    )


def test_force_is_rehearsed_on_an_object_that_keeps_changing(release, relay, helm):
    changes = iter("123")

    def change_it_first(request, forward):
        if request.is_dry_run and request.method == "PUT" and (value := next(changes, None)):
            release.patch("service/web", {"metadata": {"annotations": {"busy": value}}})
        return forward()

    ok(release.upgrade([service()], *(["--server-side=false"] if helm == 4 else [])))
    relay.hook = change_it_first
    invalid = service(ports=[{"port": 70000}])
    result = release.upgrade([invalid], "--force-replace" if helm == 4 else "--force", env=relay.env)
    assert ("block: Service/web" in result.stderr, release.revisions()) == (True, 1)
