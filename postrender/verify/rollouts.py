"""Tells how far each workload of a release is with its rollout.

For built-in kinds this follows `kubectl rollout status`. It also looks at each pod, since a controller does not count
an old pod that is still terminating.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from postrender.config.kinds import is_built_in
from postrender.config.load import Config, first_set
from postrender.config.rules import SPEC_REPLICAS, ChecksumMode, RolloutRule, Scope, WorkloadRule
from postrender.digests import checksum_key
from postrender.filters.records import checksums_of
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.pods import is_finished, is_observed, is_ready, is_stuck, owner_uids
from postrender.manifest.pods import PodTemplate, terms
from postrender.manifest.pointer import Object, find, get, get_int, get_list, get_map, get_text
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.stream import Stream

_NOT_SEEN = "its controller has not seen it yet"
# These controllers wait for a pod of an older revision to become ready, and so never replace a broken one.
_WAITS_FOR_OLD_PODS = Scope("StatefulSet", ["apps", "apps.kruise.io"])


class Target(NamedTuple):
    """A workload of the release whose rollout is waited for."""

    resource: Resource
    rule: WorkloadRule
    template: Object  # its own pod template, or that of the workload which it names
    ref: ObjectRef  # with its namespace
    middle_kinds: list[ObjectRef]  # the kinds through which it owns its pods, such as ReplicaSet
    template_owner: ObjectRef | None  # the workload that it names, as an Argo Rollout's workloadRef does

    @property
    def own_kind(self) -> ObjectRef:
        return self.ref._replace(name="")

    @property
    def pod_kind(self) -> ObjectRef:
        return ObjectRef("v1", "Pod", self.ref.namespace)

    @property
    def kinds(self) -> list[ObjectRef]:
        """The kinds that have to be listed to see its rollout."""
        owner = [self.template_owner._replace(name="")] if self.template_owner else []
        return [self.own_kind, self.pod_kind, *self.middle_kinds, *owner]

    @property
    def selector(self) -> Object:
        if label := self.rule.pod_label:
            return {label: self.resource.name}
        return get_map(self.resource.data, "/spec/selector") or get_map(self.template, "/metadata/labels")


class RolloutStatus(NamedTuple):
    """What a workload's controller reports."""

    waiting: str | None = None  # for what; None if nothing is left to wait for
    has_failed: bool = False
    unchecked: str | None = None  # why the controller's report says nothing
    keeps_old_pods: str | None = None  # why some pods are not replaced, by design
    lacks_only_readiness: bool = False  # whether all pods are replaced, and some are not available


class Rollout(NamedTuple):
    ref: ObjectRef
    wanted: int = 0
    current: int = 0  # the pods that are ready, and have the release's checksums
    stale: Mapping[str, str] = {}  # each pod's name, with the reason
    unready: Mapping[str, str] = {}
    problem: str | None = None  # why its pods cannot be counted
    status: RolloutStatus = RolloutStatus()
    stuck: tuple[str, ...] = ()  # the pods that have to be deleted before the rollout goes on
    version: tuple[str, int] = ("", 0)  # the live workload's UID and generation
    left_serving: tuple[Resource, ...] = ()  # the ready pods of older templates, if no pod of the newest is ready

    @property
    def pods_are_current(self) -> bool:
        return not self.problem and not self.stale and self.current >= self.wanted

    @property
    def met(self) -> bool:
        return self.pods_are_current and not self.status.waiting

    @property
    def has_started(self) -> bool:
        """Whether all pods have been replaced, and the new template has shown that it can run."""
        return self.met or (self.status.lacks_only_readiness and self.current > 0 and not self.stale)


def targets_in(manifest: Stream, config: Config, cluster: Cluster) -> list[Target]:
    resources = manifest.select({rule.scope.kind for rule in config.workloads})
    index = Index(resources, "")
    discovery = cluster.discovery
    targets = []
    for resource in resources:
        rule = _rule_of(resource, config)
        if not (rule and resource.name and (rule.checksums is ChecksumMode.ALWAYS or rule.rollout)):
            continue
        template = get_map(resource.data, rule.pod_template)
        named = get_map(resource.data, rule.template_ref) if rule.template_ref else {}
        if not (template or named):
            continue
        namespace = discovery.namespace_of(resource.ref)
        owner = None
        if named:
            kind = get_text(named, "/kind")
            api_version = get_text(named, "/apiVersion") or discovery.api_version_of(kind)
            owner = ObjectRef(api_version, kind, namespace, get_text(named, "/name"))
            found = index.find(kind, owner.name, resource.namespace)
            template = workload.template if (workload := found and config.workload_of(found)) else {}
        middle = [kind for kind in rule.owns or () if kind not in ("Pod", "ControllerRevision")]
        middle_kinds = [ObjectRef(discovery.api_version_of(kind), kind, namespace) for kind in middle]
        ref = resource.ref._replace(namespace=namespace)
        targets.append(Target(resource, rule, template, ref, middle_kinds, owner))
    return targets


