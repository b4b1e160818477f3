"""Lists in which a key repeats, such as two variables with one name. Helm's patch cannot tell such items apart."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from postrender.helm.three_way import MergedList, Pair
from postrender.manifest.pointer import Object, dotted, get_text, join
from postrender.manifest.stored_fields import SECOND_KEYS

_VARIABLE = re.compile(r"\$\(([^$()]+)\)")


# The lists in which the server allows a key to repeat. The last item wins, and lists in items add up.
REPEATABLE = frozenset({"env", "imagePullSecrets", "secrets", "hostAliases"})


class BrokenList(NamedTuple):
    """A list that Helm would get wrong, and what would put it right. If `new` and `live` are None, nothing would."""

    field: str  # safe to print
    pointer: str
    live_pointer: str = ""
    new: list[Object] | None = None  # the list that the manifest needs
    live: list[Object] | None = None  # the list that the live object needs ahead of Helm


def lists_that_a_patch_breaks(versions: Pair) -> Iterator[BrokenList]:
    for pair, merged in _lists_with_repeats(versions):
        wanted = _effect(merged, merged.intended())
        if _ends_as(merged, wanted):
            continue
        pointer = join(pair.pointer, merged.name)
        broken = BrokenList(_field(merged, pointer), pointer, join(pair.live_pointer, merged.name))
        if found := next((each for each in _alternatives(merged) if _ends_as(each, wanted)), None):
            broken = broken._replace(
                new=None if found.new == merged.new else found.new,
                live=None if found.live == merged.live else found.live,
            )
        yield broken


def lists_that_an_apply_refuses(new: Object) -> Iterator[BrokenList]:
    """Server-side apply refuses an item that is listed twice."""
    for pair, merged in _lists_with_repeats(Pair(new, new, new)):
        if (items := _combined(merged, merged.new)) != merged.new:
            pointer = join(pair.pointer, merged.name)
            yield BrokenList(_field(merged, pointer), pointer, new=items)


def _lists_with_repeats(versions: Pair) -> Iterator[tuple[Pair, MergedList]]:
    for pair in versions.with_all_below():
        for name in pair.new:
            if (merged := pair.merged_list(name)) and merged.repeated_keys:
                yield pair, merged


def _field(merged: MergedList, pointer: str) -> str:
    return f"{dotted(pointer)}: more than one item has the {merged.merge_key} {', '.join(merged.repeated_keys)}"


def _alternatives(merged: MergedList) -> Iterator[MergedList]:
    """Versions of the list to try, the mildest first: an edit of the manifest, then a patch of the live list."""
    edited = merged._replace(new=_padded(merged, _combined(merged, merged.new)))
    yield edited
    for live in (_combined(merged, merged.live), _combined(merged, merged.intended())):
        yield merged._replace(live=live)
        yield edited._replace(live=live)


def _ends_as(merged: MergedList, wanted: dict[str, list[str]]) -> bool:
    return not merged.breaks_the_patch and _effect(merged, merged.by_helm()) == wanted


def _effect(merged: MergedList, items: list[Object]) -> dict[str, list[str]]:
    """Returns a value that is equal for two lists that mean the same."""
    effect: dict[str, list[str]] = {}
    for item in _combined(merged, items):
        given = SECOND_KEYS.get(merged.name, {}) | {key: value for key, value in item.items() if value}
        effect.setdefault(merged.identity_of(item), []).append(json.dumps(given, sort_keys=True, default=str))
    return effect


def _combined(merged: MergedList, items: list[Object]) -> list[Object]:
    """A list with the same effect, and with each key once where that is possible."""
    if merged.name not in REPEATABLE:
        return list({repr(item): item for item in items}.values())
    groups = merged.by_key(items)
    last_index = {merged.key_of(item): index for index, item in enumerate(items)}
    # A variable's earlier value still counts if a $(NAME) reads it.
    read_early = {
        name
        for index, item in enumerate(items)
        for name in _VARIABLE.findall(get_text(item, "/value"))
        if index <= last_index.get(name, -1)
    }
    result = []
    for index, item in enumerate(items):
        key = merged.key_of(item)
        if key in read_early:
            result.append(item)
        elif index == last_index[key]:
            result.append(_last_with_all_lists(groups[key]))
    return result


def _last_with_all_lists(items: list[Object]) -> Object:
    """The last item wins, but lists add up, as the host names of one address do."""
    result = dict(items[-1])
    for name in (name for name, value in items[-1].items() if isinstance(value, list)):
        entries = (entry for item in items if isinstance(item.get(name), list) for entry in item[name])
        result[name] = list({repr(entry): entry for entry in entries}.values())
    return result


def _padded(merged: MergedList, items: list[Object]) -> list[Object]:
    """Adds copies of items, since Helm deletes all items of a key if the new manifest has fewer than the old one."""
    if merged.name not in REPEATABLE:
        return items
    had = merged.by_key(merged.old)
    groups = merged.by_key(items)
    result = []
    for item in items:
        key = merged.key_of(item)
        result.append(item)
        if len(groups[key]) == 1:
            result += [dict(item) for _ in had.get(key, [])[1:]]
    return result
