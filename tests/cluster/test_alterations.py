"""Upgrades that the server accepts, or refuses for the live object's sake, and that must end as the chart says."""

import json
from itertools import product

import pytest
from support.commands import eventually, ok, run, text_of
from support.objects import claim, configmap, container, crd, obj, pod_spec, service, workload
from support.storage import bind, storage_class
from support.ways import blocked, follow, lost_fields, ways_in

from postrender.helm.three_way import MergedList


def client_side(helm):
    return ["--server-side=false"] if helm == 4 else []


def variables(text):
    return [dict(zip(("name", "value"), word.split("="), strict=True)) for word in text.split()]


def app(name="web", volumes=None, **fields):
    return workload(name=name, replicas=0, pod=pod_spec(container(**fields), volumes=volumes or []))


def live_container(release):
    return release.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]


def in_effect(release):
    return {each["name"]: each["value"] for each in live_container(release)["env"]}


def dns(*protocols):
    return [service(ports=[{"name": each.lower(), "port": 53, "protocol": each} for each in protocols])]


def widget_crd(release, *fields):
    properties = {name: {"type": "integer"} for name in fields}
    return crd(f"{release.namespace}.example.com", "Widget", {"type": "object", "properties": properties})


def widget(release, **spec):
    return obj(f"{release.namespace}.example.com/v1", "Widget", "w", spec=spec)


def put_in_crds_folder(release, definition):
    (release.chart / "crds").mkdir(exist_ok=True)
    (release.chart / "crds/widget.yaml").write_text(text_of([definition]))


@pytest.mark.long
def test_the_model_of_a_patch_agrees_with_helm(release, helm):
    texts = ["A=1 B=1", "A=2 B=2", "A=1 B=1 A=2", "A=2 B=2 A=1", "A=1 A=3 B=1", "B=1 A=3 A=2 A=1", "B=1"]
    cases = {f"case-{number}": pair for number, pair in enumerate(product(map(variables, texts), repeat=2))}
    ok(release.upgrade([app(name, env=old) for name, (old, _) in cases.items()], *client_side(helm), plain=True))
    errors = release.upgrade([app(name, env=new) for name, (_, new) in cases.items()], plain=True).stderr
    for live in release.get("deployments"):
        old, new = cases[live["metadata"]["name"]]
        merged = MergedList("env", "name", old, old, new)
        assert merged.breaks_the_patch == (f'"{live["metadata"]["name"]}"' in errors), (old, new)
        found = live["spec"]["template"]["spec"]["containers"][0]["env"]
        assert found == (old if merged.breaks_the_patch else merged.by_helm()), (old, new)


@pytest.mark.both_helms
def test_a_variable_that_gains_a_duplicate_gets_the_last_value(release):
    ok(release.upgrade([app(env=variables("A=1 B=1"))]))
    for said in ("more than one item has the name A", "still held"):
        assert said in ok(release.upgrade([app(env=variables("A=1 B=1 A=2"))])).stderr
        assert in_effect(release) == {"A": "2", "B": "1"}


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_a_conversion_to_server_side_apply_gets_each_variable_once_and_both_protocols(release):
    web = app(env=variables("A=1 B=1 A=2"))
    ok(release.upgrade([web, *dns("TCP")], "--server-side=false"))
    ok(release.upgrade([web, *dns("TCP", "UDP")], "--server-side=true"))
    assert live_container(release)["env"] == variables("B=1 A=2")
    assert lost_fields(release) == []


def test_a_variable_that_loses_a_duplicate_is_not_lost(release, helm):
    ok(release.upgrade([app(env=variables("A=1 B=1 A=2"))], *client_side(helm), plain=True))
    ok(release.upgrade([app(env=variables("B=1 A=2"))]))
    assert in_effect(release) == {"A": "2", "B": "1"}
    new = [app(env=variables("A=1 B=1"))]
    follow(release, ways_in(blocked(release, new))[0], new)
    assert live_container(release)["env"] == variables("A=1 B=1")
    ok(release.upgrade([app(env=variables("A=3 B=1"))]))
    assert live_container(release)["env"] == variables("A=3 B=1")


