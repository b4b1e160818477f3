"""A type for each kind of rule. `parse` takes an entry that has passed the schema."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from postrender.manifest.pointer import Object, find
from postrender.manifest.resource import Resource

SPEC_REPLICAS = "/spec/replicas"


class Strategy(Enum):
    RENAME = "rename"
    RECREATE = "recreate"
    HOLD = "hold"
    IGNORE = "ignore"


class ChecksumMode(Enum):
    ALWAYS = "always"
    OPT_IN = "opt-in"
    NEVER = "never"


class ChangeType(Enum):
    SET = "set"
    UNSET = "unset"
    CHANGE = "change"
    GROW = "grow"


class Scope(NamedTuple):
    """The objects that a rule is about: `group` and `kind`, narrowed by `when` and `unless`."""

    kind: str
    group: str | list[str]
    when: Mapping[str, Any] = {}
    unless: Mapping[str, Any] = {}

    @classmethod
    def parse(cls, entry: Object) -> "Scope":
        return cls(entry.get("kind", "*"), entry.get("group", "*"), entry.get("when", {}), entry.get("unless", {}))

    def has_kind_of(self, resource: Resource) -> bool:
        return _fits(resource.kind, self.kind) and _fits(resource.group, self.group)

    def holds_for(self, resource: Resource) -> bool:
        """Whether all of `when` holds, and none of `unless`."""

        def holds(pattern: str, wanted: Any) -> bool:
            found = [value for _, value in find(resource.data, pattern)]
            return not found if wanted is None else any(_fits(value, wanted) for value in found)

        return all(holds(*test) for test in self.when.items()) and not any(holds(*t) for t in self.unless.items())

    def covers(self, resource: Resource) -> bool:
        return self.has_kind_of(resource) and self.holds_for(resource)


class RolloutRule(NamedTuple):
    """How a live workload shows that its rollout is complete. Each text is a pointer."""

    updated: str | None
    available: str | None
    total: str | None
    partition: str | None
    revisions: list[str]
    unfinished: Scope | None
    failed: list[tuple[Scope, str]]

    @classmethod
    def parse(cls, entry: Object) -> "RolloutRule":
        return cls(
            updated=entry.get("updated"),
            available=entry.get("available"),
            total=entry.get("total"),
            partition=entry.get("partition"),
            revisions=entry.get("revisions", []),
            unfinished=Scope.parse(entry["unfinished"]) if "unfinished" in entry else None,
            failed=[(Scope.parse(case), case["message"]) for case in entry.get("failed", ())],
        )


class WorkloadRule(NamedTuple):
    scope: Scope
    pod_template: str
    checksums: ChecksumMode
    owns: list[str] | None
    pod_label: str | None
    replicas: str
    warnings: list[tuple[Scope, str]]  # cases in which a new template restarts no pods, each with its reason
    surges: Scope | None  # the case in which an old pod stays until a new one is ready
    rollout: RolloutRule | None
    template_ref: str | None
    subdomain: str | None

    @classmethod
    def parse(cls, entry: Object) -> "WorkloadRule":
        return cls(
            scope=Scope.parse(entry),
            pod_template=entry["podTemplate"],
            checksums=ChecksumMode(entry.get("checksums", "always")),
            owns=entry.get("owns"),
            pod_label=entry.get("podLabel"),
            replicas=entry.get("replicas", SPEC_REPLICAS),
            warnings=[(Scope.parse(case), case["message"]) for case in entry.get("warnings", ())],
            surges=Scope.parse(entry["surges"]) if "surges" in entry else None,
            rollout=RolloutRule.parse(entry["rollout"]) if "rollout" in entry else None,
            template_ref=entry.get("templateRef"),
            subdomain=entry.get("subdomain"),
        )


class ReferenceRule(NamedTuple):
    scope: Scope
    path: str
    to: str

    @classmethod
    def parse(cls, entry: Object) -> "ReferenceRule":
        return cls(Scope.parse(entry), entry["path"], entry["to"])


class ImmutableRule(NamedTuple):
    """None leaves a setting to the kind's later rules."""

    scope: Scope
    fields: list[str] | None
    mutable_parts: list[str]
    allowed: frozenset[ChangeType]
    defaults: Object
    strategy: Strategy | None
    never: frozenset[Strategy]
    reason: str
    warning: str | None
    always_rename: bool
    keeps_name: bool  # with --recreate
    max_name_length: int | None
    replace_whole: bool | None
    generated: list[str] | None
    required_keys: dict[str, list[str]] | None

    @classmethod
    def parse(cls, entry: Object) -> "ImmutableRule":
        return cls(
            scope=Scope.parse(entry),
            fields=entry.get("fields"),
            mutable_parts=entry.get("except", []),
            allowed=frozenset(map(ChangeType, entry.get("allow", ()))),
            defaults=entry.get("defaults", {}),
            strategy=Strategy(entry["strategy"]) if "strategy" in entry else None,
            never=frozenset(map(Strategy, entry.get("never", ()))),
            reason=entry.get("reason", "the config says so"),
            warning=entry.get("warning"),
            always_rename=entry.get("alwaysRename", False),
            keeps_name=entry.get("preferRecreate", False),
            max_name_length=entry.get("maxNameLength"),
            replace_whole=entry["replace"] == "whole" if "replace" in entry else None,
            generated=entry.get("generated"),
            required_keys=entry.get("requiredKeys"),
        )


class HostPathRule(NamedTuple):
    source: str
    target: str | None  # None only warns
    is_exact: bool
    is_alias: bool
    warning: str | None
    is_for_volumes: bool  # its warning is not for a path in text

    @classmethod
    def parse(cls, entry: Object) -> "HostPathRule":
        is_exact = entry.get("match", "exact") == "exact"
        is_alias, is_for_volumes = entry.get("alias", False), entry.get("volumesOnly", False)
        return cls(
            entry["from"],
            entry.get("to"),
            is_exact,
            is_alias,
            entry.get("warning"),
            is_for_volumes and "to" not in entry,
        )


class Patch(NamedTuple):
    scope: Scope
    name: str  # a glob
    namespace: str | None
    labels: Object
    operations: list[Object]  # RFC 6902
    target_text: str

    @classmethod
    def parse(cls, entry: Object) -> "Patch":
        target = entry["target"]
        text = ", ".join(f"{key} {value}" for key, value in target.items())
        name, labels = target.get("name", "*"), target.get("labels", {})
        return cls(Scope.parse(target), name, target.get("namespace"), labels, entry["patch"], text)


def _fits(value: Any, wanted: Any) -> bool:
    return bool(wanted == "*" or (value in wanted if isinstance(wanted, list) else value == wanted))
