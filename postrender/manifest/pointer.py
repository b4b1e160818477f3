"""Addresses a field. A JSON Pointer finds it, and a path names it for the user.

The values have any shape, so a missing or mistyped step finds nothing.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

Object = dict[str, Any]


class Item(NamedTuple):
    """A path's step into a list. It has the item's name, or else its index."""

    name: str


Path = tuple[str | Item, ...]


@lru_cache(maxsize=1024)
def steps(pointer: str) -> tuple[str, ...]:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def join(pointer: str, step: str | int) -> str:
    return pointer + "/" + str(step).replace("~", "~0").replace("/", "~1")


def parent(pointer: str) -> str:
    return pointer.rpartition("/")[0]


def get(value: Any, pointer: str) -> Any:
    for step in steps(pointer):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def get_map(value: Any, pointer: str) -> Object:
    found = get(value, pointer)
    return found if isinstance(found, dict) else {}


def get_text(value: Any, pointer: str) -> str:
    return as_text(get(value, pointer))


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None or isinstance(value, dict | list) else str(value)


def get_list(value: Any, pointer: str) -> list[Any]:
    found = get(value, pointer)
    return found if isinstance(found, list) else []


def get_int(value: Any, pointer: str, default: int = 0) -> int:
    found = get(value, pointer)
    return found if isinstance(found, int) and not isinstance(found, bool) else default


def children(value: Any, pointer: str = "") -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(f"{pointer}/{index}", child) for index, child in enumerate(value)]
    return [(join(pointer, key), child) for key, child in value.items()] if isinstance(value, dict) else []


def find(value: Any, pattern: str, base: str = "") -> list[tuple[str, Any]]:
    """Each pointer that fits the pattern, with its value unless that is null. A `*` step is any key or index."""
    head, star, rest = pattern.partition("/*")
    found = get(value, head)
    if found is None:
        return []
    if not star:
        return [(base + head, found)]
    if not rest:
        return [entry for entry in children(found, base + head) if entry[1] is not None]
    return [entry for pointer, child in children(found, base + head) for entry in find(child, rest, pointer)]


def strings(value: Any, pointer: str = "") -> Iterator[tuple[str, str]]:
    """Every string within the value."""
    if isinstance(value, str):
        yield pointer, value
    for child_pointer, child in children(value, pointer):
        yield from strings(child, child_pointer)


def is_within(pointer: str, pattern: str) -> bool:
    have, want = steps(pointer), steps(pattern)
    return len(have) >= len(want) and all(b in (a, "*") for a, b in zip(have, want, strict=False))


def path_of(pointer: str) -> Path:
    return tuple(Item(step) if step.isdecimal() else step for step in steps(pointer))


def keys_in(path: Path) -> list[str]:
    """The path without its steps into lists."""
    return [step for step in path if isinstance(step, str)]


def field_name(path: Path) -> str:
    """Such as spec.containers[main].image."""
    return "".join(f"[{step.name}]" if isinstance(step, Item) else f".{step}" for step in path).removeprefix(".")


def dotted(pointer: str) -> str:
    """The pointer as Kubernetes names a field: spec.containers[0].image."""
    return field_name(path_of(pointer))
