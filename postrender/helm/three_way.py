"""What the patch that Helm works out on the client makes of a live object."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.config.kinds import RETAIN_KEYS
from postrender.manifest.pointer import Object, get_list, get_map, join
from postrender.manifest.stored_fields import MERGE_KEYS, SECOND_KEYS

# Go sorts a list of up to this length by insertion, which pairs the items of one key from the last to the first.
_LONGEST_WITH_KNOWN_PAIRS = 12


def patched(live: Object, old: Object, new: Object, is_strategic: bool) -> Object:
    """The live object with all that the new manifest says, less what only the old one said.

    A strategic patch gets a list wrong if a key repeats in it, and so does this function.
    """
    return _merged_map(live, old, new, "" if is_strategic else None)


class MergedList(NamedTuple):
    """The three versions of a list that a strategic merge patch merges item by item."""

    name: str  # the list's own key, such as env
    merge_key: str
    live: list[Object]
    old: list[Object]
    new: list[Object]

    @classmethod
    def at(cls, holder: str, name: str, live: Object, old: Object, new: Object) -> "MergedList | None":
        """The list `name` in three versions of the map `holder`. None if a patch replaces it as a whole."""
        merge_keys = MERGE_KEYS
        if not (merge_key := merge_keys.get(f"{holder}/{name}") or merge_keys.get(name)):
            return None
        live_items, old_items, new_items = (get_list(each, join("", name)) for each in (live, old, new))
        if not all(isinstance(item, dict) and merge_key in item for item in (*live_items, *new_items)):
            return None
        return cls(name, merge_key, live_items, [item for item in old_items if isinstance(item, dict)], new_items)

    def key_of(self, item: Object) -> str:
        return str(item.get(self.merge_key))

    def identity_of(self, item: Object) -> str:
        """What tells items apart on the server, such as a port's number and protocol."""
        defaults = SECOND_KEYS.get(self.name, {})
        return "/".join([self.key_of(item), *(str(item.get(key) or value) for key, value in defaults.items())])

    def by_key(self, items: list[Object]) -> dict[str, list[Object]]:
        groups: dict[str, list[Object]] = {}
        for item in items:
            groups.setdefault(self.key_of(item), []).append(item)
        return groups

    @property
    def repeated_keys(self) -> list[str]:
        versions = map(self.by_key, (self.new, self.old, self.live))
        return list(dict.fromkeys(key for groups in versions for key, items in groups.items() if len(items) > 1))

    def intended(self) -> list[Object]:
        """The result of a patch that tells all items apart."""
        have, had = ({self.identity_of(item): item for item in items} for items in (self.live, self.old))
        want = [(self.identity_of(item), item) for item in self.new]
        last = dict(want)
        result = [
            _merged_map(have[name], had.get(name), item, self.name) if name in have and item is last[name] else item
            for name, item in want
        ]
        for position, item in enumerate(self.live):
            if self.identity_of(item) not in last and self.identity_of(item) not in had:
                result.insert(position, item)
        return result

    def by_helm(self) -> list[Object]:
        """The result of Helm's patch, which changes only the first item of a key, and deletes all of them."""
        have, had, want = map(self.by_key, (self.live, self.old, self.new))
        result = []
        for key, items in want.items():
            live_items, old_items = have.get(key, []), had.get(key, [])
            if len(old_items) > len(items):
                continue
            if len(items) == 1 and len(live_items) == 1:
                result.append(_merged_map(live_items[0], old_items[0] if old_items else {}, items[0], self.name))
                continue
            first = live_items[0] if live_items else {}
            for change in (*_removals(old_items, items), *self._changes(live_items, items)):
                first = _merged_map(first, {}, change, self.name)
            result += [first, *live_items[1:]]
        for position, item in enumerate(self.live):
            if self.key_of(item) not in want and self.key_of(item) not in had:
                result.insert(position, item)
        is_untouched = self._has_keys_of_new(self.live) and self.by_key(result) == have
        return self.live if is_untouched else result

    @property
    def breaks_the_patch(self) -> bool:
        """Whether the patch is refused, as it has the items of a key together and its `$setElementOrder` has not."""
        have = self.by_key(self.live)
        is_long = max(len(self.live), len(self.new)) > _LONGEST_WITH_KNOWN_PAIRS
        may_pair_anyhow = is_long and not self._has_keys_of_new(self.live) and not self._has_keys_of_new(self.old)
        order = map(self.key_of, self.new)
        for key, items in self.by_key(self.new).items():
            is_unsure = may_pair_anyhow and len(items) > 1
            for _ in items if is_unsure else self._changes(have.get(key, []), items):
                if key not in order:  # this moves on in the order
                    return True
        return False

    def _has_keys_of_new(self, items: list[Object]) -> bool:
        return list(map(self.key_of, items)) == list(map(self.key_of, self.new))

    def _changes(self, live_items: list[Object], new_items: list[Object]) -> Iterator[Object]:
        """What the patch holds for the items of one key: each new item, less what its live partner has already."""
        partners = reversed(live_items)
        for item in reversed(new_items):
            live = next(partners, {})
            merged = _merged_map(live, {}, item, self.name)
            if change := {key: value for key, value in item.items() if merged.get(key) != live.get(key)}:
                yield change


