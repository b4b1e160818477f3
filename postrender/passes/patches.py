"""The user's own JSON Patches."""

from fnmatch import fnmatchcase

import jsonpatch
from jsonpointer import JsonPointerException

from postrender.errors import Error
from postrender.findings import Finding
from postrender.manifest.pointer import Object, get, get_map, join, parent
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream

_NEEDS = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from"}


def apply_patches(stream: Stream, patches: list[Object], namespace: str) -> list[Finding]:
    findings = []
    for number, entry in enumerate(patches, 1):
        target, name = entry["target"], f"patch {number} of the config"
        for operation in entry["patch"]:
            if (needed := _NEEDS.get(operation["op"], "op")) not in operation:
                raise Error(f'{name}: {operation["op"]} {operation["path"]} needs "{needed}"')
        candidates = stream.select({target["kind"]}) if "kind" in target else stream.everything()
        matched = [resource for resource in candidates if _is_target(resource, target, namespace)]
        for resource in matched:
            _patch(resource, entry["patch"], name)
            summary = ", ".join(f"{operation['op']} {operation['path']}" for operation in entry["patch"])
            findings.append(Finding("patch", resource, summary))
        if not matched:
            wanted = ", ".join(f"{key} {value}" for key, value in target.items())
            findings.append(Finding("warning", None, f"{name} matches no object ({wanted})"))
    return findings


def _is_target(resource: Resource, target: Object, namespace: str) -> bool:
    own_namespace = resource.namespace or namespace
    return (
        resource.is_of(target)
        and fnmatchcase(resource.chart_name, target.get("name", "*"))
        and (not own_namespace or own_namespace == target.get("namespace", own_namespace))
        and target.get("labels", {}).items() <= get_map(resource.data, "/metadata/labels").items()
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