def _rule_of(resource: Resource, config: Config) -> WorkloadRule | None:
    """Returns the first rule for the kind. A user's rule for a built-in kind gets what is known of its rollouts."""
    rules = [rule for rule in config.workloads if rule.scope.kind == resource.kind and rule.scope.has_kind_of(resource)]
    if not rules:
        return None
    own = rules[0]
    known = next((rule for rule in rules if rule.rollout), own)
    return own._replace(
        rollout=known.rollout,
        replicas=known.replicas if own.replicas == SPEC_REPLICAS else own.replicas,
        warnings=own.warnings or known.warnings,
        template_ref=first_set(rule.template_ref for rule in rules),
        subdomain=first_set(rule.subdomain for rule in rules),
    )


def read_rollouts(targets: list[Target], cluster: Cluster) -> list[Rollout]:
    """Takes one look at the cluster, with one request for each kind and namespace."""
    listed = _Listed(cluster, {kind for target in targets for kind in target.kinds})
    return [_rollout_of(target, listed) for target in targets]


class _Listed:
    """The live objects of some kinds, by name and by owner."""

    def __init__(self, cluster: Cluster, kinds: set[ObjectRef]) -> None:
        listings = in_parallel(lambda kind: (kind, cluster.list_of(kind)), kinds)
        self._by_kind = dict(listings)
        self._by_ref = {kind._replace(name=each.name): each for kind, objects in listings for each in objects}
        alive = {each.uid for each in self._by_ref.values()}
        self._by_owner: dict[str, list[Resource]] = defaultdict(list)
        self._orphans: dict[ObjectRef, list[Resource]] = defaultdict(list)  # their owner is gone, or was not listed
        for ref, resource in self._by_ref.items():
            for uid in owner_uids(resource):
                (self._by_owner[uid] if uid in alive else self._orphans[ref._replace(name="")]).append(resource)

    def get(self, ref: ObjectRef) -> Resource | None:
        return self._by_ref.get(ref)

    def pods_of(self, target: Target, live: Resource) -> list[Resource]:
        """Finished pods, such as evicted ones, are left out."""
        if target.rule.owns is None:
            selector = terms(target.selector)
            pods = [pod for pod in self._by_kind[target.pod_kind] if all(term.admits(pod.labels) for term in selector)]
        else:
            orphans = (each for kind in (*target.middle_kinds, target.pod_kind) for each in self._orphans[kind])
            family = [live, *(each for each in orphans if _had_former_owner(each, target))]
            for member in family:  # the list grows by what each member owns
                if member is live or member.kind in (target.rule.owns or ()):
                    family += [each for each in self._by_owner[member.uid] if each.kind != member.kind]
            pods = sorted({each for each in family if each.kind == "Pod"}, key=lambda pod: pod.name)
        return [pod for pod in pods if not is_finished(pod)]


def _had_former_owner(orphan: Resource, target: Target) -> bool:
    """Whether its owner was the workload under another name, or a ReplicaSet of the workload that is deleted now."""
    kinds = {kind.kind for kind in (target.ref, *target.middle_kinds)}
    template_hash = re.escape(get_text(orphan.data, "/metadata/labels/pod-template-hash"))
    former_name = rf"{re.escape(target.resource.chart_name)}(-[0-9a-f]{{8}})?(-{template_hash})?"
    owners = get_list(orphan.data, "/metadata/ownerReferences")
    return any(owner["kind"] in kinds and re.fullmatch(former_name, owner["name"]) for owner in owners)


def _rollout_of(target: Target, listed: _Listed) -> Rollout:
    ref, rule = target.ref, target.rule
    if not (live := listed.get(ref)):
        return Rollout(ref, problem="it is not in the cluster")
    template_owner = listed.get(target.template_owner) if target.template_owner else None
    if target.template_owner and not template_owner:
        return Rollout(ref, problem=f"it takes its template from {target.template_owner}, which is missing")
    if rule.owns is None and not target.selector:
        return Rollout(ref, problem="its pods cannot be found: give its rule `owns` or `podLabel`")
    template = target.template or get_map(template_owner and template_owner.data, "/spec/template")
    checksums = _leftover_checksums(target, live) | checksums_of(template)
    pods = listed.pods_of(target, live)
    current = 0
    stale: dict[str, str] = {}
    unready: dict[str, str] = {}
    for pod in pods:
        if why := _why_stale(pod, checksums, target):
            stale[pod.name] = f"{why}, and is terminating" if pod.is_being_deleted else why
        elif is_ready(pod):
            current += 1
        elif not pod.is_being_deleted:
            unready[pod.name] = _why_unready(pod.data)
    default = 1 if rule.owns is not None else 0  # other kinds may scale to zero
    wanted = get_int(live.data, rule.replicas, default)
    is_count_outdated = rule.replicas.startswith("/status") and not is_observed(live)
    status = _status_of(rule, live, template_owner, wanted)
    can_get_stuck = _WAITS_FOR_OLD_PODS.covers(live) and is_observed(live)
    return Rollout(
        ref=ref,
        wanted=wanted,
        current=current,
        stale=stale,
        unready=unready,
        problem=_NOT_SEEN if is_count_outdated else None,
        status=status,
        stuck=tuple(pod.name for pod in pods if can_get_stuck and is_stuck(pod, live)),
        version=(live.uid, get_int(live.data, "/metadata/generation")),
        left_serving=tuple(filter(is_ready, pods)) if status.waiting and _is_stalled(pods) else (),
    )


