"""The rules that move host paths: how paths compare, how rules and profiles combine, and where a path ends up."""

import posixpath
from functools import cached_property, lru_cache
from typing import NamedTuple

from postrender.config.load import Config, built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.errors import Error
from postrender.manifest.stream import Stream

_MAX_HOPS = 10


@lru_cache(maxsize=4096)
def tidy(path: str) -> str:
    """Returns the path with no doubled or trailing slash, and no `.` or `..`."""
    return posixpath.normpath("/" + path.lstrip("/"))


def canonical(path: str) -> str:
    """Returns the tidy path, with /run in place of /var/run, which is a link to it."""
    rest = below(path, "/var/run")
    return tidy(path) if rest is None else "/run" + rest


def below(path: str, folder: str) -> str | None:
    """Returns what follows the folder in the path, such as "/x" or ""; None if the path is elsewhere."""
    path = tidy(path).rstrip("/")
    folder = tidy(folder).rstrip("/")
    return path[len(folder) :] if (path + "/").startswith(folder + "/") else None


def host_below(path: str, folder: str) -> str | None:
    """Like `below`, for paths on the node, where /var/run and /run are one folder."""
    return below(canonical(path), canonical(folder))


def folders_of(path: str) -> list[str]:
    """Returns the path itself, and then each folder above it."""
    folders = [tidy(path)]
    while folders[-1] != "/":
        folders.append(folders[-1].rpartition("/")[0] or "/")
    return folders


def respell(old: str, new: str) -> str:
    """Returns the new path, with a trailing slash if the old one had it."""
    if tidy(old) == tidy(new):
        return old
    return tidy(new).rstrip("/") + "/" if old.endswith("/") else tidy(new)


class ProfileConflict(Error):
    """Two profiles move one path to different places."""


class Profile(NamedTuple):
    name: str
    rules: tuple[HostPathRule, ...]
    is_picked: bool = False  # by `--profile auto`
    is_shared: bool = True  # whether it holds for every workload of the release

    @classmethod
    def built_in(cls, name: str) -> "Profile":
        return cls(name, tuple(built_in_profiles()[name]))

    def disputed_path(self, other: "Profile") -> str | None:
        """Returns a path that the two profiles move to different places."""
        targets = {(canonical(rule.source), rule.is_exact): rule.target for rule in self.rules}
        for rule in other.rules:
            if targets.get((canonical(rule.source), rule.is_exact), rule.target) != rule.target:
                return rule.source
        return None


class RuleSet(NamedTuple):
    """The user's own rules and the profiles, as they were given or as the release remembers them."""

    own: tuple[HostPathRule, ...] = ()
    profiles: tuple[Profile, ...] = ()

    @classmethod
    def given(cls, config: Config) -> "RuleSet":
        return cls(tuple(config.own_host_paths)).with_profiles(*map(Profile.built_in, config.profiles))

    @property
    def is_empty(self) -> bool:
        return not (self.own or self.profiles)

    def with_profiles(self, *more: Profile) -> "RuleSet":
        """Adds the profiles that the set does not have yet."""
        profiles = {profile.name: profile for profile in self.profiles}
        for new in (profile for profile in more if profile.name not in profiles):
            for old in profiles.values():
                if path := old.disputed_path(new):
                    raise ProfileConflict(f"the profiles {old.name} and {new.name} disagree on {path}; choose one")
            profiles[new.name] = new
        return self._replace(profiles=tuple(profiles.values()))

    def with_remembered(self, remembered: "RuleSet") -> "RuleSet":
        """Adds each remembered rule and profile, unless one of this set replaces it."""
        known = set(remembered.own)
        given = set(self.own)
        new = [rule for rule in self.own if rule not in known]
        own = [rule for rule in remembered.own if rule not in given and not any(_covers(each, rule) for each in new)]
        profiles = list(self.profiles)
        for old in remembered.profiles:
            if not any(each.name == old.name or each.disputed_path(old) for each in profiles):
                profiles.append(old)
        return RuleSet((*self.own, *own), tuple(profiles))


def _covers(rule: HostPathRule, other: HostPathRule) -> bool:
    """Whether the rule matches every path that the other one matches."""
    rest = host_below(other.source, rule.source)
    return (rest == "" and other.is_exact) if rule.is_exact else rest is not None


