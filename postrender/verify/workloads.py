"""How far a live workload is from what the release wants."""

from typing import NamedTuple

from postrender.filters.checksums.records import checksums_of
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import Object, find, get, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.verify.live import LiveObjects
from postrender.verify.pods import pods_of, selector_of, why_unready
from postrender.verify.rollout_status import NOT_SEEN, RolloutStatus, rollout_status
from postrender.verify.targets import Target


class Rollout(NamedTuple):
    ref: ObjectRef
    wanted: int
    current: int  # Ready, with the release's checksums
    stale: dict[str, str]  # each pod with the reason
    unready: dict[str, str]
    problem: str | None = None  # why its pods cannot be counted
    status: RolloutStatus = RolloutStatus()

    @property
    def pods_are_current(self) -> bool:
        return not self.problem and not self.stale and self.current >= self.wanted

    @property
    def met(self) -> bool:
        return self.pods_are_current and not self.status.waiting


def rollout_of(target: Target, live: LiveObjects) -> Rollout:
    ref, rule = target.ref, target.rule
    if not (own := _named(ref, live)):
        return Rollout(ref, 0, 0, {}, {}, "it is not in the cluster")
    template_owner = _named(target.template_owner, live) if target.template_owner else None
    if target.template_owner and not template_owner:
        return Rollout(ref, 0, 0, {}, {}, f"it takes its template from {target.template_owner}, which is missing")
    if rule.owns is None and not selector_of(target):
        return Rollout(ref, 0, 0, {}, {}, "its pods cannot be found: give its rule `owns` or `podLabel`")
    template = target.template or get_map(template_owner, "/spec/template")
    current, stale, unready = 0, {}, {}
    for pod in pods_of(target, own, live):
        name, is_terminating = get_text(pod, "/metadata/name"), bool(get(pod, "/metadata/deletionTimestamp"))
        if why := _why_stale(pod, template, target):
            stale[name] = why + ", and is terminating" * is_terminating
        elif not is_terminating and (why := why_unready(pod)):
            unready[name] = why
        elif not is_terminating:
            current += 1
    default = 1 if rule.owns is not None else 0  # other kinds may scale to zero
    wanted = replicas if isinstance(replicas := get(own, rule.replicas), int) else default
    status = _edited_image(target, own) or rollout_status(target, Resource(own), template_owner, wanted)
    is_behind = rule.replicas.startswith("/status") and _generation_is_new(own)
    return Rollout(ref, wanted, current, stale, unready, NOT_SEEN if is_behind else None, status)


def _named(ref: ObjectRef, live: LiveObjects) -> Object | None:
    return next((data for data in live.of(ref._replace(name="")) if get(data, "/metadata/name") == ref.name), None)


def _generation_is_new(own: Object) -> bool:
    seen = get_text(own, "/status/observedGeneration") or "0"
    return seen.isdecimal() and int(seen) < int(get(own, "/metadata/generation") or 0)


def _why_stale(pod: Object, template: Object, target: Target) -> str | None:
    if checksums_of(pod) != checksums_of(template):
        return "it has other checksums than the release"
    # A StatefulSet that was created again adopts the old pods, and their DNS name cannot change.
    subdomain = target.rule.subdomain and get_text(target.resource.data, target.rule.subdomain)
    if subdomain and get(pod, "/spec/subdomain") != subdomain:
        return f"its DNS name is not under the Service {subdomain} until the pod is replaced"
    return None


def _edited_image(target: Target, own: Object) -> RolloutStatus | None:
    """After `kubectl rollout undo` or `kubectl set image`, the rollout that completes is not the release's.

    Webhooks and controllers rewrite images by design, so only an image that kubectl has set counts.
    """
    in_release = PodTemplate(target.resource, target.rule.pod_template).containers()
    images = {get_text(container, "/name"): get_text(container, "/image") for _, container in in_release}
    entries = (entry for _, entry in find(own, "/metadata/managedFields/*"))
    edits = [entry for entry in entries if get_text(entry, "/manager").startswith("kubectl")]
    for _, container in PodTemplate(Resource(own), target.rule.pod_template).containers() if edits else ():
        name = get_text(container, "/name")
        is_edited = any(_has_field(entry, f'k:{{"name":"{name}"}}', "f:image") for entry in edits)
        if is_edited and images.get(name) not in (None, container.get("image")):
            return RolloutStatus(f"kubectl has given container {name} another image than the release's", True)
    return None


def _has_field(fields: Object, holder: str, field: str) -> bool:
    children = [child for child in fields.values() if isinstance(child, dict)]
    return field in fields.get(holder, ()) or any(_has_field(child, holder, field) for child in children)
