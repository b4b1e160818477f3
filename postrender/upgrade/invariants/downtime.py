"""A workload that serves keeps a ready pod. If its own update strategy says otherwise, the user is told."""

from collections.abc import Iterator

from postrender.config.load import Workload
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import Object, get, get_int, get_text
from postrender.problems import Problem, warning
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.invariants.traffic import Traffic, labels_of


def check_downtime(result: ResultingRelease) -> Iterator[Problem | Finding]:
    gaps = [(roll, why) for roll in result.review.rolls if (why := _why_all_pods_stop(result, roll.pod))]
    stopped = [each for each in result.workloads if _is_scaled_to_zero(result, each)]
    if not (gaps or stopped):
        return
    traffic = Traffic(result)

    def serves(workload: Workload) -> bool:
        return any(each.resource.is_core("Service") for each in traffic.followers_of(labels_of(workload)))

    for workload in filter(serves, stopped):
        yield Finding(FindingType.DOWNTIME, workload.resource, "it is scaled to no pods, so it stops serving")
    for roll, why in gaps:
        if serves(roll.pod):
            message = f"it has no ready pod for a while, as {why}"
            yield Finding(FindingType.DOWNTIME, roll.pod.resource, message)
            if roll.is_only_for_checksums:
                yield warning(roll.pod.resource, f"postrender restarts it for its changed config, and {message}")


def _why_all_pods_stop(result: ResultingRelease, workload: Workload) -> str | None:
    resource, rule = workload.resource, workload.rule
    if rule.owns is None or any(case.holds_for(resource) for case, _ in rule.warnings):
        return None
    data = result.stored(resource) or resource.data
    if not (replicas := get_int(data, rule.replicas, 1 if rule.replicas.startswith("/spec/") else 0)):
        return None
    if get(data, "/spec/strategy/type") == "Recreate":
        return "its update strategy is Recreate"
    if rule.surges is None:
        if get(data, "/spec/updateStrategy/rollingUpdate/maxSurge") not in (None, 0, "0%"):
            return None
        if replicas == 1:
            return "its only pod stops before the new one starts"
    return "its maxUnavailable lets all pods stop at once" if _most_unavailable(data, replicas) >= replicas else None


def _most_unavailable(workload: Object, replicas: int) -> int:
    """How many pods a rolling update may stop at a time. Kubernetes rounds a percentage down."""
    holder = "strategy" if get(workload, "/spec/strategy") else "updateStrategy"
    given = get_text(workload, f"/spec/{holder}/rollingUpdate/maxUnavailable")
    number = int(given.removesuffix("%")) if given.removesuffix("%").isdecimal() else 0
    most = number * replicas // 100 if given.endswith("%") else number
    cannot_surge = get(workload, f"/spec/{holder}/rollingUpdate/maxSurge") in (0, "0%")
    return max(most, 1) if cannot_surge else most


def _is_scaled_to_zero(result: ResultingRelease, workload: Workload) -> bool:
    resource, pointer = workload.resource, workload.rule.replicas
    if workload.rule.owns is None or resource.hooks or get(resource.data, pointer) != 0:
        return False
    old = result.context.revisions.upgraded_from.find(resource)
    return bool(old and get(old.data, pointer) != 0)
