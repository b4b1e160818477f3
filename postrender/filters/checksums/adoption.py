"""Leaves a pod template alone for as long as the running pods have the config that the chart renders.

Until then the checksums wait in annotations of the workload itself, where later upgrades find them.
"""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from postrender.config.load import Workload
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.dependencies import Dependency, unrendered_config
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import adopted_digests, checksums_of, without_checksums
from postrender.filters.checksums.stamps import Stamp, Stamps
from postrender.filters.checksums.unrendered import is_deleted_by_upgrade
from postrender.findings import Finding, FindingType
from postrender.manifest.differences import differences
from postrender.manifest.resource import Resource

if TYPE_CHECKING:
    from postrender.filters.checksums.pod_ages import PodAges


class Adoption:
    def __init__(self, pod: Workload, old: Workload, context: Context, history: History) -> None:
        self._pod = pod
        self._old = old
        self._context = context
        self._history = history
        self._in_template = checksums_of(old.template)
        self._adopted = adopted_digests(old.resource)
        self._findings: list[Finding] = []

    def decide(self, dependencies: list[Dependency], stamps: Stamps) -> tuple[set[Dependency], list[Finding]]:
        """The dependencies whose checksums stay out of the template. There are none if the workload rolls anyway."""
        waiting = [each for each in stamps if each.key not in self._in_template]
        if not waiting:
            return set(), []
        kept = {each.key: stamp.value for each, stamp in stamps.items() if each.key in self._in_template}
        if kept != self._in_template or not self._has_same_template() or self._may_have_rolled():
            return set(), []
        unfollowed = [each for each in unrendered_config(dependencies) if each not in stamps]
        if any(is_deleted_by_upgrade(each, None, self._history) for each in unfollowed):
            return set(), []
        if not all(self._pods_have(each, stamps[each]) for each in waiting):
            return set(), []
        if any(each.key not in self._adopted for each in waiting):
            self._say(FindingType.NOTE, "adopted: it gets its checksums when its config or its pod template changes")
        return set(waiting), self._findings

    def _has_same_template(self) -> bool:
        """References follow a rename only after the checksums are written, so they count by the chart's names."""

        def is_same(was: Any, now: Any) -> bool:
            if isinstance(was, str) and self._history.with_chart_names(was) == now:
                return True
            return _is_empty(was) and _is_empty(now)

        changes = differences(without_checksums(self._old.template), without_checksums(self._pod.template))
        return all(is_same(was, now) for _, was, now in changes)

    def _may_have_rolled(self) -> bool:
        """A failed revision may have written checksums, and Helm would not take them out again."""

        def has_other_checksums(version: Resource) -> bool:
            return checksums_of(Workload(version, self._pod.rule).template) != self._in_template

        if not any(map(has_other_checksums, self._versions)):
            return False
        if self._context.cluster:
            with suppress(Error):  # in doubt the pods restart, which is the safe side
                live = self._context.cluster.get(self._old.resource.ref)
                return not live or has_other_checksums(Resource(live))
        return True

    def _pods_have(self, dependency: Dependency, stamp: Stamp) -> bool:
        old = self._history.source(dependency)
        if adopted := self._adopted.get(dependency.key):
            # The content may be the same under another HMAC key.
            return adopted in (stamp.value, stamp.replaces) or self._history.is_unchanged(dependency, old)
        if old and dependency.source and not self._history.is_at_most_respelled(dependency, old):
            return False
        # An adoption persists after a failed upgrade.
        if self._context.settings.adopt or any(dependency.key in adopted_digests(each) for each in self._versions):
            if dependency.source and not old:
                return self._accepts_new_hook(dependency)
        elif not (self._pod_ages and self._pod_ages.have_content_of(dependency)):
            return False
        if old and dependency.source and not self._history.is_unchanged(dependency, old):
            self._say(FindingType.NOTE, f"Helm 4 changes line breaks in {dependency.label}; no pod restarts for that")
        return True

    def _accepts_new_hook(self, dependency: Dependency) -> bool:
        if not (dependency.source and dependency.source.hooks):
            return False
        message = f"the hook {dependency.label} has no deployed version to compare with, and is taken as unchanged"
        self._say(FindingType.WARNING, message)
        return True

    @cached_property
    def _versions(self) -> list[Resource]:
        return self._context.revisions.versions(self._pod.resource)

    @cached_property
    def _pod_ages(self) -> "PodAges | None":
        if not self._context.cluster:
            return None
        from postrender.filters.checksums.pod_ages import PodAges

        return PodAges(self._old, self._context.cluster, self._context, self._history)

    def _say(self, kind: FindingType, message: str) -> None:
        self._findings.append(Finding(kind, self._pod.resource, message))


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value in (None, "", [])
