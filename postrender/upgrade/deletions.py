"""Decides about each object that Helm will delete, and stops the deletion of data."""

from collections.abc import Iterator
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.rules import Scope
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.ownership import KEEP_POLICY, is_kept
from postrender.manifest.pointer import find, get, get_int, get_text
from postrender.manifest.resource import CLUSTER_SCOPED, ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.problems import Cause, Fix, Problem, pattern_of
from postrender.upgrade.claims import claims_of

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster


class Evidence(Enum):
    """What must exist besides a deleted object for data to be lost."""

    CLAIMS = "claims"
    OBJECTS = "objects"


class Loss(NamedTuple):
    scope: Scope
    evidence: Evidence | None
    message: str


# The objects that hold data, and what is lost when Helm deletes one.
LOSSES = [
    Loss(Scope("PersistentVolumeClaim", "", unless={"/status/phase": "Pending"}), None, "its data would be lost"),
    Loss(
        Scope("PersistentVolume", "", when={"/spec/persistentVolumeReclaimPolicy": ["Delete", "Recycle"]}),
        None,
        "its data would be lost, as its reclaim policy is not Retain",
    ),
    Loss(Scope("Namespace", ""), None, "everything in it would be deleted too"),
    Loss(
        Scope("CustomResourceDefinition", "apiextensions.k8s.io"),
        Evidence.OBJECTS,
        "every object of its kind would be deleted too",
    ),
    Loss(
        Scope(
            "StatefulSet",
            "apps",
            when={
                "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted": "Delete",
                "/spec/volumeClaimTemplates/*": "*",
            },
        ),
        Evidence.CLAIMS,
        "its claims would be deleted too",
    ),
]


def decide_deletions(stream: Stream, context: Context, is_uninstall: bool = False) -> Iterator[Resource | Problem]:
    losses = LOSSES
    for old in context.revisions.upgraded_from.dropped(bool(context.config.patches)):
        is_at_stake = any(loss.scope.has_kind_of(old) for loss in losses)
        current = _live_or_stored(old, context) if is_at_stake else old
        # An upgrade goes by the live annotation, and an uninstall by the stored one.
        if not current or current.is_being_deleted or is_kept(old if is_uninstall else current):
            continue
        yield old
        loss = next((each for each in losses if _applies(each, current, context)), None)
        if loss and not _is_allowed(old, context):
            keep = context.connection.suggest_kubectl(
                old.namespace or context.namespace, "annotate", "--overwrite", old.kubectl_name, f"{KEEP_POLICY}=keep"
            )
            ways = (Fix("keep it, outside the release", command=keep), _consent(old))
            yield Problem(
                old,
                f"the chart no longer has it, so Helm would delete it, and {loss.message}",
                fixes=ways,
                cause=Cause.DATA_LOSS,
            )
    for new in stream.select({"StatefulSet"}):
        if (claims := _claims_lost_by_scaling(new, context)) and not _is_allowed(new, context):
            message = f"it gets fewer replicas, and its `whenScaled: Delete` would delete {', '.join(claims)}"
            yield Problem(
                new, f"{message}; to keep them, set that to Retain", fixes=(_consent(new),), cause=Cause.DATA_LOSS
            )


def warn_of_possible_moves(stream: Stream, context: Context) -> Iterator[Finding]:
    """If only one version of an object names its namespace, only the release's namespace tells whether it moves."""
    kinds = set() if context.namespace else {loss.scope.kind for loss in LOSSES}
    for new in stream.select(kinds):
        old = None if new.hooks or new.kind in CLUSTER_SCOPED else context.revisions.upgraded_from.find(new)
        if old and old.namespace != new.namespace:
            message = (
                f"unless the release is in the namespace {old.namespace or new.namespace}, this is another object, "
                "and Helm deletes the old one; give --namespace to check that"
            )
            yield Finding(FindingType.WARNING, new, message)


def _is_allowed(resource: Resource, context: Context) -> bool:
    return any(pattern.matches(resource) for pattern in context.settings.allow_delete)


def _consent(resource: Resource) -> Fix:
    return Fix("let the data go", allow_delete=pattern_of(resource))


def _live_or_stored(old: Resource, context: Context) -> Resource | None:
    """None if it is gone already."""
    if not context.live:
        return old
    try:
        return context.live.rehearsal.live(old.ref)
    except Error:
        return old


def _applies(loss: Loss, current: Resource, context: Context) -> bool:
    """What the cluster does not show is taken to hold data."""
    if not loss.scope.covers(current):
        return False
    if not (loss.evidence and context.live):
        return True
    try:
        if loss.evidence is Evidence.CLAIMS:
            return any(map(_holds_data, claims_of(current, context.live.cluster)))
        return _has_objects(current, context.live.cluster)
    except Error:
        return True


def _holds_data(claim: Resource) -> bool:
    return any(loss.scope.covers(claim) for loss in LOSSES)


def _has_objects(definition: Resource, cluster: "Cluster") -> bool:
    served = [each for _, each in find(definition.data, "/spec/versions/*") if get(each, "/served")]
    if not served:
        return True
    api_version = f"{get_text(definition.data, '/spec/group')}/{get_text(served[0], '/name')}"
    return cluster.has_any(ObjectRef(api_version, get_text(definition.data, "/spec/names/kind")))


def _claims_lost_by_scaling(new: Resource, context: Context) -> list[str]:
    if get(new.data, "/spec/persistentVolumeClaimRetentionPolicy/whenScaled") != "Delete" or new.hooks:
        return []
    old = context.revisions.upgraded_from.find(new)
    # With no count in either manifest, Helm leaves the live one.
    if not old or get(new.data, "/spec/replicas") is get(old.data, "/spec/replicas") is None:
        return []
    had, keeps = _ordinals(context.live_version(new) or old), _ordinals(new)
    if not get(new.data, "/spec/volumeClaimTemplates") or (keeps.start <= had.start and had.stop <= keeps.stop):
        return []
    unnamed = ["the claims of the pods that go"]
    if not context.live:
        return unnamed
    try:
        claims = filter(_holds_data, claims_of(new, context.live.cluster))
    except Error:
        return unnamed
    ordinals = {claim.name: int(claim.name.rpartition("-")[2]) for claim in claims}
    return [name for name, ordinal in ordinals.items() if ordinal in had and ordinal not in keeps]


def _ordinals(stateful_set: Resource) -> range:
    first = get_int(stateful_set.data, "/spec/ordinals/start")
    return range(first, first + get_int(stateful_set.data, "/spec/replicas", 1))
