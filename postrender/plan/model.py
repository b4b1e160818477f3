"""The plan: all that an upgrade changes. Its findings and changed fields have been through the redactor."""

from enum import Enum
from typing import NamedTuple

from postrender.findings import Finding, FindingType
from postrender.manifest.differences import FieldChange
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


class CrdPlan(NamedTuple):
    """A CRD in the chart's crds/ folder that the cluster lacks, or has in another form."""

    resource: Resource
    is_new: bool
    is_applied: bool  # by this upgrade
    fields: tuple[FieldChange, ...] = ()  # outside its schemas
    schema_changes: bool = False
    added: tuple[str, ...] = ()  # the fields that its custom resources gain
    removed: tuple[str, ...] = ()


class DepartureType(Enum):
    NAME = "name"
    HELD = "held"
    KEPT = "kept"  # the chart has dropped the object, and it stays for the pods that need it
    HOST_PATH = "hostPath"
    PATCH = "patch"


class Departure(NamedTuple):
    """One point in which the release differs from its chart after the upgrade."""

    type: DepartureType
    resource: Resource
    message: str
    changes: tuple[FieldChange, ...] = ()  # from the release's value to the chart's
    is_new: bool = False  # whether it is a hold that starts with this upgrade


class Plan(NamedTuple):
    release: str | None
    namespace: str | None
    chart: str | None
    revision: int | None  # the release's latest
    compared_with: str | None
    why_not_compared: str | None
    objects: list[ObjectPlan]  # the gravest first
    crds: list[CrdPlan]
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
        applies_crds = any(crd.is_applied for crd in self.crds)
        return changes or applies_crds or self.follows_failure or self.has_work_ahead_of_helm

    def folded(self, fold: Fold) -> list[ObjectPlan]:
        return [each for each in self.objects if fold in each.folds]
