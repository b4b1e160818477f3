"""The plan shows each real change, and no false one."""

import json
import random
from pathlib import Path

import pytest
from support.commands import ok, postrender, rendered, text_of
from support.objects import (
    binding,
    claim,
    configmap,
    container,
    crd,
    hook,
    job,
    obj,
    pod_spec,
    reading,
    service,
    workload,
)

from postrender.config.load import Config
from postrender.filters.bypassed import undone_work
from postrender.manifest.line_diff import Lines, unified_diff
from postrender.manifest.stream import Stream
from postrender.options import Options

FILENAME = "postrenderer.helm.sh/postrender-filename"


def plan(new, old, *args):
    return json.loads(postrender(new, "plan", "-ojson", *args, previous=old).stdout)


def changes(new, old):
    return {c["field"]: (c["old"], c["new"]) for each in plan(new, old)["objects"] for c in each["changes"]}


def labelled(resource, version):
    resource["metadata"]["labels"] = {"helm.sh/chart": f"shop-{version}"}
    return resource


def test_each_object_has_its_action_and_the_gravest_come_first():
    kept = configmap("kept", annotations={"helm.sh/resource-policy": "keep"})
    old = [workload(replicas=2), configmap("old"), kept, configmap()]
    objects = plan([workload(replicas=1), service(type="LoadBalancer"), configmap()], old)["objects"]
    assert [(each["action"], each["object"]["name"]) for each in objects] == [
        ("delete", "old"),
        ("abandon", "kept"),
        ("create", "web"),
        ("change", "web"),
    ]
    assert ("spec.type", "LoadBalancer") in [(each["field"], each["new"]) for each in objects[2]["changes"]]


def test_list_items_are_named_by_their_key():
    def with_env(*names):
        return [workload(pod=pod_spec(container(env=[{"name": name, "value": "1"} for name in names])))]

    at = "spec.template.spec.containers[main].env"
    assert changes(with_env("A", "B"), with_env("B")) == {f"{at}[A]": (None, {"name": "A", "value": "1"})}
    assert changes(with_env("A", "B"), with_env("B", "A")) == {f"{at}.(order)": (["B", "A"], ["A", "B"])}
    assert list(changes([service(ports=[{"port": 80, "targetPort": 1}])], [service()])) == ["spec.ports[80].targetPort"]


def test_a_changed_file_gets_a_line_diff():
    old = "".join(f"line {number}\n" for number in range(20))
    new = old.replace("line 9\n", "nine\n")
    ((change,),) = (
        each["changes"] for each in plan([configmap(data={"f": new})], [configmap(data={"f": old})])["objects"]
    )
    assert change["diff"] == ["@@ -8,5 +8,5 @@", " line 7", " line 8", "-line 9", "+nine", " line 10", " line 11"]


def test_a_diff_turns_the_old_lines_into_the_new():
    chance = random.Random(1)
    for _ in range(300):
        variety = chance.choice([2, 30, 500])
        old, new = ([str(chance.randrange(variety)) for _ in range(chance.randrange(90))] for _ in range(2))
        result = []
        taken = 0
        for line in unified_diff(Lines(old, old), Lines(new, new)):
            if line.startswith("@@"):
                start, count = map(int, line.split()[1][1:].split(","))
                start -= bool(count)
                result += old[taken:start]
                taken = start + count
            elif line[0] != "-":
                result.append(line[1:])
        assert result + old[taken:] == new


def test_version_labels_and_schemas_are_folded_and_still_count_as_changes():
    def chart(version, schema):
        return [labelled(configmap(), version), labelled(service(), version), crd("example.com", "Widget", schema)]

    result = postrender(chart(2, {"type": "string"}), "plan", "--exit-code", previous=chart(1, None))
    assert result.returncode == 3
    assert result.stdout.splitlines()[2:] == [
        "Version labels change on 2 objects: helm.sh/chart shop-1 -> shop-2.",
        "The schema changes in 1 CRD: widgets.example.com.",
        "",
        "Plan: 1 to change, 2 with minor changes.",
    ]
    assert plan(chart(2, None), chart(1, None))["chart"] == "shop-2"


def test_what_helm_and_postrender_add_is_no_change():
    runner = job(annotations=hook("pre-upgrade"))
    chart = [configmap(), workload(pod=reading()), binding("edit"), runner]
    deployed = rendered(chart, previous=[binding()])
    as_helm_4 = json.loads(json.dumps(chart))
    for each in as_helm_4:
        each["metadata"].setdefault("annotations", {})[FILENAME] = "chart/templates/all.yaml"
    for new, old in ((chart, deployed), (as_helm_4, deployed), (chart, deployed[:-1])):
        text = ok(postrender(new, "plan", "--exit-code", previous=old)).stdout
        assert "Plan: nothing to do." in text
        assert "it lives under the name access-" in text
        assert "runs these hooks: Job/migrate" in text


def test_helm_4s_respelling_is_no_change():
    chart = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: a\n  annotations:\n    a: >\n      b\n        c\n"
    stored = chart.replace("b\n", "b\n\n")
    assert not plan(chart, stored)["hasChanges"]
    assert plan(chart.replace(" c\n", " d\n"), stored)["hasChanges"]


def test_a_hook_counts_if_more_than_its_name_changes():
    def chart(name, image):
        return [configmap(), job(name, pod_spec(container(image=image)), hook("pre-upgrade"))]

    assert not plan(chart("migrate-2", "app:1"), chart("migrate-1", "app:1"))["hasChanges"]
    assert list(changes(chart("migrate", "app:2"), chart("migrate", "app:1")).values()) == [("app:1", "app:2")]


