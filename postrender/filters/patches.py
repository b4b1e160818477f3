"""Applies the JSON Patches of the user's config."""

from fnmatch import fnmatchcase

import jsonpatch
from jsonpointer import JsonPointerException

from postrender.config.rules import Patch
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import Object, get, join, parent
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream

_REQUIRED_KEY = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from"}


def apply_patches(stream: Stream, patches: list[Patch], namespace: str) -> list[Finding]:
    findings = []
    for number, patch in enumerate(patches, 1):
        name = f"patch {number} of the config"
        for operation in patch.operations:
            if (needed := _REQUIRED_KEY.get(operation["op"], "op")) not in operation:
                raise Error(f'{name}: {operation["op"]} {operation["path"]} needs "{needed}"')
        candidates = stream.everything() if patch.scope.kind == "*" else stream.select({patch.scope.kind})
        matched = [resource for resource in candidates if _is_target(resource, patch, namespace)]
        for resource in matched:
            _patch(resource, patch.operations, name)
            summary = ", ".join(f"{operation['op']} {operation['path']}" for operation in patch.operations)
            findings.append(Finding(FindingType.PATCH, resource, summary))
        if not matched:
            findings.append(Finding(FindingType.WARNING, None, f"{name} matches no object ({patch.target_text})"))
    return findings


def _is_target(resource: Resource, patch: Patch, namespace: str) -> bool:
    own_namespace = resource.namespace or namespace
    return (
        patch.scope.has_kind_of(resource)
        and fnmatchcase(resource.chart_name, patch.name)
        and (not own_namespace or patch.namespace in (None, own_namespace))
        and patch.labels.items() <= resource.labels.items()
    )


def _patch(resource: Resource, operations: list[Object], name: str) -> None:
    filename = resource.annotations.get(HELM_FILENAME)
    for operation in operations:
        failure = f"{resource.label}: {name} failed at {operation['op']} {operation['path']}"
        holder = parent(operation["path"])
        # Helm 4 gives every object annotations and Helm 3 does not; one patch has to work under both.
        if operation["op"] == "add" and holder.endswith(("/metadata/annotations", "/metadata/labels")):
            has_owner = isinstance(get(resource.data, parent(parent(holder))), dict)
            if has_owner and get(resource.data, holder) is None:
                resource.put(holder, {})
        # The library's messages quote the object, which may be a Secret.
        try:
            resource.apply(operation)
        except jsonpatch.JsonPatchTestFailed:
            raise Error(f"{failure}: the field is missing or has another value") from None
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, ValueError, LookupError):
            raise Error(f"{failure}: the object has no such place") from None
    if filename:
        resource.put(join("/metadata/annotations", HELM_FILENAME), filename)
