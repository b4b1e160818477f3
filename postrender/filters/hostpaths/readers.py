"""The containers that read a text, and what each of them makes of a path in it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from postrender.filters.hostpaths.mounts import Lookup, Mount, Mounts
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.paths_in_text import Answer, translate
from postrender.filters.hostpaths.texts import Opener


class Reader(NamedTuple):
    """A container, as far as it decides what a path in a text means."""

    mounts: Mounts
    moves: tuple[Moves, ...]  # for each kind of node that it may run on
    nodes: tuple[str, ...]  # how a message names each of those kinds
    keys: frozenset[str] | None = None  # None is every key
    opener: Opener = Opener.UNKNOWN


class Readers:
    """Asking each reader about each path is quadratic. So one reader is asked, and its answer stands for all
    whose mounts would have given the same results. A set of readers is an int, with one bit for each.
    """

    def __init__(self, readers: list[Reader]) -> None:
        self._readers = readers
        self.have_host_mounts = any(mount.host for reader in readers for mount in reader.mounts.all)
        self._of_key: dict[str | None, int] = defaultdict(int)
        self._alike: dict[tuple[tuple[Moves, ...], Opener], int] = defaultdict(int)
        self._finding_any: dict[Lookup, int] = defaultdict(int)
        self._finding: dict[tuple[Lookup, tuple[Mount, ...]], int] = defaultdict(int)
        for number, reader in enumerate(readers):
            bit = 1 << number
            self._alike[reader.moves, reader.opener] |= bit
            for key in (None,) if reader.keys is None else reader.keys:
                self._of_key[key] |= bit
            for lookup, found in reader.mounts.table.items():
                self._finding_any[lookup] |= bit
                self._finding[lookup, found] |= bit

    def answers(self, path: str, opener: Opener, key: str | None) -> Iterator[tuple[Reader, list[Answer]]]:
        """For each set of alike readers, one of them, and its answer on each kind of node."""
        waiting = self._of_key[None] | self._of_key[key]
        while waiting:
            reader = self._readers[(waiting & -waiting).bit_length() - 1]  # the lowest bit
            reader.mounts.asked.clear()
            known = max(opener, reader.opener)
            answers = [translate(path, known, key is not None, reader.mounts, moves) for moves in reader.moves]
            same = self._alike[reader.moves, reader.opener]
            for lookup in reader.mounts.asked:
                found = reader.mounts.table.get(lookup)
                same &= self._finding[lookup, found] if found else ~self._finding_any.get(lookup, 0)
            waiting &= ~same
            yield reader, answers
