"""Changes the labels of running pods, while the Services, policies and budgets of the release keep selecting them.

First come the rules for the new labels and selectors. `Selectors` then finds the live objects that the change concerns,
and the two switchers patch those: `begin` runs before the pods are relabelled, and `end` after.
"""

import hashlib
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import NamedTuple

from postrender.config.kinds import POD_SELECTORS
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.managed_fields import entries_of
from postrender.kube.pods import PodSelector, list_selected, pod_selectors
from postrender.manifest.differences import merge_patch
from postrender.manifest.pods import selects, terms
from postrender.manifest.pointer import Object, get_list, get_map
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.recreate.batch import SelectorSwitch, ServiceSwitch
from postrender.recreate.writer import Writer

POD_LABELS = "/spec/template/metadata/labels"
SERVICE_SELECTOR = "/spec/selector"
# The selectors of these kinds follow the pods to their new labels, if they belong to the release.
_FOLLOW_PODS = ("Service", "NetworkPolicy", "PodDisruptionBudget")


def relabelled(labels: Object, changes: Object) -> Object:
    return {key: value for key, value in (labels | changes).items() if value is not None}


def changes_by_helm(live: Object, new: Object) -> Object:
    """Returns how the labels of a workload's pods differ once Helm has rolled them."""
    return dict.fromkeys(get_map(live, POD_LABELS)) | get_map(new, POD_LABELS)


def _loses_pods(selector: Object, pods: list[Object], changes: Object) -> bool:
    return any(selects(selector, labels) and not selects(selector, relabelled(labels, changes)) for labels in pods)


def _next_selector(live: Object, of_chart: Object, pods: list[Object], changes: Object) -> Object:
    """Returns the new selector of a Service that would lose its pods. If the chart means other pods, Helm sets that."""
    if any(selects(of_chart, relabelled(labels, changes)) for labels in pods):
        return relabelled(of_chart, {})
    kept = relabelled(live, {key: value for key, value in changes.items() if key in live})
    return kept or relabelled({}, changes)


def widened(selector: Object, changes: Object) -> Object:
    """Returns a label selector that accepts each changed label's new value besides those that it accepts now."""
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
    """Returns a label selector with each changed label's new value in the place of the old one."""
    labels = get_map(selector, "/matchLabels")
    new_values = {key: value for key, value in relabelled({}, changes).items() if key in labels}
    return widened(selector | {"matchLabels": labels | new_values}, changes)


class Affected(NamedTuple):
    services: list[ServiceSwitch]
    selectors: list[SelectorSwitch]
    losing_pods: list[Resource]  # those that cannot follow the pods


