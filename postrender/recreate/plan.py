"""From the decisions to the work ahead of Helm, with all that speaks against it. It only reads."""

from typing import NamedTuple

from postrender.findings import Finding
from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import Resource
from postrender.pipeline import Result
from postrender.recreate.caveats import caveats_of
from postrender.recreate.owned import pods_of_stateful_set
from postrender.recreate.preflight import blocks_for_a_batch, blocks_for_the_journal, blocks_for_the_upgrade
from postrender.recreate.prepare import Prepared, Preparer
from postrender.recreate.stale_pods import StalePods, review_stale_pods
from postrender.upgrade.decisions import Block, Ignore, Patch, Recreate


class Work(NamedTuple):
    """In the order in which it is done."""

    groups: list[list[Prepared]]
    patches: list[Patch]
    with_stale_pods: list[Resource]


def plan_work(result: Result, release: LiveRelease) -> tuple[Result, Work | None]:
    """The result gains the caveats, and a block for all that is not sure."""
    stream, context, decisions, _ = result
    if doubts := list(blocks_for_the_upgrade(decisions, context)):
        return result.adding(*doubts) if result.needs_writes else result, None
    if result.blocked:
        return result, None

    recreates = [each for each in decisions if isinstance(each, Recreate)]
    patches = [each for each in (*decisions, *(one.patch for one in recreates)) if isinstance(each, Patch)]
    batches = Preparer(stream, context, release).batches(recreates)
    found: list[Block | Finding] = []
    for batch, group in batches:
        found += blocks_for_a_batch(batch, group, release.cluster)
        found += [caveat for one in group for caveat in caveats_of(one, context)]
    work = Work([group for _, group in batches], patches, [])
    recreated = {one.new: one for group in work.groups for one in group}
    ignored = {each.resource for each in decisions if isinstance(each, Ignore)}
    for new in stream.select({"StatefulSet"}):
        if new.group != "apps" or new.hooks or new in ignored:
            continue
        if stale := _stale_pods(new, recreated.get(new), release):
            found += review_stale_pods(stale, new, context, release.cluster)
            work.with_stale_pods.extend([new] if stale.to_replace else [])
    if not any(work):
        return result.adding(*found), None
    return result.adding(*found, *blocks_for_the_journal(release.cluster, release.owner)), work


def _stale_pods(new: Resource, recreated: Prepared | None, release: LiveRelease) -> StalePods | None:
    if recreated:
        return StalePods.of(recreated.pods, recreated.replacement.new, new)
    try:
        live = release.rehearsal.live(new.ref)
        if not (live and release.owner.owns(live)):
            return None
        return StalePods.of(pods_of_stateful_set(release.cluster, live), live.data, new)
    except ApiError as error:
        if error.reason is Reason.NOT_PERMITTED:
            return None
        raise
