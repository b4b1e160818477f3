"""--live-config: chooses the checksums of the config that the chart does not render, by reading it in the cluster."""

from collections.abc import Iterable

from postrender.config.load import Workload
from postrender.context import Context
from postrender.digests import NO_KEY, content_digest, key_id
from postrender.errors import MissingProgram
from postrender.filters.checksums.choose import Checksum, Why
from postrender.filters.checksums.sources import OPT, Dependency, opted
from postrender.filters.checksums.stored import (
    History,
    Recorded,
    digest_by_uid,
    is_checksum_of,
    needs_other_key,
    read_live,
)
from postrender.filters.records import LIVE_CONFIG, live_digests
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import ObjectRef, Resource

_NO_CLUSTER = "no cluster is contacted here (that takes a Helm install or upgrade, or --release)"


class LiveConfig:
    def __init__(self, outside: Iterable[Dependency], context: Context, history: History) -> None:
        self.findings: list[Finding] = []
        self._context = context
        self._history = history
        self._key = context.options.hmac_key
        self._why_unread = "you may not read it" if context.cluster else _NO_CLUSTER
        # An upgrade hook runs after postrender, so the cluster still has its old content.
        refs = [each.ref for each in outside if not history.is_written_by_upgrade_hook(each)]
        self._live: dict[ObjectRef, Resource | None] = {}
        try:
            self._live = read_live(context.cluster, refs) if context.cluster else {}
        except MissingProgram:
            if context.options.live_config:
                raise
            self._why_unread = "kubectl is not on the PATH"

    def choose(self, pod: Workload, dependency: Dependency) -> Checksum | None:
        live = self._live.get(dependency.ref)
        if live and opted(live.annotations.get(OPT)) is False:
            return None
        is_deleted = self._history.is_deleted_by_upgrade(dependency)
        live = None if is_deleted else live
        if not (live or (dependency.ref in self._live and dependency.is_optional)):
            return self._of_unread(pod, dependency)
        if not live:
            self._say(FindingType.NOTE, pod, f"the optional {dependency.label} is missing, and counts as empty")
        records = self._history.records(pod, dependency)
        if records and not self._key and needs_other_key(records[0], dependency, self._key):
            message = f"without POSTRENDER_HMAC_KEY, {dependency.label} is taken as unchanged until now"
            self._say(FindingType.WARNING, pod, message)
        checksum = self._of_content(dependency, live, records)
        why = self._why(pod, checksum, live)
        return checksum._replace(why=Why.CHANGED_IN_CLUSTER if is_deleted and why else why)

    def key_id_for(self, pod: Workload) -> str:
        """Returns the value of postrender/live-config. A missing key leaves it as it is, like the checksums."""
        running = None if self._key else self._history.running(pod)
        return str(running.pod.resource.annotations.get(LIVE_CONFIG, NO_KEY)) if running else key_id(self._key)

    def _of_content(self, dependency: Dependency, live: Resource | None, records: list[Recorded]) -> Checksum:
        files = dependency.files_in(live)
        plain = content_digest(files)
        if not dependency.is_confidential:
            return Checksum(dependency, plain)
        by_uid = digest_by_uid(dependency, live)
        same = next((each for each in records if self._stands_for(each, dependency, live)), None)
        if self._key:
            value = content_digest(files, self._key)
            # The live digest is for an upgrade that lacks the key. It alone is no reason to change a workload.
            is_as_stored = same and same.digest == value and dependency.key not in live_digests(same.workload)
            return Checksum(dependency, value, live_digest=None if is_as_stored else by_uid)
        value = same.digest if same and same.digest != plain else by_uid
        had_key = any(each.workload.annotations.get(LIVE_CONFIG, NO_KEY) != NO_KEY for each in records)
        live_digest = by_uid if had_key or value != by_uid else None
        return Checksum(dependency, value, plain_digest=plain, live_digest=live_digest)

    def _why(self, pod: Workload, checksum: Checksum, live: Resource | None) -> Why | None:
        dependency = checksum.dependency
        if not (running := self._history.running(pod)):
            return None
        if not (record := self._history.record_in(running, dependency)):
            return Why.FIRST
        if record.digest in (checksum.value, checksum.plain_digest):
            return None
        is_same = self._stands_for(record, dependency, live)
        if is_same and dependency.key not in running.checksums:  # the workload is adopted
            return None
        had_other_key = record.workload.annotations.get(LIVE_CONFIG) not in (None, key_id(self._key))
        has_new_key = self._key and dependency.is_confidential and (is_same or had_other_key)
        return Why.NEW_HMAC_KEY if has_new_key else Why.CHANGED_IN_CLUSTER

    def _stands_for(self, record: Recorded, dependency: Dependency, live: Resource | None) -> bool:
        if is_checksum_of(record, dependency, live, self._key):
            return True
        if self._context.options.adopt and not (record.source or LIVE_CONFIG in record.workload.annotations):
            return True  # the checksum is from when the chart rendered it
        return not self._key and needs_other_key(record, dependency, self._key)

    def _of_unread(self, pod: Workload, dependency: Dependency) -> Checksum | None:
        """Keeps the stored checksum of a source that cannot be read, so that no pod restarts for it."""
        record = self._history.record_in(self._history.running(pod), dependency)
        if not self._history.is_written_by_upgrade_hook(dependency):
            is_missing = dependency.ref in self._live
            why = "it is missing, and no new pod can start until it exists" if is_missing else self._why_unread
            result = "it keeps its deployed checksum" if record else "a later upgrade gives it a checksum"
            self._say(FindingType.WARNING, pod, f"--live-config cannot hash {dependency.label}: {why}; {result}")
        if not record:
            return None
        return Checksum(dependency, record.digest, live_digest=live_digests(record.workload).get(dependency.key))

    def _say(self, kind: FindingType, pod: Workload, message: str) -> None:
        self.findings.append(Finding(kind, pod.resource, message))
