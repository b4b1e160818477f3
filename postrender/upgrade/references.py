"""Makes references follow a rename, and finds those that cannot."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from postrender.config.load import Config
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import find, get, get_text, parent, strings
from postrender.manifest.resource import Index, Resource
from postrender.manifest.stream import Stream

BEFORE_THE_RENAME = {"pre-upgrade", "pre-rollback"}
_WORD = re.compile(r"[\w.-]+")


class Reference(NamedTuple):
    pointer: str
    target: Resource
    shared: bool = False  # one name in an RBAC rule may stand for other objects too


def references_of(resource: Resource, config: Config, index: Index) -> Iterator[Reference]:
    """The references, known to the table, from this object to objects of the index."""
    pod, kind = config.workload_of(resource), resource.kind
    specs = [] if pod else embedded_pod_specs(resource, "/spec")
    for rule in config.references:
        if rule.scope.kind == "Pod":
            paths = [pod.pointer + rule.path] if pod else [spec + rule.path.removeprefix("/spec") for spec in specs]
        elif rule.scope.kind == kind and rule.scope.has_kind_of(resource):
            paths = [rule.path]
        else:
            continue
        for pointer, name in (entry for path in paths for entry in find(resource.data, path)):
            if not isinstance(name, str):
                continue
            if rule.to == "*":
                yield from _granted(resource, pointer, name, index)
                continue
            beside = get(resource.data, parent(pointer)) if pointer.endswith("/name") else None
            namespace = get_text(beside, "/namespace") or resource.namespace
            if target := index.find(get_text(beside, "/kind") or rule.to, name, namespace):
                yield Reference(pointer, target)


def follow(resource: Resource, reference: Reference) -> None:
    name = reference.target.name
    if not reference.shared:
        resource.put(reference.pointer, name)
    elif name not in get(resource.data, parent(reference.pointer)):
        resource.apply({"op": "add", "path": parent(reference.pointer) + "/-", "value": name})


def likely_references(stream: Stream, renamed: list[Resource]) -> Iterator[tuple[Resource, Reference]]:
    """Fields that hold an old name, with its kind close by: many objects of a chart share one name."""
    by_name: dict[str, list[Resource]] = {}
    for target in renamed:
        by_name.setdefault(target.chart_name, []).append(target)
    for document in stream.documents:
        if document.kind == "CustomResourceDefinition" or by_name.keys().isdisjoint(_WORD.findall(document.text)):
            continue
        for resource in document.resources:
            lines = ((pointer, line) for pointer, text in strings(resource.data) for line in text.splitlines())
            for pointer, line in lines:
                for target in (
                    target for word in dict.fromkeys(_WORD.findall(line)) for target in by_name.get(word, ())
                ):
                    if target is not resource and _is_kind_near(resource, pointer, line, target):
                        yield resource, Reference(pointer, target)


def _is_kind_near(resource: Resource, pointer: str, line: str, target: Resource) -> bool:
    beside = get(resource.data, parent(pointer)) if parent(pointer) else None
    if kind := get_text(beside, "/kind"):
        return kind == target.kind
    variable = get_text(beside, "/name") if pointer.endswith("/value") else ""
    near = " ".join([*pointer.split("/")[-2:], variable, line.replace(target.chart_name, "")])
    return target.kind.lower() in re.sub(r"[-_]", "", near).lower()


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
