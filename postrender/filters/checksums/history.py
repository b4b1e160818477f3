"""The stored versions of workloads and of what they read."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from postrender.config.load import Workload
from postrender.context import Context
from postrender.filters.checksums.content import SameText, has_same_fields, has_same_files, only_equal_text
from postrender.filters.checksums.dependencies import UPGRADE_HOOKS, Dependency, Sources
from postrender.filters.checksums.records import recorded_digests
from postrender.helm.respelling import is_respelling, may_be_stored_as
from postrender.manifest.pods import config_sources
from postrender.manifest.resource import HELM_FILENAME, ORIGINAL_NAME, Index, Resource
from postrender.manifest.stream import Stream


class Recorded(NamedTuple):
    """A checksum that a deployed or failed revision gave a workload."""

    digest: str
    workload: Resource
    source: Resource | None  # None if that revision did not render it


class History:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream = stream
        self._context = context
        self._latest = context.baseline.latest
        self._index = cache(self._make_index)
        self.is_helm_3 = bool(self._latest and not self._latest.read_by_helm_4)
        # `helm template` prints hooks, but a plan is about the upgrade, in which Helm 3 sends none.
        with_hooks = not (self.is_helm_3 and context.settings.is_plan)
        self.sources = Sources(
            stream, context.namespace, context.config.reloaders, with_hooks, context.settings.no_checksum
        )

    def workload(self, pod: Workload) -> Workload | None:
        """The deployed version."""
        old = self._context.revisions.deployed.find(pod.resource)
        return Workload(old, pod.rule) if old else None

    def source(self, dependency: Dependency) -> Resource | None:
        """The deployed version, which may be a pre-upgrade hook. None if the deployed revision did not render it."""
        wanted = _identity(dependency)
        deployed = self._context.baseline.deployed
        old = self._context.revisions.deployed.find(wanted)
        return old or (self._hook_beside(deployed, wanted) if deployed else None)

    def source_in(self, manifest: Stream, dependency: Dependency) -> Resource | None:
        """The version in a stored manifest, or among the hooks of the same revision."""
        wanted = _identity(dependency)
        return self.find_in(manifest, wanted) or self._hook_beside(manifest, wanted)

    def find_in(self, stream: Stream, wanted: Resource) -> Resource | None:
        return self._index(stream, wanted.group, wanted.kind).find(wanted.kind, wanted.chart_name, wanted.namespace)

    def recorded(self, pod: Workload, dependency: Dependency) -> Iterator[Recorded]:
        """The deployed revision's checksum, and then those of the failed revisions, newest first."""
        old = self.workload(pod)
        if old and (digest := recorded_digests(old).get(dependency.key)):
            yield Recorded(str(digest), old.resource, self.source(dependency))
        for manifest in self._context.baseline.failed:
            version = self.find_in(manifest, pod.resource)
            if version and (digest := recorded_digests(Workload(version, pod.rule)).get(dependency.key)):
                yield Recorded(str(digest), version, self.source_in(manifest, dependency))

    def hook(self, dependency: Dependency) -> Resource | None:
        """The hook that makes a ConfigMap or Secret which is not among the sources."""
        return self._config_hooks.find(dependency.kind, dependency.name, dependency.namespace)

    def is_written_by_upgrade_hook(self, dependency: Dependency) -> bool:
        hook = self.hook(dependency)
        return bool(hook and hook.hooks & UPGRADE_HOOKS)

    def is_unchanged(self, dependency: Dependency, stored: Resource | None) -> bool:
        """Whether Helm will store the same content again."""
        return self._has_same_content(dependency, stored, may_be_stored_as)

    def is_at_most_respelled(self, dependency: Dependency, stored: Resource | None) -> bool:
        """Whether the content differs at most as it does when Helm 4 first uses any post-renderer."""
        return self._has_same_content(dependency, stored, is_respelling)

    def with_chart_names(self, stored: str) -> str:
        """The stored text, with the chart's names in place of those that earlier upgrades gave."""
        for name, chart_name in self._chart_names.items():
            stored = stored.replace(name, chart_name)
        return stored

    def _has_same_content(self, dependency: Dependency, stored: Resource | None, under_helm_4: SameText) -> bool:
        new = dependency.source
        if not (stored and new):
            return False
        is_helm_4 = HELM_FILENAME in new.annotations or bool(self._latest and self._latest.read_by_helm_4)
        same_text = under_helm_4 if is_helm_4 else only_equal_text
        if dependency.is_config:
            return has_same_files(stored, new, dependency.keys, same_text)

        def same_field(resource: Resource, was: str, now: str) -> bool:
            """References follow a rename only after the checksums are written."""
            was = self.with_chart_names(was)
            return was == now or same_text(resource, was, now)

        return has_same_fields(stored, new, same_field)

    def _make_index(self, stream: Stream, group: str, kind: str) -> Index:
        return Index((each for each in stream.select({kind}) if each.group == group), self._context.namespace)

    def _hook_beside(self, manifest: Stream, wanted: Resource) -> Resource | None:
        hook = self.find_in(self._hooks_of(manifest), wanted)
        return hook if hook and "pre-upgrade" in hook.hooks else None

    def _hooks_of(self, manifest: Stream) -> Stream:
        """A file from --previous holds its hooks itself."""
        baseline = self._context.baseline
        if self._latest and manifest is self._latest.manifest:
            return self._latest.hooks
        if not manifest.has_objects():
            return manifest
        return next((each.hooks for each in baseline.history() if each.manifest is manifest), manifest)

    @cached_property
    def _chart_names(self) -> dict[str, str]:
        streams = self._context.baseline.streams
        documents = [each for stream in streams for each in stream.documents if ORIGINAL_NAME in each.text]
        return {old.name: old.chart_name for each in documents for old in each.original() if old.name}

    @cached_property
    def _config_hooks(self) -> Index:
        unsent = config_sources(self._latest.hooks) if self._latest and self.is_helm_3 else []
        return Index((each for each in unsent + config_sources(self._stream) if each.hooks), self._context.namespace)


def _identity(dependency: Dependency) -> Resource:
    """An object by which the stored versions of the dependency can be looked up."""
    metadata = {"name": dependency.name, "namespace": dependency.namespace}
    return dependency.source or Resource({"kind": dependency.kind, "metadata": metadata})
