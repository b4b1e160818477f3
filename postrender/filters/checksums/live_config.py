"""Checksums of the config that the chart does not render, read from the cluster for --live-config."""

from collections.abc import Iterable, Iterator

from postrender.config.load import Workload
from postrender.context import Context
from postrender.digests import NO_KEY, content_digest, key_id
from postrender.errors import MissingProgram
from postrender.filters.checksums.dependencies import OPT, Dependency, opted, unrendered_config
from postrender.filters.checksums.history import History, Recorded
from postrender.filters.checksums.live_sources import digest_by_uid, is_checksum_of, needs_other_key, read_live
from postrender.filters.checksums.records import LIVE_CONFIG, adopted_digests, live_digests
from postrender.filters.checksums.stamps import Stamp, Stamps
from postrender.filters.checksums.unrendered import is_deleted_by_upgrade
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import ObjectRef, Resource

_NO_CLUSTER = "no cluster is contacted here (that takes a Helm install or upgrade, or --release)"


class LiveConfig:
    def __init__(self, dependencies: Iterable[Dependency], context: Context, history: History) -> None:
        self._context = context
        self._history = history
        self._key = context.settings.hmac_key
        self._why_unread = "you may not read it" if context.cluster else _NO_CLUSTER
        # An upgrade hook runs after postrender, so the cluster still has its old content.
        refs = [each.ref for each in unrendered_config(dependencies) if not history.is_written_by_upgrade_hook(each)]
        self._live: dict[ObjectRef, Resource | None] = {}
        try:
            self._live = read_live(context.cluster, refs) if context.cluster else {}
        except MissingProgram:
            if context.settings.live_config:
                raise
            self._why_unread = "kubectl is not on the PATH"

    def add_stamps(self, pod: Workload, dependencies: list[Dependency], stamps: Stamps) -> Iterator[Finding]:
        """What cannot be read keeps its deployed checksum, so that no pod restarts for it."""
        for dependency in unrendered_config(dependencies):
            live = self._live.get(dependency.ref)
            if live and opted(live.annotations.get(OPT)) is False:
                continue
            if is_deleted_by_upgrade(dependency, live, self._history):
                live = None
            recorded = list(self._history.recorded(pod, dependency))
            if live or (dependency.ref in self._live and dependency.is_optional):
                stamps[dependency] = self._stamp(dependency, live, recorded)
                if not live:
                    message = f"the optional {dependency.label} is missing, and counts as empty"
                    yield Finding(FindingType.NOTE, pod.resource, message)
                if recorded and not self._key and needs_other_key(recorded[0], dependency, self._key):
                    message = f"without POSTRENDER_HMAC_KEY, {dependency.label} is taken as unchanged until now"
                    yield Finding(FindingType.WARNING, pod.resource, message)
                continue
            if recorded:
                live_digest = live_digests(recorded[0].workload).get(dependency.key)
                stamps[dependency] = Stamp(recorded[0].digest, live_digest=live_digest)
            if not self._history.is_written_by_upgrade_hook(dependency):
                yield Finding(FindingType.WARNING, pod.resource, self._cannot_hash(dependency, bool(recorded)))

    def key_id_for(self, pod: Workload) -> str:
        """The value of postrender/live-config. A missing key leaves it as it is, like the checksums."""
        old = None if self._key else self._history.workload(pod)
        return str(old.resource.annotations.get(LIVE_CONFIG, NO_KEY)) if old else key_id(self._key)

    def _stamp(self, dependency: Dependency, live: Resource | None, recorded: list[Recorded]) -> Stamp:
        files = dependency.files_in(live)
        plain = content_digest(files)
        if not dependency.is_confidential:
            return Stamp(plain)
        by_uid = digest_by_uid(dependency, live)
        same = next((each for each in recorded if self._stands_for(each, dependency, live)), None)
        if self._key:
            value = content_digest(files, self._key)
            # The live digest is for an upgrade that lacks the key. It alone is no reason to change a workload.
            is_as_deployed = same and same.digest == value and dependency.key not in live_digests(same.workload)
            return Stamp(value, same.digest if same else None, None if is_as_deployed else by_uid)
        if same and same.digest == plain and dependency.key in adopted_digests(same.workload):
            return Stamp(by_uid, replaces=plain)
        value = same.digest if same else by_uid
        had_key = any(each.workload.annotations.get(LIVE_CONFIG, NO_KEY) != NO_KEY for each in recorded)
        return Stamp(value, live_digest=by_uid if had_key or value not in (plain, by_uid) else None)

    def _stands_for(self, recorded: Recorded, dependency: Dependency, live: Resource | None) -> bool:
        if is_checksum_of(recorded, dependency, live, self._key):
            return True
        if self._context.settings.adopt and not (recorded.source or LIVE_CONFIG in recorded.workload.annotations):
            return True  # the checksum is from when the chart rendered it
        return not self._key and needs_other_key(recorded, dependency, self._key)

    def _cannot_hash(self, dependency: Dependency, has_checksum: bool) -> str:
        why = self._why_unread
        if dependency.ref in self._live:
            why = "it is missing, and no new pod can start until it exists"
        result = "it keeps its deployed checksum" if has_checksum else "a later upgrade gives it a checksum"
        return f"--live-config cannot hash {dependency.label}: {why}; {result}"
