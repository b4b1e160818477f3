"""A workload keeps its deployed selector, and what selects its pods keeps working."""

import pytest
from support.commands import checksums, postrender, rendered
from support.objects import configmap, job, obj, reading, service, workload

OLD, NEW = {"app": "web"}, {"name": "web"}
LEADER = {"role": "leader"}
WORKER = workload(name="worker", labels=OLD | {"part": "worker"})


def app(labels, kind="Deployment", name="web", selects=None, extra=None, **fields):
    made = workload(kind, name, labels=labels, **fields)
    made["spec"]["template"]["metadata"]["labels"] |= extra or {}
    return [made, service(name, selector=selects or labels)]


def pod_labels(manifest):
    return manifest["spec"]["template"]["metadata"]["labels"]


def held(old, new):
    """The result, which the same upgrade again leaves as it is."""
    result = rendered(new, previous=old)
    assert rendered(new, previous=result) == result
    return result


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"])
@pytest.mark.parametrize(
    ("old", "new"), [(OLD, NEW), (OLD, OLD | NEW), (OLD | NEW, NEW)], ids=["renames", "gains", "loses"]
)
def test_the_selectors_stay_and_the_pods_have_both_labels(kind, old, new):
    web, front = held(app(old, kind), app(new, kind))
    assert (web["spec"]["selector"], front["spec"]["selector"], pod_labels(web)) == (
        {"matchLabels": old},
        old,
        OLD | NEW,
    )


def test_a_label_that_only_the_service_selected_stays_too():
    web, front = held(app(OLD, selects={"tier": "front"}, extra={"tier": "front", "other": "x"}), app(NEW))
    assert (front["spec"]["selector"], pod_labels(web)) == ({"tier": "front"}, OLD | NEW | {"tier": "front"})


def test_an_expression_is_held():
    old = app(OLD)
    old[0]["spec"]["selector"] = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "www"]}]}
    web, _ = held(old, app(NEW))
    assert (web["spec"]["selector"], pod_labels(web)) == (old[0]["spec"]["selector"], OLD | NEW)


def test_budgets_and_policies_keep_matching_the_old_pods():
    def guards(labels):
        selector = {"matchLabels": labels}
        return [
            obj("policy/v1", "PodDisruptionBudget", "web", spec={"selector": selector}),
            obj(
                "networking.k8s.io/v1", "NetworkPolicy", "db", spec={"ingress": [{"from": [{"podSelector": selector}]}]}
            ),
        ]

    kept = held(app(OLD) + guards(OLD), app(NEW) + guards(NEW))[2:]
    assert [each["spec"] for each in kept] == [each["spec"] for each in guards(OLD)]


def test_a_service_that_is_new_or_elsewhere_is_as_the_chart_says():
    elsewhere = obj("v1", "Service", "far", namespace="other", spec={"selector": OLD})
    others = [service("metrics", selector=NEW), elsewhere]
    assert rendered(app(NEW) + others, "-nshop", previous=app(OLD))[2:] == others


def test_a_service_of_two_workloads_keeps_both():
    def pair(key):
        return [
            *(workload(name=name, labels={key: "shop", "part": name}) for name in "ab"),
            service(selector={key: "shop"}),
        ]

    first, second, front = held(pair("app"), pair("name"))
    assert front["spec"]["selector"] == {"app": "shop"}
    assert [pod_labels(each)["app"] for each in (first, second)] == ["shop", "shop"]


def test_a_service_that_was_too_wide_takes_the_charts_selector_if_the_old_pods_match_it():
    old = [*app(OLD, extra={"part": "web"}), WORKER]
    web, front, _ = held(old, [*app(OLD | {"part": "web"}), WORKER])
    assert (web["spec"]["selector"], front["spec"]["selector"]) == ({"matchLabels": OLD}, OLD | {"part": "web"})


def test_a_service_that_also_selects_a_label_set_at_run_time_is_held():
    _, front = held(app(OLD, selects=OLD | LEADER), app(NEW, selects=NEW | LEADER))
    assert front["spec"]["selector"] == OLD | LEADER


def test_a_service_with_a_new_name_takes_the_selector_of_the_one_that_it_replaces():
    _, front = held(app(OLD), [app(NEW)[0], service("web-http", selector=NEW)])
    assert front["spec"]["selector"] == OLD


def allowing(labels):
    return obj("networking.k8s.io/v1", "NetworkPolicy", "allow", spec={"podSelector": {"matchLabels": labels}})


def migration(labels):
    made = job()
    made["spec"]["template"]["metadata"] = {"labels": labels}
    return made


NOT_HELD = {
    "a label set at run time changes": (app(OLD, selects=OLD | LEADER), app(NEW, selects=NEW | {"role": "primary"})),
    "a policy would cut the old pods off": (
        [workload(), WORKER, allowing(OLD)],
        [workload(labels=OLD | NEW), WORKER, allowing(OLD | NEW)],
    ),
    "a value changes": (app(OLD), app({"app": "new"})),
    "the Service's value changes": (
        app(OLD, selects={"v": "1"}, extra={"v": "1"}),
        app(NEW, selects={"v": "2"}, extra={"v": "2"}),
    ),
    "the Service would gain a sibling": (
        app(OLD | {"id": "1"}, selects=OLD),
        [*app(OLD | NEW), workload(name="worker", labels=OLD | {"part": "worker"})],
    ),
    "the Service would gain a Job": (app(OLD), [*app(NEW), migration(OLD)]),
    "the workload would select a sibling": (
        app(OLD)[:1],
        [app(NEW)[0], workload(name="other", labels=OLD | {"a": "b"})],
    ),
    "the old labels would bring the pods into another Service": (
        app(OLD | {"tier": "front"}),
        [*app(NEW), *app({"tier": "front"}, name="proxy")],
    ),
}


@pytest.mark.parametrize(("old", "new"), NOT_HELD.values(), ids=NOT_HELD)
def test_where_no_hold_is_right_the_upgrade_stops(old, new):
    result = postrender(new, previous=old)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.index("> --recreate") < result.stderr.index("=rename  # give it a new name; it is down")
    assert "=hold" not in result.stderr


def test_a_hold_that_leaves_the_template_as_it_was_ends_no_adoption():
    def chart(labels):
        return [configmap(), *app(labels, pod=reading())]

    assert checksums(rendered(chart(NEW), "--adopt", previous=chart(OLD | NEW))[1]) == {}
