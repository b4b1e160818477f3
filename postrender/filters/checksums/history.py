"""The deployed versions of workloads and of what they read."""

import re
from functools import cached_property

from postrender.config.load import Workload
from postrender.context import Context
from postrender.filters.checksums.dependencies import UPGRADE_HOOKS, Dependency, Sources
from postrender.manifest.index import Index
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get_map
from postrender.manifest.resource import HELM_FILENAME, ORIGINAL_NAME, Resource
from postrender.manifest.stream import Stream

# Helm 4 adds a line break before an indented line of a `>` scalar, and drops those that end a template file.
_HELM_4_BREAKS = re.compile(rb"\n+(?=\n[ \t])|\n+\Z")


class History:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream, self._context, self._latest = stream, context, context.baseline.latest
        self.is_helm_3 = bool(self._latest and not self._latest.read_by_helm_4)
        # `helm template` prints hooks, but a plan is about the upgrade, in which Helm 3 sends none.
        with_hooks = not (self.is_helm_3 and context.settings.is_plan)
        self.sources = Sources(stream, context.namespace, context.config.reloaders, with_hooks)

    def workload(self, pod: Workload) -> Workload | None:
        old = self._context.revisions.deployed.find(pod.resource)
        return Workload(old, pod.rule) if old else None

    def source(self, dependency: Dependency) -> Resource | None:
        """None if the deployed revision did not render it."""
        revisions = self._context.revisions
        source = dependency.source
        if not source:
            metadata = {"name": dependency.name, "namespace": dependency.namespace}
            return revisions.deployed.find(Resource({"kind": dependency.kind, "metadata": metadata}))
        old = revisions.deployed.find(source)
        return old or (self._deployed_hook(source) if source.hooks else None)

    def hook(self, dependency: Dependency) -> Resource | None:
        """The hook that makes a ConfigMap or Secret which is not among the sources."""
        return self._config_hooks.find(dependency.kind, dependency.name, dependency.namespace)

    def is_written_by_upgrade_hook(self, dependency: Dependency) -> bool:
        hook = self.hook(dependency)
        return bool(hook and hook.hooks & UPGRADE_HOOKS)

    def is_only_respelled(self, dependency: Dependency) -> bool:
        """Whether the two versions differ at most as they do when Helm 4 first uses any post-renderer."""
        old, new = self.source(dependency), dependency.source
        if not (old and new and HELM_FILENAME in new.annotations):
            return False
        as_text = get_map(new.data, "/stringData" if new.kind == "Secret" else "/data")
        before, after = (
            {name: _HELM_4_BREAKS.sub(b"", data) if name in as_text else data for name, data in files.items()}
            for files in (dependency.files_in(old), dependency.files_in(new))
        )
        return before == after

    @cached_property
    def chart_names(self) -> dict[str, str]:
        """The chart's name for each deployed name that an earlier upgrade gave an object."""
        deployed = self._context.baseline.deployed
        documents = [each for each in deployed.documents if ORIGINAL_NAME in each.text] if deployed else []
        return {old.name: old.chart_name for each in documents for old in each.original() if old.name}

    @cached_property
    def _config_hooks(self) -> Index:
        unsent = config_sources(self._latest.hooks) if self._latest and self.is_helm_3 else []
        return Index((each for each in unsent + config_sources(self._stream) if each.hooks), self._context.namespace)

    def _deployed_hook(self, source: Resource) -> Resource | None:
        """The hooks at hand are the latest revision's, so they say nothing if that one failed."""
        baseline = self._context.baseline
        stream = None if baseline.failed else self._latest.hooks if self._latest else baseline.deployed
        hooks = Index(stream.select({source.kind}) if stream else (), baseline.namespace)
        return hooks.find(source.kind, source.name, source.namespace)
