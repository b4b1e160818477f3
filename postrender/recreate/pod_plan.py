"""Decides whether a StatefulSet's stale pods are replaced ahead of Helm. Each request is a read or a dry run."""

from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.helm.live_release import LiveRelease
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason, described
from postrender.kube.pods import is_ready
from postrender.manifest.index import Index
from postrender.manifest.resource import Resource
from postrender.problems import Fix, Problem
from postrender.recreate.budgets import allows_none, allows_now, budgets_of
from postrender.recreate.stale_pods import StalePods, helm_rolls
from postrender.recreate.successors import obstacle_to_coming_back, still_to_be_created
from postrender.upgrade.policy import Policy


class PodPlan(NamedTuple):
    replaces: bool
    found: list[Problem | Finding]


class PodPlanner:
    def __init__(self, chart: Index, context: Context, release: LiveRelease) -> None:
        self._chart = chart
        self._context = context
        self._release = release

    def plan(self, stale: StalePods, new: Resource, is_recreated: bool) -> PodPlan:
        found: list[Problem | Finding] = [self._left_alone(stale, new)] if stale.left_alone else []
        if not (stale.without_claim or stale.with_old_name):
            return PodPlan(False, found)
        rolls = helm_rolls(new, stale.stateful_set, self._release)
        if not (pods := stale.to_replace(rolls)):
            return PodPlan(False, found)
        need = "their new claim" if stale.without_claim else "their new DNS name"
        ready = sum(map(is_ready, stale.pods))
        if not (obstacle := self._obstacle(stale, pods, rolls, is_recreated)):
            gap = "; only one is ready, so there is a gap" if ready == 1 else ""
            warning = Finding(FindingType.WARNING, new, f"its pods are replaced one at a time, to get {need}{gap}")
            return PodPlan(True, [*found, warning])
        message = f"its pods have to be replaced to get {need}, but {obstacle}"
        # A block would keep out the template that may mend it. But a recreate would halt the controller of ready pods.
        if rolls and not (is_recreated and ready):
            message += ". They stay for now; once Helm has changed their template, run the same command again"
            return PodPlan(False, [*found, Finding(FindingType.WARNING, new, message)])
        message += ". Mend that first"
        return PodPlan(False, [*found, Problem(new, message, fixes=self._ways(stale, new, is_recreated))])

    def _obstacle(self, stale: StalePods, pods: list[Resource], rolls: bool, is_recreated: bool) -> str | None:
        cluster = self._release.cluster
        takes_ready_pods = any(map(is_ready, pods))
        if stale.failing and (takes_ready_pods or rolls):
            return f"no pod is ready on the template that they would come back with, as {stale.failing[0].name} shows"
        if stale.down_for_good:
            return f"{', '.join(stale.down_for_good)} is not ready, and a ready pod would have to go before it"
        if needed := next(still_to_be_created(stale.stateful_set, self._chart, cluster), None):
            return f"they need {needed.label}, which does not exist until Helm has run"
        try:
            obstacle = obstacle_to_coming_back(pods, stale.stateful_set, cluster)
            return obstacle or _obstacle_to_evicting(pods, cluster, can_wait=not is_recreated)
        except ApiError as error:
            return f"postrender {described(error)}"

    def _ways(self, stale: StalePods, new: Resource, is_recreated: bool) -> tuple[Fix, ...]:
        if self._context.is_rollback:
            return ()
        strategy = Strategy.HOLD if is_recreated else Strategy.IGNORE
        effect = "upgrade all the rest first; then run the command again without this"
        ways = [way._replace(effect=effect) for way in Policy(new, self._context).fixes(strategy)]
        if stale.failing:
            effect = "once the template is mended, as the controller does not replace a pod that is not ready"
            ways.append(Fix(effect, command=self._delete_command(stale.failing[0])))
        return tuple(ways)

    def _left_alone(self, stale: StalePods, new: Resource) -> Finding:
        message = (
            "by its update strategy, these pods keep their old claims or DNS name: "
            f"{', '.join(pod.name for pod in stale.left_alone)}; delete them one at a time, in this order, "
            "when you are ready"
        )
        return Finding(FindingType.WARNING, new, message, fixes=(self._delete_command(stale.left_alone[0]),))

    def _delete_command(self, pod: Resource) -> str:
        return self._context.connection.suggest_kubectl(pod.namespace, "delete", "pod", pod.name)


def _obstacle_to_evicting(pods: list[Resource], cluster: Cluster, can_wait: bool) -> str | None:
    """With `can_wait`, a budget that is only used up for now is no obstacle."""
    for pod in pods:
        budgets = budgets_of(cluster, pod)
        if len(budgets) > 1:
            return f"the server evicts no pod with several budgets: {', '.join(each.name for each in budgets)}"
        if budgets and not allows_now(budgets[0], pod, is_ready(pod)):
            if allows_none(budgets[0]) or (pod is pods[0] and not can_wait):
                return f"{budgets[0].label} does not let {pod.name} go"
            continue
        try:
            cluster.dry_run.evict(pod)
        except ApiError as error:
            if error.reason not in (Reason.NOT_FOUND, Reason.CHANGED_MEANWHILE):  # the pod has gone by itself
                raise
    return None
