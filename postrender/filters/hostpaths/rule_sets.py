"""The user's own rules and the profiles of one run, and how they combine with those that the release remembers."""

from typing import NamedTuple

from postrender.config.load import Config, built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.errors import Error
from postrender.filters.hostpaths.paths import canonical, host_below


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
        """A path that the two profiles move to different places."""
        targets = {(canonical(rule.source), rule.is_exact): rule.target for rule in self.rules}
        for rule in other.rules:
            if targets.get((canonical(rule.source), rule.is_exact), rule.target) != rule.target:
                return rule.source
        return None


class RuleSet(NamedTuple):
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
