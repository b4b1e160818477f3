"""Finds where Helm's request would not leave an object as the chart says, and the edit or patch that corrects it."""

import re
from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.kinds import is_built_in
from postrender.config.rules import Scope
from postrender.helm.three_way import Pair, patched
from postrender.kube.errors import REFUSALS, ApiError, Reason, pointer_of
from postrender.manifest.as_stored import MissingField, missing_fields
from postrender.manifest.differences import merge_patch, patch_of
from postrender.manifest.pointer import Object, dotted, get, is_within, join, steps
from postrender.manifest.resource import Resource
from postrender.upgrade.answers import Mismatch, MismatchCause, Refused
from postrender.upgrade.model import Patch, Record
from postrender.upgrade.repeated_keys import BrokenList, lists_that_a_patch_breaks, lists_that_an_apply_refuses

if TYPE_CHECKING:
    from postrender.helm.rehearsal import LiveRelease

_INDEX = re.compile(r"/\d+(?=/|$)")


_HANDLERS = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"]
# The fields of which a map may have only one, by the key of the map or of its list.
_EXCLUSIVE_FIELDS = {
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


class LivePatch(NamedTuple):
    scope: Scope
    field: str
    patch: Object


# The server fills in `field`, and then refuses it beside the new type. Helm cannot remove a field that it never set.
_LIVE_PATCHES = [
    LivePatch(
        Scope("Deployment", "apps", when={"/spec/strategy/type": "Recreate", "/spec/strategy/rollingUpdate": None}),
        "/spec/strategy/rollingUpdate",
        {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}},
    ),
    LivePatch(
        Scope(
            "StatefulSet",
            "apps",
            when={"/spec/updateStrategy/type": "OnDelete", "/spec/updateStrategy/rollingUpdate": None},
        ),
        "/spec/updateStrategy/rollingUpdate",
        {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}},
    ),
]


def live_patch(resource: Resource, refused: Refused) -> Patch | None:
    """The patch that removes a field which the server filled in, and now refuses."""
    named = {cause.field for cause in refused.error.causes}
    for rule in _LIVE_PATCHES:
        if rule.scope.covers(resource) and dotted(rule.field) in named:
            message = f"patched in place ahead of Helm, which cannot remove {dotted(rule.field)}"
            return Patch(resource, rule.patch, message)
    return None


def find_mismatch(record: Record, refused: Refused | None, release: "LiveRelease") -> Mismatch | None:
    """`refused` is None if the server accepts Helm's request."""
    resource = record.resource
    if not is_built_in(resource):
        return None if refused or release.rehearsal.flags.server_side else _of_custom_resource(record, release)
    reason = refused.error.reason if refused else None
    flags = release.rehearsal.flags
    may_have_repeats = flags.converts or (flags.server_side and reason is Reason.MALFORMED)
    if may_have_repeats and (edit := _edit_for(list(lists_that_an_apply_refuses(resource.data)))):
        return edit
    if mismatch := wrong_merge(resource, release):
        # Any other refusal would stay after a patch, so it is the one to report.
        return mismatch if mismatch.edit or reason in (None, Reason.INVALID) else None
    return _collision(resource, refused, release) if refused and reason is Reason.INVALID else None


def wrong_merge(resource: Resource, release: "LiveRelease", is_recreated: bool = False) -> Mismatch | None:
    """Finds the lists that Helm's patch gets wrong because a key repeats in them."""
    versions = release.rehearsal.sends_patches and is_built_in(resource) and _three_versions(resource, release)
    if not (versions and (broken_lists := list(lists_that_a_patch_breaks(versions)))):
        return None
    if edit := _edit_for(broken_lists):
        return edit
    mismatch = Mismatch(MismatchCause.WRONG_MERGE, tuple(broken.field for broken in broken_lists))
    if any(broken.live is None for broken in broken_lists):
        return mismatch
    values = {broken.live_pointer: broken.live for broken in broken_lists}
    return _with_patch(mismatch, versions, values, release, tries_helms_patch=not is_recreated)


def _three_versions(resource: Resource, release: "LiveRelease") -> Pair | None:
    live = release.rehearsal.live_if_readable(resource.ref)
    return Pair(live.data, release.rehearsal.original_of(resource), resource.data) if live else None


def _edit_for(broken_lists: list[BrokenList]) -> Mismatch | None:
    edits = [broken for broken in broken_lists if broken.new is not None]
    fields = tuple(broken.field for broken in edits)
    return Mismatch(MismatchCause.WRONG_MERGE, fields, {each.pointer: each.new for each in edits}) if edits else None


def _with_patch(
    mismatch: Mismatch, versions: Pair, values: Object, release: "LiveRelease", tries_helms_patch: bool = True
) -> Mismatch:
    """Adds the patch that sets these values in the live object, or else the server's objection to it."""
    corrected = Resource(deepcopy(versions.live))
    for pointer, value in values.items():
        corrected.put(pointer, value)
    patch = merge_patch(versions.live, corrected.data)
    try:
        release.cluster.dry_run.patch(corrected.ref, patch)
        if tries_helms_patch:
            result = patched(corrected.data, versions.old, release.owner.marked(versions.new), is_strategic=True)
            release.cluster.dry_run.patch(corrected.ref, merge_patch(versions.live, result))
    except ApiError as error:
        return mismatch._replace(error=error)
    return mismatch._replace(patch=patch)


