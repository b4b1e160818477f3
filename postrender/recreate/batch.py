"""The work that is written down before it begins, so that any later run can finish it."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from postrender.manifest.pointer import Object
from postrender.manifest.resource import ObjectRef, Resource


class Course(Enum):
    """FORWARD ends with the new object. The others put the old one back."""

    FORWARD = "forward"
    CANCELLED = "cancelled"
    REFUSED = "refused"


class PodRevision(NamedTuple):
    """A revision of a StatefulSet that pods still run."""

    name: str
    template: Object


class Dependent(NamedTuple):
    """An object that the old one owns, and that no controller would give to the new one."""

    ref: ObjectRef
    owner_reference: Object


@dataclass
class Replacement:
    """One object that is deleted and created again."""

    old: Object  # ready to be created again
    new: Object
    uid: str  # of the old object
    managers: list[Object]  # its managedFields
    keeps_managers: bool  # whether the new object gets them
    orphans: bool  # whether what it owns outlives it
    owned_kinds: list[str] = field(default_factory=list)
    labels: Object = field(default_factory=dict)  # to set, or with None to remove, on what it owned
    pause_fields: Object = field(default_factory=dict)  # values, by pointer, under which no rollout starts
    through_replica_sets: bool = False
    pod_revisions: list[PodRevision] = field(default_factory=list)  # the oldest first
    has_rival: bool = False  # whether another controller would adopt its pods the moment they have no owner
    other_managers: list[Object] = field(default_factory=list)  # of what is carried over into the chart's form
    dependents: list[Dependent] = field(default_factory=list)
    endpoints: Object = field(default_factory=dict)  # hand-made ones, which the server deletes with their Service

    # These are filled in as the work goes on.
    replica_sets: list[Object] = field(default_factory=list)  # those with pods, as they were
    old_labels: dict[ObjectRef, Object] = field(default_factory=dict)  # of each object that it owned
    course: Course = Course.FORWARD

    @property
    def ref(self) -> ObjectRef:
        return Resource(self.old).ref

    @property
    def label(self) -> str:
        return Resource(self.new).label

    @property
    def goes_forward(self) -> bool:
        return self.course is Course.FORWARD

    @property
    def label_changes(self) -> Object:
        return self.labels if self.goes_forward else {}

    @property
    def target(self) -> Object:
        return self.new if self.goes_forward else self.old


@dataclass
class ServiceSwitch:
    """A Service that would lose its pods when their labels change."""

    ref: ObjectRef
    old: Object  # its selector
    new: Object
    managers: list[Object]
    workloads: list[str]  # the uids of those whose pods it selects


@dataclass
class SelectorSwitch:
    """A label selector, in a policy or budget, that would lose its pods when their labels change."""

    ref: ObjectRef
    pointer: str
    old: Object
    wide: Object  # it accepts the old values and the new
    new: Object
    managers: list[Object]
    workloads: list[str]


class Patch(NamedTuple):
    """A change to a live object that needs no recreate."""

    ref: ObjectRef
    patch: Object
    managers: list[Object]


@dataclass
class Batch:
    """One object, or all the workloads that one Service, policy or budget selects."""

    revision: int  # the release's, when this began
    replacements: list[Replacement] = field(default_factory=list)
    services: list[ServiceSwitch] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    selectors: list[SelectorSwitch] = field(default_factory=list)

    @property
    def subject(self) -> str:
        return ", ".join([*(each.label for each in self.replacements), *(str(each.ref) for each in self.patches)])
