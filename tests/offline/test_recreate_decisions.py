"""The decisions of a recreate that need no cluster."""

import pytest
from support.objects import claim_template, obj, service, statefulset

from postrender.manifest.pods import selects
from postrender.manifest.resource import Resource
from postrender.recreate.new_object import chart_form
from postrender.recreate.relabel import narrowed, widened
from postrender.recreate.statefulset_pods import StalePods


def stale_pods(states, **changes):
    """A letter for each ordinal: Ready, Unready, or - for a missing pod. In lower case, it has an older revision."""
    pods = []
    for number, state in enumerate(states):
        volumes = [{"persistentVolumeClaim": {"claimName": f"data-db-{number}"}}]
        status = {"conditions": [{"type": "Ready", "status": str(state in "Rr")}]}
        pod = obj("v1", "Pod", f"db-{number}", spec={"subdomain": "db", "volumes": volumes}, status=status)
        pod["metadata"]["labels"] = {"controller-revision-hash": "new" if state.isupper() else "old"}
        if state != "-":
            pods.append(Resource(pod))
    new = Resource(statefulset(replicas=len(states), **changes) | {"status": {"updateRevision": "new"}})
    return StalePods.of(pods, new, new)


NAME, CLAIM = {"serviceName": "peers"}, {"claims": [claim_template(), claim_template("logs")]}


@pytest.mark.parametrize(
    ("states", "change", "order", "failing", "down_for_good"),
    [
        ("RRR", NAME, "012", False, []),
        ("RRU", NAME, "201", False, []),
        ("rrU", NAME, "201", True, []),
        ("URR", CLAIM, "012", False, []),
        ("RRU", CLAIM, "012", False, ["db-2"]),
        ("R-R", CLAIM, "02", False, ["db-1"]),
        ("UUU", CLAIM, "012", True, []),
        ("uRR", {}, "", False, []),
    ],
)
def test_the_order_of_pods_and_what_stands_in_their_way(states, change, order, failing, down_for_good):
    stale = stale_pods(states, **change)
    assert "".join(pod.name[-1] for pod in stale.to_replace(helm_rolls=False)) == order
    assert (bool(stale.failing), stale.down_for_good) == (failing, down_for_good)


@pytest.mark.parametrize(
    "selector",
    [
        {"matchLabels": {"app": "db", "zone": "a"}},
        {"matchLabels": {"zone": "a"}, "matchExpressions": [{"key": "app", "operator": "In", "values": ["db", "x"]}]},
    ],
)
def test_a_selector_takes_the_new_value_and_nothing_else(selector):
    changes = {"app": "new", "tier": "back"}
    wide = widened(selector, changes)
    assert [selects(wide, {"app": app, "zone": "a"}) for app in ("db", "new", "third")] == [True, True, False]
    assert not selects(wide, {"app": "new", "zone": "b"})
    assert selects(narrowed(selector, changes), {"app": "new", "zone": "a"})


PORT = {"port": 80, "protocol": "TCP"}
LIVE = {"type": "NodePort", "clusterIP": "10.0.0.1", "ipFamilies": ["IPv4"], "ports": [PORT | {"nodePort": 30001}]}


@pytest.mark.parametrize(
    ("chart", "address", "node_port"),
    [
        ({"type": "LoadBalancer"}, "10.0.0.1", 30001),
        ({}, "10.0.0.1", None),
        ({"clusterIP": "None"}, "None", None),
        ({"type": "NodePort", "clusterIP": "10.0.0.2"}, "10.0.0.2", 30001),
        ({"type": "NodePort", "ipFamilies": ["IPv6"]}, None, 30001),
        ({"type": "ExternalName"}, None, None),
    ],
)
def test_a_service_keeps_its_address_and_node_port_where_its_new_form_allows(chart, address, node_port):
    spec = chart_form(Resource(service(**LIVE)), service(**chart), [], lambda form: True).data["spec"]
    assert (spec.get("clusterIP"), spec["ports"][0].get("nodePort")) == (address, node_port)


def test_only_what_others_have_set_and_the_chart_does_not_is_carried_over():
    live = obj("v1", "Service", "web", {"helms": "1", "theirs": "2", "both": "3"})
    live["metadata"]["managedFields"] = [
        {"manager": manager, "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{key}": {} for key in keys}}}}
        for manager, keys in {"helm": ["helms"], "kubectl": ["theirs", "both"]}.items()
    ]
    form = chart_form(Resource(live), obj("v1", "Service", "web", {"both": "4"}), [], lambda form: True)
    assert form.data["metadata"]["annotations"] == {"theirs": "2", "both": "4"}
    assert [each["fieldsV1"] for each in form.other_managers] == [{"f:metadata": {"f:annotations": {"f:theirs": {}}}}]
