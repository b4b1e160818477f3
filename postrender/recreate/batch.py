"""A batch: the work that is written to the journal before it begins, so that any later run can finish it.

Later versions must read the JSON that `to_json` writes, so every key is spelled out.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from postrender.manifest.pointer import Object
from postrender.manifest.resource import ObjectRef, Resource


class Direction(Enum):
    """FORWARD ends with the new object. CANCELLED and REFUSED put the old one back."""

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
    parks_pods: bool = False  # whether its pods need a placeholder owner, or another controller would adopt them
    other_managers: list[Object] = field(default_factory=list)  # of what is carried over into the chart's form
    dependents: list[Dependent] = field(default_factory=list)
    endpoints: Object = field(default_factory=dict)  # hand-made ones, which the server deletes with their Service

    # These are filled in as the work goes on.
    replica_sets: list[Object] = field(default_factory=list)  # those with pods, as they were
    old_labels: dict[ObjectRef, Object] = field(default_factory=dict)  # of each object that it owned
    direction: Direction = Direction.FORWARD

    @property
    def ref(self) -> ObjectRef:
        return Resource(self.old).ref

    @property
    def label(self) -> str:
        return Resource(self.new).label

    @property
    def goes_forward(self) -> bool:
        return self.direction is Direction.FORWARD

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


def to_json(batch: Batch) -> Object:
    services = [
        {"ref": _ref(each.ref), "old": each.old, "new": each.new, "managers": each.managers, "for": each.workloads}
        for each in batch.services
    ]
    patches = [{"ref": _ref(each.ref), "patch": each.patch, "managers": each.managers} for each in batch.patches]
    replacements = list(map(_replacement_to_json, batch.replacements))
    entry = {"revision": batch.revision, "replacements": replacements, "services": services, "patches": patches}
    return {"v2": entry | _optional(selectors=list(map(_selector_to_json, batch.selectors)))}


def from_json(journal: Object) -> Batch:
    """Raises KeyError, TypeError or ValueError on what is no journal."""
    if "v1" in journal:
        return _from_v1(journal["v1"])
    entry = journal["v2"]
    return Batch(
        revision=entry["revision"],
        replacements=list(map(_replacement_from_json, entry["replacements"])),
        services=[
            ServiceSwitch(_parse_ref(each["ref"]), each["old"], each["new"], each["managers"], each["for"])
            for each in entry["services"]
        ],
        patches=[Patch(_parse_ref(each["ref"]), each["patch"], each["managers"]) for each in entry["patches"]],
        selectors=list(map(_selector_from_json, entry.get("selectors", []))),
    )


def _optional(**values: object) -> Object:
    """Keys that older journals lack. They are written only if they hold something."""
    return {key: value for key, value in values.items() if value}


def _selector_to_json(switch: SelectorSwitch) -> Object:
    return {
        "ref": _ref(switch.ref),
        "pointer": switch.pointer,
        "old": switch.old,
        "wide": switch.wide,
        "new": switch.new,
        "managers": switch.managers,
        "for": switch.workloads,
    }


def _selector_from_json(entry: Object) -> SelectorSwitch:
    return SelectorSwitch(
        ref=_parse_ref(entry["ref"]),
        pointer=entry["pointer"],
        old=entry["old"],
        wide=entry["wide"],
        new=entry["new"],
        managers=entry["managers"],
        workloads=entry["for"],
    )


def _replacement_to_json(replacement: Replacement) -> Object:
    return {
        "old": replacement.old,
        "new": replacement.new,
        "uid": replacement.uid,
        "managers": replacement.managers,
        "keepsManagers": replacement.keeps_managers,
        "orphans": replacement.orphans,
        "ownedKinds": replacement.owned_kinds,
        "labels": replacement.labels,
        "standstill": replacement.pause_fields,
        "throughReplicaSets": replacement.through_replica_sets,
        "podRevisions": [{"name": each.name, "template": each.template} for each in replacement.pod_revisions],
        "hasRival": replacement.parks_pods,
        "replicaSets": replacement.replica_sets,
        "oldLabels": [{"ref": _ref(ref), "labels": labels} for ref, labels in replacement.old_labels.items()],
        "course": replacement.direction.value,
    } | _optional(
        otherManagers=replacement.other_managers,
        dependents=[{"ref": _ref(ref), "ownerReference": reference} for ref, reference in replacement.dependents],
        endpoints=replacement.endpoints,
    )


def _replacement_from_json(entry: Object) -> Replacement:
    return Replacement(
        old=entry["old"],
        new=entry["new"],
        uid=entry["uid"],
        managers=entry["managers"],
        keeps_managers=entry["keepsManagers"],
        orphans=entry["orphans"],
        owned_kinds=entry["ownedKinds"],
        labels=entry["labels"],
        pause_fields=entry["standstill"],
        through_replica_sets=entry["throughReplicaSets"],
        pod_revisions=[PodRevision(each["name"], each["template"]) for each in entry["podRevisions"]],
        parks_pods=entry["hasRival"],
        replica_sets=entry["replicaSets"],
        old_labels={_parse_ref(each["ref"]): each["labels"] for each in entry["oldLabels"]},
        direction=Direction(entry["course"]),
        other_managers=entry.get("otherManagers", []),
        dependents=[Dependent(_parse_ref(each["ref"]), each["ownerReference"]) for each in entry.get("dependents", [])],
        endpoints=entry.get("endpoints", {}),
    )


def _from_v1(entry: Object) -> Batch:
    def owned(address: str) -> ObjectRef:
        type_name, _, name = address.partition("/")
        kind, version, group = type_name.split(".", 2)
        return ObjectRef(f"{group}/{version}".removeprefix("/"), kind, Resource(entry["old"]).namespace, name)

    replacement = Replacement(
        old=entry["old"],
        new=entry["new"],
        uid=entry["uid"],
        managers=entry["owners"],
        keeps_managers=entry["keeps_owners"],
        orphans=entry["orphans"],
        owned_kinds=entry["owned_kinds"],
        labels=entry["labels"],
        old_labels={owned(address): labels for address, labels in entry["old_labels"].items()},
        direction=Direction.REFUSED if entry["undoing"] else Direction.FORWARD,
    )
    return Batch(entry["revision"], [replacement])


def _ref(ref: ObjectRef) -> Object:
    return {"apiVersion": ref.api_version, "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}


def _parse_ref(entry: Object) -> ObjectRef:
    return ObjectRef(entry["apiVersion"], entry["kind"], entry["namespace"], entry["name"])
