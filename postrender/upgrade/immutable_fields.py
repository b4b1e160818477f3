"""Compares two versions of an object on the fields of the `immutable` table."""

from base64 import b64encode
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

from postrender.config.rules import ChangeType, ImmutableRule
from postrender.findings import changed_field
from postrender.manifest.as_stored import quantity
from postrender.manifest.differences import FieldChange, differences
from postrender.manifest.pointer import Object, find, get, is_within, join, parent, steps
from postrender.manifest.resource import Resource

_QUANTITY_KEYS = {"requests", "limits", "overhead", "sizeLimit", "divisor"}
_VERBATIM_KEYS = {
    "data", "binaryData", "parameters", "labels", "annotations", "matchLabels", "nodeSelector", "volumeAttributes",
}  # fmt: skip
_SILENTLY_KEPT = {"/spec/clusterIP": "None"}


class Weight(IntEnum):
    """How the table judges a difference."""

    SPELLING = 1  # such as a default that is now written out
    ALLOWED = 2
    REFUSED = 3


class Change(NamedTuple):
    pointer: str
    old: Any
    new: Any
    rule: ImmutableRule
    field: str
    weight: Weight

    @property
    def is_silently_kept(self) -> bool:
        """Whether the chart drops a value that the server neither removes nor complains about."""
        return self.new is None and _SILENTLY_KEPT.get(self.pointer, ...) == self.old


def immutable_changes(old: Resource, new: Resource, rules: list[ImmutableRule]) -> list[Change]:
    """Every difference in an immutable field, however slight."""
    if old is new or not rules:
        return []
    before, after = comparable(old), comparable(new)
    found: dict[str, Change] = {}
    for rule in rules:
        for field in _fields(rule, before, after):
            changed = list(differences(get(before, field), get(after, field), field))
            if not (changed and rule.scope.holds_for(old) and rule.scope.holds_for(new)):
                continue
            for pointer, was, now in changed:
                if pointer not in found and not any(is_within(pointer, part) for part in rule.mutable_parts):
                    weight = _weight(before, after, pointer, field, rule)
                    change = Change(pointer, was, now, rule, field, weight)
                    found[pointer] = change._replace(weight=Weight.REFUSED) if change.is_silently_kept else change
    return list(found.values())


def heaviest(changes: list[Change]) -> list[Change]:
    """The changes of the greatest weight, each once. They are the likeliest cause of a refusal."""
    most = max((change.weight for change in changes), default=None)
    return list({change.pointer: change for change in changes if change.weight is most}.values())


def _fields(rule: ImmutableRule, *versions: Object) -> list[str]:
    """The rule's fields, with each `*` step spelled out for the keys and indexes that every version has.

    A last step such as `example.com~1*` stands for the keys of any version that start so.
    """
    fields = []
    for field in rule.fields or ():
        if field.endswith("~1*"):
            keys = (pointer for data in versions for pointer, _ in find(data, f"{parent(field)}/*"))
            fields += [pointer for pointer in keys if pointer.startswith(field.removesuffix("*"))]
            continue
        head, star, rest = field.rpartition("/*")
        places = [[pointer for pointer, _ in find(data, head + star)] for data in versions] if star else [[""]]
        fields += [place + rest for place in places[0] if all(place in others for others in places[1:])]
    return fields


def immutable_values(resource: Resource, rules: list[ImmutableRule]) -> Object:
    """The values of the immutable fields, from which the suffix of a new name is made.

    Metadata and fields with a `*` step do not count, so the table can gain such fields with no change to a suffix.
    """
    data = {key: value for key, value in comparable(resource).items() if key not in ("metadata", "apiVersion")}
    values = {field: get(data, field) for rule in rules for field in rule.fields or ()}
    return {field: value for field, value in values.items() if value is not None}


def shown_changes(changes: list[Change]) -> tuple[FieldChange, ...]:
    return tuple(changed_field(each.pointer, each.old, each.new) for each in changes)


def comparable(resource: Resource) -> Object:
    """The object with a Secret's stringData folded into its data, as the server keeps it."""
    if not resource.is_core("Secret"):
        return resource.data
    data = {key: b64encode(content).decode() for key, content in resource.content(as_pinned=True).items()}
    return {key: value for key, value in resource.data.items() if key != "stringData"} | {"data": data}


def _weight(before: Object, after: Object, pointer: str, field: str, rule: ImmutableRule) -> Weight:
    old, new = (_as_stored(side, pointer, rule.defaults) for side in (before, after))
    if old == new:
        return Weight.SPELLING
    change = ChangeType.CHANGE
    if pointer == field and None in (old, new):
        change = ChangeType.SET if old is None else ChangeType.UNSET
    grows = isinstance(old, Fraction) and isinstance(new, Fraction) and new > old
    is_allowed = change in rule.allowed or (grows and ChangeType.GROW in rule.allowed)
    return Weight.ALLOWED if is_allowed else Weight.REFUSED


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
        return quantity(value)
    default = defaults.get(f"{holder}/{key}", defaults.get(key, ""))
    # A default of null says that an empty value is not the same as none.
    return None if value == default or (default is not None and value in ("", [], {})) else value


def _default_pull_policy(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def claim_templates(data: Object) -> set[str]:
    """The names of a StatefulSet's claim templates."""
    return {str(name) for _, name in find(data, "/spec/volumeClaimTemplates/*/metadata/name")}