class Selectors:
    """The objects that select a workload's pods, in the chart and in the cluster. Each kind is listed once."""

    def __init__(self, release: LiveRelease, stream: Stream) -> None:
        self._cluster = release.cluster
        self._owner = release.owner
        self._chart = stream.sent_by_helm()
        self._in_chart = Index(self._chart, release.owner.namespace)
        self.all_of = cache(self._list)

    def wanted_labels(self, live: Resource, new: Resource, pods: list[Object]) -> Object:
        """Returns the changes that the pods' labels need ahead of Helm. `pods` are the labels of each running pod.

        They are the labels that the new selector and the chart's objects select. For an object whose selector cannot
        follow the pods, a label is only added, and never changed.
        """
        had = get_map(live.data, POD_LABELS)
        has = get_map(new.data, POD_LABELS)
        # A pod also has labels that its controller or an operator gave it, and a Service may select those too.
        future = [relabelled(labels, changes_by_helm(live.data, new.data)) for labels in pods]
        selector = get_map(new.data, "/spec/selector")
        keys = {term.key for term in terms(selector)}
        for other in self._chart:
            for found in self._looking_in(live.namespace, other):
                if any(selects(found.selector, labels) for labels in future):
                    asked = {term.key for term in terms(found.selector)} & has.keys()
                    keys |= asked if other.kind in _FOLLOW_PODS else asked - had.keys()
        wanted = {key: has.get(key) for key in sorted(keys)}
        is_met = all(relabelled(labels, wanted) == labels for labels in [had, *pods])
        return {} if is_met and selector == get_map(live.data, "/spec/selector") else wanted

    def keys_in_use(self, workload: Resource) -> set[str]:
        """Returns the label keys that any live object but a Service selects."""
        selectors = (found.selector for other, found in self._live(workload) if not other.is_core("Service"))
        return {term.key for selector in selectors for term in terms(selector)}

    def affected(self, workload: Resource, pods: list[Object], now: Object, by_helm: Object) -> Affected:
        """`pods` are the labels of each pod. They get the changes `now` ahead of Helm, and `by_helm` in the rollout."""
        result = Affected([], [], [])
        if not now:
            return result
        for other, found in self._live(workload):
            is_ours = self._owner.owns(other)
            loses_them = _loses_pods(found.selector, pods, now)
            if not is_ours:
                loses_them = loses_them or _loses_pods(found.selector, pods, by_helm)
            elif loses_them and other.is_core("Service"):
                result.services.append(self._service_switch(other, pods, now))
                continue
            elif loses_them and (switch := self._selector_switch(other, found, workload.namespace, pods, now)):
                result.selectors.append(switch)
                continue
            if loses_them and other not in result.losing_pods:
                result.losing_pods.append(other)
        return result

    def _service_switch(self, service: Resource, pods: list[Object], changes: Object) -> ServiceSwitch:
        old = get_map(service.data, SERVICE_SELECTOR)
        in_chart = self._in_chart.find("Service", service.name, service.namespace)
        new = _next_selector(old, get_map(in_chart and in_chart.data, SERVICE_SELECTOR), pods, changes)
        return ServiceSwitch(service.ref, old, new, entries_of(service), [])

    def _selector_switch(
        self, other: Resource, found: PodSelector, namespace: str, pods: list[Object], changes: Object
    ) -> SelectorSwitch | None:
        """Returns None if the selector cannot follow the pods."""
        old = found.selector
        wide = widened(old, changes)
        if other.kind not in _FOLLOW_PODS or _loses_pods(wide, pods, changes):
            return None
        if other.namespace == namespace and found.looks_only_in(namespace):
            return SelectorSwitch(other.ref, found.pointer, old, wide, narrowed(old, changes), entries_of(other), [])
        # Pods of other namespaces may need the old value, so it stays. The new one is added only if the chart has it.
        in_chart = self._in_chart.find(other.kind, other.name, other.namespace)
        wanted = self._looking_in(namespace, in_chart) if in_chart else []
        peers = [each.selector for each in wanted if each.namespace_terms == found.namespace_terms]
        if any(selects(peer, relabelled(labels, changes)) for peer in peers for labels in pods):
            return SelectorSwitch(other.ref, found.pointer, old, wide, wide, entries_of(other), [])
        return None

    def _live(self, workload: Resource) -> Iterator[tuple[Resource, PodSelector]]:
        """Yields each live selector that may select the workload's pods. Of other namespaces, only the release's."""
        namespace = workload.namespace
        others = [other for rule in POD_SELECTORS for other in self.all_of(rule.kind._replace(namespace=namespace))]
        for each in self._chart:
            if (each.namespace or self._owner.namespace) != namespace and self._looking_in(namespace, each):
                others.append(Resource(self._cluster.get(each.ref) or {}))
        for other in others:
            if other.uid != workload.uid:
                yield from ((other, found) for found in self._looking_in(namespace, other))

    def _looking_in(self, namespace: str, resource: Resource) -> list[PodSelector]:
        """Returns the object's selectors, without those that are known to look only in other namespaces."""
        selectors = pod_selectors(resource, self._owner.namespace)
        needs_labels = any(found.looks_in(namespace) is None for found in selectors)
        labels = self._labels_of(namespace) if needs_labels else None
        return [found for found in selectors if found.looks_in(namespace, labels) is not False]

    def _labels_of(self, namespace: str) -> Object | None:
        try:
            return Resource(self._cluster.get(ObjectRef("v1", "Namespace", name=namespace)) or {}).labels
        except ApiError as error:
            if error.reason is Reason.NOT_PERMITTED:
                return None
            raise

    def _list(self, kind: ObjectRef) -> list[Resource]:
        try:
            return self._cluster.list_of(kind)
        except ApiError as error:
            if error.reason in (Reason.NOT_PERMITTED, Reason.NO_SUCH_KIND) and kind.kind != "Service":
                return []
            raise


