"""Finds where Helm's request would not leave an object as the chart says, and what would."""

import re
from copy import deepcopy
from typing import TYPE_CHECKING

from postrender.config.kinds import is_built_in
from postrender.helm.three_way import Pair, patched
from postrender.kube.errors import REFUSALS, ApiError, Reason, pointer_of
from postrender.manifest.merge import merge_patch, patch_of
from postrender.manifest.missing_fields import MissingField, missing_fields
from postrender.manifest.pointer import Object, dotted, get, is_within, join, steps
from postrender.manifest.resource import Resource
from postrender.upgrade.policy import Policy
from postrender.upgrade.repeated_keys import Repair, repairs_for_a_patch, repairs_for_an_apply
from postrender.upgrade.verdicts import Alteration, Altered, Refused

if TYPE_CHECKING:
    from postrender.helm.live_release import LiveRelease

_INDEX = re.compile(r"/\d+(?=/|$)")


_HANDLERS = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"]
# The fields of which a map may have only one, by the key of the map or of its list.
EXCLUSIVE_FIELDS = {
    "env": ["value", "valueFrom"],
    "valueFrom": ["configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"],
    "volumeMounts": ["subPath", "subPathExpr"],
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop"), _HANDLERS),
    "volumes": [
        "awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "configMap", "csi", "downwardAPI",
        "emptyDir", "ephemeral", "fc", "flexVolume", "gcePersistentDisk", "gitRepo", "glusterfs", "hostPath", "image",
        "iscsi", "nfs", "persistentVolumeClaim", "portworxVolume", "projected", "rbd", "secret", "vsphereVolume",
    ],
    "resourceClaims": ["resourceClaimName", "resourceClaimTemplateName"],
    "spec": ["minAvailable", "maxUnavailable"],
    "defaultBackend": ["service", "resource"],
    "port": ["name", "number"],
    "clientConfig": ["url", "service"],
}  # fmt: skip


def alteration_of(policy: Policy, refused: Refused | None, release: "LiveRelease") -> Altered | None:
    """`refused` is None if the server accepts Helm's request."""
    resource = policy.resource
    if not is_built_in(resource):
        return None if refused or release.rehearsal.flags.server_side else _of_custom_resource(policy, release)
    reason = refused.error.reason if refused else None
    flags = release.rehearsal.flags
    may_have_repeats = flags.converts or (flags.server_side and reason is Reason.MALFORMED)
    if may_have_repeats and (edit := _edit_for(list(repairs_for_an_apply(resource.data)))):
        return edit
    if altered := wrong_merge(resource, release):
        # Any other refusal would stay after a repair, so it is the one to report.
        return altered if altered.edit or reason in (None, Reason.INVALID) else None
    return _collision(resource, refused, release) if refused and reason is Reason.INVALID else None


def wrong_merge(resource: Resource, release: "LiveRelease", is_recreated: bool = False) -> Altered | None:
    """For lists in which a key repeats."""
    versions = release.rehearsal.sends_patches and is_built_in(resource) and _versions(resource, release)
    if not (versions and (repairs := list(repairs_for_a_patch(versions)))):
        return None
    if edit := _edit_for(repairs):
        return edit
    altered = Altered(Alteration.WRONG_MERGE, tuple(repair.field for repair in repairs))
    if any(repair.live is None for repair in repairs):
        return altered
    values = {repair.live_pointer: repair.live for repair in repairs}
    return _with_patch(altered, versions, values, release, tries_helms_patch=not is_recreated)


def _versions(resource: Resource, release: "LiveRelease") -> Pair | None:
    live = release.rehearsal.live_if_readable(resource.ref)
    return Pair(live.data, release.rehearsal.original_of(resource), resource.data) if live else None


def _edit_for(repairs: list[Repair]) -> Altered | None:
    edits = [repair for repair in repairs if repair.new is not None]
    fields = tuple(repair.field for repair in edits)
    return Altered(Alteration.WRONG_MERGE, fields, {each.pointer: each.new for each in edits}) if edits else None


def _with_patch(
    altered: Altered, versions: Pair, values: Object, release: "LiveRelease", tries_helms_patch: bool = True
) -> Altered:
    """Adds the patch that sets these values in the live object, or else the server's objection to it."""
    repaired = Resource(deepcopy(versions.live))
    for pointer, value in values.items():
        repaired.put(pointer, value)
    patch = merge_patch(versions.live, repaired.data)
    try:
        release.cluster.dry_run.patch(repaired.ref, patch)
        if tries_helms_patch:
            result = patched(repaired.data, versions.old, release.owner.marked(versions.new), is_strategic=True)
            release.cluster.dry_run.patch(repaired.ref, merge_patch(versions.live, result))
    except ApiError as error:
        return altered._replace(error=error)
    return altered._replace(patch=patch)


