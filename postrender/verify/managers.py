"""Who has set a field of a live object, by its managedFields."""

import json
from typing import Any

from postrender.manifest.missing_fields import MissingField
from postrender.manifest.pointer import Object, get, get_list, get_map, get_text, join, steps

HELM = "helm"


def managers_of(field: MissingField, live: Object) -> set[str]:
    """A webhook is never among them: the server records the manager of a request before webhooks edit it."""
    entries = get_list(live, "/metadata/managedFields")
    return {get_text(entry, "/manager") for entry in entries if _has(get_map(entry, "/fieldsV1"), field, live)}


def controllers_of(live: Object) -> set[str]:
    """The programs that write the object's status."""
    entries = (entry for entry in get_list(live, "/metadata/managedFields") if get(entry, "/subresource") == "status")
    return {manager for entry in entries if not is_kubectl(manager := get_text(entry, "/manager"))}


def is_kubectl(manager: str) -> bool:
    return manager.startswith("kubectl")


def _has(fields: Object, field: MissingField, live: Object) -> bool:
    value: Any = live
    for step in steps(field.live_pointer):
        if not fields:  # the manager has a list or map above the field as one value
            return value is not live and field.found is not None
        is_item = isinstance(value, list) or step == "-"
        value = field.wanted if step == "-" else get(value, join("", step))
        key = _key_of_item(fields, value) if is_item else f"f:{step}"
        if key not in fields:
            return False
        fields = fields[key]
    return True


def _key_of_item(fields: Object, item: Any) -> str:
    """Such as k:{"name":"main"}. A key that the item lacks has its default, as a port's protocol may."""
    for key in fields if isinstance(item, dict) else ():
        if key.startswith("k:") and all(item.get(name, value) == value for name, value in json.loads(key[2:]).items()):
            return key
    return ""
