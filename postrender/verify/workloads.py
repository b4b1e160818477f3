"""How far a live workload is from what the release wants."""

from typing import NamedTuple

from postrender.config.drift import drift_rules
from postrender.filters.checksums.records import checksums_of
from postrender.manifest.pointer import Object, get, get_int, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.verify.live import LiveObjects
from postrender.verify.pods import pods_of, selector_of, why_unready
from postrender.verify.rollout_status import NOT_SEEN, RolloutStatus, partition, rollout_status
from postrender.verify.targets import Target


class Rollout(NamedTuple):
    ref: ObjectRef
    wanted: int
    current: int  # Ready, with the release's checksums
    stale: dict[str, str]  # each pod with the reason
    unready: dict[str, str]
    problem: str | None = None  # why its pods cannot be counted
    status: RolloutStatus = RolloutStatus()
    stuck: tuple[str, ...] = ()  # the pods that have to be deleted before the rollout goes on

    @property
    def pods_are_current(self) -> bool:
        return not self.problem and not self.stale and self.current >= self.wanted

    @property
    def met(self) -> bool:
        return self.pods_are_current and not self.status.waiting


def rollout_of(target: Target, live: LiveObjects) -> Rollout:
    ref = target.ref
    rule = target.rule
    if not (own := _named(ref, live)):
        return Rollout(ref, 0, 0, {}, {}, "it is not in the cluster")
    template_owner = _named(target.template_owner, live) if target.template_owner else None
    if target.template_owner and not template_owner:
        return Rollout(ref, 0, 0, {}, {}, f"it takes its template from {target.template_owner}, which is missing")
    if rule.owns is None and not selector_of(target):
        return Rollout(ref, 0, 0, {}, {}, "its pods cannot be found: give its rule `owns` or `podLabel`")
    template = target.template or get_map(template_owner, "/spec/template")
    pods = pods_of(target, own, live)
    current = 0
    stale: dict[str, str] = {}
    unready: dict[str, str] = {}
    for pod in pods:
        name = get_text(pod, "/metadata/name")
        is_terminating = Resource(pod).is_being_deleted
        if why := _why_stale(pod, template, target):
            stale[name] = f"{why}, and is terminating" if is_terminating else why
        elif not is_terminating and (why := why_unready(pod)):
            unready[name] = why
        elif not is_terminating:
            current += 1
    default = 1 if rule.owns is not None else 0  # other kinds may scale to zero
    wanted = get_int(own, rule.replicas, default)
    status = rollout_status(target, Resource(own), template_owner, wanted)
    is_behind = rule.replicas.startswith("/status") and _generation_is_new(own)
    stuck = tuple(_stuck_pods(pods, Resource(own), target, wanted))
    return Rollout(ref, wanted, current, stale, unready, NOT_SEEN if is_behind else None, status, stuck)


def _named(ref: ObjectRef, live: LiveObjects) -> Object | None:
    return next((data for data in live.of(ref._replace(name="")) if get(data, "/metadata/name") == ref.name), None)


def _generation_is_new(own: Object) -> bool:
    seen = get_text(own, "/status/observedGeneration") or "0"
    return seen.isdecimal() and int(seen) < get_int(own, "/metadata/generation")


def _why_stale(pod: Object, template: Object, target: Target) -> str | None:
    if checksums_of(pod) != checksums_of(template):
        return "it has other checksums than the release"
    # A StatefulSet that was created again adopts the old pods, and their DNS name cannot change.
    subdomain = target.rule.subdomain and get_text(target.resource.data, target.rule.subdomain)
    if subdomain and get(pod, "/spec/subdomain") != subdomain:
        return f"its DNS name is not under the Service {subdomain} until the pod is replaced"
    return None


def _stuck_pods(pods: list[Object], own: Resource, target: Target, wanted: int) -> list[str]:
    """The pods of an older revision that are not ready. The controller waits for these, and does not replace them."""
    newest = get_text(own.data, "/status/updateRevision")
    waits = any(scope.covers(own) for scope in drift_rules().waits_for_old_pods)
    if not (waits and newest and target.rule.rollout) or _generation_is_new(own.data):
        return []
    # A pod below the partition would come back with the same revision.
    first_updated = get_int(own.data, "/spec/ordinals/start") + partition(target.rule.rollout, own, wanted)
    names = []
    for pod in map(Resource, pods):
        ordinal = pod.name.rpartition("-")[2]
        is_old = pod.labels.get("controller-revision-hash") != newest
        is_to_be_updated = ordinal.isdecimal() and int(ordinal) >= first_updated
        if is_old and is_to_be_updated and not pod.is_being_deleted and why_unready(pod.data):
            names.append(pod.name)
    return names
