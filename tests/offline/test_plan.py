"""`postrender plan` and the JSON report."""

import base64
import json
from pathlib import Path

import pytest
from support.commands import POSTRENDER, ok, on_terminal, postrender, rendered, text_of
from support.objects import binding, configmap, container, job, obj, pod_spec, reading, secret, statefulset, workload

from postrender.output.sentences import HOW_TO_END
from postrender.plan.model import DepartureType

PASSWORD = "hunter2-hunter2"


def test_the_plan_says_what_happens_to_each_object_and_why():
    steady = [configmap("other"), workload(name="steady", pod=reading("other"))]
    deployed = rendered([configmap(), workload(pod=reading()), workload(name="api"), binding(), *steady])
    api = workload(name="api", pod=pod_spec(container(image="app:2")))
    new = [configmap(data={"a": "2"}), workload(pod=reading()), api, binding("edit"), *steady]
    assert ok(postrender(new, "plan", previous=deployed)).stdout == (
        "Compared with previous.yaml.\n\n"
        "RoleBinding/access\n"
        "  rename    renamed to access-a6b01af8, as an immutable field changed\n"
        '              roleRef.name: "view" -> "edit"\n'
        "  note      the built-in table alone judged its immutable fields: --previous asks no server\n\n"
        "ConfigMap/settings\n"
        '  change    data.a: "1" -> "2"\n\n'
        "Deployment/web\n"
        "  roll      ConfigMap/settings changed\n\n"
        "Deployment/api\n"
        '  change    spec.template.spec.containers[main].image: "app:1" -> "app:2"\n'
        "  roll      its pod template changed: image\n\n"
        "The release differs from its chart\n"
        "  name      RoleBinding/access: it lives under the name access-a6b01af8\n"
        f"            {HOW_TO_END[DepartureType.NAME]}\n\n"
        "Plan: 1 to rename, 2 to change, 2 to roll.\n"
    )


def test_with_nothing_to_compare_with_the_plan_says_so():
    text = ok(postrender([configmap(), workload(pod=reading())], "plan")).stdout
    assert "immutable fields were not checked" in text
    assert "follows ConfigMap/settings" in text


def test_an_empty_pipe_is_no_plan():
    assert postrender("", "plan").returncode == 2


def test_a_blocked_plan_exits_1_and_its_json_is_the_filters_report():
    new, old = [statefulset(serviceName="other")], [statefulset()]
    plan = postrender(new, "plan", "--output", "json", previous=old)
    assert plan.returncode == postrender(new, "--report=report.json", previous=old).returncode == 1
    report = json.loads(plan.stdout)
    assert report == json.loads(Path("report.json").read_text())
    assert report.keys() > {"version", "comparedWith", "blocked", "findings", "totals", "diff"}
    assert (report["version"], report["blocked"], report["totals"]["block"]) == (1, True, 1)
    block = report["findings"][0]
    assert list(block) == ["type", "object", "message", "source", "changes", "ways", "details"]
    assert block["object"] == {
        "group": "apps",
        "kind": "StatefulSet",
        "namespace": None,
        "name": "db",
        "renderedName": "db",
    }
    assert block["changes"] == [{"field": "spec.serviceName", "old": "db", "new": "other"}]


def test_quiet_keeps_only_blocks():
    assert ok(postrender([binding("edit")], "--quiet", previous=[binding()])).stderr == ""
    assert "StatefulSet/db" in postrender([statefulset(serviceName="x")], "--quiet", previous=[statefulset()]).stderr


def test_the_diff_shows_postrenders_edits():
    text = ok(postrender([configmap(), workload(pod=reading())], "plan", "--diff")).stdout
    assert "--- Deployment/web (chart)\n" in text
    assert "\n+        checksum.postrender/configmap-settings: " in text


@pytest.mark.parametrize("output", ["text", "json", "markdown"])
def test_no_secret_value_is_shown_wherever_the_chart_repeats_it(output):
    def chart(password):
        encoded = base64.b64encode(password.encode()).decode()
        runner = job(pod=pod_spec(container(env=[{"name": "P", "value": password[:5]}], workingDir=f"/{password}")))
        listed = obj("v1", "List", "l", items=[obj("v1", "Secret", "b", data={"p": encoded}, immutable=True)])
        return [secret(data={"p": password, "pin": password[:5]}, immutable=True), listed, runner]

    result = ok(
        postrender(
            chart("zebra-" + PASSWORD),
            "plan",
            "--diff",
            "-o",
            output,
            "--strategy=Secret/*=rename",
            previous=chart("llama-" + PASSWORD),
        )
    )
    assert "(hidden)" in result.stdout
    for word in ("zebra", "llama", "hunter2", "emVicmE", "bGxhbWE"):
        assert word not in result.stdout + result.stderr


def test_a_line_that_ends_like_the_diffs_heading_is_masked_too():
    web = workload(pod=reading())
    web["spec"]["template"]["metadata"]["annotations"] = {"note": f"{PASSWORD} (chart)"}
    text = ok(postrender([secret(), configmap(), web], "plan", "--diff")).stdout
    assert "note: (hidden) (chart)" in text


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_asks_for_none(env, coloured):
    code, screen = on_terminal(POSTRENDER, "plan", stdin=text_of([configmap(), workload(pod=reading())]), env=env)
    assert code == 0
    assert ("\x1b[" in screen) is coloured
