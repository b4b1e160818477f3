"""`postrender upgrade`, `rollback` and `plan RELEASE CHART`."""

import json
import re
from pathlib import Path

import pytest
from support.commands import POSTRENDER, ok, on_terminal, run, text_of, write_program
from support.objects import configmap, crd, hook, job, never_ready, obj, statefulset, workload

OLD = [statefulset(replicas=0, labels={"app": "old"})]
NEW = [statefulset(replicas=0, labels={"app": "new"})]


def selected(release):
    return release.get("statefulset/db")["spec"]["selector"]["matchLabels"]["app"]


@pytest.mark.both_helms
def test_a_recreate_needs_consent_and_names_the_way_back(release):
    ok(release.drive("upgrade", OLD, "--install"))
    for command in ("plan", "upgrade"):
        result = release.drive(command, NEW, "--atomic")
        assert result.returncode == 1 and "--recreate" in result.stdout + result.stderr
        assert "post render" not in result.stderr
    ok(release.drive("plan", NEW, "--atomic", "--recreate"))
    ok(release.drive("upgrade", NEW, "--recreate", "--dry-run"))
    command = (POSTRENDER, "upgrade", "rel", "chart", "-n", release.namespace)
    code, screen = on_terminal(*command, typed="n\n")
    assert code == 1 and "StatefulSet/db" in screen and "[y/N]" in screen
    assert selected(release) == "old" and release.revisions() == 1

    code, screen = on_terminal(*command, typed="y\n")
    assert (code, selected(release)) == (0, "new")
    way_back = re.search("The way back is: (.*)", screen)[1]
    assert "pass --yes" in run("sh", "-c", way_back).stderr
    assert "unknown flag" in run("sh", "-c", f"{way_back} --yes --absent").stderr
    ok(run("sh", "-c", f"{way_back} --yes --dry-run"))
    assert selected(release) == "new"
    ok(run("sh", "-c", f"{way_back} --yes"))
    assert selected(release) == "old"


def test_a_rollback_skips_the_revisions_that_failed(release):
    ok(release.drive("upgrade", [configmap()], "--install"))
    assert "no good revision" in release.drive("rollback", None).stderr
    for value in "23":
        chart = [configmap(data={"a": value}), job(pod=never_ready(), annotations=hook("post-upgrade"))]
        assert release.drive("upgrade", chart, "--timeout=1s").returncode == 1
    assert "goes back to revision 1" in ok(release.drive("rollback", None)).stdout
    assert release.get("configmap/settings")["data"] == {"a": "1"}


def test_a_stuck_rollout_fails_and_helms_json_stays_whole(release):
    result = release.drive("upgrade", [workload(pod=never_ready())], "--install", "--timeout=1", "-o", "json")
    assert result.returncode == 1 and "Deployment/web" in result.stderr
    assert json.loads(result.stdout)["name"] == "rel"


def test_a_wrapper_that_picks_the_cluster_is_followed(release):
    ok(release.drive("upgrade", OLD, "--install"))
    write_program("wrapper", f'shift; KUBECONFIG={release.cluster.kubeconfig} helm "$@"')
    ok(release.drive("upgrade", NEW, "--helm=./wrapper secrets", "--yes", env={"KUBECONFIG": "absent"}))
    assert selected(release) == "new"


@pytest.mark.both_helms
def test_crds_are_upgraded_unless_stored_data_would_go(release):
    group = f"{release.namespace}.example.test"

    def definition(kind, *fields):
        return crd(group, kind, {"type": "object", "properties": {field: {"type": "string"} for field in fields}})

    def upgrade(fields, *flags, command="upgrade", **spec):
        Path("chart/crds/all.yaml").write_text(text_of([definition("Limit", *fields), definition("Rule")]))
        chart = [obj(f"{group}/v1", "Limit", "main", spec=spec), obj(f"{group}/v1", "Rule", "main")]
        return release.drive(command, chart, "--upgrade-crds", "-f", "-", *flags, stdin="extra: {enabled: false}")

    def fields():
        (version,) = release.get(f"crd/limits.{group}")["spec"]["versions"]
        return "".join(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])

    Path("chart/crds").mkdir()
    Path("chart/crds/all.yaml").write_text(text_of([definition("Limit", "a", "b")]))
    ok(release.drive("upgrade", [obj(f"{group}/v1", "Limit", "main", spec={"a": "1"})], "--install"))
    ok(upgrade("ac", command="plan", a="1", c="3"))
    assert fields() == "ab"
    ok(upgrade("ac", a="1", c="3"))
    assert release.get(f"limits.{group}/main")["spec"] == {"a": "1", "c": "3"}
    result = upgrade("a", a="1")
    assert result.returncode == 1 and "spec.c, as in Limit/main" in result.stderr
    assert (fields(), release.revisions()) == ("ac", 2)
    result = upgrade("a", "--output=json", command="plan", a="1")
    blocked = [each["object"]["name"] for each in json.loads(result.stdout)["findings"] if each["type"] == "block"]
    assert (result.returncode, blocked) == (1, [f"limits.{group}"])


def test_the_crds_of_a_subchart_that_is_turned_off_are_left_alone(release):
    group = f"{release.namespace}.example.test"
    Path("chart/charts/extra/crds").mkdir(parents=True)
    Path("chart/charts/extra/Chart.yaml").write_text("{apiVersion: v2, name: extra, version: 1.0.0}")
    Path("chart/charts/extra/crds/all.yaml").write_text(text_of([crd(group, "Extra")]))
    release.write([configmap()])
    with open("chart/Chart.yaml", "a") as chart:
        chart.write("dependencies: [{name: extra, version: 1.0.0, condition: extra.enabled}]\n")
    command = (POSTRENDER, "upgrade", "rel", "chart", "-n", release.namespace, "--install", "--upgrade-crds")
    for flags, is_there in ((["--set=extra.enabled=false"], False), ([], False), (["--reset-values"], True)):
        ok(run(*command, *flags))
        assert (release.kubectl("get", f"crd/extras.{group}").returncode == 0) is is_there
