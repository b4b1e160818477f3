"""Plans the work ahead of Helm from a review, and checks it. Every request is a read or a dry run."""

from itertools import chain
from typing import NamedTuple

from postrender.findings import Finding
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.errors import ApiError, Reason, described
from postrender.kube.pods import pods_of_stateful_set
from postrender.manifest.resource import Index, Resource
from postrender.problems import Problem
from postrender.recreate.checks import check_batch, check_journal, check_upgrade
from postrender.recreate.prepare import Dependents, Prepared, Preparer
from postrender.recreate.statefulset_pods import PodPlanner, StalePods
from postrender.upgrade.messages import cannot_be_recreated
from postrender.upgrade.model import Patch, Review


class Work(NamedTuple):
    """What is changed ahead of Helm, in this order."""

    groups: list[list[Prepared]]
    patches: list[Patch]
    with_stale_pods: list[Resource]

    def is_within(self, shown: "Work | None") -> bool:
        """Whether this work, planned again after a question, changes nothing that the user was not shown."""
        shown_steps = shown._steps() if shown else []
        return all(step in shown_steps for step in self._steps())

    def _steps(self) -> list[object]:
        steps: list[object] = [(each.resource.ref, each.patch) for each in self.patches]
        steps += [each.ref for each in self.with_stale_pods]
        for one in chain(*self.groups):
            losing_pods = [each.ref for each in one.losing_pods]
            steps.append((one.live.uid, one.recreate.fields, one.replacement.labels, one.followers, losing_pods))
        return steps


def plan_work(review: Review, release: LiveRelease) -> Work | None:
    """Returns the work if there is any, and adds its problems and warnings to the review."""
    # The recreates are checked even if something else blocks, so that --recreate is offered only where it would work.
    groups, found = _plan_recreates(review, release)
    doubts = list(check_upgrade(review))
    if doubts or review.blocked:
        problems = [each for each in found if isinstance(each, Problem)]
        review.add(*problems, *(doubts if review.needs_writes else ()))
        return None
    with_stale_pods, about_pods = _plan_stale_pods(review, groups, release)
    review.add(*found, *about_pods)
    work = Work(groups, review.patches, with_stale_pods)
    if not any(work):
        return None
    review.add(*check_journal(release))
    return work


def _plan_recreates(review: Review, release: LiveRelease) -> tuple[list[list[Prepared]], list[Problem | Finding]]:
    preparer = Preparer(review.stream, review.context, release, Dependents(release.cluster))
    found: list[Problem | Finding] = []
    prepared = []
    for recreate in review.recreates:
        try:
            prepared.append(preparer.prepare(recreate))
        except ApiError as error:
            found.append(cannot_be_recreated(review.record(recreate.resource), [described(error)]))
    batches = preparer.batches(prepared)
    for batch, group in batches:
        found += check_batch(batch, group, release, review)
    return [group for _, group in batches], found


def _plan_stale_pods(
    review: Review, groups: list[list[Prepared]], release: LiveRelease
) -> tuple[list[Resource], list[Problem | Finding]]:
    """Returns the StatefulSets whose pods are replaced, and what there is to say about their pods."""
    recreated = {one.new: one for one in chain(*groups)}
    refused = {each.resource for each in review.recreates} - recreated.keys()
    left_out = review.ignored | refused
    planner = PodPlanner(Index(review.stream.sent_by_helm(), review.context.namespace), review.context, release)
    replaced = []
    found: list[Problem | Finding] = []
    for new in review.stream.select({"StatefulSet"}):
        if new.group != "apps" or new.hooks or new in left_out:
            continue
        if stale := _stale_pods(new, recreated.get(new), release):
            plan = planner.plan(stale, new, is_recreated=new in recreated)
            found += plan.found
            if plan.replaces:
                replaced.append(new)
    return replaced, found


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
