"""A StatefulSet's pods that lack a claim or have an old DNS name. Its controller never replaces them.

They are found from the live objects on every run, so the journal need not know them.
"""

from typing import NamedTuple

from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError
from postrender.kube.pods import REVISION_LABEL, is_below_partition, is_ready, ordinal
from postrender.manifest.merge import merge_patch
from postrender.manifest.pointer import find, get, get_int, get_map, get_text
from postrender.manifest.resource import Resource
from postrender.upgrade.hold import claim_templates


class StalePods(NamedTuple):
    """Each list of pods is in the order of the ordinals."""

    stateful_set: Resource  # with the new immutable fields, and the live pod template and status
    pods: list[Resource]  # all that are not being deleted
    without_claim: list[Resource]
    with_old_name: list[Resource]
    left_alone: list[Resource]  # by the user's choice: a partition, or OnDelete

    @classmethod
    def of(cls, pods: list[Resource], stateful_set: Resource, new: Resource) -> "StalePods":
        """The update strategy is that of `new`, the chart's StatefulSet."""
        pods = sorted((pod for pod in pods if not pod.is_being_deleted), key=ordinal)
        claims = claim_templates(stateful_set.data)
        service = get_text(stateful_set.data, "/spec/serviceName")
        lacking = [pod for pod in pods if {f"{claim}-{pod.name}" for claim in claims} - _mounted_claims(pod)]
        misnamed = [pod for pod in pods if pod not in lacking and get_text(pod.data, "/spec/subdomain") != service]
        if get(new.data, "/spec/updateStrategy/type") == "OnDelete":
            return cls(stateful_set, pods, [], [], lacking + misnamed)
        # A pod without its claim stops the controller, so even those below a partition go. They keep their revision.
        held = [pod for pod in misnamed if is_below_partition(pod, new)]
        return cls(stateful_set, pods, lacking, [pod for pod in misnamed if pod not in held], held)

    def to_replace(self, helm_rolls: bool) -> list[Resource]:
        """In the order in which they go: those that are not ready first, if the controller would bring them back."""
        stale = self.without_claim if helm_rolls else self.without_claim + self.with_old_name
        if not stale:
            return []
        # The controller does not replace a pod that an earlier template has left unready, and the others wait for it.
        stuck = [pod for pod in self.pods if pod not in stale and not is_ready(pod) and self._is_outdated(pod)]
        return sorted(
            stale + stuck, key=lambda pod: (is_ready(pod) or self._is_unreachable(ordinal(pod)), ordinal(pod))
        )

    @property
    def failing(self) -> list[Resource]:
        """The pods that have the live template, if none of them is ready."""
        current = [pod for pod in self.pods if pod.labels.get(REVISION_LABEL) == self._revision]
        return [] if any(map(is_ready, current)) else current

    @property
    def down(self) -> list[str]:
        """The names of the members that are missing or not ready."""
        first = get_int(self.stateful_set.data, "/spec/ordinals/start")
        numbers = range(first, first + get_int(self.stateful_set.data, "/spec/replicas", 1))
        ready = {ordinal(pod) for pod in self.pods if is_ready(pod)}
        return [f"{self.stateful_set.name}-{number}" for number in numbers if number not in ready]

    @property
    def down_for_good(self) -> list[str]:
        """Those that cannot come back until a ready pod has gone."""
        return [name for name in self.down if self._is_unreachable(int(name.rpartition("-")[2]))]

    @property
    def _revision(self) -> str:
        return get_text(self.stateful_set.data, "/status/updateRevision")

    def _is_outdated(self, pod: Resource) -> bool:
        return pod.labels.get(REVISION_LABEL) != self._revision and not is_below_partition(pod, self.stateful_set)

    def _is_unreachable(self, number: int) -> bool:
        """The controller starts at the lowest ordinal, and stops at the first pod that lacks a claim."""
        return any(is_ready(pod) and ordinal(pod) < number for pod in self.without_claim)


def helm_rolls(new: Resource, stateful_set: Resource, release: LiveRelease) -> bool:
    """Whether Helm changes the pod template. Only the server knows which differences are defaults or spellings."""
    template = get_map(stateful_set.data, "/spec/template")
    patch = merge_patch(template, get_map(release.rehearsal.result_of(new, stateful_set.data), "/spec/template"))
    if not patch or get(patch, "/metadata/labels"):
        return bool(patch)
    try:
        result = get_map(release.cluster.dry_run.patch(new.ref, {"spec": {"template": patch}}), "/spec/template")
    except ApiError:
        return False
    return any(get(result, part) != get(template, part) for part in ("/spec", "/metadata/annotations"))


def _mounted_claims(pod: Resource) -> set[str]:
    return {name for _, name in find(pod.data, "/spec/volumes/*/persistentVolumeClaim/claimName")}
