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


def held(old, new, *args):
    """The result, which the same upgrade again leaves as it is."""
    result = rendered(new, *args, previous=old)
    assert rendered(new, *args, previous=result) == result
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


def test_a_new_service_selects_the_old_pods_too_and_one_elsewhere_is_as_the_chart_says():
    elsewhere = obj("v1", "Service", "far", namespace="other", spec={"selector": NEW})
    new = [*app(NEW), service("metrics", selector=NEW), elsewhere]
    metrics, far = held(app(OLD), new, "-nshop")[2:]
    assert (metrics["spec"]["selector"], far) == (OLD, elsewhere)


def policy(*peers, **more):
    rules = [{"from": [{"podSelector": {"matchLabels": each}, **more} if each else {"ipBlock": {}}]} for each in peers]
    return obj("networking.k8s.io/v1", "NetworkPolicy", "db", spec={"ingress": rules})


def test_a_policy_that_gains_a_rule_keeps_its_pods():
    assert held([*app(OLD), policy(OLD)], [*app(NEW), policy(None, NEW)])[2]["spec"] == policy(None, OLD)["spec"]


def test_a_peer_for_another_namespace_is_as_the_chart_says():
    far = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}
    assert held([*app(OLD), policy(OLD, **far)], [*app(NEW), policy(NEW, **far)], "-nshop")[2] == policy(NEW, **far)


def test_successive_changes_of_keys_keep_the_first_selector():
    result = app(OLD)
    for labels in (NEW, NEW | {"part": "web"}, OLD | {"tier": "web"}):
        result = held(result, app(labels))
        assert (result[1]["spec"]["selector"], pod_labels(result[0])) == (OLD, OLD | labels)
    assert held(result, app(OLD)) == app(OLD)


V1, V2 = {"version": "1"}, {"version": "2"}
SERVICE_ALONE = {
    # Labels of the pods that only the Service selects, before and after.
    "gains a label": ({}, V1),
    "renames a label": (V1, {"release": "1"}),
    "changes a value": (V1, V2),
}


@pytest.mark.parametrize(("old", "new"), SERVICE_ALONE.values(), ids=SERVICE_ALONE)
def test_a_service_that_would_lose_the_running_pods_is_held_until_the_next_change(old, new):
    chart = app(OLD, selects=OLD | new, extra=new)
    first = held(app(OLD, selects=OLD | old, extra=old), chart)
    assert (first[0], first[1]["spec"]["selector"]) == (chart[0], OLD)
    assert rendered([*chart, configmap()], previous=first)[:2] == chart


def test_a_service_that_would_gain_a_sibling_selects_what_its_workload_does():
    own = OLD | {"id": "1"}
    _, front, _ = held(app(own, selects=OLD), [*app(OLD | NEW), WORKER])
    assert front["spec"]["selector"] == own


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
    "a peer for all namespaces would cut the old pods off": (
        [workload(), policy(OLD, namespaceSelector={})],
        [workload(labels=NEW), policy(NEW, namespaceSelector={})],
    ),
    "a value changes": (app(OLD), app({"app": "new"})),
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
