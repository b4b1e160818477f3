"""Finds the selectors by which an object chooses pods that it does not own, and the namespaces that each looks in."""

from typing import NamedTuple

from postrender.config.kinds import POD_SELECTORS
from postrender.manifest.pods import Term, terms
from postrender.manifest.pointer import Object, find, get_list, get_map, parent
from postrender.manifest.resource import Resource

_NAME_LABEL = "kubernetes.io/metadata.name"  # the server gives it to every namespace


class PodSelector(NamedTuple):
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
