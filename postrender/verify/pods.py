"""Which pods are a workload's, and why one is not ready."""

import re

from postrender.manifest.pointer import Object, find, get, get_map, get_text
from postrender.manifest.selector import terms
from postrender.verify.live import LiveObjects
from postrender.verify.targets import Target


def pods_of(target: Target, own: Object, live: LiveObjects) -> list[Object]:
    """Finished pods, such as evicted ones, are left out."""
    pods = [pod for pod in live.of(target.pod_kind) if get(pod, "/status/phase") not in ("Succeeded", "Failed")]
    if target.rule.owns is None:
        selector = terms(selector_of(target))
        return [pod for pod in pods if all(term.admits(get_map(pod, "/metadata/labels")) for term in selector)]
    middles = [data for kind in target.middle_kinds for data in live.of(kind)]
    alive = {get(data, "/metadata/uid") for data in (*live.of(target.own_kind), *middles)}
    uids = {get(own, "/metadata/uid")}
    kinds = {kind.kind for kind in (target.ref, *target.middle_kinds)}

    def is_former(owner: Object, data: Object) -> bool:
        """Pods still terminate when their owner is gone: after a rename, or with revisionHistoryLimit 0."""
        if owner["uid"] in alive or owner["kind"] not in kinds:
            return False
        template_hash = re.escape(get_text(data, "/metadata/labels/pod-template-hash"))
        former = rf"{re.escape(target.resource.chart_name)}(-[0-9a-f]{{8}})?(-{template_hash})?"
        return bool(re.fullmatch(former, owner["name"]))

    def is_own(data: Object) -> bool:
        owners = get(data, "/metadata/ownerReferences") or ()
        return any(owner["uid"] in uids or is_former(owner, data) for owner in owners)

    for middle in middles:
        if is_own(middle):
            uids.add(get(middle, "/metadata/uid"))
    return list(filter(is_own, pods))


def selector_of(target: Target) -> Object:
    if label := target.rule.pod_label:
        return {label: target.resource.name}
    return get_map(target.resource.data, "/spec/selector") or get_map(target.template, "/metadata/labels")


def why_unready(pod: Object) -> str | None:
    """None if it is ready. Only reasons are quoted: the messages beside them may hold a container's output."""
    conditions = {get(each, "/type"): each for _, each in find(pod, "/status/conditions/*")}
    if get(conditions, "/Ready/status") == "True":
        return None
    if get(conditions, "/PodScheduled/status") == "False" or not get(pod, "/spec/nodeName"):
        reason = get_text(conditions, "/PodScheduled/reason")
        return "it is not scheduled to a node" + (f" ({reason})" if reason else "")
    starting = [each for _, each in find(pod, "/status/initContainerStatuses/*") if not each.get("ready")]
    if starting:  # the later ones only wait for the first
        return f"init container {starting[0].get('name')} {_state_of(starting[0], 'is still running')}"
    if unready := [each for _, each in find(pod, "/status/containerStatuses/*") if not each.get("ready")]:
        worst = next((each for each in unready if get(each, "/state/running") is None), unready[0])
        return f"container {worst.get('name')} {_state_of(worst, 'runs, but has not passed its probes')}"
    for _, gate in find(pod, "/spec/readinessGates/*/conditionType"):
        if get(conditions.get(gate), "/status") != "True":
            return f"its readiness gate {gate} is not met"
    return "it runs, but is not ready" if get(pod, "/status/phase") == "Running" else "it has not started"


def _state_of(status: Object, if_running: str) -> str:
    ended = get_map(status, "/state/terminated") or get_map(status, "/lastState/terminated")
    last_end = ""
    if ended:
        last_end = f"; it last ended with exit code {ended.get('exitCode')} ({ended.get('reason', 'Error')})"
    if get(status, "/state/running") is not None:
        return if_running + last_end
    reason = get_text(status, "/state/waiting/reason")
    return (f"is waiting ({reason})" if reason else "is not running") + last_end
