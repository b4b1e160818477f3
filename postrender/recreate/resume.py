"""Fits an interrupted batch to what has happened since."""

from collections.abc import Callable

from postrender.helm.baseline import Baseline
from postrender.kube.cluster import Cluster
from postrender.manifest.index import Index
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import Resource
from postrender.manifest.selector import terms
from postrender.recreate.batch import Batch, Course, Replacement, ServiceSwitch
from postrender.recreate.labels import POD_LABELS
from postrender.recreate.new_object import creatable


def reconcile_journal(batch: Batch, baseline: Baseline, cluster: Cluster, say: Callable[[str], None]) -> None:
    lives = {each.uid: Resource(cluster.get(each.ref) or {}) for each in batch.replacements}
    # While an old object is untouched, no label has changed. Its plan may be stale, so it is made again afterwards.
    if any(live.uid == uid and not live.is_being_deleted for uid, live in lives.items()):
        for replacement in batch.replacements:
            replacement.course = Course.CANCELLED
    if not baseline.latest or baseline.latest.number == batch.revision:
        return
    # Helm has run since, without postrender, and what it did counts.
    in_release = Index(
        (each for stream in reversed(baseline.streams) for each in stream.everything()), baseline.namespace
    )
    latest = Index(baseline.latest.manifest.everything(), baseline.namespace)
    batch.patches = []
    for replacement in list(batch.replacements):
        live, ref = lives[replacement.uid], replacement.ref
        switches = [each for each in batch.services if replacement.uid in each.workloads]
        replacement.managers = [] if live.uid else replacement.managers
        if live.uid not in ("", replacement.uid) and _follow_helm(replacement, live):
            for switch in switches:
                switch.new, switch.managers = _selector_in(latest, switch) or switch.new, []
        elif not live.uid and not in_release.find(ref.kind, ref.name, ref.namespace):
            say(f"{replacement.label} is no longer in the release, so it stays deleted. Delete any pods that it left.")
            batch.replacements.remove(replacement)
            for switch in switches:  # with no workload that goes forward, it is given its old selector
                switch.old, switch.managers = _selector_in(latest, switch) or switch.old, []


def _selector_in(release: Index, switch: ServiceSwitch) -> Object:
    service = release.find("Service", switch.ref.name, switch.ref.namespace)
    return get_map(service and service.data, "/spec/selector")


def _follow_helm(replacement: Replacement, live: Resource) -> bool:
    """The pods go to the object that is there now. Returns whether that needs other labels than were planned."""
    selector, labels = get_map(live.data, "/spec/selector"), get_map(live.data, POD_LABELS)
    if not replacement.owned_kinds or selector == get_map(replacement.target, "/spec/selector"):
        return False
    keys = {*replacement.labels, *(term.key for term in terms(selector))}
    replacement.new, replacement.labels = creatable(live.data, []).data, {key: labels.get(key) for key in keys}
    replacement.course, replacement.pod_revisions = Course.FORWARD, []
    return True
