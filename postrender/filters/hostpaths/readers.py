"""The containers that read a text, and what a path in it means to each of them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from postrender.filters.hostpaths.mounts import Lookup, Mount, Mounts
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.paths_in_text import Answer, translate
from postrender.filters.hostpaths.texts import Opener


class Reader(NamedTuple):
    """A container that reads a text."""

    mounts: Mounts
    moves: tuple[Moves, ...]  # for each kind of node that it may run on
    nodes: tuple[str, ...]  # how a message names each of those kinds
    keys: frozenset[str] | None = None  # None is every key
    opener: Opener = Opener.UNKNOWN


class Readers:
    def __init__(self, readers: list[Reader]) -> None:
        self.have_host_mounts = any(mount.host for reader in readers for mount in reader.mounts.all)
        alike: dict[tuple[str | None, tuple[Moves, ...], Opener], list[Reader]] = defaultdict(list)
        for reader in readers:
            for key in (None,) if reader.keys is None else reader.keys:
                alike[key, reader.moves, reader.opener].append(reader)
        self._groups: dict[str | None, list[_Group]] = defaultdict(list)
        for (key, _, _), members in alike.items():
            self._groups[key].append(_Group(members))

    def answers(self, path: str, opener: Opener, key: str | None) -> Iterator[tuple[Reader, list[Answer]]]:
        """One reader of each kind, and its answer on each kind of node."""
        for read_key in (None,) if key is None else (None, key):
            for group in self._groups[read_key]:
                yield from group.answers(path, opener, in_config=key is not None)


class _Group:
    """Readers that differ only in their mounts. The sets hold positions in the list of readers.

    Asking every reader about every path is quadratic. So one is asked, and after it only those that have other
    mounts in a place where it looked.
    """

    def __init__(self, readers: list[Reader]) -> None:
        self._readers = readers
        self._everyone = set(range(len(readers)))
        self._with_any: dict[Lookup, set[int]] = defaultdict(set)
        self._with: dict[tuple[Lookup, tuple[Mount, ...]], set[int]] = defaultdict(set)
        for position, reader in enumerate(readers):
            for lookup, found in reader.mounts.table.items():
                self._with_any[lookup].add(position)
                self._with[lookup, found].add(position)

    def answers(self, path: str, opener: Opener, in_config: bool) -> Iterator[tuple[Reader, list[Answer]]]:
        waiting = self._everyone
        while waiting:
            reader = self._readers[next(iter(waiting))]
            reader.mounts.asked.clear()
            answers = [translate(path, max(opener, reader.opener), in_config, reader.mounts, m) for m in reader.moves]
            waiting = self._unlike(reader.mounts, waiting)
            yield reader, answers

    def _unlike(self, mounts: Mounts, waiting: set[int]) -> set[int]:
        """Those of the waiting readers for which a lookup that was just made finds something else."""
        unlike: set[int] = set()
        for lookup in self._with_any.keys() & mounts.asked:
            if lookup not in mounts.table:
                unlike |= waiting & self._with_any[lookup]
            elif len(same := self._with[lookup, mounts.table[lookup]]) < len(self._readers):
                unlike |= waiting - same
        return unlike
