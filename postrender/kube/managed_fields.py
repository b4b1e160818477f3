"""Reads an object's managedFields, which record who has set each field.

In an entry's fieldsV1, `f:` names a field, `k:` a list item by its keys, and `v:` a list item by its value.
A webhook is never a manager: the server records the manager of a request before webhooks edit it.
"""

import json
from collections.abc import Iterator
from typing import Any

from postrender.manifest.pointer import Object, get, get_list, get_map, get_text, join, steps
from postrender.manifest.resource import Resource

HELM = "helm"
# Early releases of Helm 3 used the name of their file. Flux runs Helm as a library.
_OTHER_NAMES_OF_HELM = ("helm3", "helm.exe", "helm-controller")


def is_helm(manager: str) -> bool:
    return manager == HELM or manager in _OTHER_NAMES_OF_HELM


def is_kubectl(manager: str) -> bool:
    return manager.startswith("kubectl")


def entries_of(live: Resource) -> list[Object]:
    return get_list(live.data, "/metadata/managedFields")


def managers_of_spec(live: Resource) -> set[str]:
    """Returns the managers that have set anything but the status."""
    return {get_text(entry, "/manager") for entry in entries_of(live) if entry.get("subresource") != "status"}


def controllers_of(live: Resource) -> set[str]:
    """Returns the programs that write the object's status."""
    managers = {get_text(entry, "/manager") for entry in entries_of(live) if entry.get("subresource") == "status"}
    return {manager for manager in managers if not is_kubectl(manager)}


def managers_of(live: Resource, pointer: str, missing_item: Any = None) -> set[str]:
    """Returns the managers of one field. In the pointer, `-` stands for `missing_item`, which the live list lacks."""
    return {
        get_text(entry, "/manager")
        for entry in entries_of(live)
        if _has(get_map(entry, "/fieldsV1"), live.data, pointer, missing_item)
    }


def set_by_others(live: Resource, manifest: Object) -> list[Object]:
    """Returns the entries of every manager but Helm, each with only the fields that the manifest does not set."""
    return [
        entry | {"fieldsV1": fields}
        for entry in entries_of(live)
        if not (is_helm(get_text(entry, "/manager")) or entry.get("subresource"))
        and (fields := _not_in(get_map(entry, "/fieldsV1"), manifest))
    ]


def pointers_of(entry: Object) -> list[str]:
    """Returns the pointer of each field of an entry. A list counts as one field."""
    return list(_pointers(get_map(entry, "/fieldsV1"), ""))


def _has(fields: Object, live: Object, pointer: str, missing_item: Any) -> bool:
    value: Any = live
    for step in steps(pointer):
        if not fields:  # the manager has a list or map above the field as one value
            return value is not live and get(live, pointer) is not None
        is_item = isinstance(value, list) or step == "-"
        value = missing_item if step == "-" else get(value, join("", step))
        key = next((key for key in fields if _names_item(key, value)), "") if is_item else f"f:{step}"
        if key not in fields:
            return False
        fields = fields[key]
    return True


def _not_in(fields: Object, value: Any) -> Object:
    result = {}
    for key, below in fields.items():
        if key == ".":
            continue
        if key.startswith("f:"):
            child = get(value, join("", key.removeprefix("f:")))
        else:
            child = next((item for item in get_list(value, "") if _names_item(key, item)), None)
        if child is None:
            result[key] = below
        elif rest := _not_in(below, child):
            result[key] = rest
    return result


def _pointers(fields: Object, above: str) -> Iterator[str]:
    named = {key.removeprefix("f:"): below for key, below in fields.items() if key.startswith("f:")}
    if not named:
        yield above
    for name, below in named.items():
        yield from _pointers(below, join(above, name))


def _names_item(key: str, item: Any) -> bool:
    """Whether a key such as k:{"name":"main"} names the item. The item may leave out a key that has a default."""
    form, _, text = key.partition(":")
    if form == "k" and isinstance(item, dict):
        return all(item.get(name) in (None, value) for name, value in json.loads(text).items())
    return form == "v" and bool(json.loads(text) == item)
