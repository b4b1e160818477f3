"""No data is lost: Helm deletes no bound claim, itself or with its owner, and no workload starts on empty claims."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from postrender.config.kinds import is_built_in
from postrender.config.load import Workload
from postrender.config.rules import Scope
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.command_line import Flag
from postrender.helm.ownership import KEEP_POLICY, is_kept
from postrender.manifest.pointer import Object, find, get, get_int, get_list, get_text, parent
from postrender.manifest.resource import CLUSTER_SCOPED, ObjectRef, Resource
from postrender.problems import Cause, Fix, Problem, warning
from postrender.upgrade.claims import claims_of
from postrender.upgrade.invariants.result import ResultingRelease, consent
from postrender.upgrade.model import SELECTOR
from postrender.words import listed

_CLAIM = "PersistentVolumeClaim"
_LET_GO = "let the data go"
_NO_HOOKS = Fix("Helm's own flag: run no hook at all", helm_flags=(Flag.NO_HOOKS.value,))
_LONGEST_CHAIN_OF_OWNERS = 5
# With one of these, a new claim does not start empty.
_SOURCES_OF_DATA = ("/spec/volumeName", "/spec/selector", "/spec/dataSource", "/spec/dataSourceRef")


class Evidence(Enum):
    """What must exist besides a deleted object for data to be lost."""

    CLAIMS = "claims"
    OBJECTS = "objects"


class Loss(NamedTuple):
    scope: Scope
    evidence: Evidence | None
    message: str


_BOUND_CLAIM = Scope(_CLAIM, "", unless={"/status/phase": "Pending"})
# The objects that hold data, and what is lost when Helm deletes one.
LOSSES = [
    Loss(_BOUND_CLAIM, None, "its data would be lost"),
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
_KINDS_WITH_DATA = {loss.scope.kind for loss in LOSSES}


def check_data(result: ResultingRelease) -> Iterator[Problem]:
    losses = [*_lost_with_deleted_objects(result), *_lost_with_hooks(result), *_lost_by_scaling(result)]
    yield from (each for each in losses if each.resource and not result.may_delete(each.resource))
    yield from _left_for_empty_claims(result, {each.resource.label for each in losses if each.resource})
    yield from _possible_moves(result)


def deleted_by_helm(result: ResultingRelease, resources: list[Resource]) -> list[Resource]:
    """Leaves out the stored objects that Helm keeps. Only one that may hold data is looked up in the cluster."""

    def is_deleted(old: Resource) -> bool:
        current = result.live_or_stored(old) if old.kind in _KINDS_WITH_DATA else old
        return _is_deleted(result, old, current)

    return list(filter(is_deleted, resources))


def keep_command(old: Resource, context: Context) -> Fix:
    words = ("annotate", "--overwrite", old.kubectl_name, f"{KEEP_POLICY}=keep")
    command = context.connection.suggest_kubectl(old.namespace or context.namespace, *words)
    return Fix("keep it, outside the release", command=command)


def _is_deleted(result: ResultingRelease, old: Resource, current: Resource | None) -> bool:
    """An upgrade goes by the annotation of the live object, and an uninstall by that of the stored one."""
    return bool(current and not is_kept(old if result.is_uninstall else current))


# Objects that Helm deletes.


def _lost_with_deleted_objects(result: ResultingRelease) -> Iterator[Problem]:
    deleted = result.deleted()
    dropped = {old.label for old in result.dropped()}
    owned_claims = _claims_by_owner(result, deleted)
    for old in deleted:
        if not (old.kind in _KINDS_WITH_DATA or old in owned_claims):
            continue
        current = result.live_or_stored(old)
        if not (current and _is_deleted(result, old, current)):
            continue
        if loss := _loss(result, current, owned_claims.get(old, [])):
            fixes = (keep_command(old, result.context), consent(old, _LET_GO))
            why = "the chart no longer has it" if old.label in dropped else "it gets another name"
            message = f"{why}, so Helm would delete it, and {loss}"
            yield Problem(old, message, fixes=fixes, cause=Cause.DATA_LOSS)


def _lost_with_hooks(result: ResultingRelease) -> Iterator[Problem]:
    """Helm deletes a hook before it creates it again, whatever its resource policy. It never deletes a CRD."""
    if not (latest := result.context.baseline.latest):
        return
    default = result.context.namespace
    custom = [each for each in (*latest.hooks.everything(), *result.dropped()) if not is_built_in(each)]
    owners = _claims_by_owner(result, custom)
    owned_claims = {owner.identity(default): claims for owner, claims in owners.items()}
    kinds = (_KINDS_WITH_DATA | {owner.kind for owner in owners}) - {"CustomResourceDefinition"}
    # Helm 3 has to run again to show its hooks, so that waits for a sign that one of them may hold data.
    were_hooks = (each for stream in (result.stream, latest.hooks) for each in stream.select(kinds) if each.hooks)
    if not (result.context.is_rollback or any(were_hooks) or any(old.kind in kinds for old in result.dropped())):
        return
    for hook in result.hooks(kinds):
        policies = str(hook.annotations.get("helm.sh/hook-delete-policy") or "before-hook-creation").lower()
        current = result.live_or_stored(hook) if "before-hook-creation" in policies else None
        claims = owned_claims.get(hook.identity(default), [])
        if current and current is not hook and (loss := _loss(result, current, claims)):
            message = f"it is a hook, so Helm would delete it before it creates it again, and {loss}"
            yield Problem(hook, message, fixes=(_NO_HOOKS, consent(hook, _LET_GO)))


def _loss(result: ResultingRelease, current: Resource, owned_claims: list[Resource]) -> str | None:
    """Says what is lost with an object."""
    if owned_claims:
        return f"the claims that it owns would be deleted too: {listed(each.name for each in owned_claims)}"
    losses = (loss for loss in LOSSES if loss.scope.covers(current) and _has_evidence(result, loss, current))
    return next((loss.message for loss in losses), None)


def _has_evidence(result: ResultingRelease, loss: Loss, current: Resource) -> bool:
    """The object itself says that it may hold data. So what the cluster does not show is taken to hold some."""
    release = result.context.live
    if not (loss.evidence and release):
        return True
    if loss.evidence is Evidence.CLAIMS:
        claims = result.claims(current.namespace)
        return claims is None or any(map(_BOUND_CLAIM.covers, claims_of(current, claims)))
    served = [each for _, each in find(current.data, "/spec/versions/*") if get(each, "/served")]
    if not served:
        return True
    api_version = f"{get_text(current.data, '/spec/group')}/{get_text(served[0], '/name')}"
    try:
        return release.cluster.has_any(ObjectRef(api_version, get_text(current.data, "/spec/names/kind")))
    except Error:
        return True


def _claims_by_owner(result: ResultingRelease, deleted: list[Resource]) -> dict[Resource, list[Resource]]:
    """The bound claims that the garbage collector deletes with each of these objects."""
    default = result.context.namespace
    by_identity = {old.identity(default): old for old in deleted}

    def deleted_owners(owned: Resource, depth: int) -> list[Resource]:
        """Empty if any owner stays. A claim that a pod owns is that pod's scratch space."""
        found = []
        for owner in get_list(owned.data, "/metadata/ownerReferences"):
            ref = ObjectRef(get_text(owner, "/apiVersion"), get_text(owner, "/kind"), owned.namespace, owner["name"])
            if ref.kind == "Pod":
                return []
            if old := by_identity.get((parent(ref.api_version), ref.kind, ref.namespace or default, ref.name)):
                found.append(old)
                continue
            live = result.live(ref) if depth else None
            if not (above := live and deleted_owners(live, depth - 1)):
                return []
            found += above
        return found

    claims: dict[Resource, list[Resource]] = {}
    for namespace in dict.fromkeys(old.namespace or default for old in deleted):
        for claim in _bound_claims(result, namespace):
            for old in deleted_owners(claim, _LONGEST_CHAIN_OF_OWNERS):
                claims.setdefault(old, []).append(claim)
    return claims


