"""The config's `immutable` rules for a custom kind."""

import re

import pytest
from support.commands import findings, load, ok, postrender, rendered
from support.objects import obj


def database(**spec):
    return [obj("example.com/v1", "Database", "db", spec=spec)]


def rule(**settings):
    return {"immutable": [{"group": "example.com", "kind": "Database", **settings}]}


@pytest.mark.parametrize("new", [{"size": 2}, {"zones": None}, {"zones": []}], ids=["dropped", "null", "empty"])
def test_holding_an_item_of_a_list_that_is_gone_brings_back_a_list(new):
    config = rule(fields=["/spec/zones/0"], strategy="hold")
    (held,) = rendered(database(**new), previous=database(zones=["a"]), config=config)
    assert held["spec"] == new | {"zones": ["a"]}


def test_a_star_in_a_field_stands_for_any_item():
    def pools(second, size=1):
        return database(pools=[{"class": "hdd", "size": size}, {"class": second}])

    options = {"previous": pools("hdd"), "config": rule(fields=["/spec/pools/*/class"], strategy="rename")}
    (rename,) = (each for each in findings(pools("ssd"), **options) if each["type"] == "rename")
    assert [(change["old"], change["new"]) for change in rename["changes"]] == [("hdd", "ssd")]
    assert load(ok(postrender(pools("hdd", size=2), **options)).stdout) == pools("hdd", size=2)
    options["config"] = rule(fields=["/spec/pools/*/class"], strategy="hold")
    assert rendered(pools("ssd", size=2), **options)[0]["spec"] == pools("hdd", size=2)[0]["spec"]


def test_a_kind_that_is_never_held_says_so_and_is_not_offered_hold():
    config = rule(fields=["/spec/engine"], never=["hold"], reason="its operator would fight back")
    options = {"previous": database(engine="a"), "config": config}
    asked = postrender(database(engine="b"), "--strategy=Database/db=hold", **options)
    assert "never held: its operator would fight back" in asked.stderr
    for result in (asked, postrender(database(engine="b"), **options)):
        assert (result.returncode, result.stdout) == (1, "")
        assert re.findall(r"--strategy=Database/db=(\w+)", result.stderr) == ["recreate", "ignore"]
