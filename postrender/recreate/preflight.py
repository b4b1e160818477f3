"""All that must be sure before anything is deleted. What concerns one object alone is in upgrade/obstacles.py."""

from collections.abc import Iterator
from copy import deepcopy

from postrender.config.rules import Strategy
from postrender.config.upgrades import upgrade_rules
from postrender.context import Context
from postrender.helm.ownership import Owner
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import find, get
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.batch import Batch
from postrender.recreate.journal import MAX_BATCH_BYTES, packed
from postrender.recreate.new_object import new_replica_set
from postrender.recreate.prepare import Prepared
from postrender.recreate.unfinished import journal_ref
from postrender.upgrade.decisions import Block, Decision, Risk
from postrender.upgrade.explain import unjudged_messages
from postrender.upgrade.judge import objection_to_creating
from postrender.upgrade.policy import Policy

_UNSURE = "nothing is recreated while the upgrade may fail"


def blocks_for_the_upgrade(decisions: list[Decision], context: Context) -> Iterator[Block]:
    """One for each reason why the upgrade may fail."""
    if not context.rehearsal:
        yield Block(None, f"{_UNSURE}: leave out --skip=rehearsal")
    for risk in (each for each in decisions if isinstance(each, Risk) and each.stops_recreates):
        ignore = Policy(risk.resource, context).ways(Strategy.IGNORE) if risk.resource else ()
        yield Block(risk.resource, f"{_UNSURE}: {risk.message}", risk.changes, risk.details, risk.ways + ignore)
    yield from (Block(None, f"{_UNSURE}: {message}") for message in unjudged_messages(decisions))


def blocks_for_the_journal(cluster: Cluster, owner: Owner) -> Iterator[Block]:
    ref = journal_ref(owner)
    needs = {"get": ref, "create": ref._replace(name=""), "update": ref, "delete": ref}
    if verbs := [verb for verb, what in needs.items() if not cluster.may(verb, what)]:
        yield Block(None, f"you may not {' or '.join(verbs)} the journal, {ref}")


def blocks_for_a_batch(batch: Batch, group: list[Prepared], cluster: Cluster) -> Iterator[Block]:
    reasons = [(one.new, reason) for one in group for reason in _refused_steps(one, cluster)]
    if len(packed(batch)) > MAX_BATCH_BYTES:
        reasons.append((group[0].new, f"its old and new form do not fit the journal's {MAX_BATCH_BYTES // 1000} kB"))
    return (Block(new, f"it cannot be recreated: {reason}") for new, reason in reasons)


def _refused_steps(one: Prepared, cluster: Cluster) -> Iterator[str]:
    replacement, dry_run = one.replacement, cluster.dry_run
    new = Resource(replacement.new)
    as_owner = Resource(new.data | {"metadata": new.data["metadata"] | {"uid": replacement.uid}})
    active = [each.data for each in one.replica_sets if get(each.data, "/spec/replicas")]
    for created in [new, *(Resource(new_replica_set(each, as_owner, replacement.labels)) for each in active)]:
        if objection := objection_to_creating(cluster, created):
            yield f"the server would not create the new {created.kind}: {objection.why}"
    if new.is_core("Service") and _asks_for_what_another_has(new, one.live, cluster):
        yield "another Service has the address or a node port that it asks for"
    pods = ObjectRef("v1", "Pod", new.namespace)
    # To give a pod another owner, some clusters ask for the right to delete it.
    if replacement.has_rival and not cluster.may("delete", pods):
        yield "you may not delete Pod objects"
    try:
        for each in one.replica_sets:
            dry_run.delete(each.ref, each.uid)
        for switch in one.services:
            dry_run.patch(switch.ref, {"spec": {"selector": switch.new}})
        for pod in one.pods[:1] if replacement.labels else ():
            dry_run.patch(pod.ref, {"metadata": {"labels": replacement.labels}})
    except ApiError as error:
        yield str(error)


def _asks_for_what_another_has(new: Resource, live: Resource, cluster: Cluster) -> bool:
    """What the old Service holds is free by then, so the dry run leaves that out."""
    trial = Resource(deepcopy(new.data))
    allocated = upgrade_rules().allocated[new.kind]
    freed = {value for pattern in allocated for _, value in find(live.data, pattern)}
    for pointer, value in (found for pattern in allocated for found in find(new.data, pattern)):
        if value in freed:
            trial.put(pointer, None)
    trial.put("/spec/clusterIPs", None)
    try:
        cluster.dry_run.create(trial.data)
    except ApiError as error:
        return error.reason is Reason.TAKEN
    return False
