"""Evicts a StatefulSet's stale pods one at a time, so that its controller creates them again."""

from collections.abc import Callable

from postrender.errors import Error
from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError, Reason, described
from postrender.kube.pods import is_ready, once_observed, pods_of_stateful_set
from postrender.kube.waiting import poll
from postrender.manifest.resource import Resource
from postrender.recreate.budgets import allows_now, budgets_of
from postrender.recreate.stale_pods import StalePods, helm_rolls
from postrender.recreate.successors import obstacle_to_coming_back
from postrender.recreate.writer import Writer

_ADVICE = (
    "so no further pod was replaced. Mend that, or give a longer --timeout, and run the command again. "
    "If the upgrade itself mends it, run it once without --recreate first"
)


class PodReplacer:
    def __init__(
        self,
        new: Resource,
        release: LiveRelease,
        may_go_on: Callable[[], None],
        say: Callable[[str], None],
        timeout: float,
    ) -> None:
        """`new` is the chart's StatefulSet. `may_go_on` raises if this run has to stop."""
        self._new = new
        self._release = release
        self._cluster = release.cluster
        self._may_go_on = may_go_on
        self._writer = Writer(release.cluster.discovery, may_go_on)
        self._say = say
        self._timeout = timeout

    def replace(self, service: Resource | None) -> None:
        """`service` is the chart's Service that gives the pods their DNS names."""
        once_observed(self._cluster, self._new.ref)
        stale = self._look()
        pods = stale.to_replace(helm_rolls(self._new, stale.stateful_set, self._release))
        if pods and service and not self._cluster.get(service.ref):  # peers may need their names to get ready
            self._writer.create_as_helm(self._release.owner.marked(service.data))
            self._say(f"{service.label}: created")
        for number, pod in enumerate(pods, 1):
            self._say(f"{self._new.label}: replacing pod {pod.name} ({number} of {len(pods)})")
            self._wait(self._try_to_evict, pod)
        if any(map(is_ready, pods)):
            self._wait(self._is_back, pods[-1])

    def _wait(self, attempt: Callable[[Resource], str | None], pod: Resource) -> None:
        """Repeats the attempt until it returns no obstacle."""
        obstacle = None

        def succeeds() -> bool:
            nonlocal obstacle
            self._may_go_on()
            obstacle = attempt(pod)
            return obstacle is None

        if not poll(succeeds, self._timeout):
            raise Error(f"{self._new.label}: {obstacle} after {self._timeout:g} s, {_ADVICE}")

    def _try_to_evict(self, listed: Resource) -> str | None:
        stale = self._look()
        if not (pod := next((each for each in stale.pods if each.uid == listed.uid), None)):
            return None
        if is_ready(pod) and stale.down:
            return f"Pod/{stale.down[0]} is not ready"
        if pod.name in stale.down_for_good:
            return f"{pod.ref} is not ready"
        for budget in budgets_of(self._cluster, pod):
            if not allows_now(budget, pod, is_ready(pod)):
                return f"{budget.label} does not let {pod.name} go"
        if obstacle := obstacle_to_coming_back([pod], stale.stateful_set, self._cluster):
            raise Error(f"{self._new.label}: {obstacle}, {_ADVICE}")
        try:
            self._writer.evict(pod)
        except ApiError as error:
            if error.reason in (Reason.THROTTLED, Reason.NOT_FOUND, Reason.CHANGED_MEANWHILE):
                return f"the server does not let {pod.name} go"
            raise Error(f"{self._new.label}: {described(error)}, {_ADVICE}") from None
        return None

    def _is_back(self, evicted: Resource) -> str | None:
        return f"{evicted.ref} is not ready" if evicted.name in self._look().down else None

    def _look(self) -> StalePods:
        if not (data := self._cluster.get(self._new.ref)):
            raise Error(f"{self._new.label} has just been deleted by someone else")
        live = Resource(data)
        return StalePods.of(pods_of_stateful_set(self._cluster, live), live, self._new)
