"""A chart's CRDs, in crds/ and among its templates."""

import json
from pathlib import Path

import pytest
from support.commands import eventually, ok, text_of
from support.objects import configmap, crd, obj

WEBHOOK = {"clientConfig": {"url": "https://127.0.0.1:1/convert"}, "conversionReviewVersions": ["v1"]}


@pytest.fixture
def group(release):
    return f"{release.namespace}.example.test"


def limits(group, *fields, **spec):
    definition = crd(group, "Limit", {"type": "object", "properties": {field: {"type": "string"} for field in fields}})
    definition["spec"] |= spec
    return definition


def write_crds(*definitions):
    Path("chart/crds").mkdir(parents=True, exist_ok=True)
    Path("chart/crds/all.yaml").write_text("---\n# Source: other/templates/crds.yaml\n" + text_of(list(definitions)))


@pytest.mark.both_helms
def test_crds_that_differ_are_named_and_end_as_the_chart_says(release, group):
    chart = text_of([configmap()]) + '{{ if not (lookup "v1" "Namespace" "" "default") }}{{ fail "offline" }}{{ end }}'
    write_crds(limits(group, "a", conversion={"strategy": "Webhook", "webhook": WEBHOOK}))
    assert "crds/" not in ok(release.drive("upgrade", chart, "--install")).stderr
    write_crds(limits(group, "a", "b"), crd(group, "Rule"))
    said = ok(release.drive("upgrade", chart)).stderr
    assert f"limits.{group}: changed" in said and f"rules.{group}: new" in said and "> --upgrade-crds" in said
    ok(release.drive("upgrade", chart, "--upgrade-crds"))
    assert release.get(f"crd/limits.{group}")["spec"]["conversion"] == {"strategy": "None"}
    assert json.loads(ok(release.drive("plan", chart, "--output=json")).stdout)["crds"] == []


def test_a_blocked_install_says_that_helm_has_created_the_crds(release, group):
    write_crds(limits(group, "a"))
    result = release.drive("upgrade", [configmap()], "--install", "--strategy=Job/none=rename", "--fail-on=warning")
    assert (result.returncode, "the CRDs stay applied" in result.stderr) == (1, True), result.stderr


def test_no_crd_is_applied_if_helm_could_not_read_its_release_afterwards(release, group):
    write_crds(limits(group, "a"))
    ok(release.upgrade([obj(f"{group}/v1", "Limit", "main")]))
    (old,) = limits(group, "a")["spec"]["versions"]
    versions = [old | {"served": False, "storage": False}, old | {"name": "v2"}]
    write_crds(crd(group, "First"), limits(group, versions=versions))
    result = release.drive("upgrade", [obj(f"{group}/v2", "Limit", "main")], "--upgrade-crds")
    assert result.returncode == 1 and f"it stops serving {group}/v1" in result.stderr
    assert release.kubectl("get", f"crd/firsts.{group}").returncode


def test_a_crd_among_the_templates_may_drop_only_what_nobody_has_stored(release, group):
    def own(**spec):
        return obj(f"{group}/v1", "Limit", "own", spec=spec)

    ok(release.upgrade([limits(group, "a", "b", "c")]))
    theirs = text_of([obj(f"{group}/v1", "Limit", "theirs", spec={"a": "1"})])
    eventually(lambda: release.kubectl("create", "-f", "-", stdin=theirs).returncode == 0)
    ok(release.upgrade([limits(group, "a", "b", "c"), own(b="2")]))
    result = release.upgrade([limits(group, "b"), own(b="2")])
    assert result.returncode and "spec.a, as in Limit/theirs" in result.stderr
    ok(release.upgrade([limits(group, "a", "c"), own(c="3")]))