def _is_stalled(pods: list[Resource]) -> bool:
    """Whether the newest pod is of a template that has no ready pod, while another template has one."""

    def template_of(pod: Resource) -> object:
        return pod.labels.get("pod-template-hash") or pod.labels.get("controller-revision-hash")

    pods = [pod for pod in pods if not pod.is_being_deleted]
    ready = {template_of(pod) for pod in pods if is_ready(pod)}
    newest = max((get_text(pod.data, "/metadata/creationTimestamp") for pod in pods), default="")
    youngest = (pod for pod in pods if get_text(pod.data, "/metadata/creationTimestamp") == newest)
    return bool(ready) and any(template_of(pod) not in ready for pod in youngest)


def _status_of(rule: WorkloadRule, live: Resource, template_owner: Resource | None, wanted: int) -> RolloutStatus:
    if not is_built_in(live) and not get(live.data, "/status"):
        return RolloutStatus(unchecked="no controller reports on its rollout, so only its pods were checked")
    reasons = [reason for case, reason in rule.warnings if case.holds_for(live)]
    kept = _partition(rule.rollout, live, wanted) if rule.rollout else 0
    status = RolloutStatus()
    if reasons:
        status = RolloutStatus(keeps_old_pods=f"some pods may keep an older template, because {' and '.join(reasons)}")
    if len(reasons) > bool(kept):  # with a partition alone, the rest of its pods do roll
        return status
    if not is_observed(live, if_unreported=not is_built_in(live)) or _lags_behind(live, template_owner):
        return status._replace(waiting=_NOT_SEEN)
    if not rule.rollout:
        return RolloutStatus(unchecked="its rule has no `rollout`, so only its pods were checked")
    if failure := next((reason for case, reason in rule.rollout.failed if case.holds_for(live)), None):
        return RolloutStatus(failure, has_failed=True)
    return status._replace(
        waiting=_why_unfinished(rule.rollout, live, wanted, kept),
        lacks_only_readiness=not _why_unfinished(rule.rollout._replace(available=None), live, wanted, kept),
    )


def _lags_behind(live: Resource, template_owner: Resource | None) -> bool:
    """Whether an Argo Rollout has yet to see the latest template of the workload that it names."""
    seen = get_text(live.data, "/status/workloadObservedGeneration")
    return seen.isdecimal() and int(seen) < get_int(template_owner and template_owner.data, "/metadata/generation")


def _why_unfinished(rule: RolloutRule, live: Resource, wanted: int, kept: int) -> str | None:
    updated, available, total = (get_int(live.data, each or "") for each in (rule.updated, rule.available, rule.total))
    if rule.updated and updated < wanted - kept:
        reasons = (reason for _, reason in find(live.data, "/status/conditions/*/reason"))
        refused = ", and the server refuses to create more" if "FailedCreate" in reasons else ""
        return f"{updated} of {wanted - kept} pods are updated{refused}"
    if rule.total and total > updated:
        return "1 old pod is left" if total - updated == 1 else f"{total - updated} old pods are left"
    if rule.available and available < wanted:
        return f"{available} of {wanted} pods are available"
    if len({get_text(live.data, pointer) for pointer in rule.revisions}) > 1:
        return "its newest revision is not ready"
    if rule.unfinished and rule.unfinished.holds_for(live):
        return "its controller has not finished the rollout"
    return None


def _partition(rule: RolloutRule, live: Resource, wanted: int) -> int:
    """Returns how many pods keep their template by design."""
    if not rule.partition:
        return 0
    percent = re.fullmatch(r"(\d+)%", get_text(live.data, rule.partition))
    return math.ceil(wanted * int(percent[1]) / 100) if percent else get_int(live.data, rule.partition)


def _leftover_checksums(target: Target, live: Resource) -> Object:
    """Returns the live template's checksums of config that it does not read.

    Helm removes only what its deployed manifest has, so a checksum that a failed revision has added stays for good.
    """
    template = PodTemplate(live, target.rule.pod_template)
    of_reads = {checksum_key(read.kind, read.name) for read in template.reads()}
    return {key: value for key, value in checksums_of(template.template).items() if key not in of_reads}


def _why_stale(pod: Resource, checksums: Object, target: Target) -> str | None:
    if checksums_of(pod.data) != checksums:
        return "it has other checksums than the release"
    # A StatefulSet that was created again adopts the old pods, and their DNS name cannot change.
    subdomain = target.rule.subdomain and get_text(target.resource.data, target.rule.subdomain)
    if subdomain and get(pod.data, "/spec/subdomain") != subdomain:
        return f"its DNS name is not under the Service {subdomain} until the pod is replaced"
    return None


def _why_unready(pod: Object) -> str:
    """Only reasons are quoted: the messages beside them may hold a container's output."""
    conditions = {get(each, "/type"): each for _, each in find(pod, "/status/conditions/*")}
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
