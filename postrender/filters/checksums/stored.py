"""Finds the stored and live versions of workloads and their sources, and compares them with the chart's."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from postrender.config.load import Workload
from postrender.context import Context
from postrender.digests import NO_KEY, content_digest, key_id
from postrender.errors import Error
from postrender.filters.checksums.sources import UPGRADE_HOOKS, Dependency, Sources, config_files, content_fields
from postrender.filters.dropped_keys import helm_replaces_objects
from postrender.filters.records import (
    LIVE_CONFIG,
    annotated_with,
    checksums_of,
    live_digests,
    recorded_digests,
    without_checksums,
)
from postrender.helm.ownership import is_kept
from postrender.helm.respelling import is_respelling, may_be_stored_as
from postrender.manifest.differences import differences
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import HELM_FILENAME, ORIGINAL_NAME, Index, ObjectRef, Resource
from postrender.manifest.stream import Stream

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster

# Given a resource, a stored text and the resource's own text, says whether the two texts count as the same.
SameText = Callable[[Resource, str, str], bool]


class StoredWorkload(NamedTuple):
    """A workload as one revision has stored it."""

    pod: Workload
    manifest: Stream

    @property
    def checksums(self) -> Object:
        return checksums_of(self.pod.template)


class Recorded(NamedTuple):
    """A checksum that a stored revision gave a workload."""

    digest: str
    workload: Resource
    source: Resource | None  # None if that revision did not render it


class History:
    """The deployed revision and the failed ones after it, as far as they concern checksums."""

    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream = stream
        self._context = context
        self._latest = context.baseline.latest
        self._index = cache(self._make_index)
        self._live_checksums = cache(self._read_live_checksums)
        self._is_helm_3 = bool(self._latest and not self._latest.read_by_helm_4)
        # `helm template` prints hooks, but a plan is about the upgrade, in which Helm 3 sends none.
        with_hooks = not (self._is_helm_3 and context.options.is_plan)
        self.sources = Sources(
            stream, context.namespace, context.config.reloaders, with_hooks, context.options.no_checksum
        )

    def versions(self, pod: Workload) -> list[StoredWorkload]:
        """Returns the deployed version, and then those of the failed revisions, newest first."""
        found = ((self.workload_in(manifest, pod), manifest) for manifest in self._context.baseline.streams)
        return [StoredWorkload(version, manifest) for version, manifest in found if version]

    def running(self, pod: Workload) -> StoredWorkload | None:
        """Returns the version that the live workload most likely has, or None for a new workload."""
        return next(iter(self._with_live_checksums(pod)), None)

    def may_keep_template(self, pod: Workload) -> bool:
        """Whether the pod template may be the live one, apart from its checksums."""
        return any(self._has_same_template(each.pod, pod) for each in self._with_live_checksums(pod))

    def workload_in(self, manifest: Stream, pod: Workload) -> Workload | None:
        version = self._find_in(manifest, pod.resource)
        return Workload(version, pod.rule) if version else None

    def source_in(self, manifest: Stream, dependency: Dependency) -> Resource | None:
        """Returns the source's version in a stored manifest, or among the pre-upgrade hooks of the same revision."""
        metadata = {"name": dependency.name, "namespace": dependency.namespace}
        wanted = dependency.source or Resource({"kind": dependency.kind, "metadata": metadata})
        if version := self._find_in(manifest, wanted):
            return version
        hook = self._find_by_name(self._hooks_of(manifest), wanted)
        return hook if hook and "pre-upgrade" in hook.hooks else None

    def record_in(self, stored: StoredWorkload | None, dependency: Dependency) -> Recorded | None:
        if not (stored and (digest := recorded_digests(stored.pod).get(dependency.key))):
            return None
        return Recorded(str(digest), stored.pod.resource, self.source_in(stored.manifest, dependency))

    def records(self, pod: Workload, dependency: Dependency) -> list[Recorded]:
        """Returns the source's checksum in each version of the workload, that of the running version first."""
        running = self.running(pod)
        versions = sorted(self.versions(pod), key=lambda each: not (running and each.manifest is running.manifest))
        return [record for each in versions if (record := self.record_in(each, dependency))]

    def hook(self, dependency: Dependency) -> Resource | None:
        """Returns the hook that makes a ConfigMap or Secret which is not among the sources."""
        return self._config_hooks.find(dependency.kind, dependency.name, dependency.namespace)

    def is_written_by_upgrade_hook(self, dependency: Dependency) -> bool:
        hook = self.hook(dependency)
        return bool(hook and hook.hooks & UPGRADE_HOOKS)

    def is_deleted_by_upgrade(self, dependency: Dependency) -> bool:
        """Whether an optional source leaves the chart now, and Helm deletes it.

        A Secret that pods still read stays in the manifest unless --allow-delete names it.
        """
        context = self._context
        is_allowed = any(each.covers(dependency.kind, dependency.name) for each in context.options.allow_delete)
        stays = dependency.kind == "Secret" and not is_allowed
        if stays or not (context.baseline.deployed and dependency.is_optional):
            return False
        old = self.source_in(context.baseline.deployed, dependency)
        return bool(old and not old.hooks and not is_kept(context.live_version(old) or old))

    def is_unchanged(self, dependency: Dependency, stored: Resource | None) -> bool:
        """Whether the source will have the content of the stored version after the upgrade."""
        return self._has_same_content(dependency, stored, may_be_stored_as)

    def is_at_most_respelled(self, dependency: Dependency, stored: Resource | None) -> bool:
        """Whether the content differs at most in the line breaks that Helm 4 changes under any post-renderer."""
        return self._has_same_content(dependency, stored, is_respelling)

    def _with_live_checksums(self, pod: Workload) -> list[StoredWorkload]:
        """Returns the versions whose checksums the live pod template has.

        A failed revision may have written or removed checksums, so the cluster is asked if the versions disagree.
        """
        versions = self.versions(pod)
        if all(each.checksums == versions[0].checksums for each in versions[1:]):
            return versions
        live = self._live_checksums(pod.resource, pod.pointer)
        return [each for each in versions if each.checksums == live] or versions[:1]

    def _read_live_checksums(self, resource: Resource, pointer: str) -> Object | None:
        cluster, deployed = self._context.cluster, self._context.revisions.versions(resource)[0]
        with suppress(Error):  # the deployed version counts then
            if cluster and (live := cluster.get(deployed.ref)):
                return checksums_of(get_map(live, pointer))
        return None

    def _has_same_template(self, old: Workload, new: Workload) -> bool:
        def is_same(was: Any, now: Any) -> bool:
            return (isinstance(was, str) and self._with_chart_names(was) == now) or (_is_empty(was) and _is_empty(now))

        changes = differences(without_checksums(old.template), without_checksums(new.template))
        return all(is_same(was, now) for _, was, now in changes)

    def _has_same_content(self, dependency: Dependency, stored: Resource | None, under_helm_4: SameText) -> bool:
        new = dependency.source
        if not (stored and new):
            return False
        is_helm_4 = HELM_FILENAME in new.annotations or bool(self._latest and self._latest.read_by_helm_4)

        def is_same_text(resource: Resource, was: str, now: str) -> bool:
            return is_helm_4 and under_helm_4(resource, was, now)

        def is_same_field(was: Any, now: Any) -> bool:
            if not (isinstance(was, str) and isinstance(now, str)):
                return False
            return self._with_chart_names(was) == now or is_same_text(new, self._with_chart_names(was), now)

        if not dependency.is_config:
            changes = differences(content_fields(stored), content_fields(new))
            return all(is_same_field(was, now) for _, was, now in changes)
        keys = dependency.keys
        # A key that leaves stringData stays in the live Secret, unless Helm sends the whole Secret anew.
        staying = get_map(stored.data, "/stringData").keys() - get_map(stored.data, "/data").keys()
        if staying and not (new.hooks or helm_replaces_objects(self._context)):
            staying -= new.content().keys()
            keys = frozenset(stored.content() | new.content() if keys is None else keys) - staying
        return has_same_files(stored, new, keys, is_same_text)

    def _with_chart_names(self, stored: str) -> str:
        """Puts the chart's names in place of those of earlier renames. References follow them after the checksums."""
        for name, chart_name in self._chart_names.items():
            stored = stored.replace(name, chart_name)
        return stored

    def _find_in(self, manifest: Stream, wanted: Resource) -> Resource | None:
        if manifest is self._context.baseline.deployed:  # this one has a faster index
            return self._context.revisions.deployed.find(wanted)
        return self._find_by_name(manifest, wanted)

    def _find_by_name(self, stream: Stream, wanted: Resource) -> Resource | None:
        return self._index(stream, wanted.group, wanted.kind).find(wanted.kind, wanted.chart_name, wanted.namespace)

    def _make_index(self, stream: Stream, group: str, kind: str) -> Index:
        return Index((each for each in stream.select({kind}) if each.group == group), self._context.namespace)

    def _hooks_of(self, manifest: Stream) -> Stream:
        """Returns the hooks of the manifest's revision. A file from --previous holds its hooks itself."""
        if self._latest and manifest is self._latest.manifest:
            return self._latest.hooks
        if not manifest.has_objects():
            return manifest
        return next((each.hooks for each in self._context.baseline.history() if each.manifest is manifest), manifest)

    @cached_property
    def _chart_names(self) -> dict[str, str]:
        renamed = (old for stream in self._context.baseline.streams for old in annotated_with(stream, ORIGINAL_NAME))
        return {old.name: old.chart_name for old in renamed if old.name}

    @cached_property
    def _config_hooks(self) -> Index:
        unsent = config_sources(self._latest.hooks) if self._latest and self._is_helm_3 else []
        return Index((each for each in unsent + config_sources(self._stream) if each.hooks), self._context.namespace)


