"""Updates an interrupted batch for what has happened in the cluster since."""

from collections.abc import Callable

from postrender.helm.revisions import Baseline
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
    for selector in batch.selectors:
        selector.managers = []
    for replacement in list(batch.replacements):
        live = lives[replacement.uid]
        ref = replacement.ref
        switches = [each for each in batch.services if replacement.uid in each.workloads]
        replacement.managers = [] if live.uid else replacement.managers
        if live.uid not in ("", replacement.uid) and _follow_helm(replacement, live):
            for switch in switches:
                switch.new = _selector_in(latest, switch) or switch.new
                switch.managers = []
            for selector in (each for each in batch.selectors if replacement.uid in each.workloads):
                stored = latest.find(selector.ref.kind, selector.ref.name, selector.ref.namespace)
                selector.new = get_map(stored and stored.data, selector.pointer) or selector.new
        elif not live.uid and not in_release.find(ref.kind, ref.name, ref.namespace):
            say(f"{replacement.label} is no longer in the release, so it stays deleted. Delete any pods that it left.")
            batch.replacements.remove(replacement)
            for switch in switches:  # with no workload that goes forward, it is given its old selector
                switch.old = _selector_in(latest, switch) or switch.old
                switch.managers = []


def _selector_in(release: Index, switch: ServiceSwitch) -> Object:
    service = release.find("Service", switch.ref.name, switch.ref.namespace)
    return get_map(service and service.data, "/spec/selector")


def _follow_helm(replacement: Replacement, live: Resource) -> bool:
    """The pods go to the object that is there now. Returns whether that needs other labels than were planned."""
    selector = get_map(live.data, "/spec/selector")
    labels = get_map(live.data, POD_LABELS)
    if not replacement.owned_kinds or selector == get_map(replacement.target, "/spec/selector"):
        return False
    keys = {*replacement.labels, *(term.key for term in terms(selector))}
    replacement.new = creatable(live.data, []).data
    replacement.labels = {key: labels.get(key) for key in keys}
    replacement.course = Course.FORWARD
    replacement.pod_revisions = []
    return True
