"""The fields in which two objects differ, with list items named by their key: containers[main].image."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.manifest.pointer import get_text


class Item(NamedTuple):
    """A step into a list: the item's key, or else its index."""

    name: str


Path = tuple[str | Item, ...]
ORDER = "(order)"  # the last step of a difference in the order of a list's items


class Difference(NamedTuple):
    """None is an unset field."""

    path: Path
    old: Any
    new: Any


def field_name(path: Path) -> str:
    return "".join(f"[{step.name}]" if isinstance(step, Item) else f".{step}" for step in path).removeprefix(".")


def changed_fields(old: Any, new: Any, merge_keys: dict[str, str], path: Path = ()) -> Iterator[Difference]:
    """`merge_keys` has the field that identifies an item, by its list's key. `name` is always tried first."""
    if old == new and _have_same_booleans(old, new):
        return
    if _are_both(dict, old, new):
        for key in (old or {}) | (new or {}):
            yield from changed_fields((old or {}).get(key), (new or {}).get(key), merge_keys, (*path, key))
    elif _are_both(list, old, new) and (sides := items_by_key(old or [], new or [], merge_keys, path)):
        before, after = sides
        for name in before | after:
            if name in before and name in after:
                yield from changed_fields(before[name], after[name], merge_keys, (*path, Item(name)))
            else:
                yield Difference((*path, Item(name)), before.get(name), after.get(name))
        old_order = [name for name in before if name in after]
        new_order = [name for name in after if name in before]
        if old_order != new_order:
            yield Difference((*path, ORDER), old_order, new_order)
    else:
        yield Difference(path, old, new)


def items_by_key(
    old: list[Any], new: list[Any], merge_keys: dict[str, str], path: Path
) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Both lists as maps. None if their items cannot be paired."""
    if not all(isinstance(item, dict) for item in old + new):
        return None
    holder, key = ["", "", *(step for step in path if isinstance(step, str))][-2:]
    for field in ("name", "metadata/name", merge_keys.get(f"{holder}/{key}") or merge_keys.get(key)):
        before, after = ({get_text(item, f"/{field}"): item for item in side} for side in (old, new))
        if field and (len(before), len(after)) == (len(old), len(new)) and "" not in before | after:
            return before, after
    # A `value` must stay beside its name, which tells whether it may be shown.
    if len(old) != len(new) or any("value" in item for item in old + new):
        return None
    before, after = ({str(index): item for index, item in enumerate(side)} for side in (old, new))
    return before, after


def _have_same_booleans(old: Any, new: Any) -> bool:
    """For two values that are equal to Python, which takes true for 1."""
    if isinstance(old, dict):
        return all(_have_same_booleans(child, new[key]) for key, child in old.items())
    if isinstance(old, list):
        return all(map(_have_same_booleans, old, new))
    return isinstance(old, bool) is isinstance(new, bool)


def _are_both(kind: type, old: Any, new: Any) -> bool:
    """An unset side counts, unless the other is empty: `emptyDir: {}` is not the same as no emptyDir."""
    return isinstance(old, kind | None) and isinstance(new, kind | None) and bool(old or new)