def has_same_files(stored: Resource, new: Resource, keys: frozenset[str] | None, is_same_text: SameText) -> bool:
    """Whether two versions of a ConfigMap or Secret agree in these keys, or in all of them for None."""
    before = config_files(stored, keys)
    after = config_files(new, keys, as_pinned=True)
    if before.keys() != after.keys():
        return False
    texts = get_map(new.data, "/stringData" if new.kind == "Secret" else "/data")
    changed = (name for name in after if before[name] != after[name])
    return all(
        name in texts and is_same_text(new, before[name].decode(errors="replace"), after[name].decode())
        for name in changed
    )


def read_live(cluster: "Cluster", refs: Iterable[ObjectRef]) -> dict[ObjectRef, Resource | None]:
    """Returns the live objects. One that does not exist is None, and one that the user may not read is left out."""
    from postrender.kube.cluster import in_parallel
    from postrender.kube.errors import ApiError, Reason

    def read(ref: ObjectRef) -> dict[ObjectRef, Resource | None]:
        try:
            data = cluster.get(ref)
        except ApiError as error:
            if error.reason is Reason.NOT_PERMITTED:
                return {}
            raise
        return {ref: Resource(data | {"kind": ref.kind}) if data else None}

    return {ref: found for answer in in_parallel(read, set(refs)) for ref, found in answer.items()}


