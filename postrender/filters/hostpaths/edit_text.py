"""Rewrites the paths in a container's text or a ConfigMap, if all the containers that read it need the same."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from postrender.filters.hostpaths.rules import Move, Moves, below, host_below, respell, tidy
from postrender.filters.hostpaths.text import Opener, Text, paths_in
from postrender.filters.hostpaths.volumes import Lookup, Mount, Mounts
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import get
from postrender.manifest.resource import Resource
from postrender.problems import Problem


class Left(Enum):
    """Why a path stays as it is, though something has moved."""

    PREFIXED = auto()  # the program seems to put a folder such as /host before it
    UNSURE = auto()  # a mount shows the moved file, but the text may mean the node's path or the image's
    NOT_MOUNTED = auto()  # no mount shows the old or the new path
    LEAVES_MOUNT = auto()  # the file moves out of the mount that showed it
    MOUNT_LEAVES = auto()  # the mount moves away from the file


class NewPath(NamedTuple):
    """What becomes of one path in a text, for one container on one kind of node."""

    path: str
    warnings: tuple[str, ...] = ()  # of the rules
    left: Left | None = None
    on_node: str = ""  # with `left`: where the file is on the node now
    seen_at: str = ""  # with `left`: where the container sees it


def _translate(path: str, opener: Opener, in_config: bool, mounts: Mounts, moves: Moves) -> NewPath:
    """Follows the table "Paths in text" of docs/host-paths.md."""
    move = moves.of(path)
    if opener is Opener.NODE:
        return NewPath(move.path, move.warnings)
    if mount := mounts.covering(path):
        new = _within_mount(path, mount, mounts, moves)
        if opener is Opener.LIKELY_NODE and new.path == path and not new.left and move.matters and not mount.is_stuck:
            return new._replace(left=Left.UNSURE, on_node=move.path, seen_at=path) if mount.has_moved else new
        return new
    if not move.matters:
        return NewPath(path, move.warnings)
    own = mounts.of_host(path)
    if own and own.is_stuck:
        return NewPath(path)
    # An exact rule names the very file. A path that only a prefix matches may well be in the image.
    is_named = move.rules[0].is_exact
    volume_moved = bool(own and own.has_moved)
    if opener is Opener.LIKELY_NODE and (is_named or volume_moved):
        return NewPath(move.path, move.warnings)
    is_socket = volume_moved and path.endswith(".sock") and not in_config  # no image holds a socket
    return _outside_mounts(path, move, is_socket, mounts, moves)


def _within_mount(path: str, mount: Mount, mounts: Mounts, moves: Moves) -> NewPath:
    if mount.host is None or mount.is_stuck:
        return NewPath(path)
    move = moves.of(mount.host + (below(path, mount.path) or ""))
    if not (move.rules or mount.has_moved):
        return NewPath(path, move.warnings)
    if shown := mounts.showing(move.path, mount):
        return NewPath(respell(path, shown.path), move.warnings)
    if move.rules and not move.matters:
        return NewPath(path, move.warnings)
    return NewPath(path, (), Left.LEAVES_MOUNT if move.rules else Left.MOUNT_LEAVES, move.path)


def _outside_mounts(path: str, move: Move, is_socket: bool, mounts: Mounts, moves: Moves) -> NewPath:
    prefix = mounts.prefix_for(path, move.path)
    if prefix and (mount := mounts.covering(prefix + path)):
        prefixed = _within_mount(prefix + path, mount, mounts, moves)
        if prefixed.path == prefix + path and not prefixed.left:
            return NewPath(path, (), Left.PREFIXED, move.path, prefixed.path) if mount.has_moved else NewPath(path)
    shown = mounts.showing(move.path)
    is_named = move.rules[0].is_exact
    if not shown:
        return NewPath(path, (), Left.NOT_MOUNTED, move.path)
    if shown.mount.host is None or host_below(path, shown.mount.host) is None:
        if is_named:
            return NewPath(respell(path, shown.path), move.warnings)
    # This mount showed the old file too, and the chart did not name it by the mount. So the new text must not either.
    elif is_named and prefix and (rest := below(shown.path, prefix)):
        return NewPath(respell(path, rest), move.warnings)
    elif is_socket or (is_named and (path.endswith(".sock") or shown.path == tidy(move.path))):
        return NewPath(move.path, move.warnings)
    return NewPath(path, (), Left.UNSURE, move.path, shown.path)


class Reader(NamedTuple):
    """A container that reads a text."""

    mounts: Mounts
    moves: tuple[Moves, ...]  # for each kind of node that it may run on
    nodes: tuple[str, ...]  # how a message names each of those kinds
    keys: frozenset[str] | None = None  # None is every key
    opener: Opener = Opener.UNKNOWN


class Readers:
    """All the containers that read one text."""

    def __init__(self, readers: list[Reader]) -> None:
        self.have_host_mounts = any(mount.host for reader in readers for mount in reader.mounts.all)
        alike: dict[tuple[str | None, tuple[Moves, ...], Opener], list[Reader]] = defaultdict(list)
        for reader in readers:
            keys: Iterable[str | None] = [None] if reader.keys is None else reader.keys
            for key in keys:
                alike[key, reader.moves, reader.opener].append(reader)
        self._groups: dict[str | None, list[_Group]] = defaultdict(list)
        for (key, _, _), members in alike.items():
            self._groups[key].append(_Group(members))

    def translate(self, path: str, opener: Opener, key: str | None) -> Iterator[tuple[Reader, list[NewPath]]]:
        """Yields one reader of each kind, and the path that it needs on each kind of node."""
        for read_key in dict.fromkeys((None, key)):
            for group in self._groups[read_key]:
                yield from group.translate(path, opener, in_config=key is not None)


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

    def translate(self, path: str, opener: Opener, in_config: bool) -> Iterator[tuple[Reader, list[NewPath]]]:
        waiting = self._everyone
        while waiting:
            reader = self._readers[next(iter(waiting))]
            reader.mounts.asked.clear()
            new_paths = [
                _translate(path, max(opener, reader.opener), in_config, reader.mounts, m) for m in reader.moves
            ]
            waiting = self._unlike(reader.mounts, waiting)
            yield reader, new_paths

    def _unlike(self, mounts: Mounts, waiting: set[int]) -> set[int]:
        """Returns those of the waiting readers for which a lookup that was just made finds something else."""
        unlike: set[int] = set()
        for lookup in self._with_any.keys() & mounts.asked:
            if lookup not in mounts.table:
                unlike |= waiting & self._with_any[lookup]
            elif len(same := self._with[lookup, mounts.table[lookup]]) < len(self._readers):
                unlike |= waiting - same
        return unlike


_REASONS = {
    Left.PREFIXED: "the program seems to open it as {seen_at}, which now shows the node's {on_node}",
    Left.UNSURE: "it moves to {on_node} on the node, which the container sees at {seen_at}, "
    "but the text may mean a path in the container",
    Left.NOT_MOUNTED: "it moves to {on_node} on the node, which no mount shows to the container",
    Left.LEAVES_MOUNT: "it moves to {on_node} on the node, which no mount shows to the container; mount that too",
    Left.MOUNT_LEAVES: "{on_node} stays in place on the node, but the mount that showed it has moved; mount it too",
}
_WHEN_TO_PATCH = {
    Left.PREFIXED: "Only if the program puts no folder before it",
    Left.UNSURE: "If it is meant for the node",
    Left.NOT_MOUNTED: "If it is meant for the node",
}
# A patch holds the whole text. If that is more than one flag and a few paths, it may include a password.
_ONLY_PATHS = re.compile(r"(?:--?[\w.-]+[= ])?(?:(?:(?:unix|file):)?/[\w./@+-]*(?:[,: ](?!\Z)|\Z)){1,8}")
_LONGEST_PATCH = 1000


def edit_text(resource: Resource, text: Text, readers: Readers, all_moves: list[Moves]) -> list[Problem | Finding]:
    """Rewrites each path on which all readers agree. `all_moves` has every set of rules that may apply."""
    # A host mount can show a moved path under any name, so only a text with no such reader can be skipped.
    if not (readers.have_host_mounts or any(word in text.value for moves in all_moves for word in moves.words)):
        return []
    found: list[Finding] = []
    problems: list[Problem] = []
    pieces = []
    done = 0
    for match, opener in paths_in(text):
        path = match[0]
        of_readers = list(readers.translate(path, opener, text.key))
        new_paths = [new for _, of_nodes in of_readers for new in of_nodes]
        targets = sorted({new.path for new in new_paths})
        if disputed := next((each for each in of_readers if len({new.path for new in each[1]}) > 1), None):
            problems.append(_nodes_disagree(resource, text, path, *disputed))
        elif len(targets) > 1:
            why = "the containers that read it need it at different paths"
            found.append(Finding(FindingType.WARNING, resource, f"{text.place}: {path} is left as it is: {why}"))
        elif not new_paths:
            found += _warn_of_unread(resource, text, path, all_moves)
        else:
            found += (finding for new in new_paths for finding in _explain(resource, text, match, new))
            if targets != [path]:
                pieces += [text.value[done : match.start()], targets[0]]
                done = match.end()
                found.append(Finding(FindingType.REWRITE, resource, f"{text.place}: {path} becomes {targets[0]}"))
    if text.key and (resource.kind == "Secret" or not isinstance(get(resource.data, text.pointer), str)):
        message = f"{text.place} names a host path that moves; such data is never edited"
        return [Finding(FindingType.WARNING, resource, message)] if pieces or problems else []
    if pieces:
        resource.put(text.pointer, "".join(pieces) + text.value[done:])
    return [*problems, *found]


def _nodes_disagree(resource: Resource, text: Text, path: str, reader: Reader, new_paths: list[NewPath]) -> Problem:
    places = "; ".join(f"{new.path} on {nodes}" for new, nodes in zip(new_paths, reader.nodes, strict=True))
    message = (
        f"{text.place}: the nodes disagree about {path}. It is {places}. "
        "Give the pods a nodeSelector for one kind of node, or add a hostPaths rule"
    )
    return Problem(resource, message)


def _warn_of_unread(resource: Resource, text: Text, path: str, all_moves: list[Moves]) -> Iterator[Finding]:
    for move in (moves.of(path) for moves in all_moves):
        if move.matters:
            why = f"it moves to {move.path} on the node, but no pod here reads this"
            yield Finding(FindingType.WARNING, resource, f"{text.place}: {path} is left as it is: {why}")
        else:
            yield from (Finding(FindingType.WARNING, resource, warning) for warning in move.warnings)


def _explain(resource: Resource, text: Text, match: re.Match[str], new: NewPath) -> Iterator[Finding]:
    yield from (Finding(FindingType.WARNING, resource, warning) for warning in new.warnings)
    if not new.left:
        return
    message = f"{text.place}: {match[0]} is left as it is: {_REASONS[new.left].format(**new._asdict())}"
    fixes: tuple[str, ...] = ()
    if condition := _WHEN_TO_PATCH.get(new.left):
        if len(text.value) <= _LONGEST_PATCH and _ONLY_PATHS.fullmatch(text.value):
            message += f". {condition}, add this patch to the config"
            fixes = (_patch(resource, text, text.value[: match.start()] + new.on_node + text.value[match.end() :]),)
        else:
            message += f". {condition}, change it in the chart's values, or patch {text.pointer}"
    kind = FindingType.NOTE if new.left is Left.PREFIXED else FindingType.WARNING
    yield Finding(kind, resource, message, fixes=fixes)


def _patch(resource: Resource, text: Text, new: str) -> str:
    """Returns a config entry that replaces the text. It fails if a later chart has something else at this position."""
    target = {"kind": resource.kind, "name": resource.chart_name}
    if resource.namespace:
        target["namespace"] = resource.namespace
    operations = [
        {"op": "test", "path": text.pointer, "value": text.value},
        {"op": "replace", "path": text.pointer, "value": new},
    ]
    return "patches: " + json.dumps([{"target": target, "patch": operations}], ensure_ascii=False)