def _bound_claims(result: ResultingRelease, namespace: str) -> list[Resource]:
    return [each for each in result.claims(namespace) or () if _BOUND_CLAIM.covers(each) and not each.is_being_deleted]


def _possible_moves(result: ResultingRelease) -> Iterator[Problem]:
    """If only one version of an object names its namespace, only the release's namespace tells whether it moves."""
    if result.context.namespace:
        return
    for new in result.stream.select(_KINDS_WITH_DATA - CLUSTER_SCOPED):
        old = None if new.hooks else result.context.revisions.upgraded_from.find(new)
        if old and old.namespace != new.namespace:
            message = (
                f"unless the release is in the namespace {old.namespace or new.namespace}, this is another object, "
                "and Helm deletes the old one; give --namespace to check that"
            )
            yield warning(new, message)


# A StatefulSet that shrinks.


def _lost_by_scaling(result: ResultingRelease) -> Iterator[Problem]:
    for new in result.stream.select({"StatefulSet"}):
        if claims := _claims_of_pods_that_go(result, new):
            message = f"it gets fewer replicas, and its `whenScaled: Delete` would delete {', '.join(claims)}"
            fixes = (consent(new, _LET_GO),)
            yield Problem(new, f"{message}; to keep them, set that to Retain", fixes=fixes, cause=Cause.DATA_LOSS)


def _claims_of_pods_that_go(result: ResultingRelease, new: Resource) -> list[str]:
    if get(new.data, "/spec/persistentVolumeClaimRetentionPolicy/whenScaled") != "Delete" or new.hooks:
        return []
    old = result.context.revisions.upgraded_from.find(new)
    # With no count in either manifest, Helm leaves the live one.
    if not old or get(new.data, "/spec/replicas") is get(old.data, "/spec/replicas") is None:
        return []
    had = _ordinals((result.context.live_version(new) or old).data)
    keeps = _ordinals(result.stored(new) or new.data)
    if not get(new.data, "/spec/volumeClaimTemplates") or (keeps.start <= had.start and had.stop <= keeps.stop):
        return []
    if result.claims(new.namespace) is None:
        return ["the claims of the pods that go"]
    claims = claims_of(new, _bound_claims(result, new.namespace))
    ordinals = {claim.name: int(claim.name.rpartition("-")[2]) for claim in claims}
    return [name for name, ordinal in ordinals.items() if ordinal in had and ordinal not in keeps]


