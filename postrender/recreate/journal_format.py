"""A batch as JSON. Later versions must read what this writes, so every key is spelled out."""

from postrender.manifest.pointer import Object
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.batch import (
    Batch,
    Course,
    Dependent,
    Patch,
    PodRevision,
    Replacement,
    SelectorSwitch,
    ServiceSwitch,
)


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
        "hasRival": replacement.has_rival,
        "replicaSets": replacement.replica_sets,
        "oldLabels": [{"ref": _ref(ref), "labels": labels} for ref, labels in replacement.old_labels.items()],
        "course": replacement.course.value,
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
        has_rival=entry["hasRival"],
        replica_sets=entry["replicaSets"],
        old_labels={_parse_ref(each["ref"]): each["labels"] for each in entry["oldLabels"]},
        course=Course(entry["course"]),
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
        course=Course.REFUSED if entry["undoing"] else Course.FORWARD,
    )
    return Batch(entry["revision"], [replacement])


def _ref(ref: ObjectRef) -> Object:
    return {"apiVersion": ref.api_version, "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}


def _parse_ref(entry: Object) -> ObjectRef:
    return ObjectRef(entry["apiVersion"], entry["kind"], entry["namespace"], entry["name"])
