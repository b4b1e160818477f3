"""The user's config file, laid over the built-in rules, which have the same format."""

import os
from functools import cache, cached_property

from postrender.errors import Error, unknown
from postrender.files import read_text
from postrender.hints import Any
from postrender.manifest.parse import parse
from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource

RULES = os.path.join(os.path.dirname(__file__), "rules")


@cache
def built_in(name: str) -> Any:
    return parse(read_text(os.path.join(RULES, f"{name}.yaml"), "the built-in rules")).value


class Config:
    """In every table the user's rules come first. A built-in file is read when a pass first needs it."""

    def __init__(self, user: Object, profiles: list[str]) -> None:
        self._user = user
        self.profiles = list(dict.fromkeys(self.own("profiles") + profiles))
        for profile in self.profiles:
            if profile not in built_in("profiles"):
                raise Error(unknown("profile", profile, built_in("profiles")))

    @classmethod
    def load(cls, path: str | None, profiles: list[str]) -> "Config":
        if not path:
            return cls({}, profiles)
        from postrender.schema import validated

        return cls(validated(read_text(path, path), path), profiles)

    def own(self, table: str) -> list[Any]:
        return self._user.get(table) or []

    @cached_property
    def workloads(self) -> list[Object]:
        return [*self.own("workloads"), *built_in("workloads")["workloads"]]

    @cached_property
    def reloaders(self) -> list[str]:
        return [*self.own("reloaders"), *built_in("workloads")["reloaders"]]

    @cached_property
    def references(self) -> list[Object]:
        return [*self.own("references"), *built_in("references")["references"]]

    @cached_property
    def immutable(self) -> list[Object]:
        return [*self.own("immutable"), *built_in("immutable")["immutable"]]

    def immutable_rules(self, resource: Resource) -> list[Object]:
        kind = resource.kind
        return [rule for rule in self.immutable if rule["kind"] == kind and resource.is_of(rule)]


def setting(rules: list[Object], key: str, default: Any = None) -> Any:
    """The value in the first rule that has one."""
    return next((rule[key] for rule in rules if key in rule), default)
