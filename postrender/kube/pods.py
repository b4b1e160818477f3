"""Facts about pods: which are ready or stuck, which a workload owns, and which selectors of other objects mean them."""

import re
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.kinds import POD_SELECTORS
from postrender.kube.waiting import wait_for
from postrender.manifest.pods import Term, terms
from postrender.manifest.pointer import Object, find, get, get_int, get_list, get_map, get_text, parent
from postrender.manifest.resource import ObjectRef, Resource

if TYPE_CHECKING:  # an offline run does not load the API client
    from postrender.kube.cluster import Cluster

REVISION_LABEL = "controller-revision-hash"
_NAME_LABEL = "kubernetes.io/metadata.name"  # the server gives it to every namespace


def is_ready(pod: Resource) -> bool:
    """Whether the pod gets traffic. One that is terminating gets none."""
    conditions = get_list(pod.data, "/status/conditions")
    has_condition = any((each.get("type"), each.get("status")) == ("Ready", "True") for each in conditions)
    return has_condition and not pod.is_being_deleted


def is_finished(pod: Resource) -> bool:
    """Whether the pod has ended for good, as a Job's pod or an evicted pod has."""
    return get_text(pod.data, "/status/phase") in ("Succeeded", "Failed")


def is_active(pod: Resource) -> bool:
    """Whether the pod runs or is going to run."""
    return not (is_finished(pod) or pod.is_being_deleted)


def is_observed(workload: Resource, if_unreported: bool = False) -> bool:
    """Whether the workload's controller has seen its latest spec. Some custom kinds never report that."""
    seen = get_text(workload.data, "/status/observedGeneration")  # Argo Rollouts writes the number as text
    return int(seen) >= get_int(workload.data, "/metadata/generation") if seen.isdecimal() else if_unreported


def once_observed(cluster: "Cluster", ref: ObjectRef) -> Resource:
    """Waits until a workload's controller has seen its latest spec, and returns the live workload."""

    def observed() -> Resource | None:
        live = Resource(cluster.get(ref) or {})
        return live if is_observed(live) else None

    return wait_for(observed, f"the controller of {ref} does not react")


def owner_uids(resource: Resource) -> list[str]:
    return [uid for _, uid in find(resource.data, "/metadata/ownerReferences/*/uid")]


def controller_of(resource: Resource) -> Object:
    """Returns the ownerReference that names the object's controller, or {}."""
    return next((each for each in get_list(resource.data, "/metadata/ownerReferences") if each.get("controller")), {})


def as_controller(owner: Resource) -> Object:
    """Returns the ownerReference that makes `owner` an object's controller."""
    identity = {"apiVersion": owner.ref.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def list_selected(
    cluster: "Cluster", namespace: str, selector: Object, kind: str = "Pod", only_metadata: bool = False
) -> list[Resource]:
    """Lists the objects that match a label selector or a plain map of labels. An empty one matches nothing."""
    if not (text := ",".join(map(str, terms(selector)))):
        return []
    ref = ObjectRef(cluster.discovery.api_version_of(kind), kind, namespace)
    return cluster.list_of(ref, text, only_metadata)


def selected_by(cluster: "Cluster", owner: Resource, kind: str = "Pod") -> list[Resource]:
    """Lists the objects that match the owner's spec.selector, whoever owns them."""
    return list_selected(cluster, owner.namespace, get_map(owner.data, "/spec/selector"), kind)


def owned_by(cluster: "Cluster", owner: Resource, kind: str = "Pod") -> list[Resource]:
    """Lists the objects that the live owner controls directly. A Deployment controls ReplicaSets, and they the pods."""
    return [each for each in selected_by(cluster, owner, kind) if controller_of(each).get("uid") == owner.uid]


def pods_of_stateful_set(cluster: "Cluster", stateful_set: Resource) -> list[Resource]:
    """Lists its pods, including those that it has yet to adopt because it has just been created."""
    return [
        pod
        for pod in selected_by(cluster, stateful_set)
        if controller_of(pod).get("uid") in (None, stateful_set.uid)
        and re.fullmatch(rf"{re.escape(stateful_set.name)}-\d+", pod.name)
    ]


def ordinal(pod: Resource) -> int:
    """Returns the number in the name of a StatefulSet's pod, or -1 if the name has none."""
    number = pod.name.rpartition("-")[2]
    return int(number) if number.isdecimal() else -1


def is_below_partition(pod: Resource, stateful_set: Resource) -> bool:
    """Whether the StatefulSet's partition keeps the pod on its old revision."""
    partition = get_int(stateful_set.data, "/spec/updateStrategy/rollingUpdate/partition")
    return ordinal(pod) < get_int(stateful_set.data, "/spec/ordinals/start") + partition


def is_stuck(pod: Resource, stateful_set: Resource) -> bool:
    """Whether the pod is of an older revision and is not ready. The controller then waits, and does not replace it.

    Check `is_observed` first, or the StatefulSet's status may name the wrong revision.
    """
    newest = get_text(stateful_set.data, "/status/updateRevision")
    if not newest or get(stateful_set.data, "/spec/updateStrategy/type") == "OnDelete":
        return False
    is_outdated = pod.labels.get(REVISION_LABEL) != newest and not is_below_partition(pod, stateful_set)
    return is_outdated and not (is_ready(pod) or pod.is_being_deleted)


class PodSelector(NamedTuple):
    """A selector by which an object, such as a Service, chooses pods that it does not own."""

    pointer: str
    selector: Object
    carries_traffic: bool  # whether pods are cut off when it stops selecting them
    namespaces: list[str]  # it looks in these, and in those that match the next
    namespace_terms: list[Term] | None  # an empty list matches every namespace, and None matches none

    def looks_in(self, namespace: str, labels: Object | None = None) -> bool | None:
        """Whether it selects pods of a namespace. None if that depends on its labels, and none are given."""
        if namespace in self.namespaces:
            return True
        if self.namespace_terms is None:
            return False
        known = [term for term in self.namespace_terms if labels is not None or term.key == _NAME_LABEL]
        if not all(term.admits((labels or {}) | {_NAME_LABEL: namespace}) for term in known):
            return False
        return True if known == self.namespace_terms else None

    def looks_only_in(self, namespace: str) -> bool:
        """Whether it is certain to select no pod of any other namespace."""
        is_named = self.namespace_terms is None or Term(_NAME_LABEL, "In", [namespace]) in self.namespace_terms
        return is_named and set(self.namespaces) <= {namespace}


def pod_selectors(resource: Resource, default_namespace: str) -> list[PodSelector]:
    """Returns each selector of pods in the object. `default_namespace` is for a manifest that names none."""
    found = []
    for rule in POD_SELECTORS:
        if (rule.kind.kind, rule.kind.group) != (resource.kind, resource.group):
            continue
        for pointer, selector in (each for path in rule.paths for each in find(resource.data, path)):
            if not isinstance(selector, dict):
                continue
            # A NetworkPolicy's peer and an affinity term name their namespaces beside the selector.
            beside = get_map(resource.data, parent(pointer))
            namespaces = get_list(beside, "/namespaces")
            by_label = beside.get("namespaceSelector")
            namespace_terms = terms(by_label) if isinstance(by_label, dict) else None
            if not namespaces and namespace_terms is None:
                namespaces = [resource.namespace or default_namespace]
            found.append(PodSelector(pointer, selector, rule.carries_traffic, namespaces, namespace_terms))
    return found
