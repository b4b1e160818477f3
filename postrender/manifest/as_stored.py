"""Compares a manifest with what the API server stores for it.

The server respells quantities, fills in defaults, drops empty values and prunes the fields that a CRD lacks.
"""

import math
import re
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from postrender.manifest.differences import item_names
from postrender.manifest.pointer import Item, Object, Path, field_name, get_map, join
from postrender.manifest.resource import Resource
from postrender.manifest.scalars import decode_base64
from postrender.manifest.stored_fields import (
    BASE64_FIELDS,
    KEPT_WHEN_EMPTY,
    LAST_WINS,
    MERGE_KEYS,
    QUANTITIES,
    SECOND_KEYS,
    STRING_SETS,
    TYPED_GROUPS,
    WITHOUT_DEFAULT,
)

_COMPARED_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
_CONTENT_KEYS = {"ConfigMap": ("data", "binaryData"), "Secret": ("data", "stringData")}
# How far an item without a key is looked for from its own position. The limit keeps the time linear.
_FARTHEST_MOVE = 100
_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")
_QUANTITY = re.compile(r"([-+]?[0-9.]{1,30}(?:[eE][-+]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE]|)")
_UNITS = {
    "": Fraction(1),
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}


def quantity(value: Any) -> Any:
    """Reads a quantity, such as 500m or 1Gi, as a Fraction. Any other value is returned as it is."""
    match = _QUANTITY.fullmatch(str(value))
    try:
        return Fraction(match[1]) * _UNITS[match[2]] if match else value
    except ValueError:
        return value


class MissingField(NamedTuple):
    """A field of a manifest that the live object lacks, or has with another value."""

    path: Path
    pointer: str  # into the manifest
    live_pointer: str  # into the live object; a list item that it lacks has the index `-`
    wanted: Any  # may be secret
    found: Any  # may be secret; None if the live object lacks the field

    @property
    def name(self) -> str:
        return field_name(self.path)


class _Place(NamedTuple):
    """Where a comparison is, in the manifest and in the live object."""

    path: Path = ()
    pointer: str = ""
    live_pointer: str = ""
    parent: str = ""
    key: str = ""

    def child(self, key: str) -> "_Place":
        return _Place((*self.path, key), join(self.pointer, key), join(self.live_pointer, key), self.key, key)

    def item(self, name: str, index: int, live_index: int | str) -> "_Place":
        return self._replace(
            path=(*self.path, Item(name)),
            pointer=join(self.pointer, index),
            live_pointer=join(self.live_pointer, live_index),
        )

    def entry_in(self, table: Collection[str]) -> str:
        """The entry of the table that names this field, or an empty string."""
        entries = (f"{self.parent}/{self.key}", f"{self.parent}/*", self.key)
        return next((entry for entry in entries if entry in table), "")

    def missing(self, wanted: Any, found: Any) -> MissingField:
        return MissingField(self.path, self.pointer, self.live_pointer, wanted, found)


def missing_fields(manifest: Object, live: Object) -> list[MissingField]:
    """The fields of a manifest that the live object lacks, or has with another value.

    What only the live object has does not count, and neither does a null in the manifest or its status.
    """
    resource = Resource(manifest)
    content_keys = () if resource.group else _CONTENT_KEYS.get(resource.kind, ())
    skipped = ("apiVersion", "kind", "status", *content_keys)
    wanted = {key: value for key, value in manifest.items() if key not in skipped}
    wanted["metadata"] = {key: get_map(manifest, "/metadata").get(key) for key in _COMPARED_METADATA}
    comparison = _Comparison(is_typed=resource.group in TYPED_GROUPS)
    return [*comparison.of(wanted, live, _Place()), *_missing_content(resource, Resource(live), content_keys)]


def _missing_content(resource: Resource, live: Resource, content_keys: tuple[str, ...]) -> Iterator[MissingField]:
    """Compares the decoded files of a ConfigMap or Secret, since the server moves stringData into data."""
    if not content_keys:
        return
    wanted = resource.content(as_pinned=True)
    found = live.content()
    holders = {file: key for key in content_keys for file in get_map(resource.data, f"/{key}")}
    for file, key in holders.items():
        if resource.data[key][file] is not None and wanted[file] != found.get(file):
            live_pointer = join("/data" if resource.kind == "Secret" else f"/{key}", file)
            yield MissingField((key, file), join(f"/{key}", file), live_pointer, wanted[file], found.get(file))