def temporary_label(service: ObjectRef) -> Object:
    """Returns the label that a Service selects during the change. Each has its own, as two may select other pods."""
    return {f"recreate.postrender/{hashlib.sha256(service.name.encode()).hexdigest()[:12]}": "true"}


def selector_patch(live: Object, pointer: str, selector: Object) -> Object:
    changed = Resource(deepcopy(live))
    changed.put(pointer, selector)
    return merge_patch(live, changed.data)


class ServiceSwitcher:
    """A Service cannot select two values of one label, so it selects a temporary label meanwhile."""

    def __init__(self, switch: ServiceSwitch, goes_forward: bool, cluster: Cluster, writer: Writer) -> None:
        self._switch = switch
        self._cluster = cluster
        self._writer = writer
        self._target = switch.new if goes_forward else switch.old
        self._label = temporary_label(switch.ref)

    def begin(self) -> None:
        live = self._cluster.get(self._switch.ref) or {}
        selector = get_map(live, SERVICE_SELECTOR)
        if selector != self._target and selector in (self._switch.old, self._switch.new):
            self._label_pods(selector, self._label)
            self._writer.patch_if_there(self._switch.ref, selector_patch(live, SERVICE_SELECTOR, self._label))

    def end(self) -> None:
        live = self._cluster.get(self._switch.ref) or {}
        if self._label.keys() <= get_map(live, SERVICE_SELECTOR).keys():
            self._writer.patch_if_there(self._switch.ref, selector_patch(live, SERVICE_SELECTOR, self._target))
        self._writer.restore_managers(self._switch.ref, self._switch.managers)
        self._label_pods(self._label, dict.fromkeys(self._label))

    def _label_pods(self, selector: Object, labels: Object) -> None:
        for pod in list_selected(self._cluster, self._switch.ref.namespace, selector, only_metadata=True):
            self._writer.patch_if_there(pod.ref, {"metadata": {"labels": labels}})


class SelectorSwitcher:
    """A policy or budget selects both the old and the new value meanwhile."""

    def __init__(self, switch: SelectorSwitch, goes_forward: bool, cluster: Cluster, writer: Writer) -> None:
        self._switch = switch
        self._goes_forward = goes_forward
        self._cluster = cluster
        self._writer = writer

    def begin(self) -> None:
        switch = self._switch
        if switch.old != switch.new:
            self._replace(switch.old if self._goes_forward else switch.new, switch.wide)

    def end(self) -> None:
        switch = self._switch
        if not self._goes_forward:
            self._replace(switch.wide, switch.old)
        elif not self._others_need_the_old_value():
            self._replace(switch.wide, switch.new)
        self._writer.restore_managers(switch.ref, switch.managers)

    def _others_need_the_old_value(self) -> bool:
        pods = list_selected(self._cluster, self._switch.ref.namespace, self._switch.wide, only_metadata=True)
        return any(not (pod.is_being_deleted or selects(self._switch.new, pod.labels)) for pod in pods)

    def _replace(self, expected: Object, selector: Object) -> None:
        ref, pointer = self._switch.ref, self._switch.pointer
        live = self._cluster.get(ref) or {}
        if get_map(live, pointer) == expected != selector:
            self._writer.patch_if_there(ref, selector_patch(live, pointer, selector))
