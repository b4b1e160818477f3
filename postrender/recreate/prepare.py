"""Reads the live objects, and works out each replacement and its batch. It changes nothing."""

from itertools import chain
from typing import NamedTuple

from postrender.config.rules import Scope
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.kube.managed_fields import entries_of
from postrender.kube.pods import owned_by, owner_uids
from postrender.manifest.pods import selects, terms
from postrender.manifest.pointer import Object, get, get_list, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.recreate.batch import Batch, Dependent, Patch, PodRevision, Replacement, SelectorSwitch, ServiceSwitch
from postrender.recreate.new_object import NewForm, chart_form, creatable, keep_other_keys, with_new_fields
from postrender.recreate.relabel import POD_LABELS, Selectors, changes_by_helm, relabelled, widened
from postrender.upgrade.check import objection_to_creating
from postrender.upgrade.model import Recreate


class HandoverRule(NamedTuple):
    """How a recreated workload takes its pods back."""

    scope: Scope
    pause_fields: Object  # values under which its controller starts no rollout
    through_replica_sets: bool = False
    names_revisions: bool = False


# A DaemonSet needs no entry: it knows its current pods by a generation number, which the new one inherits.
_HANDOVERS = [
    HandoverRule(Scope("Deployment", "apps"), {"/spec/paused": True}, through_replica_sets=True),
    HandoverRule(Scope("StatefulSet", "apps"), {"/spec/updateStrategy": {"type": "OnDelete"}}, names_revisions=True),
]
_COLLECTED = {"list", "watch", "delete"}  # the garbage collector handles the kinds that have these verbs
# The kinds in apps/v1 that adopt any pod which matches their selector and has no owner.
_ADOPTERS = ["DaemonSet", "ReplicaSet"]
# Owned objects that a controller makes again for the new owner.
_MADE_AGAIN = Scope(
    "EndpointSlice",
    "discovery.k8s.io",
    when={"/metadata/labels/endpointslice.kubernetes.io~1managed-by": "endpointslice-controller.k8s.io"},
)


class Prepared(NamedTuple):
    """One object's replacement, and what was read to work it out."""

    new: Resource  # as the chart has it
    recreate: Recreate
    live: Resource
    replacement: Replacement
    replica_sets: list[Resource]
    pods: list[Resource]
    dropped_fields: list[str]  # that others have set, and the new form does not allow
    services: list[ServiceSwitch]
    selectors: list[SelectorSwitch]
    losing_pods: list[Resource]  # the other objects that select its pods, and lose them

    @property
    def followers(self) -> list[ObjectRef]:
        """The objects whose selectors follow its pods."""
        return list(dict.fromkeys([*(each.ref for each in self.services), *(each.ref for each in self.selectors)]))


class Owned(NamedTuple):
    objects: list[Resource]  # with their metadata alone
    is_complete: bool