class _Comparison:
    def __init__(self, is_typed: bool) -> None:
        self._is_typed = is_typed

    def of(self, wanted: Any, found: Any, place: _Place) -> Iterator[MissingField]:
        if wanted is None or wanted == found:
            return
        if found is None:
            yield from self._of_absent(wanted, place)
        elif isinstance(wanted, dict) and isinstance(found, dict):
            for key, value in wanted.items():
                yield from self.of(value, found.get(key), place.child(key))
        elif isinstance(wanted, list) and isinstance(found, list):
            yield from self._of_lists(wanted, found, place)
        elif not self._is_stored_as(wanted, found, place):
            yield place.missing(wanted, found)

    def _of_absent(self, wanted: Any, place: _Place) -> Iterator[MissingField]:
        if wanted and isinstance(wanted, dict):
            yield from self.of(wanted, {}, place)
        elif wanted and isinstance(wanted, list):
            yield from self._of_lists(wanted, [], place)
        elif wanted or not self._drops_if_empty(place):
            yield place.missing(wanted, None)

    def _drops_if_empty(self, place: _Place) -> bool:
        is_typed = self._is_typed or place.pointer.startswith("/metadata/")
        return is_typed and not place.entry_in(KEPT_WHEN_EMPTY)

    def _is_stored_as(self, wanted: Any, found: Any, place: _Place) -> bool:
        """Whether the server turns the wanted value into the found one."""
        if place.entry_in(QUANTITIES) and _in_thousandths(wanted) == _in_thousandths(found):
            return True
        if place.entry_in(BASE64_FIELDS):
            return decode_base64(str(wanted)) == decode_base64(str(found))
        # To the server "" and 0 mean unset, so it puts a default there. No default replaces `false`.
        is_unset = wanted in ("", 0) and wanted is not False
        return is_unset and self._drops_if_empty(place) and not place.entry_in(WITHOUT_DEFAULT)

    def _of_lists(self, wanted: list[Any], found: list[Any], place: _Place) -> Iterator[MissingField]:
        key = MERGE_KEYS.get(place.entry_in(MERGE_KEYS))
        if key and all(isinstance(item, dict) and item.get(key) for item in wanted):
            yield from self._by_key(wanted, found, place, key)
        elif all(isinstance(item, dict | None) for item in wanted):
            yield from self._by_content(wanted, found, place)
        elif place.entry_in(STRING_SETS):
            if not set(map(str, wanted)) <= set(map(str, found)):
                yield place.missing(wanted, found or None)
        elif len(wanted) != len(found) or any(a is not None and a != b for a, b in zip(wanted, found, strict=True)):
            yield place.missing(wanted, found or None)

    def _by_key(self, wanted: list[Object], found: list[Any], place: _Place, key: str) -> Iterator[MissingField]:
        defaults = {key: None} | SECOND_KEYS.get(place.key, {})

        def label_of(item: Object) -> str:
            return ",".join(f"{name}={item.get(name) or default}" for name, default in defaults.items())

        positions: dict[str, list[int]] = {}
        for index, item in enumerate(found):
            if isinstance(item, dict):
                positions.setdefault(label_of(item), []).append(index)
        items = [(label_of(item), index) for index, item in enumerate(wanted)]
        if place.entry_in(LAST_WINS):
            items = list(dict(items).items())
            positions = {label: indexes[-1:] for label, indexes in positions.items()}
        names = item_names(wanted, place.path)
        for label, index in items:
            candidates = positions.get(label, [])[:_FARTHEST_MOVE]
            attempts = (
                list(self.of(wanted[index], found[at], place.item(names[index], index, at))) for at in candidates
            )
            yield from min(
                attempts, key=len, default=[place.item(names[index], index, "-").missing(wanted[index], None)]
            )

    def _by_content(self, wanted: list[Any], found: list[Any], place: _Place) -> Iterator[MissingField]:
        """Each item has to be within one of the live items, to which others may have added."""
        names = item_names(wanted, place.path)
        for index, item in enumerate(wanted):
            nearby = range(max(index - _FARTHEST_MOVE, 0), min(index + _FARTHEST_MOVE, len(found)))
            candidates = sorted(nearby, key=lambda at: at != index)
            if item is None or any(not any(self.of(item, found[at], place)) for at in candidates):
                continue
            if len(wanted) == len(found):
                yield from self.of(item, found[index], place.item(names[index], index, index))
            else:
                yield place.item(names[index], index, "-").missing(item, None)


def _in_thousandths(value: Any) -> Any:
    """The server rounds a quantity up to a thousandth."""
    amount = quantity(value)
    return math.ceil(amount * 1000) if isinstance(amount, Fraction) else value


def pruned_fields(resource: Object, schema: Object) -> set[str]:
    """The fields of a custom resource that the server drops, because its CRD's schema does not name them.

    Each is written like `spec.rules[].name`. The keys of a map are shown as `*`.
    """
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
