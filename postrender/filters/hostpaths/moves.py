"""Where a host path moves to, by the `hostPaths` rules."""

from functools import cached_property
from typing import NamedTuple

from postrender.config.load import built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.errors import Error
from postrender.filters.hostpaths.paths import below, canonical, folders_of, host_below, respell, tidy
from postrender.filters.hostpaths.rule_sets import Profile, RuleSet

_MAX_HOPS = 10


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
        self.rules: list[HostPathRule] = sorted(rule_set.own, key=_precedence) + sorted(shipped, key=_precedence)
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
        return {canonical(rule.source) for rule in self.rules if not rule.is_for_volumes}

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
        """The paths below a folder that a rule keeps in place."""
        kept = (rule.source for rule in self.rules if rule.target and tidy(rule.target) == tidy(rule.source))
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
            if tidy(rule.target) == tidy(rule.source) or (is_inside and below(path, rule.target) is not None):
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
