"""Leaves a pod template alone for as long as the running pods have the config that the chart renders.

Until then the digests wait in annotations of the workload itself. So a later upgrade knows of the adoption without
the option, and a rollback takes it along.
"""

from contextlib import suppress
from typing import Any

from postrender.config.load import Workload
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.dependencies import Dependency, unrendered_config
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import adopted_digests, checksums_of, without_checksums
from postrender.findings import Finding, FindingType
from postrender.manifest.differences import differences
from postrender.manifest.resource import Resource


def is_adopted(pod: Workload, context: Context) -> bool:
    """The user's word stays given when the upgrade that carried it has failed."""
    versions = context.revisions.versions(pod.resource)
    return context.settings.adopt or any(map(adopted_digests, versions))


class Adoption:
    def __init__(self, pod: Workload, old: Workload, context: Context, history: History) -> None:
        self._pod, self._old, self._context, self._history = pod, old, context, history
        self._in_template, self._adopted = checksums_of(old.template), adopted_digests(old.resource)
        self._versions = context.revisions.versions(pod.resource)
        self._findings: list[Finding] = []

    def decide(
        self, dependencies: list[Dependency], digests: dict[Dependency, str]
    ) -> tuple[set[Dependency], list[Finding]]:
        """The dependencies that stay out of the template. There are none if the workload rolls anyway."""
        kept = {each.key: digest for each, digest in digests.items() if each.key in self._in_template}
        if kept != self._in_template or not self._has_same_template() or self._may_have_rolled():
            return set(), []
        waiting = [each for each in digests if each.key not in self._in_template]
        unfollowed = [each for each in unrendered_config(dependencies) if each not in digests]
        left_the_chart = [each for each in unfollowed if self._history.source(each)]
        if waiting and (left_the_chart or not all(self._pods_have(each, digests[each]) for each in waiting)):
            return set(), []
        for each in (each for each in unfollowed if each.key in self._adopted or each in left_the_chart):
            why = "the chart no longer renders it" if each in left_the_chart else "--live-config is not given"
            self._say(FindingType.WARNING, f"{each.label} is no longer followed, as {why}; no pod restarts for it")
        if any(each.key not in self._adopted for each in waiting):
            self._say(FindingType.NOTE, "adopted: it gets its checksums when its config or its pod template changes")
        return set(waiting), self._findings

    def _has_same_template(self) -> bool:
        """References follow a rename only after the checksums are written, so they count by the chart's names."""

        def as_in_chart(value: Any) -> Any:
            for name, chart_name in self._history.chart_names.items() if isinstance(value, str) else ():
                value = value.replace(name, chart_name)
            return value

        changes = differences(without_checksums(self._old.template), without_checksums(self._pod.template))
        return all((_is_empty(was) and _is_empty(now)) or as_in_chart(was) == now for _, was, now in changes)

    def _may_have_rolled(self) -> bool:
        """A failed revision may have written checksums, and Helm would not take them out again."""

        def has_others(version: Resource) -> bool:
            return checksums_of(Workload(version, self._pod.rule).template) != self._in_template

        if not any(map(has_others, self._versions)):
            return False
        if self._context.cluster:
            with suppress(Error):  # in doubt the pods restart, which is the safe side
                live = self._context.cluster.get(self._old.resource.ref)
                return not live or has_others(Resource(live))
        return True

    def _pods_have(self, dependency: Dependency, digest: str) -> bool:
        was_adopted = dependency.key in self._adopted
        if self._adopted.get(dependency.key) == digest:
            return True
        is_vouched_for = any(dependency.key in adopted_digests(version) for version in self._versions)
        if not (is_vouched_for or self._context.settings.adopt):
            return False
        if not dependency.source:
            return not was_adopted
        old = self._history.source(dependency)
        if old and dependency.files_in(old) == dependency.files_in(dependency.source):
            return True  # even under another HMAC key
        if was_adopted:
            return False
        if not old and dependency.source.hooks:
            message = f"the hook {dependency.label} has no deployed version to compare with, and is taken as unchanged"
            self._say(FindingType.WARNING, message)
            return True
        if is_respelled := self._history.is_only_respelled(dependency):
            self._say(FindingType.NOTE, f"Helm 4 changes line breaks in {dependency.label}; no pod restarts for that")
        return is_respelled

    def _say(self, kind: FindingType, message: str) -> None:
        self._findings.append(Finding(kind, self._pod.resource, message))


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value in (None, "", [])
