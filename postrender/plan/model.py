"""The plan's types. Every value in them is safe to print."""

from enum import Enum
from typing import Any, NamedTuple

from postrender.findings import Finding, FindingType, ShownChange
from postrender.manifest.resource import Resource


class Action(Enum):
    """What the upgrade does to an object, in the order in which a reviewer should see it."""

    DELETE = "delete"
    RECREATE = "recreate"
    RENAME = "rename"
    ABANDON = "abandon"  # it leaves the release, and Helm does not delete it
    CREATE = "create"
    CHANGE = "change"
    HOOK = "hook"  # a hook that is new, or differs from the one that ran last
    NONE = "none"


class Fold(Enum):
    """Changes that get one line for the whole release."""

    VERSION_LABELS = "versionLabels"
    SCHEMA = "schema"
    RECORDS = "records"  # postrender's own annotations


class FieldChange(NamedTuple):
    field: str
    old: Any  # None is an unset field
    new: Any
    diff: tuple[str, ...] = ()  # for a value of several lines
    is_drift: bool = False  # whether `old` is the live value, which the deployed revision does not have


class ObjectPlan(NamedTuple):
    resource: Resource
    action: Action
    fields: tuple[FieldChange, ...] = ()
    folds: frozenset[Fold] = frozenset()
    is_missing: bool = False  # the deployed revision has it, and the cluster does not
    findings: tuple[Finding, ...] = ()

    def findings_of(self, *types: FindingType) -> list[Finding]:
        return [finding for finding in self.findings if finding.type in types]

    @property
    def is_only_folded(self) -> bool:
        return self.action is Action.CHANGE and not self.fields


class DepartureType(Enum):
    NAME = "name"
    HELD = "held"
    HOST_PATH = "hostPath"
    PATCH = "patch"


class Departure(NamedTuple):
    """One way in which the release differs from its chart after the upgrade."""

    type: DepartureType
    resource: Resource
    message: str
    changes: tuple[ShownChange, ...] = ()  # from the release's value to the chart's


class Plan(NamedTuple):
    release: str | None
    namespace: str | None
    chart: str | None
    revision: int | None  # the release's latest
    compared_with: str | None
    why_not_compared: str | None
    objects: list[ObjectPlan]  # the gravest first
    release_findings: list[Finding]  # about no one object
    minor_notes: list[Finding]
    departures: list[Departure]
    version_labels: list[FieldChange]  # each distinct change once
    other_hooks: list[Resource]  # they run, and are not known to have changed
    findings: list[Finding]  # all of them
    is_blocked: bool
    follows_failure: bool  # whether the latest revision is not deployed, so the cluster may hold parts of it
    has_work_ahead_of_helm: bool

    @property
    def has_changes(self) -> bool:
        changes = any(each.action is not Action.NONE or each.findings_of(FindingType.ROLL) for each in self.objects)
        return changes or self.follows_failure or self.has_work_ahead_of_helm

    def folded(self, fold: Fold) -> list[ObjectPlan]:
        return [each for each in self.objects if fold in each.folds]
