"""The object that results when Helm patches a live object from the client."""

from copy import deepcopy

import pytest

from postrender.helm.three_way import patched


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def containers(*items):
    return {"containers": list(items)}


def service_ports(*items):
    return {"spec": {"ports": list(items)}}


ROLLING = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}
DNS = service_ports({"port": 53, "protocol": "TCP"}, {"port": 53, "protocol": "UDP"})

# Each case is the live object, the old manifest, the new manifest and the result.
MAPS = {
    "a changed field": ({"a": 1}, {"a": 1}, {"a": 2}, {"a": 2}),
    "a new field": ({}, {}, {"a": 1}, {"a": 1}),
    "a dropped field is removed": ({"a": 1, "b": 1}, {"a": 1, "b": 1}, {"a": 1}, {"a": 1}),
    "a dropped field is removed even if it was edited": ({"a": 5}, {"a": 1}, {}, {}),
    "a field that only the live object has stays": ({"a": 1, "b": 1}, {"a": 1}, {"a": 2}, {"a": 2, "b": 1}),
    "null removes a field": ({"a": 1}, {}, {"a": None}, {}),
    "null for an absent field": ({}, {}, {"a": None}, {}),
    "false, zero and empty text are values": ({}, {}, {"a": False, "b": 0, "c": ""}, {"a": False, "b": 0, "c": ""}),
    "nested maps merge": ({"m": {"a": 1, "b": 1}}, {"m": {"a": 1}}, {"m": {"c": 1}}, {"m": {"b": 1, "c": 1}}),
    "an empty map keeps the live keys": ({"m": {"a": 1}}, {}, {"m": {}}, {"m": {"a": 1}}),
    "a map that was null": ({"m": {"a": 1}}, {"m": None}, {"m": {"b": 1}}, {"m": {"a": 1, "b": 1}}),
    "a map in place of text": ({"m": "a"}, {"m": "a"}, {"m": {"b": 1}}, {"m": {"b": 1}}),
    "a list with no merge key is replaced": ({"args": ["a", "b"]}, {"args": ["a"]}, {"args": ["c"]}, {"args": ["c"]}),
}
STRATEGIC = {
    "a field that was edited is put back": ({"a": 5}, {"a": 1}, {"a": 1}, {"a": 1}),
    "a changed item": (env(A="1", B="1"), env(A="1", B="1"), env(A="2", B="1"), env(A="2", B="1")),
    "a dropped item is removed": (env(A="1", B="1"), env(A="1", B="1"), env(B="1"), env(B="1")),
    "an injected item keeps its place": (env(X="1", A="1"), env(A="1"), env(A="2"), env(X="1", A="2")),
    "the new order wins": (env(A="1", B="1"), env(A="1", B="1"), env(B="1", A="1"), env(B="1", A="1")),
    "a list that the old manifest lacks": (env(X="1"), {}, env(A="1"), env(X="1", A="1")),
    "an item keeps the server's defaults": (
        containers({"name": "a", "image": "1", "imagePullPolicy": "Always"}),
        containers({"name": "a", "image": "1"}),
        containers({"name": "a", "image": "2"}),
        containers({"name": "a", "image": "2", "imagePullPolicy": "Always"}),
    ),
    "a container's ports merge by containerPort": (
        containers({"name": "a", "ports": [{"containerPort": 80, "protocol": "TCP"}]}),
        containers({"name": "a", "ports": [{"containerPort": 80}]}),
        containers({"name": "a", "ports": [{"containerPort": 80, "name": "web"}]}),
        containers({"name": "a", "ports": [{"containerPort": 80, "name": "web", "protocol": "TCP"}]}),
    ),
    "a Service's port keeps its node port": (
        service_ports({"port": 80, "nodePort": 30080}),
        service_ports({"port": 80}),
        service_ports({"port": 80, "name": "web"}),
        service_ports({"port": 80, "name": "web", "nodePort": 30080}),
    ),
    "a port with a new number is a new item": (
        service_ports({"port": 80, "nodePort": 30080}),
        service_ports({"port": 80}),
        service_ports({"port": 81}),
        service_ports({"port": 81}),
    ),
    "one port for two protocols": (DNS, DNS, DNS, DNS),
    "a second protocol changes the first port": (
        service_ports({"port": 53, "protocol": "UDP"}),
        service_ports({"port": 53, "protocol": "UDP"}),
        DNS,
        service_ports({"port": 53, "protocol": "TCP"}),
    ),
    "a dropped protocol deletes both ports": (DNS, DNS, service_ports({"port": 53}), service_ports()),
    "a changed strategy loses the old one's defaults": (
        {"strategy": ROLLING},
        {},
        {"strategy": {"type": "Recreate"}},
        {"strategy": {"type": "Recreate"}},
    ),
    "an unchanged strategy keeps its defaults": (
        {"strategy": ROLLING},
        {"strategy": {"type": "RollingUpdate"}},
        {"strategy": {"type": "RollingUpdate"}},
        {"strategy": ROLLING},
    ),
    "a volume loses its default source": (
        {"volumes": [{"name": "v", "emptyDir": {}}]},
        {"volumes": [{"name": "v"}]},
        {"volumes": [{"name": "v", "secret": {"secretName": "s"}}]},
        {"volumes": [{"name": "v", "secret": {"secretName": "s"}}]},
    ),
}
JSON_MERGE = {
    "every list is replaced": (env(X="1", A="1"), env(A="1"), env(A="2"), env(A="2")),
    "a map named strategy merges like any other": (
        {"strategy": ROLLING},
        {},
        {"strategy": {"type": "Recreate"}},
        {"strategy": ROLLING | {"type": "Recreate"}},
    ),
}


def cases(table):
    return pytest.mark.parametrize(("live", "old", "new", "expected"), table.values(), ids=table)


@cases(MAPS | STRATEGIC)
def test_a_built_in_kind_gets_a_strategic_merge_patch(live, old, new, expected):
    assert patched(live, old, new, is_strategic=True) == expected


@cases(MAPS | JSON_MERGE)
def test_a_custom_resource_gets_a_json_merge_patch(live, old, new, expected):
    assert patched(live, old, new, is_strategic=False) == expected


def test_the_three_objects_are_left_unchanged():
    for live, old, new, _ in (MAPS | STRATEGIC).values():
        before = deepcopy((live, old, new))
        patched(live, old, new, is_strategic=True)
        assert (live, old, new) == before