class Move(NamedTuple):
    path: str  # where it ends up
    rules: list[HostPathRule]  # those that took it there
    warnings: tuple[str, ...]
    volume_warnings: tuple[str, ...] = ()  # not for a path in text

    @property
    def matters(self) -> bool:
        """Whether the new path is another place on the node, and not an alias of the old one."""
        return any(not rule.is_alias for rule in self.rules)


class Moves:
    """Applies a set of rules, and after them the default ones."""

    def __init__(self, rule_set: RuleSet, defaults: list[HostPathRule]) -> None:
        self.rule_set = rule_set
        self._defaults = defaults
        shipped = [rule for profile in rule_set.profiles for rule in profile.rules] + defaults
        self.rules = sorted(rule_set.own, key=_precedence) + sorted(shipped, key=_precedence_if_built_in)
        self._known: dict[str, Move] = {}

    def with_profiles(self, *profiles: Profile) -> "Moves":
        return Moves(self.rule_set.with_profiles(*profiles), self._defaults)

    @cached_property
    def overrides_a_default(self) -> bool:
        """Whether a path that moves by default ends up somewhere else."""
        return any(rule.target and self.of(rule.source).path != rule.target for rule in self._defaults)

    @cached_property
    def words(self) -> set[str]:
        """The rules' sources, as a quick test of whether a text can hold a path that moves."""
        return {canonical(rule.source) for rule in self.rules if not (rule.is_for_volumes or _keeps(rule))}

    def of(self, path: str) -> Move:
        if path not in self._known:
            self._known[path] = self._trace(path)
        return self._known[path]

    def affect(self, folder: str) -> bool:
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
        """Returns the paths below a folder that a rule keeps in place."""
        kept = (rule.source for rule in self.rules if _keeps(rule))
        return [path for path in kept if host_below(path, folder)]

    def _trace(self, path: str) -> Move:
        """Applies the first rule that matches, and then matches the result again, until no rule moves it."""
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
            if _keeps(rule) or (is_inside and below(path, rule.target) is not None):
                break
            if len(applied) == _MAX_HOPS:
                raise Error(
                    f"the hostPaths rules move {start} round in a circle. "
                    "If the release remembers one of them from an earlier upgrade, give --profile=none"
                )
            path = respell(path, rule.target + (host_below(path, rule.source) or ""))
            applied.append(rule)
            if rule.warning is not None:
                warnings.append(rule.warning)
            elif rule in self.rule_set.own and not rule.is_alias:
                warnings.append(f"the files must be at {rule.target} on the node: postrender moves no files")
        return Move(path, applied, tuple(warnings))


def _matches(rule: HostPathRule, path: str) -> bool:
    rest = host_below(path, rule.source)
    return rest == "" or (rest is not None and not rule.is_exact)


def _keeps(rule: HostPathRule) -> bool:
    return rule.target is not None and tidy(rule.target) == tidy(rule.source)


def _precedence(rule: HostPathRule) -> tuple[bool, int]:
    return not rule.is_exact, -len(canonical(rule.source))


def _precedence_if_built_in(rule: HostPathRule) -> tuple[bool, int, bool]:
    """A profile keeps a folder only to silence its own warning, so another profile may still move that folder."""
    return *_precedence(rule), _keeps(rule)


def _hint(deprecated: HostPathRule) -> str:
    """Names the profiles that would move a deprecated path."""
    source = canonical(deprecated.source)
    names = [
        name
        for name, rules in built_in_profiles().items()
        if any(canonical(rule.source) == source != canonical(rule.target or source) for rule in rules)
    ]
    return f"; --profile {' or '.join(names)} would move it" if names else ""


def may_have_paths(stream: Stream, config: Config, all_moves: list[Moves]) -> bool:
    """Whether the stream can have a path that a rule is about. It parses nothing."""
    kinds = {"ConfigMap", "Secret", "PersistentVolume", *(rule.scope.kind for rule in config.workloads)}
    words = {"hostPath", *(word for moves in all_moves for word in moves.words)}
    return any(document.may_hold(kinds) and document.may_mention(words) for document in stream.documents)
