"""A unified diff in about linear time. difflib alone is quadratic, or worse, on text with repeated lines."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

_CONTEXT = 2
_LARGEST_FOR_DIFFLIB = 2500  # old lines times new lines


class Lines(NamedTuple):
    """The lines that are compared, and those that are printed in their place."""

    real: list[str]
    shown: list[str]


class _Row(NamedTuple):
    mark: str
    old_index: int
    new_index: int


def unified_diff(old: Lines, new: Lines) -> Iterator[str]:
    rows = list(_rows(old.real, new.real))
    changed = (at for at, row in enumerate(rows) if row.mark != " ")
    wanted = {near for at in changed for near in range(at - _CONTEXT, at + _CONTEXT + 1)}
    for is_wanted, group in groupby(enumerate(rows), key=lambda entry: entry[0] in wanted):
        if is_wanted:
            hunk = [row for _, row in group]
            old_range = _range(hunk[0].old_index, sum(row.mark != "+" for row in hunk))
            new_range = _range(hunk[0].new_index, sum(row.mark != "-" for row in hunk))
            yield f"@@ -{old_range} +{new_range} @@"
            for row in hunk:
                yield row.mark + (old.shown[row.old_index] if row.mark == "-" else new.shown[row.new_index])


def _range(index: int, count: int) -> str:
    return f"{index + 1 if count else index},{count}"


def _rows(old: list[str], new: list[str]) -> Iterator[_Row]:
    old_index = new_index = 0
    for old_match, new_match in [*_matches(old, new), (len(old), len(new))]:
        yield from (_Row("-", at, new_index) for at in range(old_index, old_match))
        yield from (_Row("+", old_match, at) for at in range(new_index, new_match))
        if old_match < len(old):
            yield _Row(" ", old_match, new_match)
        old_index = old_match + 1
        new_index = new_match + 1


def _matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """The indexes of the lines that stay."""
    old_start = new_start = 0
    for old_end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        between = _matches_between(old[old_start:old_end], new[new_start:new_end])
        yield from ((old_start + one, new_start + other) for one, other in between)
        if old_end < len(old):
            yield old_end, new_end
        old_start = old_end + 1
        new_start = new_end + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run of lines that each side has once, and in the same order. This is patience diff."""
    in_old = Counter(old)
    in_new = Counter(new)
    new_index = {line: at for at, line in enumerate(new)}
    pairs = [(at, new_index[line]) for at, line in enumerate(old) if in_old[line] == in_new[line] == 1]
    ends: list[tuple[int, int]] = []  # for each length, the pair with which the best run of that length ends
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = []
    last = ends[-1] if ends else None
    while last:
        run.append(last)
        last = before[last]
    return run[::-1]


def _matches_between(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    tail = next((at for at in range(shortest - head) if old[-1 - at] != new[-1 - at]), shortest - head)
    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]
    yield from ((at, at) for at in range(head))
    if 0 < len(old_middle) * len(new_middle) <= _LARGEST_FOR_DIFFLIB:
        for one, other, size in SequenceMatcher(None, old_middle, new_middle, autojunk=False).get_matching_blocks():
            yield from ((head + one + at, head + other + at) for at in range(size))
    elif len(old_middle) == len(new_middle):
        yield from ((head + at, head + at) for at, line in enumerate(old_middle) if line == new_middle[at])
    yield from ((len(old) - at, len(new) - at) for at in range(tail, 0, -1))
