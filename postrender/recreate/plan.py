"""From the findings to the work ahead of Helm, with all that speaks against it. It only reads."""

from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.findings import Finding
from postrender.helm.ownership import Owner
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import Resource
from postrender.pipeline import Result
from postrender.recreate.caveats import caveats_of
from postrender.recreate.owned import pods_of_stateful_set
from postrender.recreate.preflight import blocks_for_a_batch, blocks_for_the_journal, blocks_for_the_upgrade
from postrender.recreate.prepare import Prepared, Preparer
from postrender.recreate.stale_pods import StalePods, review_stale_pods
from postrender.upgrade.strategies import Policy


class Work(NamedTuple):
    """In the order in which it is done."""

    groups: list[list[Prepared]]
    patches: list[Finding]
    with_stale_pods: list[Resource]

    @property
    def is_empty(self) -> bool:
        return not any(self)


def plan_work(result: Result) -> tuple[Result, Work]:
    """The result gains the caveats, and a block for all that is not sure."""
    stream, context, found = result
    wanted = [(each.resource, each.to_recreate) for each in found if each.resource and each.to_recreate]
    patches = [each for each in found if each.to_patch]
    findings = list(blocks_for_the_upgrade(found, [new for new, _ in wanted], context)) if wanted or patches else []
    if result.blocked or findings or not (context.cluster and context.rehearsal):
        return result._replace(findings=found + findings), Work([], [], [])

    batches = Preparer(stream, context, context.cluster).batches(wanted)
    for batch, group in batches:
        findings += blocks_for_a_batch(batch, group, context.cluster)
        findings += [caveat for one in group for caveat in caveats_of(one, context)]
    work = Work([group for _, group in batches], patches, [])
    recreated = {one.new: one for group in work.groups for one in group}
    for new in [] if any(each.is_doubt for each in found) else stream.select({"StatefulSet"}):
        if new.group != "apps" or new.hooks or Policy(new, context).asked is Strategy.IGNORE:
            continue
        if stale := _stale_pods(new, recreated.get(new), context.cluster, context.baseline.owner):
            findings += review_stale_pods(stale, new, context, context.cluster)
            work.with_stale_pods.extend([new] if stale.to_replace else [])
    if not work.is_empty:
        findings += blocks_for_the_journal(context.cluster, context.baseline.owner)
    return result._replace(findings=found + findings), work


def _stale_pods(new: Resource, recreated: Prepared | None, cluster: Cluster, owner: Owner) -> StalePods | None:
    if recreated:
        return StalePods.of(recreated.pods, recreated.replacement.new, new)
    try:
        live = Resource(cluster.get(new.ref) or {})
        return StalePods.of(pods_of_stateful_set(cluster, live), live.data, new) if owner.owns(live) else None
    except ApiError as error:
        if error.reason is Reason.NOT_PERMITTED:
            return None
        raise