class Dependents:
    """Finds the objects that name an owner. The server cannot select by owner, so each kind is listed, once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_namespace: dict[str, Owned] = {}

    def of(self, owner: Resource) -> Owned:
        """For a cluster-scoped owner, no namespace is searched."""
        namespace = self._cluster.discovery.namespace_of(owner.ref)
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = self._all_with_an_owner(namespace)
        objects, is_complete = self._by_namespace[namespace]
        owned = [each for each in objects if owner.uid in owner_uids(each)]
        return Owned(owned, is_complete and bool(namespace))

    def _all_with_an_owner(self, namespace: str) -> Owned:
        versions = self._cluster.discovery.api_versions(only_preferred=True)
        served = in_parallel(lambda version: self._kinds(version, namespace), versions)
        listed = in_parallel(self._list, [kind for kinds in served for kind in kinds or ()])
        objects = [each for objects in listed for each in objects or () if owner_uids(each)]
        return Owned(objects, None not in served and None not in listed)

    def _kinds(self, version: str, namespace: str) -> list[ObjectRef] | None:
        try:
            endpoints = self._cluster.discovery.endpoints(version)
        except ApiError:
            return None
        return [
            ObjectRef(version, kind, namespace)
            for kind, endpoint in endpoints.items()
            if _COLLECTED.issubset(endpoint.verbs) and endpoint.namespaced == bool(namespace) and kind != "Event"
        ]

    def _list(self, kind: ObjectRef) -> list[Resource] | None:
        try:
            return self._cluster.list_of(kind, only_metadata=True)
        except ApiError:
            return None


class Preparer:
    """It remembers what it has listed. Make a new one to look at the cluster again."""

    def __init__(self, stream: Stream, context: Context, release: LiveRelease, dependents: Dependents) -> None:
        self._context = context
        self._cluster = release.cluster
        self._owner = release.owner
        self._helm_replaces = release.rehearsal.flags.force_replace
        self._revision = release.latest.number
        self._selectors = Selectors(release, stream)
        self._dependents = dependents

    def prepare(self, recreate: Recreate) -> Prepared:
        new = recreate.resource
        if not (data := self._cluster.get(new.ref)):
            raise Error(f"{new.label} has just been deleted by someone else; run the command again")
        live = Resource(data)
        workload = None if recreate.takes_new_form else self._context.config.workload_of(new)
        handover = next((each for each in _HANDOVERS if each.scope.covers(live)), None)
        via_sets = bool(handover and handover.through_replica_sets)
        kinds = (workload and workload.rule.owns) or []
        replica_sets, holders = [], [live]
        if via_sets:
            kinds = ["Pod"]
            replica_sets = owned_by(self._cluster, live, "ReplicaSet")
            holders = [each for each in replica_sets if get(each.data, "/spec/replicas")]
        pods = [pod for holder in holders if "Pod" in kinds for pod in owned_by(self._cluster, holder, "Pod")]
        pod_labels = [pod.labels for pod in pods] or [get_map(data, POD_LABELS)]
        labels = self._label_changes(live, new, pod_labels) if workload else {}
        form = self._new_form(live, recreate, labels)
        dependents, must_orphan = self._dependents_of(live, recreate)
        replacement = Replacement(
            old=creatable(data, recreate.rules).data,
            new=form.data,
            uid=live.uid,
            managers=entries_of(live),
            keeps_managers=not recreate.takes_new_form,
            orphans=must_orphan,
            owned_kinds=kinds,
            labels=labels,
            through_replica_sets=via_sets,
            pod_revisions=self._pod_revisions(live, labels) if handover and handover.names_revisions else [],
            other_managers=form.other_managers,
            dependents=dependents,
            endpoints=self._hand_made_endpoints(live),
        )
        if handover and (via_sets or replacement.pod_revisions):
            replacement.pause_fields = handover.pause_fields
        affected = self._selectors.affected(live, pod_labels, labels, changes_by_helm(data, new.data))
        return Prepared(new, recreate, live, replacement, replica_sets, pods, form.dropped, *affected)

    def batches(self, prepared: list[Prepared]) -> list[tuple[Batch, list[Prepared]]]:
        """Groups the workloads that one Service, policy or budget selects.

        Workloads come first, so that a Service that is recreated has followed its pods by then.
        """
        groups: list[list[Prepared]] = []
        for one in sorted(prepared, key=lambda each: not each.replacement.labels):
            followers = set(one.followers)
            joined = [group for group in groups if any(followers.intersection(other.followers) for other in group)]
            groups = [group for group in groups if group not in joined] + [[*chain(*joined), one]]
        return [(self._batch(group), group) for group in groups]

    def patch(self, resource: Resource, patch: Object) -> Batch:
        live = Resource(self._cluster.get(resource.ref) or {})
        managers = entries_of(live) if self._owner.owns(live) else []
        return Batch(self._revision, patches=[Patch(resource.ref, patch, managers)])

    def _batch(self, group: list[Prepared]) -> Batch:
        services: dict[ObjectRef, ServiceSwitch] = {}
        selectors: dict[tuple[ObjectRef, str], SelectorSwitch] = {}
        for one in group:
            one.replacement.parks_pods = self._other_controller_would_adopt_pods(one, group)
            for service in one.services:
                services.setdefault(service.ref, service).workloads.append(one.replacement.uid)
            for selector in one.selectors:
                shared = selectors.setdefault((selector.ref, selector.pointer), selector)
                shared.wide = widened(shared.wide, one.replacement.labels)
                shared.workloads.append(one.replacement.uid)
        replacements = [one.replacement for one in group]
        return Batch(self._revision, replacements, list(services.values()), selectors=list(selectors.values()))

    def _label_changes(self, live: Resource, new: Resource, pods: list[Object]) -> Object:
        if not (changes := self._selectors.wanted_labels(live, new, pods)):
            return {}
        # Helm would never remove a label that only the recreate of a failed upgrade has added.
        deployed = self._context.revisions.deployed.find(new) or live
        known = get_map(new.data, POD_LABELS) | get_map(deployed.data, POD_LABELS)
        leftovers = {term.key for term in terms(get_map(live.data, "/spec/selector"))} - known.keys()
        return changes | dict.fromkeys(sorted(leftovers - self._selectors.keys_in_use(live)))

    def _new_form(self, live: Resource, recreate: Recreate, labels: Object) -> NewForm:
        if not recreate.takes_new_form:
            form = Resource(with_new_fields(live.data, recreate, labels))
            if (live.is_core("Secret") or live.is_core("ConfigMap")) and not self._helm_replaces:
                keep_other_keys(form, live, recreate.resource, self._context.revisions.versions(recreate.resource))
            return NewForm(self._owner.marked(form.data), [], [])
        chart = self._owner.marked(recreate.resource.data)
        if namespace := get_text(live.data, "/metadata/namespace"):
            chart["metadata"]["namespace"] = namespace
        else:
            chart["metadata"].pop("namespace", None)
        return chart_form(live, chart, recreate.fields, self._is_valid)

    def _is_valid(self, form: Resource) -> bool:
        """Whether the server finds the form valid. A policy's refusal stops the recreate, and must drop no field."""
        objection = objection_to_creating(self._cluster, form)
        return not (objection and objection.reason is Reason.INVALID)

    def _dependents_of(self, live: Resource, recreate: Recreate) -> tuple[list[Dependent], bool]:
        """Returns the owned objects that no controller adopts by itself, and whether the delete has to orphan."""
        config = self._context.config
        workload = config.workload_of(live)
        handled_kinds = (workload.rule.owns or ["Pod"]) if workload else []
        found = self._dependents.of(live)
        dependents = [
            Dependent(each.ref, reference)
            for each in found.objects
            if each.kind not in handled_kinds and not _MADE_AGAIN.covers(each)
            for reference in get_list(each.data, "/metadata/ownerReferences")
            if reference["uid"] == live.uid
        ]
        if workload:
            return dependents, not recreate.takes_new_form  # the pods of a Job have to stop
        is_in_table = any(rule.scope.has_kind_of(live) for rule in config.built_in_immutable)
        return dependents, bool(dependents) or not (found.is_complete and is_in_table)

    def _hand_made_endpoints(self, live: Resource) -> Object:
        if not live.is_core("Service") or get_map(live.data, "/spec/selector"):
            return {}
        return self._cluster.get(live.ref._replace(kind="Endpoints")) or {}

    def _pod_revisions(self, live: Resource, labels: Object) -> list[PodRevision]:
        """Returns the revisions to replay: none if the new StatefulSet arrives at the same ones by itself."""
        current = get_text(live.data, "/status/currentRevision")
        update = get_text(live.data, "/status/updateRevision")
        revisions = [PodRevision(update, get_map(live.data, "/spec/template"))]
        if current != update and get(live.data, "/spec/updateStrategy/rollingUpdate/partition"):  # a canary
            stored = self._cluster.get(ObjectRef("apps/v1", "ControllerRevision", live.namespace, current))
            if template := get_map(stored, "/data/spec/template"):
                return [PodRevision(current, {key: template[key] for key in ("metadata", "spec")}), *revisions]
        return revisions if labels else []

    def _other_controller_would_adopt_pods(self, one: Prepared, group: list[Prepared]) -> bool:
        if not one.pods:
            return False
        own = {each.uid for each in [one.live, *one.replica_sets]}
        kinds = (ObjectRef("apps/v1", kind, one.live.namespace) for kind in _ADOPTERS)
        live = [each for kind in kinds for each in self._selectors.all_of(kind)]
        coming = [other.new for other in group if other is not one and other.new.kind in _ADOPTERS]
        selectors = [get_map(each.data, "/spec/selector") for each in live + coming if each.uid not in own]
        labels = [relabelled(pod.labels, changes) for pod in one.pods for changes in ({}, one.replacement.labels)]
        return any(selects(selector, each) for selector in selectors for each in labels)
