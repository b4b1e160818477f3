"""Compares two versions of an object on the fields of the `immutable` table."""

import re
from base64 import b64encode
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from postrender.manifest.pointer import Object, get, is_within, join, parent, steps
from postrender.manifest.resource import Resource

# For a kind with no table entry, where only a server can judge.
EVERY_FIELD: Object = {
    "fields": [""],
    "except": ["/apiVersion", "/metadata", "/status"],
    "allow": ["set", "unset", "change"],
}
_QUANTITY = re.compile(r"([-+]?[0-9.]{1,30}(?:[eE][-+]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE]|)")
_UNITS = {
    "": Fraction(1),
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}
_QUANTITY_KEYS = {"requests", "limits", "overhead", "sizeLimit", "divisor"}
_VERBATIM_KEYS = {"data", "binaryData", "parameters", "labels", "annotations", "matchLabels", "nodeSelector"}
_BEFORE_INDENTED_LINE = re.compile(r"(?m)^(\S.*\n)(?=\n*[ \t])")


class Change(NamedTuple):
    pointer: str
    old: Any
    new: Any
    rule: Object
    field: str
    refused: bool  # the table's own verdict, for when there is no server to ask


def suspects(old: Resource, new: Resource, rules: list[Object]) -> list[Change]:
    """Every difference in an immutable field, however slight."""
    before, after = comparable(old), comparable(new)
    found: dict[str, Change] = {}
    for rule in rules:
        for field in rule.get("fields", ()):
            changed = list(differences(get(before, field), get(after, field), field))
            for pointer, was, now in changed if changed and old.meets(rule) and new.meets(rule) else ():
                if pointer not in found and not any(is_within(pointer, part) for part in rule.get("except", ())):
                    refused = _table_refuses(before, after, pointer, field, rule)
                    found[pointer] = Change(pointer, was, now, rule, field, refused)
    return list(found.values())


def immutable_values(resource: Resource, rules: list[Object]) -> Object:
    """What a new name's suffix is made from."""
    data = {key: value for key, value in comparable(resource).items() if key not in ("metadata", "apiVersion")}
    values = {field: get(data, field) for rule in rules for field in rule.get("fields", ())}
    return {field: value for field, value in values.items() if value is not None}


def comparable(resource: Resource) -> Object:
    """The object with a Secret's stringData folded into its data, as the server keeps it."""
    if not resource.is_core("Secret"):
        return resource.data
    data = {key: b64encode(content).decode() for key, content in resource.content().items()}
    return {key: value for key, value in resource.data.items() if key != "stringData"} | {"data": data}


def differences(old: Any, new: Any, pointer: str = "") -> Iterator[tuple[str, Any, Any]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), join(pointer, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, join(pointer, index))
    # After we are done, Helm 4 adds a blank line before each indented line of a `>` scalar, and stores that.
    elif not (isinstance(new, str) and old == _BEFORE_INDENTED_LINE.sub("\\1\n", new)):
        yield pointer, old, new


def _table_refuses(before: Object, after: Object, pointer: str, field: str, rule: Object) -> bool:
    old, new = (_as_stored(side, pointer, rule.get("defaults", {})) for side in (before, after))
    if old == new:
        return False
    change = "change" if pointer != field else "set" if old is None else "unset" if new is None else "change"
    grows = isinstance(old, Fraction) and isinstance(new, Fraction) and new > old
    return {change, "grow" if grows else change}.isdisjoint(rule.get("allow", ()))


def _as_stored(data: Object, pointer: str, defaults: Object) -> Any:
    """The field with defaults and empty values as None, and quantities as numbers."""
    value, keys = get(data, pointer), [step for step in steps(pointer) if not step.isdecimal()]
    holder, key = ["", "", *keys][-2:]
    beside = parent(pointer)
    if holder in _VERBATIM_KEYS:
        return value
    if isinstance(value, dict):
        stored = {name: _as_stored(data, join(pointer, name), defaults) for name in value}
        if "serviceAccount" in stored:  # the deprecated spelling
            alias = stored.pop("serviceAccount")
            stored["serviceAccountName"] = stored.get("serviceAccountName") or alias
        value = {name: child for name, child in stored.items() if child is not None}
    elif isinstance(value, list):
        value = [_as_stored(data, join(pointer, index), defaults) for index in range(len(value))]
    elif key in ("serviceAccount", "serviceAccountName"):
        return get(data, beside + "/serviceAccountName") or get(data, beside + "/serviceAccount") or None
    elif key == "imagePullPolicy":
        return None if value == _default_pull_policy(str(get(data, beside + "/image"))) else value or None
    elif _QUANTITY_KEYS & {holder, key}:
        return _quantity(value)
    default = defaults.get(f"{holder}/{key}", defaults.get(key, ""))
    # A default of null says that an empty value is not the same as none.
    return None if value == default or (default is not None and value in ("", [], {})) else value


def _default_pull_policy(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _quantity(value: Any) -> Any:
    match = _QUANTITY.fullmatch(str(value))
    try:
        return Fraction(match[1]) * _UNITS[match[2]] if match else value
    except ValueError:
        return value
