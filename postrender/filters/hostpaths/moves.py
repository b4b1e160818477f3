"""Where a host path moves to, by the `hostPaths` rules."""

import posixpath
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

from postrender.config.load import Config, built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.errors import Error

_MAX_HOPS = 10


@lru_cache(maxsize=4096)
def tidy(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def canonical(path: str) -> str:
    """One spelling for a place on the node."""
    rest = below(path, "/var/run")
    return tidy(path) if rest is None else "/run" + rest


def below(path: str, folder: str) -> str | None:
    """What follows the folder in the path, such as "/x" or ""; None if the path is elsewhere."""
    path, folder = tidy(path).rstrip("/"), tidy(folder).rstrip("/")
    return path[len(folder) :] if (path + "/").startswith(folder + "/") else None


def folders_of(path: str) -> list[str]:
    """The path itself, and then each folder above it."""
    steps = tidy(path).rstrip("/").split("/")
    return ["/".join(steps[:length]) or "/" for length in range(len(steps), 0, -1)]


def host_below(path: str, folder: str) -> str | None:
    return below(canonical(path), canonical(folder))


def respell(old: str, new: str) -> str:
    """The new path, with a trailing slash if the old one had it."""
    return old if tidy(old) == tidy(new) else tidy(new) + "/" * (old.endswith("/") and tidy(new) != "/")


class ProfileConflict(Error):
    """Two profiles move one path to different places."""


class Move(NamedTuple):
    path: str  # where it ends up
    rules: list[HostPathRule]  # those that took it there
    warnings: tuple[str, ...]
    volume_warnings: tuple[str, ...] = ()  # not for a path in text

    @property
    def matters(self) -> bool:
        """Whether it is another place on the node, and not just another name."""
        return any(not rule.is_alias for rule in self.rules)


class Moves:
    def __init__(self, config: Config, more: dict[str, list[HostPathRule]] | None = None) -> None:
        """`more` are profiles beside those that the user has named, each with its rules."""
        self._config, self._more = config, more or {}
        profiles = self._more | {name: built_in_profiles()[name] for name in config.profiles}
        _refuse_conflicts(profiles)
        self._own: list[HostPathRule] = config.own_host_paths
        shipped = [rule for rules in profiles.values() for rule in rules] + config.default_host_paths
        self.rules: list[HostPathRule] = sorted(self._own, key=_precedence) + sorted(shipped, key=_precedence)
        self._known: dict[str, Move] = {}

    def with_profiles(self, names: Iterable[str]) -> "Moves":
        return Moves(self._config, self._more | {name: built_in_profiles()[name] for name in names})

    @cached_property
    def words(self) -> set[str]:
        """A text that holds none of these holds no path that a rule matches."""
        return {canonical(rule.source) for rule in self.rules if not rule.is_for_volumes}

    def of(self, path: str) -> Move:
        if path not in self._known:
            self._known[path] = self._trace(path)
        return self._known[path]

    def concern(self, folder: str) -> bool:
        """Whether a rule's source or target is the folder, is within it, or holds it."""
        place = canonical(folder)
        return place in self._folders_above_ends or not self._ends.isdisjoint(folders_of(place))

    @cached_property
    def _ends(self) -> set[str]:
        return {canonical(end) for rule in self.rules for end in (rule.source, rule.target) if end}

    @cached_property
    def _folders_above_ends(self) -> set[str]:
        return {folder for end in self._ends for folder in folders_of(end)} | {"/var"}  # /var holds /var/run

    def left_behind(self, folder: str) -> list[str]:
        """The paths below a folder that a rule keeps in place."""
        kept = (rule.source for rule in self.rules if rule.target and tidy(rule.target) == tidy(rule.source))
        return [path for path in kept if host_below(path, folder)]

    def _trace(self, path: str) -> Move:
        """Rules compose: each result is matched again, so that a second pass has nothing left to do."""
        start = path
        warnings: list[str] = []
        applied: list[HostPathRule] = []
        while path.startswith("/") and (rule := next((r for r in self.rules if _matches(r, path)), None)):
            if rule.target is None:
                why = f"{rule.warning or 'it is deprecated'}{_hint(rule)}"
                if rule.is_for_volumes:
                    return Move(path, applied, tuple(warnings), (f"{tidy(path)}: {why}",))
                warnings.append(f"{tidy(rule.source)}: {why}")
                break
            is_inside = host_below(rule.target, rule.source) is not None
            if tidy(rule.target) == tidy(rule.source) or (is_inside and below(path, rule.target) is not None):
                break
            if len(applied) == _MAX_HOPS:
                raise Error(f"the hostPaths rules move {start} round in a circle")
            path = respell(path, rule.target + (host_below(path, rule.source) or ""))
            applied.append(rule)
            if rule.warning is not None:
                warnings.append(rule.warning)
            elif rule in self._own and not rule.is_alias:
                warnings.append(f"the files must be at {rule.target} on the node: postrender moves no files")
        return Move(path, applied, tuple(warnings))


def _matches(rule: HostPathRule, path: str) -> bool:
    rest = host_below(path, rule.source)
    return rest == "" or (rest is not None and not rule.is_exact)


def _precedence(rule: HostPathRule) -> tuple[bool, int]:
    return not rule.is_exact, -len(canonical(rule.source))


def _hint(deprecated: HostPathRule) -> str:
    source = canonical(deprecated.source)
    names = [
        name
        for name, rules in built_in_profiles().items()
        if any(canonical(rule.source) == source != canonical(rule.target or source) for rule in rules)
    ]
    return f"; --profile {' or '.join(names)} would move it" if names else ""


def _refuse_conflicts(profiles: dict[str, list[HostPathRule]]) -> None:
    claims: dict[tuple[str, bool], tuple[str, str | None]] = {}
    for name, rules in profiles.items():
        for rule in rules:
            other, target = claims.setdefault((canonical(rule.source), rule.is_exact), (name, rule.target))
            if target != rule.target:
                raise ProfileConflict(f"the profiles {other} and {name} disagree on {rule.source}; choose one")
