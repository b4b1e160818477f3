"""The fields of a custom resource that the API server drops, because its CRD's schema does not name them."""

from collections.abc import Iterator
from typing import Any

from postrender.manifest.pointer import Object, get_map

_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")


def pruned_fields(resource: Object, schema: Object) -> set[str]:
    """Paths such as `spec.rules[].name`. The keys of a map are shown as `*`."""
    return set(_pruned(resource, schema | {"x-kubernetes-embedded-resource": True}, "", keeps_unknown=False))


def _pruned(value: Any, schema: Object, path: str, keeps_unknown: bool) -> Iterator[str]:
    keeps_unknown = keeps_unknown or bool(schema.get("x-kubernetes-preserve-unknown-fields"))
    if isinstance(value, list):
        for item in value:
            yield from _pruned(item, get_map(schema, "/items"), f"{path}[]", keeps_unknown)
    if not isinstance(value, dict):
        return
    properties = get_map(schema, "/properties")
    for key, child in value.items():
        if key in _OF_EVERY_OBJECT and schema.get("x-kubernetes-embedded-resource"):
            continue
        if key in properties:
            yield from _pruned(child, properties[key] or {}, f"{path}.{key}", keeps_unknown=False)
        elif schema.get("additionalProperties") not in (None, False):
            yield from _pruned(child, get_map(schema, "/additionalProperties"), f"{path}.*", keeps_unknown=False)
        elif not keeps_unknown:
            yield f"{path}.{key}".removeprefix(".")