def test_a_second_protocol_for_a_port_is_blocked_until_the_live_object_is_patched(release, helm):
    ok(release.upgrade(dns("TCP"), *client_side(helm)))
    notices = blocked(release, dns("TCP", "UDP"))
    assert "spec.ports: more than one item has the port 53" in notices
    assert ways_in(notices) == ["--recreate", "--force-replace" if helm == 4 else "--force"]
    follow(release, "--recreate", dns("TCP", "UDP"))
    assert [port["protocol"] for port in release.get("service/web")["spec"]["ports"]] == ["TCP", "UDP"]
    assert ok(release.upgrade(dns("TCP", "UDP"))).stderr == ""
    (way,) = ways_in(blocked(release, dns("UDP")))
    follow(release, way, dns("UDP"))
    assert [port["protocol"] for port in release.get("service/web")["spec"]["ports"]] == ["UDP"]


@pytest.mark.both_helms
def test_fields_that_were_set_by_hand_give_way_to_the_charts(release, helm):
    ok(release.upgrade([configmap(), app()]))
    by_hand = container(env=variables("MODE=manual"), livenessProbe={"exec": {"command": ["true"]}})
    pod = pod_spec(by_hand, volumes=[{"name": "files", "emptyDir": {}}])
    ok(release.kubectl("patch", "deployment/web", "-p", json.dumps({"spec": {"template": {"spec": pod}}})))
    mode = {"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}
    volumes = [{"name": "files", "configMap": {"name": "settings"}}]
    new = [configmap(), app(env=[mode], livenessProbe={"tcpSocket": {"port": 80}}, volumes=volumes)]
    if helm == 3:
        assert "env[0].value" in ok(release.upgrade(new)).stderr
    else:
        assert "server-side" not in blocked(release, new, "--force-conflicts")
        notices = blocked(release, new)
        assert "the chart is valid, but the live object" in notices
        assert "manual" not in notices
        assert ways_in(notices) == ["--recreate", "--server-side=false"]
        follow(release, "--recreate", new)
    assert live_container(release)["env"] == [mode]
    assert lost_fields(release) == []
    assert ok(release.upgrade(new)).stderr == ""


@pytest.mark.both_helms
def test_a_field_that_an_old_crd_would_drop_is_blocked_until_the_crd_is_applied(release):
    release.cluster.apply(widget_crd(release, "size"))
    ok(release.upgrade([widget(release, size=1)]))
    put_in_crds_folder(release, widget_crd(release, "size", "most"))
    new = [widget(release, size=1, most=3)]
    notices = blocked(release, new)
    assert f"the CRD widgets.{release.namespace}.example.com" in notices
    assert "spec.most" in notices
    (way,) = ways_in(notices)
    ok(run("sh", "-c", way.replace("CHART", str(release.chart))))
    eventually(lambda: release.upgrade(new).returncode == 0)
    assert lost_fields(release) == []


def test_a_field_that_was_dropped_earlier_is_brought_once_the_crd_has_it(release, helm):
    release.cluster.apply(widget_crd(release, "size"))
    chart = [widget(release, size=1, most=3)]
    ok(release.upgrade(chart, *client_side(helm), plain=True))
    assert "warning: Widget/w: the server drops fields" in ok(release.upgrade(chart)).stderr
    release.cluster.apply(widget_crd(release, "size", "most"))
    eventually(lambda: release.postrender("plan", chart).returncode)
    follow(release, ways_in(blocked(release, chart))[0], chart)
    assert lost_fields(release) == []


def test_a_value_that_an_operator_has_changed_is_no_loss(release, helm):
    release.cluster.apply(widget_crd(release, "size", "most"))
    ok(release.upgrade([widget(release, size=1)], *client_side(helm)))
    release.patch(f"widgets.{release.namespace}.example.com/w", {"spec": {"size": 5}})
    assert ok(release.upgrade([widget(release, size=1, most=3)])).stderr == ""


@pytest.mark.both_helms
def test_a_custom_resource_that_is_taken_over_gets_the_charts_values(release, helm):
    """Helm's client-side patch for such an object holds none of them."""
    release.cluster.apply(widget_crd(release, "size"))
    ok(release.upgrade([configmap()], *client_side(helm)))
    theirs = widget(release, size=1)
    theirs["metadata"]["namespace"] = release.namespace
    release.cluster.apply(theirs)
    new = [widget(release, size=2)]
    way = ways_in(blocked(release, new))[0]
    assert sorted(way.split()) == ["--recreate", "--take-ownership"]
    follow(release, way, new)
    assert lost_fields(release) == []


def versioned_crd(release, stored, *others):
    definition = widget_crd(release, "size")
    (template,) = definition["spec"]["versions"]
    names = sorted([stored, *others])
    definition["spec"]["versions"] = [template | {"name": name, "storage": name == stored} for name in names]
    return definition


@pytest.mark.both_helms
def test_a_crd_that_drops_a_stored_version_is_blocked_with_the_commands_that_retire_it(release):
    ok(release.upgrade([versioned_crd(release, "v1beta1", "v1")]))
    eventually(lambda: release.kubectl("create", "-f-", stdin=text_of([widget(release, size=1)])).returncode == 0)
    ok(release.upgrade([versioned_crd(release, "v1", "v1beta1")]))
    new = [versioned_crd(release, "v1")]
    notices = blocked(release, new)
    assert "drops the version v1beta1" in notices
    (way,) = ways_in(notices)
    ok(run("sh", "-c", way))
    ok(release.upgrade(new))
    assert release.get(f"widgets.{release.namespace}.example.com/w")["spec"] == {"size": 1}


@pytest.mark.both_helms
def test_no_flag_is_offered_to_take_over_a_crd_that_the_server_would_refuse(release):
    release.cluster.apply(versioned_crd(release, "v1alpha1"))
    ok(release.upgrade([configmap()]))
    new = [configmap(), versioned_crd(release, "v1")]
    notices = blocked(release, new)
    assert ways_in(notices) == []
    assert "first upgrade to a version of the chart that still has v1alpha1" in notices


def test_force_leaves_a_bound_claim_its_volume(release, helm):
    chart = [claim(storageClassName=release.namespace)]
    release.cluster.apply(storage_class(release.namespace))
    ok(release.upgrade(chart, *client_side(helm)))
    bind(release, "data")
    force = "--force-replace" if helm == 4 else "--force"
    for flags, said in (([force], "keeps the one that it has"), ([], "still held")):
        assert said in ok(release.upgrade(chart, *flags)).stderr
        assert release.get("pvc/data")["spec"]["volumeName"] == f"{release.namespace}-data"


def test_a_port_that_helm_would_free_too_late_is_blocked_with_its_holder(release, helm):
    def on_port(name):
        return [service(name, type="NodePort", ports=[{"port": 80, "nodePort": 30040 + helm}])]

    ok(release.upgrade(on_port("edge")))
    notices = blocked(release, on_port("gateway"))
    assert "The chart drops Service/edge" in notices
    (way,) = ways_in(notices)
    ok(run("sh", "-c", way))
    ok(release.upgrade(on_port("gateway")))
    ok(release.kubectl("delete", "service/gateway"))


def test_a_quota_that_helm_would_free_too_late_is_blocked_with_its_holder(release):
    quota = obj("v1", "ResourceQuota", "limits", spec={"hard": {"services": "1"}})
    ok(release.upgrade([quota]))
    eventually(lambda: release.get("quota/limits")["status"].get("used"))
    ok(release.upgrade([quota, service("edge")]))
    notices = blocked(release, [quota, service("gateway")])
    assert "a quota is full. The chart drops Service/edge" in notices
