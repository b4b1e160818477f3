"""What gets a list in which a key repeats past Helm's patch."""

import pytest

from postrender.helm.three_way import Pair
from postrender.upgrade.repeated_keys import lists_that_a_patch_breaks, lists_that_an_apply_refuses


def env(text):
    return {"env": [dict(zip(("name", "value"), word.split("="), strict=True)) for word in text.split()]}


def ports(*protocols):
    return {"spec": {"ports": [{"name": each.lower(), "port": 53, "protocol": each} for each in protocols]}}


def aliases(*names):
    return {"hostAliases": [{"ip": "10.0.0.1", "hostnames": each.split()} for each in names]}


def corrections(live, old, new):
    return [(each.new, each.live) for each in lists_that_a_patch_breaks(Pair(live, old, new))]


# Each case is the deployed variables, the chart's, and those that the manifest and the live object need.
VARIABLES = {
    "a duplicate is added": ("A=1 B=1", "A=1 B=1 A=2", "B=1 A=2", None),
    "a duplicate is removed": ("A=1 B=1 A=2", "A=1 B=1", "A=1 A=1 B=1", "B=1 A=2"),
    "the duplicate without effect is removed": ("A=1 B=1 A=2", "B=1 A=2", "B=1 A=2 A=2", None),
    "the last duplicate changes": ("A=1 A=2", "A=1 A=3", "A=3 A=3", "A=2"),
    "duplicates change places": ("A=1 A=2", "A=2 A=1", "A=1 A=1", "A=2"),
    "a variable that reads its earlier value stays": ("A=1", "A=1 A=$(A):2", None, "A=1 A=$(A):2"),
}


@pytest.mark.parametrize(("deployed", "chart", "edit", "live"), VARIABLES.values(), ids=VARIABLES)
def test_the_last_variable_of_a_name_wins(deployed, chart, edit, live):
    expected = tuple(text and env(text)["env"] for text in (edit, live))
    assert corrections(env(deployed), env(deployed), env(chart)) == [expected]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (env("A=1 B=1 A=2"), env("A=1 B=1 A=2")),
        (env("A=1 B=1 A=2"), env("A=1 B=2 A=2 C=1")),
        (env("A=1 A=2"), env("A=3 A=2")),
        (env("A=1 B=1 A=2"), env("B=1")),
        (env("A=1"), env("A=1 A=1")),
        (ports("TCP", "UDP"), ports("TCP", "UDP")),
    ],
)
def test_a_list_that_helm_gets_right_is_left_alone(old, new):
    assert corrections(old, old, new) == []


def test_a_second_protocol_needs_a_patch_of_the_live_object():
    both = ports("TCP", "UDP")
    assert corrections(ports("TCP"), ports("TCP"), both) == [(None, both["spec"]["ports"])]


def test_nothing_helps_a_port_that_loses_a_protocol():
    assert corrections(ports("TCP", "UDP"), ports("TCP", "UDP"), ports("TCP")) == [(None, None)]


def test_the_host_names_of_one_address_add_up():
    assert corrections(aliases("a"), aliases("a"), aliases("a", "b")) == [(aliases("a b")["hostAliases"], None)]


def test_server_side_apply_gets_each_variable_once_and_both_protocols():
    assert [each.new for each in lists_that_an_apply_refuses(env("A=1 B=1 A=2"))] == [env("B=1 A=2")["env"]]
    assert list(lists_that_an_apply_refuses(ports("TCP", "UDP"))) == []
