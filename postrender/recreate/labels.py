"""Which labels running pods need, and what selects them before and after."""

from collections.abc import Iterable, Iterator

from postrender.config.kinds import POD_SELECTORS
from postrender.manifest.pointer import Object, find, get_list, get_map
from postrender.manifest.resource import Resource
from postrender.manifest.selector import selects, terms
from postrender.recreate.tables import recreate_rules

POD_LABELS = "/spec/template/metadata/labels"


def relabelled(labels: Object, changes: Object) -> Object:
    return {key: value for key, value in (labels | changes).items() if value is not None}


def pod_selectors(resource: Resource) -> Iterator[tuple[str, Object]]:
    """Each selector of pods in the object, with its pointer."""
    for rule in POD_SELECTORS:
        if (rule.kind.kind, rule.kind.group) == (resource.kind, resource.group):
            yield from (found for path in rule.paths for found in find(resource.data, path) if type(found[1]) is dict)


def changes_by_helm(live: Object, new: Object) -> Object:
    """How the labels of a workload's pods differ once Helm has rolled them."""
    return dict.fromkeys(get_map(live, POD_LABELS)) | get_map(new, POD_LABELS)


def wanted_labels(live: Object, new: Object, pods: list[Object], release: Iterable[Resource]) -> Object:
    """The labels that the new selector and the release's new objects select. `pods` are those of each running pod.

    An object whose selector does not follow the pods is served only by labels that can be added.
    """
    had = get_map(live, POD_LABELS)
    has = get_map(new, POD_LABELS)
    # A pod also has labels that its controller or an operator gave it, and a Service may select those too.
    future = [relabelled(labels, changes_by_helm(live, new)) for labels in pods or [had]]
    selector = get_map(new, "/spec/selector")
    keys = {term.key for term in terms(selector)}
    for resource in release:
        for _, other in pod_selectors(resource):
            if any(selects(other, labels) for labels in future):
                asked = {term.key for term in terms(other)} & has.keys()
                keys |= asked if resource.kind in recreate_rules().follow_pods else asked - had.keys()
    wanted = {key: has.get(key) for key in sorted(keys)}
    is_met = all(relabelled(labels, wanted) == labels for labels in [had, *pods])
    return {} if is_met and selector == get_map(live, "/spec/selector") else wanted


def loses_pods(selector: Object, pods: list[Object], changes: Object) -> bool:
    return any(selects(selector, labels) and not selects(selector, relabelled(labels, changes)) for labels in pods)


def next_selector(live: Object, of_chart: Object, pods: list[Object], changes: Object) -> Object:
    """The new selector of a Service that would lose its pods. If the chart points it at others, Helm does that."""
    if any(selects(of_chart, relabelled(labels, changes)) for labels in pods):
        return relabelled(of_chart, {})
    kept = relabelled(live, {key: value for key, value in changes.items() if key in live})
    return kept or relabelled({}, changes)


def widened(selector: Object, changes: Object) -> Object:
    """A label selector that accepts each changed label's new value besides those that it accepts now."""
    labels = dict(get_map(selector, "/matchLabels"))
    expressions = list(get_list(selector, "/matchExpressions"))
    for key, value in relabelled({}, changes).items():
        if labels.get(key, value) != value:
            expressions.append({"key": key, "operator": "In", "values": [labels.pop(key)]})
        for index, each in enumerate(expressions):
            if (each["key"], each["operator"]) == (key, "In") and value not in each["values"]:
                expressions[index] = each | {"values": [*each["values"], value]}
    return {key: value for key, value in (("matchLabels", labels), ("matchExpressions", expressions)) if value}


def narrowed(selector: Object, changes: Object) -> Object:
    """A label selector with each changed label's new value in the place of the old one."""
    labels = get_map(selector, "/matchLabels")
    new_values = {key: value for key, value in relabelled({}, changes).items() if key in labels}
    return widened(selector | {"matchLabels": labels | new_values}, changes)
