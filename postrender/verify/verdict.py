"""Waits until a revision is running, or until it is clear that it will not be."""

import time
from collections.abc import Callable
from typing import NamedTuple

from postrender.helm.revisions import Revision, Status
from postrender.kube.cluster import Cluster
from postrender.verify.drift import Drift, Unchecked
from postrender.verify.live import LiveObjects
from postrender.verify.targets import Target
from postrender.verify.workloads import Rollout, rollout_of


class Verdict(NamedTuple):
    revision: Revision
    rollouts: list[Rollout]
    drifts: list[Drift]
    unchecked: list[Unchecked]
    bypass: str | None = None  # what the deployed revision undid, if it was made without postrender

    def adding(self, found: list[Drift | Unchecked]) -> "Verdict":
        return self._replace(
            drifts=self.drifts + [each for each in found if isinstance(each, Drift)],
            unchecked=self.unchecked + [each for each in found if isinstance(each, Unchecked)],
        )

    @property
    def is_hopeless(self) -> bool:
        """Waiting mends none of these."""
        has_failed = any(rollout.status.has_failed for rollout in self.rollouts)
        return has_failed or bool(self.drifts) or self.revision.status is not Status.DEPLOYED

    @property
    def met(self) -> bool:
        return not self.is_hopeless and all(rollout.met for rollout in self.rollouts)

    @property
    def all_unchecked(self) -> list[Unchecked]:
        of_rollouts = [Unchecked(each.ref, each.status.unchecked) for each in self.rollouts if each.status.unchecked]
        return list(dict.fromkeys(of_rollouts + self.unchecked))


def await_rollouts(
    verdict: Verdict, targets: list[Target], cluster: Cluster, deadline: float, show: Callable[[list[Rollout]], None]
) -> Verdict:
    """Returns the verdict with its rollouts filled in. The deadline is by `time.monotonic`."""
    kinds = {kind for target in targets for kind in target.kinds}
    live = LiveObjects(cluster, kinds)
    is_last_look = time.monotonic() >= deadline
    while True:
        if live.is_up_to_date:
            verdict = verdict._replace(rollouts=[rollout_of(target, live) for target in targets])
            show(verdict.rollouts)
            if verdict.met or verdict.is_hopeless or is_last_look:
                return verdict
        live.wait_for_change(deadline - time.monotonic())
        if is_last_look := time.monotonic() >= deadline:
            live = LiveObjects(cluster, kinds)  # a watch can fall silent, as behind a proxy that buffers
