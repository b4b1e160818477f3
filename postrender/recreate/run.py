"""Does the work ahead of Helm, under the journal's lock, and finishes the work of an interrupted run.

Each step looks at the cluster first, so after an interruption all the steps of a batch simply run again.
"""

import os
from collections.abc import Callable
from dataclasses import replace

from postrender.errors import Error
from postrender.helm.caller import find_caller
from postrender.helm.rehearsal import LiveRelease
from postrender.helm.revisions import Baseline
from postrender.kube.cluster import Cluster
from postrender.kube.errors import REFUSALS, ApiError, Reason, described
from postrender.manifest.pods import config_sources, terms
from postrender.manifest.pointer import Object, get, get_map, get_text
from postrender.manifest.resource import Index, Resource
from postrender.recreate.batch import Batch, Direction, Replacement, ServiceSwitch
from postrender.recreate.journal import Journal, LocalFiles
from postrender.recreate.new_object import creatable
from postrender.recreate.plan import Work
from postrender.recreate.prepare import Dependents, Prepared, Preparer
from postrender.recreate.relabel import POD_LABELS, SelectorSwitcher, ServiceSwitcher, relabelled
from postrender.recreate.replace import Handover, Removal
from postrender.recreate.statefulset_pods import PodReplacer
from postrender.recreate.unfinished import read_journal
from postrender.recreate.writer import Writer
from postrender.upgrade.model import Review

# Sending the request again would get the same answer.
_FINAL_ANSWERS = REFUSALS | {Reason.NOT_PERMITTED, Reason.NOT_FOUND}


class Recreator:
    def __init__(
        self, result: Review, release: LiveRelease, server: Callable[[], str], say: Callable[[str], None]
    ) -> None:
        self._stream = result.stream
        self._context = result.context
        self._release = release
        self._cluster = release.cluster
        self._owner = release.owner
        self._say = say
        self._journal = Journal(release)
        self._files = LocalFiles(release.owner, server)
        self._dependents = Dependents(release.cluster)

    def has_unfinished_work(self) -> bool:
        return bool(read_journal(self._cluster, self._owner) or self._files.journals())

    def finish(self, timeout: float) -> None:
        """Finishes what an earlier run has left. `timeout` is how long a deletion may take."""
        self._require_helm()
        with self._journal.locked(self._say):
            if batch := self._journal.batch():
                self._resume(batch, timeout)
            for path, batch in self._files.journals().items():
                self._journal.record(batch)
                os.remove(path)
                self._resume(batch, timeout)

    def carry_out(self, work: Work, timeout: float) -> None:
        """`timeout` is how long a deletion may take, and how long each replaced pod may take to get ready."""
        self._require_helm()
        with self._journal.locked(self._say):
            if self._journal.batch():
                raise Error("another run has just stopped halfway; run the command again to finish its work")
            for group in work.groups:
                self._recreate(group, timeout)
            for each in work.patches:
                self._run(self._preparer().patch(each.resource, each.patch), timeout)
            self._replace_stale_pods(work, timeout)

    def _require_helm(self) -> None:
        """Raises if the calling Helm has gone. Helm sends its post-renderer no signal."""
        caller = self._release.caller
        if caller and not ((current := find_caller()) and current.pid == caller.pid):
            raise Error("Helm has gone, so nothing more is changed")

    def _resume(self, batch: Batch, timeout: float) -> None:
        self._say(f"Finishing what an earlier run left of {batch.subject}.")
        _catch_up(batch, self._context.baseline, self._cluster, self._say)
        missing = [each for each in batch.replacements if not self._cluster.get(each.ref)]
        self._run(batch, timeout)
        rendered = Index(config_sources(self._stream), self._owner.namespace)
        for restored in (Resource(each.target) for each in missing):
            new = rendered.find(restored.kind, restored.name, restored.namespace)
            if new and new.content() != restored.content():
                raise Error(
                    f"{restored.label} is back, but it was missing when the chart was rendered, so a `lookup` may "
                    "have generated new values; run the same command again"
                )

    def _recreate(self, group: list[Prepared], timeout: float) -> None:
        """Reads the objects again first, since a workload may have been scaled meanwhile."""
        checked = {one.live.uid for one in group}
        preparer = self._preparer()
        for batch, _ in preparer.batches([preparer.prepare(one.recreate) for one in group]):
            for replacement in batch.replacements:
                if replacement.uid not in checked:
                    raise Error(f"{replacement.label} has just been replaced by someone else; run the command again")
                self._say(f"{replacement.label}: saved as {self._files.save(replacement)}")
            self._run(batch, timeout)

    def _run(self, batch: Batch, timeout: float) -> None:
        # A batch that has begun is finished even if Helm goes, since stopping halfway would leave objects deleted.
        self._require_helm()
        warnings: list[str] = []  # said afterwards, as writing to a Helm that has gone may fail
        _Steps(batch, self._cluster, self._journal, timeout, warnings.append).carry_out()
        for warning in warnings:
            self._say(warning)
        for replacement in batch.replacements:
            self._say(f"{replacement.label}: {'recreated' if replacement.goes_forward else 'back as it was'}")
        for patch in batch.patches:
            self._say(f"{patch.ref}: patched")

    def _replace_stale_pods(self, work: Work, timeout: float) -> None:
        def may_go_on() -> None:
            self._require_helm()
            self._journal.require_lock()

        services = Index((each for each in self._stream.select({"Service"}) if not each.hooks), self._owner.namespace)
        for new in work.with_stale_pods:
            service = services.find("Service", get_text(new.data, "/spec/serviceName"), new.namespace)
            PodReplacer(new, self._release, may_go_on, self._say, timeout).replace(service)

    def _preparer(self) -> Preparer:
        return Preparer(self._stream, self._context, self._release, self._dependents)