def is_checksum_of(record: Recorded, dependency: Dependency, live: Resource | None, hmac_key: bytes) -> bool:
    """Whether the checksum is known to stand for the content of the live object."""
    files = dependency.files_in(live)
    if record.source and dependency.files_in(record.source) == files:
        return True
    by_uid = digest_by_uid(dependency, live)
    if live_digests(record.workload).get(dependency.key) == by_uid:
        return True
    return record.digest in (by_uid, content_digest(files), content_digest(files, hmac_key))


def needs_other_key(record: Recorded, dependency: Dependency, hmac_key: bytes) -> bool:
    """Whether only another HMAC key could tell what content the checksum stands for."""
    if not dependency.is_confidential or record.source or dependency.key in live_digests(record.workload):
        return False
    return record.workload.annotations.get(LIVE_CONFIG, NO_KEY) not in (NO_KEY, key_id(hmac_key))


def digest_by_uid(dependency: Dependency, live: Resource | None) -> str:
    """Returns a digest that is keyed by the Secret's UID. Only those who can read the Secret know that."""
    files = dependency.files_in(live)
    return content_digest(files, live.uid.encode() if live and files else b"")


def _is_empty(value: Any) -> bool:
    """Whether a field of a pod template means the same as no field."""
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value in (None, "", [])
