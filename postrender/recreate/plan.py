"""Turns the decisions into the work ahead of Helm, or into blocks. Each request is a read or a dry run."""

from typing import NamedTuple

from postrender.findings import Finding
from postrender.helm.live_release import LiveRelease
from postrender.kube.dependents import Dependents
from postrender.kube.errors import ApiError, Reason
from postrender.kube.pods import pods_of_stateful_set
from postrender.manifest.index import Index
from postrender.manifest.resource import Resource
from postrender.problems import Problem
from postrender.recreate.caveats import caveats_of
from postrender.recreate.consent import blocks_for_consent
from postrender.recreate.pod_plan import PodPlanner
from postrender.recreate.preflight import blocks_for_a_batch, blocks_for_the_journal, blocks_for_the_upgrade
from postrender.recreate.prepare import Prepared, Preparer
from postrender.recreate.stale_pods import StalePods
from postrender.upgrade.decisions import Patch
from postrender.upgrade.model import Review


class Work(NamedTuple):
    """What is changed ahead of Helm, in this order."""

    groups: list[list[Prepared]]
    patches: list[Patch]
    with_stale_pods: list[Resource]


def plan_work(result: Review, release: LiveRelease) -> tuple[Review, Work | None]:
    """Returns the result with the warnings and blocks of the work, and the work if there is any."""
    stream, context = result.stream, result.context
    if doubts := list(blocks_for_the_upgrade(result)):
        return result.adding(*doubts) if result.needs_writes else result, None
    if result.blocked:
        return result, None

    recreates = result.recreates
    patches = result.patches
    batches = Preparer(stream, context, release, Dependents(release.cluster)).batches(recreates)
    found: list[Problem | Finding] = []
    for batch, group in batches:
        found += blocks_for_a_batch(batch, group, release.cluster, context)
        found += [block for one in group for block in blocks_for_consent(one, context)]
        found += [caveat for one in group for caveat in caveats_of(one, context)]
    work = Work([group for _, group in batches], patches, [])
    recreated = {one.new: one for group in work.groups for one in group}
    ignored = result.ignored
    planner = PodPlanner(Index(stream.sent_by_helm(), context.namespace), context, release)
    for new in stream.select({"StatefulSet"}):
        if new.group != "apps" or new.hooks or new in ignored:
            continue
        if stale := _stale_pods(new, recreated.get(new), release):
            plan = planner.plan(stale, new, is_recreated=new in recreated)
            found += plan.found
            if plan.replaces:
                work.with_stale_pods.append(new)
    if not any(work):
        return result.adding(*found), None
    return result.adding(*found, *blocks_for_the_journal(release.cluster, release.owner)), work


def _stale_pods(new: Resource, recreated: Prepared | None, release: LiveRelease) -> StalePods | None:
    if recreated:
        data = recreated.replacement.new
        metadata = data["metadata"] | {"uid": recreated.live.uid}
        stateful_set = Resource(data | {"metadata": metadata, "status": recreated.live.data.get("status")})
        return StalePods.of(recreated.pods, stateful_set, new)
    try:
        live = release.rehearsal.live(new.ref)
        if not (live and release.owner.owns(live)):
            return None
        return StalePods.of(pods_of_stateful_set(release.cluster, live), live, new)
    except ApiError as error:
        if error.reason is Reason.NOT_PERMITTED:
            return None
        raise
