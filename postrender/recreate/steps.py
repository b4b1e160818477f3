"""Carries out a batch. Each step looks at the cluster first, so after an interruption all of them simply run again."""

from collections.abc import Callable
from dataclasses import replace

from postrender.errors import Error
from postrender.kube.cluster import Cluster
from postrender.kube.errors import REFUSALS, ApiError, Reason, described
from postrender.manifest.pointer import get
from postrender.manifest.resource import Resource
from postrender.recreate.batch import Batch, Course, Replacement
from postrender.recreate.handover import Handover
from postrender.recreate.journal import Journal
from postrender.recreate.labels import POD_LABELS, relabelled
from postrender.recreate.removal import Removal
from postrender.recreate.switches import SelectorSwitcher, ServiceSwitcher
from postrender.recreate.writer import Writer

# Sending the request again would get the same answer.
_FINAL_ANSWERS = REFUSALS | {Reason.NOT_PERMITTED, Reason.NOT_FOUND}


class Steps:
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
        if refused := [each.label for each in batch.replacements if each.course is Course.REFUSED]:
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
                replacement.course = Course.REFUSED
            self._save()
            self._run()
            return error
        return None

    def _can_go_back(self) -> bool:
        """A new object that has the old one's pod labels has taken its place already, so it is not deleted again."""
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
        successor = self._successor(replacement) if replacement.course is Course.REFUSED else None
        if successor and self._is_relabelled(replacement):
            self._removal(replace(replacement, uid=successor.uid, course=Course.FORWARD, replica_sets=[])).remove()
        removal = self._removal(replacement)
        removal.remove()
        if replacement.labels and replacement.goes_forward:
            removal.record_orphans({ref for each in self._batch.replacements for ref in each.old_labels})
            self._save()

    def _removal(self, replacement: Replacement) -> Removal:
        return Removal(replacement, self._cluster, self._writer, self._save, self._timeout, self._say)

    def _successor(self, replacement: Replacement) -> Resource | None:
        """The object that has taken the old one's name."""
        live = Resource(self._cluster.get(replacement.ref) or {})
        return None if live.uid in ("", replacement.uid) else live

    def _is_relabelled(self, replacement: Replacement) -> bool:
        """Whether the live workload has another selector or other pod labels than the old one."""
        live = self._cluster.get(replacement.ref)
        differs = any(get(live, pointer) != get(replacement.old, pointer) for pointer in ("/spec/selector", POD_LABELS))
        return bool(replacement.labels) and differs

    def _relabel(self) -> None:
        """Runs before the create, or the new controller would not adopt the pods, and would start its own."""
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
