"""Replaces a StatefulSet's pods that lack a claim or have an old DNS name, which its controller never does.

`StalePods` finds them, `PodPlanner` checks that each can go and come back, and `PodReplacer` evicts them one at a time.
They are found from the live objects on every run, so the journal need not know them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason, described, why_refused
from postrender.kube.pods import (
    REVISION_LABEL,
    as_controller,
    is_below_partition,
    is_ready,
    is_stuck,
    once_observed,
    ordinal,
    pods_of_stateful_set,
)
from postrender.kube.waiting import poll
from postrender.manifest.differences import merge_patch
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import Object, find, get, get_int, get_list, get_map, get_text
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.problems import Fix, Problem
from postrender.recreate.quota import fits_quota
from postrender.recreate.writer import Writer
from postrender.upgrade.check import objection_to_creating
from postrender.upgrade.immutable_fields import claim_templates
from postrender.upgrade.model import Record

_POD_HAS_GONE = (Reason.NOT_FOUND, Reason.CHANGED_MEANWHILE)
_ADVICE = (
    "so no further pod was replaced. Mend that, or give a longer --timeout, and run the command again. "
    "If the upgrade itself mends it, run it once without --recreate first"
)


class StalePods(NamedTuple):
    """The pods of one StatefulSet, each list in the order of the ordinals."""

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
        """Returns the pods to evict, in order. Unready ones come first, if the controller would bring them back."""
        stale = self.without_claim if helm_rolls else self.without_claim + self.with_old_name
        if not stale:
            return []
        # The controller does not replace a pod that an earlier template has left unready, and the others wait for it.
        stuck = [pod for pod in self.pods if pod not in stale and is_stuck(pod, self.stateful_set)]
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
        """The names of the members that are down, and cannot come back until a ready pod has been evicted."""
        return [name for name in self.down if self._is_unreachable(int(name.rpartition("-")[2]))]

    @property
    def _revision(self) -> str:
        return get_text(self.stateful_set.data, "/status/updateRevision")

    def _is_unreachable(self, number: int) -> bool:
        """Whether the controller never gets to this ordinal: it stops at the first pod that lacks a claim."""
        return any(is_ready(pod) and ordinal(pod) < number for pod in self.without_claim)


def _helm_rolls(new: Resource, stateful_set: Resource, release: LiveRelease) -> bool:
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
        rolls = _helm_rolls(new, stale.stateful_set, self._release)
        if not (pods := stale.to_replace(rolls)):
            return PodPlan(False, found)
        need = "their new claim" if stale.without_claim else "their new DNS name"
        ready = sum(map(is_ready, stale.pods))
        if not (reason := self._why_not_now(stale, pods, rolls, is_recreated)):
            gap = "; only one is ready, so there is a gap" if ready == 1 else ""
            warning = Finding(FindingType.WARNING, new, f"its pods are replaced one at a time, to get {need}{gap}")
            return PodPlan(True, [*found, warning])
        message = f"its pods have to be replaced to get {need}, but {reason}"
        # Helm's new template may fix the cause, so let it through. But not after a recreate that would leave the
        # controller unable to look after ready pods.
        if rolls and not (is_recreated and ready):
            message += ". They stay for now; once Helm has changed their template, run the same command again"
            return PodPlan(False, [*found, Finding(FindingType.WARNING, new, message)])
        message += ". Mend that first"
        return PodPlan(False, [*found, Problem(new, message, fixes=self._fixes(stale, new, is_recreated))])

    def _why_not_now(self, stale: StalePods, pods: list[Resource], rolls: bool, is_recreated: bool) -> str | None:
        cluster = self._release.cluster
        takes_ready_pods = any(map(is_ready, pods))
        if stale.failing and (takes_ready_pods or rolls):
            return f"no pod is ready on the template that they would come back with, as {stale.failing[0].name} shows"
        if stale.down_for_good:
            return f"{', '.join(stale.down_for_good)} is not ready, and a ready pod would have to go before it"
        if needed := next(_still_to_be_created(stale.stateful_set, self._chart, cluster), None):
            return f"they need {needed.label}, which does not exist until Helm has run"
        try:
            reason = _why_pods_cannot_be_recreated(pods, stale.stateful_set, cluster)
            return reason or _why_pods_cannot_be_evicted(pods, cluster, can_wait=not is_recreated)
        except ApiError as error:
            return f"postrender {described(error)}"

    def _fixes(self, stale: StalePods, new: Resource, is_recreated: bool) -> tuple[Fix, ...]:
        if self._context.is_rollback:
            return ()
        strategy = Strategy.HOLD if is_recreated else Strategy.IGNORE
        effect = "upgrade all the rest first; then run the command again without this"
        fixes = [fix._replace(effect=effect) for fix in Record(new, self._context).fixes(strategy)]
        if stale.failing:
            effect = "once the template is mended, as the controller does not replace a pod that is not ready"
            fixes.append(Fix(effect, command=self._delete_command(stale.failing[0])))
        return tuple(fixes)

    def _left_alone(self, stale: StalePods, new: Resource) -> Finding:
        message = (
            "by its update strategy, these pods keep their old claims or DNS name: "
            f"{', '.join(pod.name for pod in stale.left_alone)}; delete them one at a time, in this order, "
            "when you are ready"
        )
        return Finding(FindingType.WARNING, new, message, fixes=(self._delete_command(stale.left_alone[0]),))

    def _delete_command(self, pod: Resource) -> str:
        return self._context.connection.suggest_kubectl(pod.namespace, "delete", "pod", pod.name)


def _why_pods_cannot_be_evicted(pods: list[Resource], cluster: Cluster, can_wait: bool) -> str | None:
    """With `can_wait`, a budget that is only used up for now does not count."""
    for pod in pods:
        try:
            cluster.dry_run.evict(pod)
        except ApiError as error:
            if error.reason is Reason.BUDGET_USED_UP:
                if (pod is pods[0] and not can_wait) or _allows_no_eviction(error.budget, pod, cluster):
                    return _kept_by_budget(pod, error)
            elif error.reason not in _POD_HAS_GONE:
                raise
    return None


def _allows_no_eviction(budget: str, pod: Resource, cluster: Cluster) -> bool:
    """Whether the budget lets no ready pod go, even when all are ready. False if the user may not read it."""
    try:
        live = cluster.get(ObjectRef("policy/v1", "PodDisruptionBudget", pod.namespace, budget))
    except ApiError:
        return False
    return get_int(live, "/status/desiredHealthy") >= get_int(live, "/status/expectedPods") > 0


def _kept_by_budget(pod: Resource, error: ApiError) -> str:
    return f"PodDisruptionBudget/{error.budget} does not let {pod.name} go"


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
        pods = stale.to_replace(_helm_rolls(self._new, stale.stateful_set, self._release))
        if pods and service and not self._cluster.get(service.ref):  # peers may need their names to get ready
            self._writer.create_as_helm(self._release.owner.marked(service.data))
            self._say(f"{service.label}: created")
        for number, pod in enumerate(pods, 1):
            self._say(f"{self._new.label}: replacing pod {pod.name} ({number} of {len(pods)})")
            self._wait(self._try_to_evict, pod)
        if any(map(is_ready, pods)):
            self._wait(self._is_back, pods[-1])

    def _wait(self, attempt: Callable[[Resource], str | None], pod: Resource) -> None:
        """Repeats the attempt until it returns no reason to wait."""

        def reason_to_wait() -> str | None:
            self._may_go_on()
            return attempt(pod)

        if reason := poll(reason_to_wait, self._timeout, until=lambda reason: reason is None):
            raise Error(f"{self._new.label}: {reason} after {self._timeout:g} s, {_ADVICE}")

    def _try_to_evict(self, listed: Resource) -> str | None:
        stale = self._look()
        if not (pod := next((each for each in stale.pods if each.uid == listed.uid), None)):
            return None
        if is_ready(pod) and stale.down:
            return f"Pod/{stale.down[0]} is not ready"
        if pod.name in stale.down_for_good:
            return f"{pod.ref} is not ready"
        if reason := _why_pods_cannot_be_recreated([pod], stale.stateful_set, self._cluster):
            raise Error(f"{self._new.label}: {reason}, {_ADVICE}")
        try:
            self._writer.evict(pod)
        except ApiError as error:
            if error.reason is Reason.BUDGET_USED_UP:
                return _kept_by_budget(pod, error)
            if error.reason in (Reason.THROTTLED, *_POD_HAS_GONE):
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


def _why_pods_cannot_be_recreated(pods: list[Resource], stateful_set: Resource, cluster: Cluster) -> str | None:
    """Tries to create each pod and its missing claims as the controller would, in dry runs."""
    templates = get_list(stateful_set.data, "/spec/volumeClaimTemplates")
    claims = [_claim(template, pod) for pod in pods for template in templates]
    missing = [claim for claim in claims if not cluster.get(claim.ref)]
    successors = [_successor(pod, stateful_set) for pod in pods]
    created = [*missing, *successors]
    refusals = in_parallel(lambda each: objection_to_creating(cluster, each), created)
    for each, refusal in zip(created, refusals, strict=True):
        if refusal:
            return f"the server would not create {each.ref}: {why_refused(refusal)}"
    if missing and fits_quota(cluster, missing, replaced=[]) is False:
        return "the new claims would not fit the namespace's quota"
    if fits_quota(cluster, successors[:1], replaced=pods[:1]) is False:
        return "the namespace's pods exceed its quota, so one that goes would not come back"
    return None


def _still_to_be_created(stateful_set: Resource, chart: Index, cluster: Cluster) -> Iterator[Resource]:
    """Yields the chart's objects that a new pod needs, and that do not exist before Helm has run."""
    pod = PodTemplate(stateful_set, "/spec/template")
    needed = {(read.kind, read.name) for read in pod.reads() if not read.is_optional}
    for template in get_list(stateful_set.data, "/spec/volumeClaimTemplates"):
        needed.add(("StorageClass", get_text(template, "/spec/storageClassName")))
    for kind, name in sorted(needed):
        if (found := chart.find(kind, name, stateful_set.namespace)) and not cluster.get(found.ref):
            yield found


