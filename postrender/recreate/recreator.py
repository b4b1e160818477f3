"""Does the work ahead of Helm, under the lock."""

import os
from collections.abc import Callable

from postrender.errors import Error
from postrender.helm.caller import find_caller
from postrender.helm.live_release import LiveRelease
from postrender.kube.dependents import Dependents
from postrender.manifest.index import Index
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get_text
from postrender.manifest.resource import Resource
from postrender.recreate.batch import Batch
from postrender.recreate.journal import Journal
from postrender.recreate.local_files import LocalFiles
from postrender.recreate.plan import Work
from postrender.recreate.pod_replacer import PodReplacer
from postrender.recreate.prepare import Prepared, Preparer
from postrender.recreate.resume import reconcile_journal
from postrender.recreate.steps import Steps
from postrender.recreate.unfinished import read_journal
from postrender.upgrade.model import Review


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
            for decision in work.patches:
                self._run(self._preparer().patch(decision.resource, decision.patch), timeout)
            self._replace_stale_pods(work, timeout)

    def _require_helm(self) -> None:
        """Raises if the calling Helm has gone. Helm sends its post-renderer no signal."""
        caller = self._release.caller
        if caller and not ((current := find_caller()) and current.pid == caller.pid):
            raise Error("Helm has gone, so nothing more is changed")

    def _resume(self, batch: Batch, timeout: float) -> None:
        self._say(f"Finishing what an earlier run left of {batch.subject}.")
        reconcile_journal(batch, self._context.baseline, self._cluster, self._say)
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
        for batch, _ in self._preparer().batches([one.decision for one in group]):
            for replacement in batch.replacements:
                if replacement.uid not in checked:
                    raise Error(f"{replacement.label} has just been replaced by someone else; run the command again")
                self._say(f"{replacement.label}: saved as {self._files.save(replacement)}")
            self._run(batch, timeout)

    def _run(self, batch: Batch, timeout: float) -> None:
        # A batch that has begun is finished even if Helm goes, since stopping halfway would leave objects deleted.
        self._require_helm()
        warnings: list[str] = []  # said afterwards, as writing to a Helm that has gone may fail
        Steps(batch, self._cluster, self._journal, timeout, warnings.append).carry_out()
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
