"""Makes references follow a rename, and finds those that cannot."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from postrender.config import Config
from postrender.manifest.index import Index
from postrender.manifest.pods import pod_of
from postrender.manifest.pointer import find, get, get_text, parent, strings
from postrender.manifest.resource import Resource


class Reference(NamedTuple):
    pointer: str
    target: Resource
    shared: bool = False  # one name in an RBAC rule may stand for other objects too


def references_of(resource: Resource, config: Config, index: Index) -> Iterator[Reference]:
    """The references, known to the table, from this object to objects of the index."""
    pod, kind = pod_of(resource, config.workloads), resource.kind
    for rule in config.references:
        in_template = pod and rule["kind"] == "Pod"
        if not (in_template or (rule["kind"] == kind and resource.is_of(rule))):
            continue
        for pointer, name in find(resource.data, (pod.pointer if pod and in_template else "") + rule["path"]):
            if not isinstance(name, str):
                continue
            if rule["to"] == "*":
                yield from _granted(resource, pointer, name, index)
                continue
            beside = get(resource.data, parent(pointer)) if pointer.endswith("/name") else None
            namespace = get_text(beside, "/namespace") or resource.namespace
            if target := index.find(get_text(beside, "/kind") or rule["to"], name, namespace):
                yield Reference(pointer, target)


def follow(resource: Resource, reference: Reference) -> None:
    name = reference.target.name
    if not reference.shared:
        resource.put(reference.pointer, name)
    elif name not in get(resource.data, parent(reference.pointer)):
        resource.apply({"op": "add", "path": parent(reference.pointer) + "/-", "value": name})


def likely_references(resource: Resource, target: Resource) -> Iterator[str]:
    """Fields with the target's old name, and its kind close by: many objects of a chart share one name."""
    name = re.compile(rf"(?<![\w.-]){re.escape(target.chart_name)}(?![\w.-])")
    kind = target.kind.lower()
    for pointer, text in strings(resource.data):
        if target.chart_name not in text or pointer == "/metadata/name":
            continue
        beside = get(resource.data, parent(pointer))
        if parent(pointer) and get_text(beside, "/kind").lower() not in ("", kind):
            continue
        near = [*pointer.split("/")[-2:], get_text(beside, "/kind") if parent(pointer) else ""]
        near += [get_text(beside, "/name")] if pointer.endswith("/value") else []
        lines = (name.sub("", line) for line in text.splitlines() if name.search(line))
        if any(kind in re.sub(r"[-_]", "", " ".join([*near, line])).lower() for line in lines):
            yield pointer


def _granted(role: Resource, pointer: str, name: str, index: Index) -> Iterator[Reference]:
    rule = get(role.data, parent(parent(pointer)))
    plurals = {str(plural).partition("/")[0] for _, plural in find(rule, "/resources/*")}
    everywhere = role.kind == "ClusterRole"
    for kind in index.kinds:
        if plurals.isdisjoint({"*", kind.lower() + "s", kind.lower() + "es", kind.lower()[:-1] + "ies"}):
            continue
        shared = (everywhere or len(plurals) > 1 or "*" in plurals) and isinstance(rule["resourceNames"], list)
        targets = index.in_any_namespace(kind, name) if everywhere else [index.find(kind, name, role.namespace)]
        yield from (Reference(pointer, target, shared) for target in targets if target)