def _claim(template: Object, pod: Resource) -> Resource:
    ref = ObjectRef("v1", "PersistentVolumeClaim", pod.namespace, f"{get_text(template, '/metadata/name')}-{pod.name}")
    return _object(ref, get_map(template, "/metadata"), get_map(template, "/spec"))


def _successor(pod: Resource, stateful_set: Resource) -> Resource:
    """Returns the pod as the controller would create it. Below a partition, it keeps the spec that it has now."""
    template = get_map(stateful_set.data, "/spec/template")
    spec = get_map(template, "/spec")
    if is_below_partition(pod, stateful_set):
        spec = {key: value for key, value in pod.data["spec"].items() if key not in ("nodeName", "ephemeralContainers")}
    claims = sorted(claim_templates(stateful_set.data))
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod.name}"}} for name in claims]
    volumes += [each for each in get_list(spec, "/volumes") if each["name"] not in claims]
    identity = {"hostname": pod.name, "subdomain": get_text(stateful_set.data, "/spec/serviceName"), "volumes": volumes}
    metadata = get_map(template, "/metadata") | {
        "labels": pod.labels | get_map(template, "/metadata/labels"),
        # To block an owner's deletion, some clusters ask for a right that only the controller has.
        "ownerReferences": [as_controller(stateful_set) | {"blockOwnerDeletion": False}],
    }
    return _object(pod.ref, metadata, spec | identity)


def _object(ref: ObjectRef, metadata: Object, spec: Object) -> Resource:
    metadata = metadata | {"name": ref.name, "namespace": ref.namespace}
    return Resource({"apiVersion": ref.api_version, "kind": ref.kind, "metadata": metadata, "spec": spec})