class Pair(NamedTuple):
    """A map of the new manifest, with the same map of the live object and of the old manifest."""

    live: Object
    old: Object
    new: Object
    holder: str = ""  # the key under which it stands, or that of its list
    pointer: str = ""
    live_pointer: str = ""

    def merged_list(self, name: str) -> MergedList | None:
        is_list = isinstance(self.new[name], list) and isinstance(self.live.get(name), list)
        return MergedList.at(self.holder, name, self.live, self.old, self.new) if is_list else None

    def with_all_below(self) -> Iterator["Pair"]:
        """Every pair of maps that a strategic merge patch merges."""
        yield self
        for name, value in self.new.items():
            if not isinstance(value, dict | list):
                continue
            pointer = join(self.pointer, name)
            live_pointer = join(self.live_pointer, name)
            if isinstance(value, dict) and isinstance(live := self.live.get(name), dict):
                old = get_map(self.old, join("", name))
                yield from Pair(live, old, value, name, pointer, live_pointer).with_all_below()
            elif merged := self.merged_list(name):
                for item in _pairs_of_items(merged, pointer, live_pointer):
                    yield from item.with_all_below()


def _pairs_of_items(merged: MergedList, pointer: str, live_pointer: str) -> Iterator[Pair]:
    live_indexes = {merged.identity_of(item): index for index, item in enumerate(merged.live)}
    old_items = {merged.identity_of(item): item for item in merged.old}
    for index, item in enumerate(merged.new):
        name = merged.identity_of(item)
        if (at := live_indexes.get(name)) is not None:
            old = old_items.get(name, {})
            yield Pair(merged.live[at], old, item, merged.name, join(pointer, index), join(live_pointer, at))


def _removals(old_items: list[Object], new_items: list[Object]) -> Iterator[Object]:
    for old, new in zip(reversed(old_items), reversed(new_items), strict=False):
        yield dict.fromkeys(old.keys() - new.keys())


def _merged_map(live: Object, old: Any, new: Object, holder: str | None) -> Object:
    """`holder` is the key under which the map stands, or None if lists are never merged."""
    old = old if isinstance(old, dict) else {}
    result = {key: value for key, value in live.items() if key in new or key not in old}
    for key, value in new.items():
        current = live.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(current, dict):
            result[key] = _merged_map(current, old.get(key), value, None if holder is None else key)
        elif isinstance(value, list) and isinstance(current, list) and holder is not None:
            merged = MergedList.at(holder, key, live, old, new)
            result[key] = merged.by_helm() if merged else value
        else:
            result[key] = value
    if holder in RETAIN_KEYS and result != live:
        return {key: value for key, value in result.items() if key in new}
    return result
