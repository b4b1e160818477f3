"""Where two versions of an object differ: field by field for the user, by pointer for edits, or as a merge patch."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from postrender.manifest.pointer import Item, Object, Path, field_name, get_text, join, keys_in, steps
from postrender.manifest.stored_fields import MERGE_KEYS

ORDER = "(order)"  # the last step of a change in the order of a list's items


class FieldChange(NamedTuple):
    """A field with its old and its new value. None is an unset field."""

    path: Path
    old: Any
    new: Any
    diff: tuple[str, ...] = ()  # for a value of several lines; the redactor adds it
    is_drift: bool = False  # whether `old` is the live value, which the deployed revision does not have

    @property
    def field(self) -> str:
        return field_name(self.path)


def is_same(old: Any, new: Any) -> bool:
    """Whether two values are equal as JSON. Python alone would take true for 1."""
    return bool(old == new) and _have_same_booleans(old, new)


def _have_same_booleans(old: Any, new: Any) -> bool:
    if isinstance(old, dict):
        return all(_have_same_booleans(child, new[key]) for key, child in old.items())
    if isinstance(old, list):
        return all(map(_have_same_booleans, old, new))
    return isinstance(old, bool) is isinstance(new, bool)


def differences(old: Any, new: Any, pointer: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The pointer, old value and new value of each difference. List items are paired by position."""
    if is_same(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), join(pointer, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, join(pointer, index))
    else:
        yield pointer, old, new


def changed_fields(old: Any, new: Any, path: Path = ()) -> Iterator[FieldChange]:
    """Each field that differs. List items are paired by name, or else by their merge key."""
    if is_same(old, new):
        return
    if _are_both(dict, old, new):
        for key in (old or {}) | (new or {}):
            yield from changed_fields((old or {}).get(key), (new or {}).get(key), (*path, key))
    elif _are_both(list, old, new) and (sides := _paired_items(old or [], new or [], path)):
        before, after = sides
        for name in before | after:
            if name in before and name in after:
                yield from changed_fields(before[name], after[name], (*path, Item(name)))
            else:
                yield FieldChange((*path, Item(name)), before.get(name), after.get(name))
        old_order = [name for name in before if name in after]
        new_order = [name for name in after if name in before]
        if old_order != new_order:
            yield FieldChange((*path, ORDER), old_order, new_order)
    else:
        yield FieldChange(path, old, new)


def _are_both(kind: type, old: Any, new: Any) -> bool:
    """An unset side counts, unless the other is empty: `emptyDir: {}` is not the same as no emptyDir."""
    return isinstance(old, kind | None) and isinstance(new, kind | None) and bool(old or new)


def _paired_items(old: list[Any], new: list[Any], path: Path) -> tuple[Object, Object] | None:
    """Both lists as maps from an item's name to the item. None if their items cannot be paired."""
    if not all(isinstance(item, dict) for item in old + new):
        return None
    if pointer := _naming_field([old, new], path):
        return {get_text(item, pointer): item for item in old}, {get_text(item, pointer): item for item in new}
    # A `value` must stay beside its name, which tells whether it may be shown.
    if len(old) != len(new) or any("value" in item for item in old + new):
        return None
    before, after = ({str(index): item for index, item in enumerate(side)} for side in (old, new))
    return before, after


def item_names(items: list[Any], path: Path) -> list[str]:
    """The name of each item of the list at this path, or else its index."""
    pointer = _naming_field([items], path)
    return [get_text(item, pointer) if pointer else str(index) for index, item in enumerate(items)]


def _naming_field(lists: list[list[Any]], path: Path) -> str | None:
    """The pointer of a field that tells the items apart, in each version of the list at this path."""
    for field in filter(None, ("name", "metadata/name", merge_key_of(path))):
        if all(len({get_text(item, f"/{field}") for item in items} - {""}) == len(items) for items in lists):
            return f"/{field}"
    return None


def merge_key_of(path: Path) -> str | None:
    """The field by which Kubernetes merges the items of the list at this path. None if it replaces the list whole."""
    holder, key = ["", "", *keys_in(path)][-2:]
    return MERGE_KEYS.get(f"{holder}/{key}") or MERGE_KEYS.get(key)


def merge_patch(old: Object, new: Object) -> Object:
    """The JSON merge patch (RFC 7386) that turns the old object into the new."""
    patch: Object = {}
    for key in old | new:
        was: Any = old.get(key)
        now: Any = new.get(key)
        # The server adds labels of its own, which must not go when the chart's last one does.
        if now is None and key in ("metadata", "labels", "annotations") and isinstance(was, dict):
            now = {}
        if was != now:
            patch[key] = merge_patch(was, now) if isinstance(was, dict) and isinstance(now, dict) else now
    return patch


def patch_of(values: Object) -> Object:
    """The merge patch that sets the value at each pointer. None removes a field."""
    patch: Object = {}
    for pointer, value in values.items():
        *above, last = steps(pointer)
        reduce(lambda holder, step: holder.setdefault(step, {}), above, patch)[last] = value
    return patch
