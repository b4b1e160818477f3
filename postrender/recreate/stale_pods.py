"""A StatefulSet's pods that lack a claim or have an old DNS name. Its controller never replaces them.

They are found from the live objects on every run, so the journal need not know them.
"""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.helm.live_release import LiveRelease
from postrender.helm.rehearsal import Rehearsal
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError
from postrender.manifest.merge import merge_patch
from postrender.manifest.pointer import Object, find, get, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.owned import pods_of_stateful_set
from postrender.recreate.waiting import wait_for
from postrender.recreate.writer import Writer
from postrender.upgrade.decisions import Block
from postrender.upgrade.hold import claim_templates


class StalePods(NamedTuple):
    """Each list is in the order of the ordinals."""

    without_claim: list[Resource]
    with_old_name: list[Resource]
    left_alone: list[Resource]  # by the user's choice: a partition, or OnDelete
    ready: int  # of all its pods

    @classmethod
    def of(cls, pods: list[Resource], immutable: Object, new: Resource) -> "StalePods":
        """`immutable` is the StatefulSet that has the fields. The update strategy is that of the `new` one."""
        pods = sorted((pod for pod in pods if not pod.is_being_deleted), key=_ordinal)
        claims, service = claim_templates(immutable), get_text(immutable, "/spec/serviceName")
        lacking = [pod for pod in pods if {f"{claim}-{pod.name}" for claim in claims} - _mounted_claims(pod)]
        ready = sum(_is_ready(pod.data) for pod in pods)
        misnamed = [pod for pod in pods if pod not in lacking and get_text(pod.data, "/spec/subdomain") != service]
        if get(new.data, "/spec/updateStrategy/type") == "OnDelete":
            return cls([], [], lacking + misnamed, ready)
        # A pod without its claim stops the controller, so even those below a partition go. They keep their revision.
        first = _first_ordinal(new.data) + (get(new.data, "/spec/updateStrategy/rollingUpdate/partition") or 0)
        held = [pod for pod in misnamed if _ordinal(pod) < first]
        return cls(lacking, [pod for pod in misnamed if pod not in held], held, ready)

    @property
    def to_replace(self) -> list[Resource]:
        return sorted(self.without_claim + self.with_old_name, key=_ordinal)


def review_stale_pods(stale: StalePods, new: Resource, context: Context, cluster: Cluster) -> list[Block | Finding]:
    findings: list[Block | Finding] = []
    if stale.left_alone:
        names = [pod.name for pod in stale.left_alone]
        message = (
            f"by its update strategy, these pods keep their old claims or DNS name: {', '.join(names)}; "
            "delete them one at a time, in this order, when you are ready"
        )
        command = context.connection.suggest_kubectl(stale.left_alone[0].namespace, "delete", "pod", names[0])
        findings.append(Finding(FindingType.WARNING, new, message, ways=(command,)))
    if stale.to_replace:
        why = "to get their new claim" if stale.without_claim else "to get their new DNS name, unless Helm rolls them"
        gap = "; only one is ready, so there is a gap" if stale.ready == 1 else ""
        findings.append(Finding(FindingType.WARNING, new, f"its pods are replaced one at a time, {why}{gap}"))
    for pod in stale.to_replace:
        try:
            cluster.dry_run.delete(pod.ref, pod.uid)
        except ApiError as error:
            return [Block(new, f"its pods have to be replaced, and postrender {error}")]
    return findings


class PodReplacer:
    def __init__(self, cluster: Cluster, writer: Writer, say: Callable[[str], None], timeout: float) -> None:
        self._cluster, self._writer, self._say, self._timeout = cluster, writer, say, timeout

    def replace(self, new: Resource, service: Resource | None, release: LiveRelease) -> None:
        """`service` is the chart's Service that gives the pods their DNS names."""
        live = Resource(self._cluster.get(new.ref) or {})
        stale = StalePods.of(pods_of_stateful_set(self._cluster, live), live.data, new)
        pods = stale.without_claim if self._helm_rolls(new, live, release.rehearsal) else stale.to_replace
        if pods and service and not self._cluster.get(service.ref):  # peers may need their names to get ready
            self._writer.create_as_helm(release.owner.marked(service.data))
            self._say(f"{service.label}: created")
        for number, pod in enumerate(pods, 1):
            if _is_ready(pod.data):  # also for a pod that an earlier run replaced
                for ordinal in range(_first_ordinal(live.data), _ordinal(pod)):
                    self._await_ready(pod.ref._replace(name=f"{live.name}-{ordinal}"), not_uid="")
            self._say(f"{new.label}: replacing pod {pod.name} ({number} of {len(pods)})")
            self._writer.delete(pod.ref, pod.uid)
            if _is_ready(pod.data):
                self._await_ready(pod.ref, not_uid=pod.uid)

    def _helm_rolls(self, new: Resource, live: Resource, rehearsal: Rehearsal) -> bool:
        """The server says so, since only it knows which differences are defaults or spellings."""
        template = get(live.data, "/spec/template")
        patch = merge_patch(template, get(rehearsal.result_of(new, live.data), "/spec/template"))
        if not patch:
            return False
        try:
            result = self._cluster.dry_run.patch(new.ref, {"spec": {"template": patch}})
        except ApiError:
            return False
        return bool(get(result, "/spec/template") != template)

    def _await_ready(self, ref: ObjectRef, not_uid: str) -> None:
        def is_ready() -> bool:
            pod = self._cluster.get(ref) or {}
            return _is_ready(pod) and Resource(pod).uid != not_uid

        failure = (
            f"{ref} is not ready after {self._timeout:g} s, so no further pod was replaced; `kubectl describe pod "
            f"{shlex.quote(ref.name)}` shows why. Mend that, or give a longer --timeout, and run the command again"
        )
        wait_for(is_ready, failure, self._timeout)


def _mounted_claims(pod: Resource) -> set[str]:
    return {name for _, name in find(pod.data, "/spec/volumes/*/persistentVolumeClaim/claimName")}


def _ordinal(pod: Resource) -> int:
    return int(pod.name.rpartition("-")[2])


def _first_ordinal(stateful_set: Object) -> int:
    return int(get(stateful_set, "/spec/ordinals/start") or 0)


def _is_ready(pod: Object) -> bool:
    conditions = {each.get("type"): each.get("status") for _, each in find(pod, "/status/conditions/*")}
    return conditions.get("Ready") == "True" and not Resource(pod).is_being_deleted
