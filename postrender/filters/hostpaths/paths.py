"""Compares and spells absolute paths."""

import posixpath
from functools import lru_cache


@lru_cache(maxsize=4096)
def tidy(path: str) -> str:
    """The path with no doubled or trailing slash, and no `.` or `..`."""
    return posixpath.normpath("/" + path.lstrip("/"))


def canonical(path: str) -> str:
    """The tidy path, with /run in place of /var/run, which is a link to it."""
    rest = below(path, "/var/run")
    return tidy(path) if rest is None else "/run" + rest


def below(path: str, folder: str) -> str | None:
    """What follows the folder in the path, such as "/x" or ""; None if the path is elsewhere."""
    path = tidy(path).rstrip("/")
    folder = tidy(folder).rstrip("/")
    return path[len(folder) :] if (path + "/").startswith(folder + "/") else None


def host_below(path: str, folder: str) -> str | None:
    """Like `below`, for paths on the node, where /var/run and /run are one folder."""
    return below(canonical(path), canonical(folder))


def folders_of(path: str) -> list[str]:
    """The path itself, and then each folder above it."""
    folders = [tidy(path)]
    while folders[-1] != "/":
        folders.append(folders[-1].rpartition("/")[0] or "/")
    return folders


def respell(old: str, new: str) -> str:
    """The new path, with a trailing slash if the old one had it."""
    if tidy(old) == tidy(new):
        return old
    return tidy(new).rstrip("/") + "/" if old.endswith("/") else tidy(new)
