"""How far the live objects are from what the release wants."""

import re
from typing import NamedTuple

from postrender.manifest.pods import Pod
from postrender.manifest.pointer import Object, find, get, get_map, get_text
from postrender.manifest.resource import Resource
from postrender.manifest.selector import terms
from postrender.passes.rollouts import checksums_of

BINDINGS = ("RoleBinding", "ClusterRoleBinding")


class Standing(NamedTuple):
    label: str
    namespace: str
    wanted: int
    current: int  # Ready, with the release's checksums
    stale: list[str]
    unready: list[str]
    problem: str | None = None

    @property
    def met(self) -> bool:
        return not self.problem and not self.stale and self.current >= self.wanted


class Drift(NamedTuple):
    label: str
    namespace: str
    message: str


def middle_kinds(workload: Pod) -> list[str]:
    """The kinds through which it owns its pods."""
    return [kind for kind in workload.rule.get("owns", ()) if kind not in ("Pod", "ControllerRevision")]


def standing_of(workload: Pod, namespace: str, live: dict[str, list[Object]]) -> Standing:
    """`live` holds the namespace's objects by kind."""
    resource = workload.resource
    label = f"{resource.kind}/{resource.name}"
    own = _live_version(resource, live)
    if not own:
        return Standing(label, namespace, 0, 0, [], [], "it is not in the cluster")
    if "owns" not in workload.rule and not _selector_of(workload):
        return Standing(label, namespace, 0, 0, [], [], "its pods cannot be found: give its rule `owns` or `podLabel`")
    current, stale, unready, checksums = 0, [], [], checksums_of(workload.template)
    for pod in _pods_of(workload, own, live):
        name, terminating = get_text(pod, "/metadata/name"), get(pod, "/metadata/deletionTimestamp")
        if get(pod, "/status/phase") in ("Succeeded", "Failed"):
            continue
        if checksums_of(pod) != checksums:
            stale.append(name)
        elif not terminating and _is_ready(pod):
            current += 1
        elif not terminating:
            unready.append(name)
    pointer = workload.rule.get("replicas", "/spec/replicas")
    is_behind = (get(own, "/status/observedGeneration") or 0) < (get(own, "/metadata/generation") or 0)
    problem = "its controller has not seen it yet" if pointer.startswith("/status") and is_behind else None
    wanted = get(own, pointer)
    default = 1 if "owns" in workload.rule else 0  # other kinds may scale to zero
    return Standing(label, namespace, wanted if isinstance(wanted, int) else default, current, stale, unready, problem)


def drift_of(binding: Resource, namespace: str, live: dict[str, list[Object]]) -> list[Drift]:
    """Compared as sets, both ways: `kubectl diff` misses subjects that were added where the chart has none."""
    own = _live_version(binding, live)
    messages = ["it is not in the cluster"]
    if own:
        wanted, found = (_grants(data) for data in (binding.data, own))
        messages = [f"{grant} is missing" for grant in sorted(wanted - found)]
        messages += [f"{grant} is not in the release" for grant in sorted(found - wanted)]
    where = namespace if binding.kind == "RoleBinding" else ""
    return [Drift(f"{binding.kind}/{binding.name}", where, message) for message in messages]


def _grants(binding: Object) -> set[str]:
    def describe(role: str, reference: Object) -> str:
        namespace = get_text(reference, "/namespace") if get(reference, "/kind") == "ServiceAccount" else ""
        name = f"{namespace}/{get_text(reference, '/name')}".removeprefix("/")
        return f"{role} {get_text(reference, '/kind')} {name}"

    subjects = {describe("subject", subject) for _, subject in find(binding, "/subjects/*")}
    return subjects | {describe("roleRef", get_map(binding, "/roleRef"))}


def _live_version(resource: Resource, live: dict[str, list[Object]]) -> Object | None:
    candidates = (Resource(data) for data in live.get(resource.kind, ()))
    return next((own.data for own in candidates if (own.name, own.group) == (resource.name, resource.group)), None)


def _pods_of(workload: Pod, own: Object, live: dict[str, list[Object]]) -> list[Object]:
    pods = live.get("Pod", [])
    if "owns" not in workload.rule:
        selector = terms(_selector_of(workload))
        return [pod for pod in pods if all(term.admits(get_map(pod, "/metadata/labels")) for term in selector)]
    alive = {get(data, "/metadata/uid") for objects in live.values() for data in objects}
    uids, kinds = {get(own, "/metadata/uid")}, {workload.resource.kind, *middle_kinds(workload)}

    def is_own(data: Object) -> bool:
        # Pods still terminate when their owner is gone: after a rename, or with revisionHistoryLimit 0.
        template_hash = re.escape(get_text(data, "/metadata/labels/pod-template-hash"))
        former = rf"{re.escape(workload.resource.chart_name)}(-[0-9a-f]{{8}})?(-{template_hash})?"
        return any(
            owner["uid"] in uids
            or (owner["uid"] not in alive and owner["kind"] in kinds and re.fullmatch(former, owner["name"]))
            for _, owner in find(data, "/metadata/ownerReferences/*")
        )

    for kind in middle_kinds(workload):
        uids |= {get(middle, "/metadata/uid") for middle in live.get(kind, ()) if is_own(middle)}
    return [pod for pod in pods if is_own(pod)]


def _selector_of(workload: Pod) -> Object:
    if label := workload.rule.get("podLabel"):
        return {label: workload.resource.name}
    return get_map(workload.resource.data, "/spec/selector") or get_map(workload.template, "/metadata/labels")


def _is_ready(pod: Object) -> bool:
    conditions = (condition for _, condition in find(pod, "/status/conditions/*"))
    return any((condition.get("type"), condition.get("status")) == ("Ready", "True") for condition in conditions)