def _collision(resource: Resource, refused: Refused, release: "LiveRelease") -> Altered | None:
    """For a field of the live object that excludes one of the chart's, as `value` excludes `valueFrom`."""
    if refused.is_invalid_in_itself or not (versions := _versions(resource, release)):
        return None
    # The server counts the items of the merged list, so its indexes are of no use.
    named = [_INDEX.sub("/*", pointer_of(cause.field)) for cause in refused.error.causes]
    found = [
        (pair, rivals)
        for pair in versions.with_all_below()
        if (rivals := _rivals(pair)) and any(is_within(each, _INDEX.sub("/*", pair.pointer)) for each in named)
    ]
    if not found:
        return None
    fields = tuple(dotted(join(pair.live_pointer, name)) for pair, rivals in found for name in rivals)
    altered = Altered(Alteration.COLLISION, fields, conflict=refused.conflict)
    if release.rehearsal.sends_patches:  # Helm's patch removes a field that the manifest sets to null
        edit = {pair.pointer: pair.new | dict.fromkeys(rivals) for pair, rivals in found}
        return altered._replace(edit=edit) if any(get(resource.data, at) != edit[at] for at in edit) else None
    values: Object = {}
    for pair, rivals in found:
        chosen = {name: pair.new[name] for name in _exclusive_fields(pair) if pair.new.get(name) is not None}
        values |= {join(pair.live_pointer, name): value for name, value in (dict.fromkeys(rivals) | chosen).items()}
    return _with_patch(altered, versions, values, release)


def _exclusive_fields(pair: Pair) -> list[str]:
    return EXCLUSIVE_FIELDS.get(pair.holder, [])


def _rivals(pair: Pair) -> list[str]:
    """The fields of the live map that cannot stay beside the chart's."""
    names = _exclusive_fields(pair)
    chosen = [name for name in names if pair.new.get(name) is not None]
    return [name for name in names if name in pair.live and name not in chosen] if chosen else []


def _of_custom_resource(policy: Policy, release: "LiveRelease") -> Altered | None:
    resource = policy.resource
    strict_error = release.rehearsal.of(resource).strict_error
    pruned = _pruned(resource, strict_error)
    old = policy.namesakes[0].data if policy.namesakes else {}
    if fresh := [field for field in pruned if get(old, pointer_of(field)) is None]:
        return Altered(Alteration.PRUNED, tuple(fresh), error=strict_error)
    if left_out := _left_out_by_helm(policy, release):
        return _for_left_out(resource, left_out, release)
    return Altered(Alteration.PRUNED_BEFORE, tuple(pruned), error=strict_error) if pruned else None


def _pruned(resource: Resource, error: ApiError | None) -> list[str]:
    """The fields with a value that the object's CRD does not have."""
    pointers = {field: pointer_of(field) for field in (error.unknown_fields if error else ())}
    return [
        field
        for field, pointer in pointers.items()
        if steps(pointer)[:1] not in (("metadata",), ("status",))
        and get(resource.data, pointer) not in (None, "", [], {})
    ]


def _left_out_by_helm(policy: Policy, release: "LiveRelease") -> list[MissingField]:
    """Helm sends only the differences between two manifests of a custom resource, whatever the live object has."""
    resource = policy.resource
    if not (live := release.rehearsal.live_if_readable(resource.ref)):
        return []
    missing = missing_fields(resource.data, release.rehearsal.result_of(resource, live.data))
    if not policy.namesakes:  # it is taken over
        return missing

    def is_helms_doing(field: MissingField) -> bool:
        """Not a value that an operator, an autoscaler or a person has chosen."""
        if field.found is not None:
            return any(get(failed.data, field.live_pointer) == field.found for failed in policy.namesakes[1:])
        return bool(field.wanted) and is_within(field.pointer, "/spec") and not field.live_pointer.endswith("/-")

    return list(filter(is_helms_doing, missing))


def _for_left_out(resource: Resource, left_out: list[MissingField], release: "LiveRelease") -> Altered | None:
    """Tries the fields on the server, since one that a webhook rewrites is no loss."""
    lists_or_fields = (_up_to_a_list(resource.data, field.pointer) for field in left_out)
    patch = patch_of({pointer: get(resource.data, pointer) for pointer in lists_or_fields})
    try:
        result, strict_error = release.cluster.dry_run.strictly(lambda dry_run: dry_run.patch(resource.ref, patch))
    except ApiError as error:
        names = tuple(field.name for field in left_out)
        return Altered(Alteration.NOT_SENT, names, error=error) if error.reason in REFUSALS else None
    still_missing = {field.pointer for field in missing_fields(resource.data, result)}
    if brought := tuple(field.name for field in left_out if field.pointer not in still_missing):
        return Altered(Alteration.NOT_SENT, brought, patch=patch)
    pruned = _pruned(resource, strict_error)
    return Altered(Alteration.PRUNED_BEFORE, tuple(pruned), error=strict_error) if pruned else None


def _up_to_a_list(data: Object, pointer: str) -> str:
    """A merge patch can set a list only as a whole."""
    above = ""
    for step in steps(pointer):
        if isinstance(get(data, above), list):
            break
        above = join(above, step)
    return above
