"""Keeps a selector matching its pods while a label changes its value. `begin` runs before that, and `end` after."""

import hashlib
from copy import deepcopy

from postrender.kube.cluster import Cluster
from postrender.manifest.merge import merge_patch
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.selector import selects, terms
from postrender.recreate.batch import SelectorSwitch, ServiceSwitch
from postrender.recreate.writer import Writer

SERVICE_SELECTOR = "/spec/selector"


def temporary_label(service: ObjectRef) -> Object:
    """Each Service has its own, as two may select different pods."""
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
        for pod in pods_matching(self._cluster, self._switch.ref.namespace, selector):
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
        pods = pods_matching(self._cluster, self._switch.ref.namespace, self._switch.wide)
        return any(not (pod.is_being_deleted or selects(self._switch.new, pod.labels)) for pod in pods)

    def _replace(self, expected: Object, selector: Object) -> None:
        ref, pointer = self._switch.ref, self._switch.pointer
        live = self._cluster.get(ref) or {}
        if get_map(live, pointer) == expected != selector:
            self._writer.patch_if_there(ref, selector_patch(live, pointer, selector))


def pods_matching(cluster: Cluster, namespace: str, selector: Object) -> list[Resource]:
    """With their metadata alone."""
    text = ",".join(map(str, terms(selector)))
    return list(map(Resource, cluster.list_of(ObjectRef("v1", "Pod", namespace), text, only_metadata=True).items))