def _ordinals(stateful_set: Object) -> range:
    first = get_int(stateful_set, "/spec/ordinals/start")
    return range(first, first + get_int(stateful_set, "/spec/replicas", 1))


# A workload that leaves its claims behind.


def _left_for_empty_claims(result: ResultingRelease, reported: set[str]) -> Iterator[Problem]:
    """Finds a workload that gets another name or namespace, or names other claims, and so starts again with no data."""
    for old, new in _with_other_claims(result):
        namespace = old.resource.namespace
        bound = _bound_claims(result, namespace)
        left = [each for each in _claims_used_by(old, bound) if not result.may_delete(each)]
        if not left or old.resource.label in reported or result.may_delete(old.resource):
            continue
        beside = (each for each in result.workloads if _namespace_of(each, result) == _namespace_of(old, result))
        in_use = {each.name for workload in beside for each in _claims_used_by(workload, left)}
        names = [each.name for each in left if each.name not in in_use and each.label not in reported]
        if names and _starts_on_empty_claims(result, new):
            who = "it" if new.resource.label == old.resource.label else f"{new.resource.label}, which takes its place,"
            message = f"{who} would start on new, empty claims, and the data would stay behind in {listed(names)}"
            if result.context.is_rollback:  # a rollback has to be able to undo the upgrade that brought the claims
                yield warning(old.resource, message)
            else:
                advice = "keep the old names in the chart's values, or create the new claims with the data first"
                fixes = (consent(old.resource, "start with no data; the old claims stay"),)
                yield Problem(old.resource, f"{message}; {advice}", fixes=fixes, cause=Cause.DATA_LOSS)


def _with_other_claims(result: ResultingRelease) -> Iterator[tuple[Workload, Workload]]:
    """Pairs each deployed workload with the one that takes its place, if they do not use the same claims."""
    context = result.context
    dropped = {
        mark: each
        for each in result.dropped_workloads
        if each.rule.owns is not None and not is_kept(each.resource) and _claim_names(each)
        for mark in _marks_of_program(each, result)
    }
    for new in result.workloads:
        if new.rule.owns is None or new.resource.hooks or not (names := _claim_names(new)):
            continue
        if deployed := context.revisions.upgraded_from.find(new.resource):
            candidates = [context.config.workload_of(deployed)]
        else:
            candidates = [dropped.get(mark) for mark in _marks_of_program(new, result)]
        if not (old := next(filter(None, candidates), None)):
            continue
        # A changed claim template is an immutable field, and has its own problem.
        had = _mounted_claims(old) if result.is_replaced(new.resource) else _claim_names(old)
        if had - names or _namespace_of(old, result) != _namespace_of(new, result):
            yield old, new


def _namespace_of(workload: Workload, result: ResultingRelease) -> str:
    return workload.resource.namespace or result.context.namespace


def _marks_of_program(workload: Workload, result: ResultingRelease) -> list[str]:
    """Two workloads run the same program if they share the name, or in one namespace the selector or image."""
    namespace = _namespace_of(workload, result)
    image = get_text(workload.template, "/spec/containers/0/image").rpartition("/")[2]
    repository = image.partition("@")[0].partition(":")[0]
    return [
        f"selector {get(workload.resource.data, SELECTOR)} in {namespace}",
        f"name {workload.resource.name}",
        f"image {repository} in {namespace}",
    ]


def _mounted_claims(workload: Workload) -> set[str]:
    return {str(name) for _, name in find(workload.template, "/spec/volumes/*/persistentVolumeClaim/claimName")}


def _claim_names(workload: Workload) -> set[str]:
    """The names of its claims. Those from a template are without the pod's number."""
    templates = find(workload.resource.data, "/spec/volumeClaimTemplates/*/metadata/name")
    return _mounted_claims(workload) | {f"{name}-{workload.resource.name}-" for _, name in templates}


def _claims_used_by(workload: Workload, claims: list[Resource]) -> list[Resource]:
    mounted = _mounted_claims(workload)
    return [each for each in claims if each.name in mounted] + claims_of(workload.resource, claims)


def _starts_on_empty_claims(result: ResultingRelease, new: Workload) -> bool:
    """Whether the chart brings a claim for the workload that does not exist yet, and that nothing fills."""
    resource = new.resource
    existing = result.claims(resource.namespace) or []
    missing = _mounted_claims(new) - {each.name for each in existing}
    fresh = [each.data for each in result.stream.select({_CLAIM}) if each.name in missing]
    if not claims_of(resource, existing):
        fresh += get_list(resource.data, "/spec/volumeClaimTemplates")
    return any(not any(get(claim, field) for field in _SOURCES_OF_DATA) for claim in fresh)
