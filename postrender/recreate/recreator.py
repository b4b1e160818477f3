"""Does the work ahead of Helm, under the lock."""

import os
from collections.abc import Callable

from postrender.errors import Error
from postrender.helm.live_release import LiveRelease
from postrender.manifest.index import Index
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get_text
from postrender.manifest.resource import Resource
from postrender.pipeline import Result
from postrender.recreate.batch import Batch
from postrender.recreate.journal import Journal
from postrender.recreate.local_files import LocalFiles
from postrender.recreate.plan import Work
from postrender.recreate.prepare import Prepared, Preparer
from postrender.recreate.resume import reconcile_journal
from postrender.recreate.stale_pods import PodReplacer
from postrender.recreate.steps import Steps
from postrender.recreate.unfinished import read_journal
from postrender.recreate.writer import Writer


class Recreator:
    def __init__(
        self, result: Result, release: LiveRelease, server: Callable[[], str], say: Callable[[str], None]
    ) -> None:
        self._stream, self._context = result.stream, result.context
        self._release, self._cluster, self._owner = release, release.cluster, release.owner
        self._say = say
        self._journal = Journal(release.cluster, release.owner)
        self._files = LocalFiles(release.owner, server)

    def has_unfinished_work(self) -> bool:
        return bool(read_journal(self._cluster, self._owner) or self._files.journals())

    def finish(self) -> None:
        with self._journal.locked(self._say):
            if batch := self._journal.batch():
                self._resume(batch)
            for path, batch in self._files.journals().items():
                self._journal.record(batch)
                os.remove(path)
                self._resume(batch)

    def carry_out(self, work: Work, pod_timeout: float) -> None:
        with self._journal.locked(self._say):
            if self._journal.batch():
                raise Error("another run has just stopped halfway; run the command again to finish its work")
            for group in work.groups:
                self._recreate(group)
            for decision in work.patches:
                self._run(self._preparer().patch(decision.resource, decision.patch))
            self._replace_stale_pods(work, pod_timeout)

    def _resume(self, batch: Batch) -> None:
        self._say(f"Finishing what an earlier run left of {batch.subject}.")
        reconcile_journal(batch, self._context.baseline, self._cluster, self._say)
        missing = [each for each in batch.replacements if not self._cluster.get(each.ref)]
        self._run(batch)
        rendered = Index(config_sources(self._stream), self._owner.namespace)
        for restored in (Resource(each.target) for each in missing):
            new = rendered.find(restored.kind, restored.name, restored.namespace)
            if new and new.content() != restored.content():
                raise Error(
                    f"{restored.label} is back, but it was missing when the chart was rendered, so a `lookup` may "
                    "have generated new values; run the same command again"
                )

    def _recreate(self, group: list[Prepared]) -> None:
        """Prepared afresh, since a workload may have been scaled meanwhile."""
        checked = {one.live.uid for one in group}
        for batch, _ in self._preparer().batches([one.decision for one in group]):
            for replacement in batch.replacements:
                if replacement.uid not in checked:
                    raise Error(f"{replacement.label} has just been replaced by someone else; run the command again")
                self._say(f"{replacement.label}: saved as {self._files.save(replacement)}")
            self._run(batch)

    def _run(self, batch: Batch) -> None:
        Steps(batch, self._cluster, self._journal).carry_out()
        for replacement in batch.replacements:
            self._say(f"{replacement.label}: {'recreated' if replacement.goes_forward else 'back as it was'}")
        for patch in batch.patches:
            self._say(f"{patch.ref}: patched")

    def _replace_stale_pods(self, work: Work, timeout: float) -> None:
        writer = Writer(self._cluster.discovery, self._journal.require_lock)
        services = Index((each for each in self._stream.select({"Service"}) if not each.hooks), self._owner.namespace)
        for new in work.with_stale_pods:
            service = services.find("Service", get_text(new.data, "/spec/serviceName"), new.namespace)
            PodReplacer(self._cluster, writer, self._say, timeout).replace(new, service, self._release)

    def _preparer(self) -> Preparer:
        return Preparer(self._stream, self._context, self._release)