def _collision(resource: Resource, refused: Refused, release: "LiveRelease") -> Mismatch | None:
    """Finds a field of the live object that excludes one of the chart's, as `value` excludes `valueFrom`."""
    if refused.is_invalid_in_itself or not (versions := _three_versions(resource, release)):
        return None
    # The server counts the items of the merged list, so its indexes are of no use.
    named = [_INDEX.sub("/*", pointer_of(cause.field)) for cause in refused.error.causes]
    found = [
        (pair, excluded)
        for pair in versions.with_all_below()
        if (excluded := _excluded_fields(pair))
        and any(is_within(each, _INDEX.sub("/*", pair.pointer)) for each in named)
    ]
    if not found:
        return None
    fields = tuple(dotted(join(pair.live_pointer, name)) for pair, excluded in found for name in excluded)
    mismatch = Mismatch(MismatchCause.COLLISION, fields, conflict=refused.conflict)
    if release.rehearsal.sends_patches:  # Helm's patch removes a field that the manifest sets to null
        edit = {pair.pointer: pair.new | dict.fromkeys(excluded) for pair, excluded in found}
        return mismatch._replace(edit=edit) if any(get(resource.data, at) != edit[at] for at in edit) else None
    values: Object = {}
    for pair, excluded in found:
        chosen = {name: pair.new[name] for name in _exclusive_fields(pair) if pair.new.get(name) is not None}
        values |= {join(pair.live_pointer, name): value for name, value in (dict.fromkeys(excluded) | chosen).items()}
    return _with_patch(mismatch, versions, values, release)


def _exclusive_fields(pair: Pair) -> list[str]:
    return _EXCLUSIVE_FIELDS.get(pair.holder, [])


def _excluded_fields(pair: Pair) -> list[str]:
    """The fields of the live map that cannot stay beside the chart's."""
    names = _exclusive_fields(pair)
    chosen = [name for name in names if pair.new.get(name) is not None]
    return [name for name in names if name in pair.live and name not in chosen] if chosen else []


def _of_custom_resource(record: Record, release: "LiveRelease") -> Mismatch | None:
    resource = record.resource
    strict_error = release.rehearsal.of(resource).strict_error
    pruned = _pruned(resource, strict_error)
    old = record.namesakes[0].data if record.namesakes else {}
    if fresh := [field for field in pruned if get(old, pointer_of(field)) is None]:
        return Mismatch(MismatchCause.PRUNED, tuple(fresh), error=strict_error)
    if left_out := _left_out_by_helm(record, release):
        return _for_left_out(resource, left_out, release)
    return Mismatch(MismatchCause.PRUNED_BEFORE, tuple(pruned), error=strict_error) if pruned else None


def _pruned(resource: Resource, error: ApiError | None) -> list[str]:
    """The fields with a value that the object's CRD does not have."""
    pointers = {field: pointer_of(field) for field in (error.unknown_fields if error else ())}
    return [
        field
        for field, pointer in pointers.items()
        if steps(pointer)[:1] not in (("metadata",), ("status",))
        and get(resource.data, pointer) not in (None, "", [], {})
    ]


def _left_out_by_helm(record: Record, release: "LiveRelease") -> list[MissingField]:
    """Helm sends only the differences between two manifests of a custom resource, whatever the live object has."""
    resource = record.resource
    if not (live := release.rehearsal.live_if_readable(resource.ref)):
        return []
    result = release.rehearsal.result_of(resource, live.data)
    if not record.namesakes:  # it is taken over, and the patch leaves out Helm's own marks of ownership too
        return missing_fields(release.owner.marked(resource.data), result)

    def is_lost_by_helm(field: MissingField) -> bool:
        """False for a value that an operator, an autoscaler or a person has chosen."""
        if field.found is not None:
            return any(get(failed.data, field.live_pointer) == field.found for failed in record.namesakes[1:])
        return bool(field.wanted) and is_within(field.pointer, "/spec") and not field.live_pointer.endswith("/-")

    return list(filter(is_lost_by_helm, missing_fields(resource.data, result)))


def _for_left_out(resource: Resource, left_out: list[MissingField], release: "LiveRelease") -> Mismatch | None:
    """Tries the fields on the server, since one that a webhook rewrites is no loss."""
    wanted = release.owner.marked(resource.data)
    lists_or_fields = (_up_to_a_list(wanted, field.pointer) for field in left_out)
    patch = patch_of({pointer: get(wanted, pointer) for pointer in lists_or_fields})
    try:
        result, strict_error = release.cluster.dry_run.strictly(lambda dry_run: dry_run.patch(resource.ref, patch))
    except ApiError as error:
        names = tuple(field.name for field in left_out)
        return Mismatch(MismatchCause.NOT_SENT, names, error=error) if error.reason in REFUSALS else None
    still_missing = {field.pointer for field in missing_fields(wanted, result)}
    if brought := tuple(field.name for field in left_out if field.pointer not in still_missing):
        return Mismatch(MismatchCause.NOT_SENT, brought, patch=patch)
    pruned = _pruned(resource, strict_error)
    return Mismatch(MismatchCause.PRUNED_BEFORE, tuple(pruned), error=strict_error) if pruned else None


def _up_to_a_list(data: Object, pointer: str) -> str:
    """Shortens the pointer to its first list, since a merge patch can set a list only as a whole."""
    above = ""
    for step in steps(pointer):
        if isinstance(get(data, above), list):
            break
        above = join(above, step)
    return above
