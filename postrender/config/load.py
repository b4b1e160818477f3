"""Loads the user's config file and the built-in rules, which have the same format."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any, TypeVar

from postrender.config.rules import HostPathRule, ImmutableRule, Patch, ReferenceRule, WorkloadRule
from postrender.config.schema import RULES, validated
from postrender.errors import Error, unknown
from postrender.files import read_text
from postrender.manifest.parse import parse
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

T = TypeVar("T")
AUTO_PROFILE = "auto"
NO_PROFILE = "none"
RELEASES = "releases"


@cache
def built_in(name: str) -> Any:
    return parse(read_text(os.path.join(RULES, f"{name}.yaml"), "the built-in rules")).value


@cache
def built_in_profiles() -> dict[str, list[HostPathRule]]:
    return {name: list(map(HostPathRule.parse, rules)) for name, rules in built_in("profiles").items()}


class Workload(PodTemplate):
    """An object with a pod template, and the rule by which that was found."""

    def __init__(self, resource: Resource, rule: WorkloadRule) -> None:
        super().__init__(resource, rule.pod_template)
        self.rule = rule


class Config:
    """In every table the user's rules come first. A built-in file is read when it is first needed."""

    def __init__(self, user: Object, profiles: list[str]) -> None:
        self._user = {table: entries for table, entries in user.items() if entries}
        of_file = [] if NO_PROFILE in profiles else self._user.get("profiles", [])  # what is typed wins
        named = list(dict.fromkeys(of_file + profiles))
        self.picks_profiles = AUTO_PROFILE in named
        self.forgets_host_paths = NO_PROFILE in named
        self.profiles: list[str] = [profile for profile in named if profile not in (AUTO_PROFILE, NO_PROFILE)]
        for profile in self.profiles:
            if profile not in built_in_profiles():
                raise Error(unknown("profile", profile, [AUTO_PROFILE, NO_PROFILE, *built_in_profiles()]))
        self.has_unused_releases = RELEASES in self._user
        self.patches = list(map(Patch.parse, self._user.get("patches", ())))
        self.own_host_paths = list(map(HostPathRule.parse, self._user.get("hostPaths", ())))
        self.own_immutable = list(map(ImmutableRule.parse, self._user.get("immutable", ())))

    @cached_property
    def default_host_paths(self) -> list[HostPathRule]:
        return list(map(HostPathRule.parse, built_in("hostpaths")["hostPaths"]))

    @cached_property
    def workloads(self) -> list[WorkloadRule]:
        return list(map(WorkloadRule.parse, self._entries("workloads", "workloads")))

    @cached_property
    def reloaders(self) -> list[str]:
        return self._entries("workloads", "reloaders")

    @cached_property
    def references(self) -> list[ReferenceRule]:
        return list(map(ReferenceRule.parse, self._entries("references", "references")))

    @cached_property
    def built_in_immutable(self) -> list[ImmutableRule]:
        return list(map(ImmutableRule.parse, built_in("immutable")["immutable"]))

    @cached_property
    def immutable(self) -> list[ImmutableRule]:
        return self.own_immutable + self.built_in_immutable

    def immutable_rules(self, resource: Resource) -> list[ImmutableRule]:
        kind = resource.kind
        return [rule for rule in self.immutable if rule.scope.kind == kind and rule.scope.has_kind_of(resource)]

    def workload_of(self, resource: Resource) -> Workload | None:
        kind = resource.kind
        rule = next((r for r in self.workloads if r.scope.kind == kind and r.scope.has_kind_of(resource)), None)
        return Workload(resource, rule) if rule and get_map(resource.data, rule.pod_template) else None

    def workloads_in(self, stream: Stream) -> list[Workload]:
        resources = stream.select({rule.scope.kind for rule in self.workloads})
        return [workload for resource in resources if (workload := self.workload_of(resource))]

    def _entries(self, file: str, table: str) -> list[Any]:
        return [*self._user.get(table, ()), *built_in(file)[table]]


def read_settings(path: str, release: str | None) -> Object:
    """The config file as it holds for one release. Globs count in their order, and then the release's own name.

    With no name, the entries of `releases` stay as they are, and nothing uses them.
    """
    settings = validated(read_text(path, path), path)
    entries = settings.pop(RELEASES, None) or {}
    if any(RELEASES in (entry or ()) for entry in entries.values()):
        raise Error(f"{path}: an entry of releases cannot have releases of its own")
    if release is None:
        return settings | {RELEASES: entries}
    for name in sorted(entries, key=lambda name: name == release):
        if fnmatchcase(release, name):
            settings |= entries[name] or {}
    return settings


def first_set(settings: Iterable[T | None]) -> T | None:
    """The setting of the first rule that has one."""
    return next((setting for setting in settings if setting is not None), None)
