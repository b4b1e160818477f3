"""All that is checked before a recreate deletes anything. Every request here is a read or a dry run.

A check adds a problem or a warning, and never changes what was decided. To add one, write a function that yields
the reasons against a recreate, and put it in `_CHECKS`.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial

from postrender.config.kinds import ALLOCATED
from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason, described, why_refused
from postrender.kube.mutations import Cascade
from postrender.kube.pods import list_selected, owned_by
from postrender.manifest.differences import patch_of
from postrender.manifest.pointer import Object, dotted, find, get, get_list, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.problems import Problem, Severity, by_strategy
from postrender.recreate.batch import Batch
from postrender.recreate.journal import MAX_BATCH_BYTES, packed
from postrender.recreate.new_object import first_form, new_replica_set, node_ports, restorable_endpoints
from postrender.recreate.prepare import Prepared
from postrender.recreate.quota import fits_in_place_of
from postrender.recreate.relabel import SERVICE_SELECTOR, selector_patch, temporary_label
from postrender.recreate.replace import FINALIZER, placeholder_for
from postrender.recreate.unfinished import journal_ref
from postrender.upgrade.check import objection_to_creating
from postrender.upgrade.messages import cannot_be_recreated
from postrender.upgrade.model import Record, Review

_UNSURE = "nothing is recreated while the upgrade may fail"
_SUPERUSERS = "system:masters"  # their rights come from no binding
# Any other finalizer is an operator's, which may delete what the operator manages.
_FINALIZERS_OF_KUBERNETES = (
    "foregroundDeletion",
    "orphan",
    "batch.kubernetes.io/job-tracking",
    "kubernetes.io/vac-protection",
    "networking.k8s.io/service-cidr-finalizer",
    "resource.kubernetes.io/delete-protection",
    "service.kubernetes.io/load-balancer-cleanup",
)
# An object of these kinds stops a recreate if it is outside the release and would lose its pods.
_MUST_KEEP_PODS = ("Service", "NetworkPolicy")

_Request = Callable[[], object]


def check_upgrade(review: Review) -> Iterator[Problem]:
    """Yields a problem for each reason why Helm may fail after the recreate."""
    context = review.context
    if not context.rehearsal:
        yield Problem(None, f"{_UNSURE}: leave out --skip=rehearsal")
    for each in review.problems:
        if each.severity is Severity.MAY_FAIL:
            ignore = review.record(each.resource).fixes(Strategy.IGNORE) if each.resource else ()
            message = f"{_UNSURE}: {each.message}"
            yield Problem(each.resource, message, each.changes, each.details, each.fixes + ignore)


def check_journal(release: LiveRelease) -> Iterator[Problem]:
    ref = journal_ref(release.owner)
    needs = {"get": ref, "create": ref._replace(name=""), "update": ref, "delete": ref}
    if verbs := [verb for verb, what in needs.items() if not release.cluster.may(verb, what)]:
        yield Problem(None, f"you may not {' or '.join(verbs)} the journal, {ref}")


def check_batch(
    batch: Batch, group: list[Prepared], release: LiveRelease, review: Review
) -> Iterator[Problem | Finding]:
    context = review.context
    if len(packed(batch)) > MAX_BATCH_BYTES:
        reason = f"its old and new form do not fit the journal's {MAX_BATCH_BYTES // 1000} kB"
        yield cannot_be_recreated(review.record(group[0].new), [reason])
    for one in group:
        try:
            reasons = [reason for check in _CHECKS for reason in check(one, release)]
        except ApiError as error:
            reasons = [described(error)]
        if reasons:
            yield cannot_be_recreated(review.record(one.new), reasons)
            continue
        yield from _missing_consent(one, context)
        yield from (Finding(FindingType.WARNING, one.new, message) for message in _warnings(one, context))
        yield from (Finding(FindingType.NOTE, one.new, message) for message in _notes(one))


# The checks of one object.


def _belongs_to_another(one: Prepared, release: LiveRelease) -> Iterator[str]:
    if not release.owner.owns(one.live):
        yield "the live object does not belong to this release"


def _grants_our_rights(one: Prepared, release: LiveRelease) -> Iterator[str]:
    subjects = get_list(one.live.data, "/subjects")
    if one.live.group != "rbac.authorization.k8s.io" or not subjects:
        return
    user, groups = release.cluster.who_am_i()
    if _SUPERUSERS in groups:
        return
    for subject in subjects:
        kind, name = get_text(subject, "/kind"), get_text(subject, "/name")
        if kind == "ServiceAccount":
            name = f"system:serviceaccount:{get_text(subject, '/namespace') or one.live.namespace}:{name}"
        if name in (groups if kind == "Group" else [user]):
            yield "it grants rights to you, and without them you could not create it again"


def _address_is_taken(one: Prepared, release: LiveRelease) -> Iterator[str]:
    if not one.live.is_core("Service"):
        return
    for service in (Resource(one.replacement.new), one.new):
        error = _refusal_of(partial(release.cluster.dry_run.create, _without_own_addresses(service, one.live).data))
        if error and error.reason is Reason.TAKEN:
            yield "another Service has the address or a node port that it asks for"


def _create_is_refused(one: Prepared, release: LiveRelease) -> Iterator[str]:
    for new, old in _created(one):
        if refusal := objection_to_creating(release.cluster, new):
            yield f"the server would not create the new {new.kind}: {why_refused(refusal)}"
        elif not fits_in_place_of(release.cluster, new, old):
            yield f"the new {new.kind} would not fit the namespace's quota"


def _write_is_refused(one: Prepared, release: LiveRelease) -> Iterator[str]:
    """Sends each delete and patch as a dry run, and also those that the garbage collector will make."""
    cluster = release.cluster
    # To give a pod another owner, some clusters ask for the right to delete it.
    if one.replacement.parks_pods and not cluster.may("delete", ObjectRef("v1", "Pod", one.live.namespace)):
        yield "you may not delete Pod objects"
    requests = [*_removal(one, cluster), *_relabelling(one, cluster)]
    refusals = [error for error in in_parallel(_refusal_of, requests) if error]
    # One policy usually refuses every pod, and one of them is enough to say so.
    yield from {why_refused(error): described(error) for error in reversed(refusals)}.values()


_CHECKS = (_belongs_to_another, _grants_our_rights, _address_is_taken, _create_is_refused, _write_is_refused)


# The requests that a recreate will send.


def _created(one: Prepared) -> Iterator[tuple[Resource, Resource]]:
    """Yields each object that is created, with the live object whose place it takes."""
    replacement = one.replacement
    new = Resource(replacement.new)
    yield _without_own_addresses(new, one.live) if new.is_core("Service") else new, one.live
    if replacement.pause_fields:
        yield first_form(replacement), one.live
    as_owner = Resource(new.data | {"metadata": new.data["metadata"] | {"uid": replacement.uid}})
    for each in one.replica_sets:
        if get(each.data, "/spec/replicas"):
            yield Resource(new_replica_set(each.data, as_owner, replacement.labels)), each
    if replacement.endpoints:
        yield restorable_endpoints(replacement), Resource(replacement.endpoints)


def _removal(one: Prepared, cluster: Cluster) -> Iterator[_Request]:
    replacement, dry_run = one.replacement, cluster.dry_run
    cascade = Cascade.ORPHAN if replacement.orphans else Cascade.BACKGROUND
    for each in [one.live, *one.replica_sets]:
        yield partial(dry_run.delete, each.ref, each.uid, cascade)
    if replacement.through_replica_sets:
        yield partial(dry_run.patch, one.live.ref, patch_of(replacement.pause_fields))
    if replacement.parks_pods:
        for holder in one.replica_sets or [one.live]:
            finalizers = [*get_list(holder.data, "/metadata/finalizers"), FINALIZER]
            yield partial(dry_run.patch, holder.ref, {"metadata": {"finalizers": finalizers}})
        for pod in one.pods:
            yield partial(dry_run.patch, pod.ref, {"metadata": {"ownerReferences": [placeholder_for(one.live)]}})
    kinds = [kind for kind in replacement.owned_kinds if kind != "Pod"]
    owned = [*one.pods, *(each for kind in kinds for each in _owned_if_readable(cluster, one.live, kind))]
    if_permitted = partial(_patch_if_permitted, cluster)
    for ref in [*(each.ref for each in owned), *(each.ref for each in replacement.dependents)]:
        send = if_permitted if replacement.orphans else dry_run.patch  # the garbage collector has rights of its own
        yield partial(send, ref, {"metadata": {"ownerReferences": None}})
    if replacement.labels:
        for each in owned:
            send = if_permitted if each.kind == "ControllerRevision" else dry_run.patch
            yield partial(send, each.ref, {"metadata": {"labels": replacement.labels}})


def _relabelling(one: Prepared, cluster: Cluster) -> Iterator[_Request]:
    for service in one.services:
        label = temporary_label(service.ref)
        for pod in list_selected(cluster, service.ref.namespace, service.old, only_metadata=True):
            yield partial(cluster.dry_run.patch, pod.ref, {"metadata": {"labels": label}})
        for selector in (label, service.new):
            yield partial(_patch_selector, cluster, service.ref, SERVICE_SELECTOR, selector)
    for switch in one.selectors:
        for selector in (switch.wide, switch.new):
            yield partial(_patch_selector, cluster, switch.ref, switch.pointer, selector)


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
    """Leaves out the address and node ports of the old Service, which the server would refuse as taken."""
    trial = Resource(deepcopy(new.data))
    allocated = ALLOCATED[new.kind]
    freed = {value for pattern in allocated for _, value in find(live.data, pattern)} - {"None"}
    for pointer, value in (found for pattern in allocated for found in find(new.data, pattern)):
        if value in freed:
            trial.put(pointer, None)
    trial.put("/spec/clusterIPs", None)
    return trial


def _refusal_of(request: _Request) -> ApiError | None:
    try:
        request()
    except ApiError as error:
        return None if error.reason is Reason.NOT_FOUND else error  # a pod may have gone meanwhile
    return None


# What a recreate costs.


def _missing_consent(one: Prepared, context: Context) -> Iterator[Problem]:
    """For some costs `--recreate` is not enough, and a strategy has to name the object."""
    record = Record(one.new, context)
    if record.requested_strategy is not Strategy.RECREATE and (
        costs := list(_costs_that_need_a_strategy(one, context))
    ):
        option = by_strategy(one.new, Strategy.RECREATE).words
        message = f"if it is recreated, {'; and '.join(costs)}. That needs a strategy which names it, such as {option}"
        yield Problem(one.new, message, one.recreate.changes, fixes=record.fixes(Strategy.RECREATE, Strategy.HOLD))


def _costs_that_need_a_strategy(one: Prepared, context: Context) -> Iterator[str]:
    if get_list(one.live.data, "/status/loadBalancer/ingress"):
        yield "its load balancer's address is given up"
    finalizers = [
        each
        for each in get_list(one.live.data, "/metadata/finalizers")
        if each not in (*_FINALIZERS_OF_KUBERNETES, FINALIZER)
    ]
    # A workload leaves its pods and claims behind, so the question that `postrender recreate` asks is enough for it.
    is_confirmed = one.replacement.owned_kinds and not (context.helm_line or context.options.is_plan)
    if finalizers and not is_confirmed:
        yield f"the finalizer {', '.join(finalizers)} runs, which may delete what its operator manages"
    for other in one.losing_pods:
        if other.kind in _MUST_KEEP_PODS and not context.baseline.owner.owns(other):
            yield f"{other.label}, which is not part of this release, loses its pods as their labels change"


def _warnings(one: Prepared, context: Context) -> Iterator[str]:
    if cost := Record(one.new, context).warning_for(Strategy.RECREATE):
        yield cost
    if one.recreate.takes_new_form and context.config.workload_of(one.new):
        yield "it is stopped if it still runs, and starts again at once, before Helm's hooks and its other changes"
    if finalizers := get_list(one.live.data, "/metadata/finalizers"):
        yield f"its deletion runs, and waits for, the finalizers {', '.join(finalizers)}"
    if one.live.is_core("Service"):
        yield from _losses_of_a_service(one.live, Resource(one.replacement.new))
    if one.dropped_fields:
        yield f"its new form does not allow what others have set: {', '.join(map(dotted, one.dropped_fields))}"
    for other in one.losing_pods:
        is_ours = context.baseline.owner.owns(other)
        until = "until Helm updates it" if is_ours else "and it is not part of this release, so update it yourself"
        yield f"{other.label} selects its pods by a label that changes; it loses them, {until}"


def _losses_of_a_service(live: Resource, new: Resource) -> Iterator[str]:
    address = get_text(live.data, "/spec/clusterIP")
    if address not in ("", "None", get_text(new.data, "/spec/clusterIP")):
        yield f"it loses its address, {address}"
    if lost := node_ports(live) - node_ports(new):
        yield f"it loses the node ports {', '.join(map(str, sorted(lost)))}"
    if get_list(live.data, "/status/loadBalancer/ingress"):
        yield "it loses its load balancer, and a new one may have another address"
    if get_list(live.data, "/metadata/finalizers"):
        yield "if its finalizers take longer than --timeout, they are removed, so that the new Service can be created"


def _notes(one: Prepared) -> Iterator[str]:
    if one.pods:
        yield "its pods keep running, with their old image and config, until Helm rolls them"
    yield from (f"{ref} follows the pods to their new labels" for ref in one.followers)
