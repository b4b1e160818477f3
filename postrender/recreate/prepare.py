"""Works out the batches from the live objects. It only reads."""

from functools import cache
from itertools import chain
from typing import NamedTuple

from postrender.config.upgrades import upgrade_rules
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.index import Index
from postrender.manifest.pointer import Object, get, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.selector import selects
from postrender.manifest.stream import Stream
from postrender.recreate.batch import Batch, Patch, PodRevision, Replacement, ServiceSwitch
from postrender.recreate.labels import POD_LABELS, loses_pods, next_selector, pod_selectors, relabelled, wanted_labels
from postrender.recreate.new_object import creatable, new_object
from postrender.recreate.owned import owned_by
from postrender.upgrade.decisions import Recreate


class Prepared(NamedTuple):
    """One object's replacement, and what was read to work it out."""

    new: Resource  # as the chart has it
    decision: Recreate
    live: Resource
    replacement: Replacement
    replica_sets: list[Resource]
    pods: list[Resource]
    services: list[ServiceSwitch]
    deserted: list[Resource]  # the other objects that select its pods, and lose them


class Preparer:
    """It remembers what it has listed, so a new one is made for a fresh look."""

    def __init__(self, stream: Stream, context: Context, release: LiveRelease) -> None:
        self._context = context
        self._cluster = release.cluster
        self._revision = release.latest.number
        self._release = stream.sent_by_helm()
        self._index = Index(self._release, context.namespace)
        self._all = cache(self._list)

    def batches(self, wanted: list[Recreate]) -> list[tuple[Batch, list[Prepared]]]:
        """Workloads come first, so that a Service that is recreated with a new selector finds its pods."""
        groups: list[list[Prepared]] = []
        for one in sorted(map(self._prepare, wanted), key=lambda each: not each.replacement.labels):
            joined = [group for group in groups if any(_share_a_service(one, other) for other in group)]
            groups = [group for group in groups if group not in joined] + [[*chain(*joined), one]]
        return [(self._batch(group), group) for group in groups]

    def patch(self, resource: Resource, patch: Object) -> Batch:
        live = self._cluster.get(resource.ref)
        is_helms = self._context.baseline.owner.owns(Resource(live or {}))
        managers = get(live, "/metadata/managedFields") or [] if is_helms else []
        return Batch(self._revision, patches=[Patch(resource.ref, patch, managers)])

    def _batch(self, group: list[Prepared]) -> Batch:
        services: dict[ObjectRef, ServiceSwitch] = {}
        for one in group:
            one.replacement.has_rival = self._has_rival(one, group)
            for switch in one.services:
                services.setdefault(switch.ref, switch).workloads.append(one.replacement.uid)
        return Batch(self._revision, [one.replacement for one in group], list(services.values()))

    def _prepare(self, decision: Recreate) -> Prepared:
        new = decision.resource
        if not (data := self._cluster.get(new.ref)):
            raise Error(f"{new.label} has just been deleted by someone else; run the command again")
        live, config = Resource(data), self._context.config
        workload = None if decision.takes_new_form else config.workload_of(new)
        handover = next((each for each in upgrade_rules().handovers if each.scope.covers(live)), None)
        via_sets = bool(handover and handover.through_replica_sets)
        kinds = ["Pod"] if via_sets else workload.rule.owns or [] if workload else []
        replica_sets = owned_by(self._cluster, live, "ReplicaSet") if via_sets else []
        holders = [each for each in replica_sets if get(each.data, "/spec/replicas")] if via_sets else [live]
        pods = [pod for holder in holders if "Pod" in kinds for pod in owned_by(self._cluster, holder, "Pod")]
        labels = wanted_labels(data, new.data, [pod.labels for pod in pods], self._release) if workload else {}
        is_built_in = any(rule.scope.has_kind_of(new) for rule in config.built_in_immutable)
        replacement = Replacement(
            old=creatable(data, decision.rules).data,
            new=new_object(data, new, decision, labels, self._context.baseline.owner),
            uid=live.uid,
            managers=get(data, "/metadata/managedFields") or [],
            keeps_managers=not decision.takes_new_form,
            orphans=not decision.takes_new_form and (workload is not None or not is_built_in),
            owned_kinds=kinds,
            labels=labels,
            through_replica_sets=via_sets,
            pod_revisions=self._pod_revisions(live, labels) if handover and handover.names_revisions else [],
        )
        if handover and (via_sets or replacement.pod_revisions):
            replacement.standstill = handover.standstill
        return Prepared(new, decision, live, replacement, replica_sets, pods, *self._losing_pods(live, pods, labels))

    def _pod_revisions(self, live: Resource, labels: Object) -> list[PodRevision]:
        """None, if the new StatefulSet arrives at the same revisions by itself."""
        current, update = (get_text(live.data, f"/status/{name}Revision") for name in ("current", "update"))
        revisions = [PodRevision(update, get_map(live.data, "/spec/template"))]
        if current != update and get(live.data, "/spec/updateStrategy/rollingUpdate/partition"):  # a canary
            stored = self._cluster.get(ObjectRef("apps/v1", "ControllerRevision", live.namespace, current))
            if template := get_map(stored, "/data/spec/template"):
                return [PodRevision(current, {key: template[key] for key in ("metadata", "spec")}), *revisions]
        return revisions if labels else []

    def _losing_pods(
        self, live: Resource, pods: list[Resource], labels: Object
    ) -> tuple[list[ServiceSwitch], list[Resource]]:
        """The release's own Services follow the pods. Nothing else is ours to change ahead of Helm."""
        before = [pod.labels for pod in pods] or [get_map(live.data, POD_LABELS)]
        switches, deserted = [], []
        for rule in upgrade_rules().pod_selectors if labels else ():
            for other in self._all(rule.kind._replace(namespace=live.namespace)):
                if other.uid == live.uid or not any(loses_pods(each, before, labels) for each in pod_selectors(other)):
                    continue
                if not (other.is_core("Service") and self._context.baseline.owner.owns(other)):
                    deserted.append(other)
                    continue
                of_chart = self._index.find("Service", other.name, other.namespace)
                old = get_map(other.data, "/spec/selector")
                new = next_selector(old, get_map(of_chart and of_chart.data, "/spec/selector"), before, labels)
                switches.append(
                    ServiceSwitch(other.ref, old, new, get(other.data, "/metadata/managedFields") or [], [])
                )
        return switches, deserted

    def _has_rival(self, one: Prepared, group: list[Prepared]) -> bool:
        if not one.pods:
            return False
        adopters, own = upgrade_rules().adopters, {each.uid for each in [one.live, *one.replica_sets]}
        live = [each for kind in adopters for each in self._all(ObjectRef("apps/v1", kind, one.live.namespace))]
        coming = [other.new for other in group if other is not one and other.new.kind in adopters]
        selectors = [get_map(each.data, "/spec/selector") for each in live + coming if each.uid not in own]
        labels = [relabelled(pod.labels, changes) for pod in one.pods for changes in ({}, one.replacement.labels)]
        return any(selects(selector, each) for selector in selectors for each in labels)

    def _list(self, kind: ObjectRef) -> list[Resource]:
        try:
            return list(map(Resource, self._cluster.list_of(kind).items))
        except ApiError as error:
            if error.reason in (Reason.NOT_PERMITTED, Reason.NO_SUCH_KIND) and kind.kind != "Service":
                return []
            raise


def _share_a_service(one: Prepared, other: Prepared) -> bool:
    return not {switch.ref for switch in one.services}.isdisjoint(switch.ref for switch in other.services)
