"""Sends each write of a recreate as a dry run, and also those that the garbage collector will make."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial

from postrender.config.kinds import ALLOCATED
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason, described, why_refused
from postrender.kube.mutations import Cascade
from postrender.kube.pods import owned_by
from postrender.manifest.merge import patch_of
from postrender.manifest.pointer import Object, find, get, get_list
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.new_object import first_form, new_replica_set, restorable_endpoints
from postrender.recreate.prepare import Prepared
from postrender.recreate.removal import FINALIZER, placeholder_for
from postrender.recreate.switches import SERVICE_SELECTOR, pods_matching, selector_patch, temporary_label
from postrender.upgrade.judge import objection_to_creating

_Request = Callable[[], object]


def refused_steps(one: Prepared, cluster: Cluster) -> Iterator[str]:
    yield from dict.fromkeys(_refused_creates(one, cluster))
    # To give a pod another owner, some clusters ask for the right to delete it.
    if one.replacement.has_rival and not cluster.may("delete", ObjectRef("v1", "Pod", one.live.namespace)):
        yield "you may not delete Pod objects"
    requests = [*_removal(one, cluster), *_relabelling(one, cluster)]
    refusals = [error for error in in_parallel(_refusal_of, requests) if error]
    # One policy usually refuses every pod, and one of them is enough to say so.
    yield from {why_refused(error): described(error) for error in reversed(refusals)}.values()


def _refusal_of(request: _Request) -> ApiError | None:
    try:
        request()
    except ApiError as error:
        return None if error.reason is Reason.NOT_FOUND else error  # a pod may have gone meanwhile
    return None


def _refused_creates(one: Prepared, cluster: Cluster) -> Iterator[str]:
    replacement = one.replacement
    new = Resource(replacement.new)
    if new.is_core("Service"):
        new = _without_own_addresses(new, one.live)
        if any(_is_taken(each, cluster) for each in (new, _without_own_addresses(one.new, one.live))):
            yield "another Service has the address or a node port that it asks for"
    created = [new]
    if replacement.pause_fields:
        created.append(first_form(replacement))
    as_owner = Resource(new.data | {"metadata": new.data["metadata"] | {"uid": replacement.uid}})
    active = [each.data for each in one.replica_sets if get(each.data, "/spec/replicas")]
    created += [Resource(new_replica_set(each, as_owner, replacement.labels)) for each in active]
    if replacement.endpoints:
        created.append(restorable_endpoints(replacement))
    for each in created:
        if objection := objection_to_creating(cluster, each):
            yield f"the server would not create the new {each.kind}: {why_refused(objection)}"


def _removal(one: Prepared, cluster: Cluster) -> Iterator[_Request]:
    replacement, dry_run = one.replacement, cluster.dry_run
    cascade = Cascade.ORPHAN if replacement.orphans else Cascade.BACKGROUND
    for each in [one.live, *one.replica_sets]:
        yield partial(dry_run.delete, each.ref, each.uid, cascade)
    if replacement.through_replica_sets:
        yield partial(dry_run.patch, one.live.ref, patch_of(replacement.pause_fields))
    if replacement.has_rival:
        for holder in one.replica_sets or [one.live]:
            finalizers = [*get_list(holder.data, "/metadata/finalizers"), FINALIZER]
            yield partial(dry_run.patch, holder.ref, {"metadata": {"finalizers": finalizers}})
        for pod in one.pods:
            yield partial(dry_run.patch, pod.ref, {"metadata": {"ownerReferences": [placeholder_for(one.live)]}})
    kinds = [kind for kind in replacement.owned_kinds if kind != "Pod"]
    owned = [*one.pods, *(each for kind in kinds for each in _owned_if_readable(cluster, one.live, kind))]
    for ref in [*(each.ref for each in owned), *(each.ref for each in replacement.dependents)]:
        send = _patch_if_permitted if replacement.orphans else _patch  # the garbage collector has rights of its own
        yield partial(send, cluster, ref, {"metadata": {"ownerReferences": None}})
    for each in owned if replacement.labels else ():
        send = _patch_if_permitted if each.kind == "ControllerRevision" else _patch
        yield partial(send, cluster, each.ref, {"metadata": {"labels": replacement.labels}})


def _relabelling(one: Prepared, cluster: Cluster) -> Iterator[_Request]:
    for service in one.services:
        label = temporary_label(service.ref)
        for pod in pods_matching(cluster, service.ref.namespace, service.old):
            yield partial(_patch, cluster, pod.ref, {"metadata": {"labels": label}})
        for selector in (label, service.new):
            yield partial(_patch_selector, cluster, service.ref, SERVICE_SELECTOR, selector)
    for switch in one.selectors:
        for selector in (switch.wide, switch.new):
            yield partial(_patch_selector, cluster, switch.ref, switch.pointer, selector)


def _patch(cluster: Cluster, ref: ObjectRef, patch: Object) -> None:
    cluster.dry_run.patch(ref, patch)


def _patch_if_permitted(cluster: Cluster, ref: ObjectRef, patch: Object) -> None:
    try:
        cluster.dry_run.patch(ref, patch)
    except ApiError as error:
        if error.reason is not Reason.NOT_PERMITTED:
            raise


def _patch_selector(cluster: Cluster, ref: ObjectRef, pointer: str, selector: Object) -> None:
    if live := cluster.get(ref):
        cluster.dry_run.patch(ref, selector_patch(live, pointer, selector))


def _owned_if_readable(cluster: Cluster, owner: Resource, kind: str) -> list[Resource]:
    try:
        return owned_by(cluster, owner, kind)
    except ApiError as error:
        if error.reason is not Reason.NOT_PERMITTED:
            raise
        return []


def _without_own_addresses(new: Resource, live: Resource) -> Resource:
    """The old Service still holds these, and the server would refuse them before it checks anything else."""
    trial = Resource(deepcopy(new.data))
    allocated = ALLOCATED[new.kind]
    freed = {value for pattern in allocated for _, value in find(live.data, pattern)} - {"None"}
    for pointer, value in (found for pattern in allocated for found in find(new.data, pattern)):
        if value in freed:
            trial.put(pointer, None)
    trial.put("/spec/clusterIPs", None)
    return trial


def _is_taken(service: Resource, cluster: Cluster) -> bool:
    error = _refusal_of(partial(cluster.dry_run.create, service.data))
    return bool(error and error.reason is Reason.TAKEN)