@pytest.mark.parametrize("old_images", [{"a": "app:1", "b": "app:2"}, {"b": "app:2"}], ids=["changed", "new"])
def test_a_hook_counts_although_another_has_its_content(old_images):
    def chart(images):
        return [job(name, pod_spec(container(image=image)), hook("pre-upgrade")) for name, image in images.items()]

    objects = plan(chart({"a": "app:2", "b": "app:2"}), chart(old_images))["objects"]
    assert [each["object"]["name"] for each in objects] == ["a"]


@pytest.mark.parametrize(
    ("old", "new"),
    [({"a": 1}, {"a": True}), ({"a": [0]}, {"a": [False]}), ({"a": 1}, {"a": 1, "labels": False})],
)
def test_a_value_that_python_takes_for_equal_or_empty_counts(old, new):
    before, after = ([obj("example.com/v1", "Limit", "main", spec=spec)] for spec in (old, new))
    assert len(changes(after, before)) == 1


def test_a_new_namespace_may_be_a_move_unless_the_releases_is_known():
    moved = claim()
    moved["metadata"]["namespace"] = "other"
    assert changes([moved], [claim()]) == {"metadata.namespace": (None, "other")}
    assert "Helm deletes the old one; give --namespace" in ok(postrender([moved], previous=[claim()])).stderr
    assert not plan([moved], [claim()], "--namespace=other")["hasChanges"]
    assert plan([moved], [claim()], "--namespace=prod")["blocked"]


def test_settings_for_releases_are_not_dropped_in_silence():
    Path("config.yaml").write_text('releases: {"*": {adopt: true}}')
    (finding,) = plan([service()], [service()], "--config=config.yaml")["findings"]
    assert finding["type"] == "warning" and "`releases` do not count" in finding["message"]


@pytest.mark.parametrize(
    ("new", "code"), [(service(), 0), (service(type="NodePort"), 3), (service(clusterIP="None"), 1)]
)
def test_exit_code_tells_no_changes_from_changes_from_blocked(new, code):
    assert postrender([new], "plan", "--exit-code", previous=[service()]).returncode == code


def test_notes_are_counted_unless_verbose():
    chart = [workload(name=name, pod=reading("outside")) for name in "abc"]
    assert "shows 3 notes, about ConfigMap/outside." in ok(postrender(chart, "plan", previous=chart)).stdout
    assert ok(postrender(chart, "plan", "--verbose", previous=chart)).stdout.count("not from this chart") == 3


def on_host(name="agent"):
    return workload(name=name, pod=pod_spec(volumes=[{"name": "v", "hostPath": {"path": "/var/lib/kubelet/pods"}}]))


def test_held_fields_and_moved_paths_are_listed_although_nothing_changes():
    chart = [workload(labels={"app": "web", "tier": "front"}), on_host()]
    deployed = rendered(chart, "--profile=k0s", previous=[workload()])
    report = plan(chart, deployed)
    assert ([each["type"] for each in report["departures"]], report["hasChanges"]) == (["held", "hostPath"], False)
    text = ok(postrender(chart, "plan", previous=deployed)).stdout
    assert "To end a hold" in text and "--profile=none" in text


def test_a_hold_is_told_in_full_when_it_starts_and_in_one_line_while_it_stands():
    old, chart = ([workload(labels={key: "web"}), service(selector={key: "web"})] for key in ("app", "name"))
    first_screen = ok(postrender(chart, "plan", "-omarkdown", previous=old)).stdout.partition("<details>")[0]
    assert "2 newly held" in first_screen and "spec.selector.matchLabels.name" in first_screen
    assert "spec.selector.matchLabels.name" in postrender(chart, previous=old).stderr
    deployed = rendered(chart, previous=old)
    assert [[each["starts"] for each in plan(chart, it)["departures"]] for it in (old, deployed)] == [
        [True] * 2,
        [False] * 2,
    ]
    (line,) = (each for each in postrender(chart, previous=deployed).stderr.splitlines() if ": note: " not in each)
    assert line.startswith("postrender: hold: Deployment/web, Service/web: ")


def test_the_old_version_of_renamed_config_is_told_apart_from_its_successor():
    kept = configmap("settings-1", annotations={"postrender/kept": "true", "postrender/original-name": "settings"})
    text = ok(postrender([configmap(), service()], "plan", previous=[configmap(), kept])).stdout
    assert "ConfigMap/settings-1 (kept for old pods)\n  delete " in text


def test_images_in_custom_resources_are_listed_with_the_others():
    def chart(version):
        spec = {"image": f"app:{version}", "proxy": {"image": {"repository": "proxy", "tag": f"v{version}"}}}
        return [workload(pod=pod_spec(container(image=f"app:{version}"))), obj("example.com/v1", "Db", "db", spec=spec)]

    markdown = ok(postrender(chart(2), "plan", "-omarkdown", previous=chart(1))).stdout
    assert "- `app:1` → `app:2` in `Deployment/web`, `Db/db`\n- `image.tag` `v1` → `v2` in `Db/db`\n" in markdown


def test_the_work_that_plain_helm_undid_is_named_but_not_what_left_the_chart():
    chart = [configmap(), workload(pod=reading()), binding("edit"), on_host()]
    earlier = Stream(text_of(rendered(chart, "--profile=k0s", previous=[binding()])))

    def undone(later):
        return undone_work(earlier, Stream(text_of(later)), "shop", Config({}, []), Options())

    checksums, names, paths = undone(chart)
    assert ("Deployment/web" in checksums, "RoleBinding/access" in names, "Deployment/agent" in paths) == (True,) * 3
    assert undone([workload()]) == []