class _Steps:
    """Carries out one batch. If the server refuses a step, it puts the old objects back."""

    def __init__(
        self, batch: Batch, cluster: Cluster, journal: Journal, timeout: float, say: Callable[[str], None]
    ) -> None:
        """`timeout` is how long a deletion may take."""
        self._batch = batch
        self._cluster = cluster
        self._journal = journal
        self._timeout = timeout
        self._say = say
        self._writer = Writer(cluster.discovery, journal.require_lock)

    def carry_out(self) -> None:
        batch = self._batch
        self._save()
        try:
            refusal = self._run_or_go_back()
        except (Error, KeyboardInterrupt) as error:
            cause = described(error) if isinstance(error, ApiError) else str(error) or "interrupted"
            if isinstance(error, ApiError) and not batch.replacements:  # a patch that is refused changes nothing
                self._journal.record(None)
                raise Error(cause) from None
            raise Error(f"{batch.subject}: {cause}. Run the same command again, from any machine, to finish") from None
        self._journal.record(None)
        if refused := [each.label for each in batch.replacements if each.direction is Direction.REFUSED]:
            cause = f" ({described(refusal)})" if refusal else ""
            raise Error(f"{', '.join(refused)}: a step of the recreate was refused{cause}, so the old one is back")

    def _run_or_go_back(self) -> ApiError | None:
        """Returns the refusal, if there was one and the old objects are back."""
        try:
            self._run()
        except ApiError as error:
            if error.reason not in _FINAL_ANSWERS or not self._can_go_back():
                raise
            for replacement in self._batch.replacements:
                replacement.direction = Direction.REFUSED
            self._save()
            self._run()
            return error
        return None

    def _can_go_back(self) -> bool:
        """False once a new object with the old pod labels exists, since it has already taken the old one's place."""
        forward = [each for each in self._batch.replacements if each.goes_forward]
        return bool(forward) and all(self._successor(each) is None or self._is_relabelled(each) for each in forward)

    def _run(self) -> None:
        for replacement in self._batch.replacements:
            self._remove(replacement)
        self._relabel()
        for replacement in self._batch.replacements:
            Handover(replacement, self._cluster, self._writer).carry_out()
        for ref, patch, managers in self._batch.patches:
            self._writer.patch_if_there(ref, patch)
            self._writer.restore_managers(ref, managers)

    def _save(self) -> None:
        self._journal.record(self._batch)

    def _remove(self, replacement: Replacement) -> None:
        successor = self._successor(replacement) if replacement.direction is Direction.REFUSED else None
        if successor and self._is_relabelled(replacement):
            self._removal(
                replace(replacement, uid=successor.uid, direction=Direction.FORWARD, replica_sets=[])
            ).remove()
        removal = self._removal(replacement)
        removal.remove()
        if replacement.labels and replacement.goes_forward:
            removal.record_orphans({ref for each in self._batch.replacements for ref in each.old_labels})
            self._save()

    def _removal(self, replacement: Replacement) -> Removal:
        return Removal(replacement, self._cluster, self._writer, self._save, self._timeout, self._say)

    def _successor(self, replacement: Replacement) -> Resource | None:
        """Returns the object that has taken the old one's name."""
        live = Resource(self._cluster.get(replacement.ref) or {})
        return None if live.uid in ("", replacement.uid) else live

    def _is_relabelled(self, replacement: Replacement) -> bool:
        """Whether the live workload has another selector or other pod labels than the old one."""
        live = self._cluster.get(replacement.ref)
        differs = any(get(live, pointer) != get(replacement.old, pointer) for pointer in ("/spec/selector", POD_LABELS))
        return bool(replacement.labels) and differs

    def _relabel(self) -> None:
        """Gives the pods their new labels. This comes before the create, or the new controller would start its own."""
        batch, cluster, writer = self._batch, self._cluster, self._writer
        forward = {each.uid for each in batch.replacements if each.goes_forward}
        switchers: list[ServiceSwitcher | SelectorSwitcher] = [
            *(
                SelectorSwitcher(each, not forward.isdisjoint(each.workloads), cluster, writer)
                for each in batch.selectors
            ),
            *(
                ServiceSwitcher(each, not forward.isdisjoint(each.workloads), cluster, writer)
                for each in batch.services
            ),
        ]
        for switcher in switchers:
            switcher.begin()
        for replacement in batch.replacements:
            self._relabel_orphans(replacement)
        for switcher in switchers:
            switcher.end()

    def _relabel_orphans(self, replacement: Replacement) -> None:
        for ref, old_labels in replacement.old_labels.items():
            if not replacement.goes_forward:
                labels = Resource(self._cluster.get(ref) or {}).labels
                if relabelled(labels, old_labels) == labels:  # a policy refuses even a patch that changes nothing
                    continue
            changes = replacement.labels if replacement.goes_forward else old_labels
            try:
                self._writer.patch_if_there(ref, {"metadata": {"labels": changes}})
            except ApiError as error:
                # A namespace's admin may not write these. The workload then starts a new history.
                if (ref.kind, error.reason) != ("ControllerRevision", Reason.NOT_PERMITTED):
                    raise


def _catch_up(batch: Batch, baseline: Baseline, cluster: Cluster, say: Callable[[str], None]) -> None:
    """Updates an interrupted batch for what has happened in the cluster since."""
    lives = {each.uid: Resource(cluster.get(each.ref) or {}) for each in batch.replacements}
    # While an old object is untouched, no label has changed. Its plan may be stale, so it is made again afterwards.
    if any(live.uid == uid and not live.is_being_deleted for uid, live in lives.items()):
        for replacement in batch.replacements:
            replacement.direction = Direction.CANCELLED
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
    """Hands the pods to the object that Helm has created. Returns whether that needs other labels than were planned."""
    selector = get_map(live.data, "/spec/selector")
    labels = get_map(live.data, POD_LABELS)
    if not replacement.owned_kinds or selector == get_map(replacement.target, "/spec/selector"):
        return False
    keys = {*replacement.labels, *(term.key for term in terms(selector))}
    replacement.new = creatable(live.data, []).data
    replacement.labels = {key: labels.get(key) for key in keys}
    replacement.direction = Direction.FORWARD
    replacement.pod_revisions = []
    return True
