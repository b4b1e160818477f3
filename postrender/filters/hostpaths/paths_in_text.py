"""What becomes of one path in a text, for one container."""

from enum import Enum, auto
from typing import NamedTuple

from postrender.filters.hostpaths.mounts import Mount, Mounts
from postrender.filters.hostpaths.moves import Move, Moves
from postrender.filters.hostpaths.paths import below, host_below, respell, tidy
from postrender.filters.hostpaths.texts import Opener


class Left(Enum):
    """Why a path stays as it is, though something has moved."""

    PREFIXED = auto()  # the program seems to put a folder such as /host before it
    UNSURE = auto()  # a mount shows the moved file, but the text may mean the node's path or the image's
    NOT_MOUNTED = auto()  # no mount shows the old or the new path
    LEAVES_MOUNT = auto()  # the file moves out of the mount that showed it
    MOUNT_LEAVES = auto()  # the mount moves away from the file


class Answer(NamedTuple):
    path: str
    warnings: tuple[str, ...] = ()  # of the rules
    left: Left | None = None
    on_node: str = ""  # with `left`: where the file is on the node now
    seen_at: str = ""  # with `left`: where the container sees it


def translate(path: str, opener: Opener, in_config: bool, mounts: Mounts, moves: Moves) -> Answer:
    """Follows the table "Paths in text" of docs/host-paths.md."""
    move = moves.of(path)
    if opener is Opener.NODE:
        return Answer(move.path, move.warnings)
    if mount := mounts.covering(path):
        answer = _within_mount(path, mount, mounts, moves)
        if opener is Opener.LIKELY_NODE and answer.path == path and not answer.left and move.matters and not mount.held:
            return answer._replace(left=Left.UNSURE, on_node=move.path, seen_at=path) if mount.has_moved else answer
        return answer
    if not move.matters:
        return Answer(path, move.warnings)
    own = mounts.of_host(path)
    if own and own.held:
        return Answer(path)
    # An exact rule names the very file. A path that only a prefix matches may well be in the image.
    is_named = move.rules[0].is_exact
    volume_moved = bool(own and own.has_moved)
    if opener is Opener.LIKELY_NODE and (is_named or volume_moved):
        return Answer(move.path, move.warnings)
    is_socket = volume_moved and path.endswith(".sock") and not in_config  # no image holds a socket
    return _outside_mounts(path, move, is_socket, mounts, moves)


def _within_mount(path: str, mount: Mount, mounts: Mounts, moves: Moves) -> Answer:
    if mount.host is None or mount.held:
        return Answer(path)
    move = moves.of(mount.host + (below(path, mount.path) or ""))
    if not (move.rules or mount.has_moved):
        return Answer(path, move.warnings)
    if shown := mounts.showing(move.path, mount):
        return Answer(respell(path, shown.path), move.warnings)
    if move.rules and not move.matters:
        return Answer(path, move.warnings)
    return Answer(path, (), Left.LEAVES_MOUNT if move.rules else Left.MOUNT_LEAVES, move.path)


def _outside_mounts(path: str, move: Move, is_socket: bool, mounts: Mounts, moves: Moves) -> Answer:
    prefix = mounts.prefix_for(path, move.path)
    if prefix and (mount := mounts.covering(prefix + path)):
        prefixed = _within_mount(prefix + path, mount, mounts, moves)
        if prefixed.path == prefix + path and not prefixed.left:
            return Answer(path, (), Left.PREFIXED, move.path, prefixed.path) if mount.has_moved else Answer(path)
    shown = mounts.showing(move.path)
    is_named = move.rules[0].is_exact
    if not shown:
        return Answer(path, (), Left.NOT_MOUNTED, move.path)
    if shown.mount.host is None or host_below(path, shown.mount.host) is None:
        if is_named:
            return Answer(respell(path, shown.path), move.warnings)
    # This mount showed the old file too, and the chart did not name it by the mount. So the new text must not either.
    elif is_named and prefix and (rest := below(shown.path, prefix)):
        return Answer(respell(path, rest), move.warnings)
    elif is_socket or (is_named and (path.endswith(".sock") or shown.path == tidy(move.path))):
        return Answer(move.path, move.warnings)
    return Answer(path, (), Left.UNSURE, move.path, shown.path)
