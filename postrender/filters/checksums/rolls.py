"""Says which workloads an upgrade rolls, and why. It edits nothing."""

from collections.abc import Container, Iterator

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.digests import key_id
from postrender.filters.checksums.claims import claim_warnings
from postrender.filters.checksums.content import has_same_files
from postrender.filters.checksums.dependencies import DEPENDS_ON, OPT, Dependency, wants_checksums
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import LIVE_CONFIG, checksums_of, recorded_digests
from postrender.filters.checksums.template_changes import template_changes
from postrender.findings import Finding, FindingType
from postrender.helm.respelling import is_respelling
from postrender.manifest.pods import terms
from postrender.manifest.pointer import get, get_map
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream


def explain_rolls(stream: Stream, context: Context, recreated: Container[Resource]) -> list[Finding]:
    if not context.revisions.exist:
        return []
    history = History(stream, context)
    findings: list[Finding] = []
    rolling = []
    for pod in context.config.workloads_in(stream):
        rolls = pod.rule.checksums is ChecksumMode.ALWAYS or checksums_of(pod.template)
        has_pods = not pod.resource.hooks and get(pod.resource.data, pod.rule.replicas) != 0
        old = history.workload(pod) if rolls and has_pods else None
        if causes := old and list(_Roll(pod, old, context, history).causes(pod.resource in recreated)):
            findings += causes
            rolling.append(pod)
            if context.settings.is_plan and not any(cause.source for cause in causes):
                findings += _pods_left_alone(pod)
    return [*findings, *claim_warnings(rolling, stream, context)]


def _pods_left_alone(pod: Workload) -> Iterator[Finding]:
    for case, reason in pod.rule.warnings:
        if case.holds_for(pod.resource):
            yield Finding(FindingType.WARNING, pod.resource, f"the new template will not restart all pods: {reason}")


class _Roll:
    def __init__(self, pod: Workload, old: Workload, context: Context, history: History) -> None:
        self._pod = pod
        self._old = old
        self._settings = context.settings
        self._history = history
        self._before = checksums_of(old.template)
        self._after = checksums_of(pod.template)
        self._recorded = recorded_digests(old)

    def causes(self, is_recreated: bool) -> Iterator[Finding]:
        # A recreate gives the running pods the labels of the new selector.
        selector = get_map(self._pod.resource.data, "/spec/selector") if is_recreated else {}
        changes = template_changes(self._old.template, self._pod.template, {term.key for term in terms(selector)})
        if self._before != self._after:
            yield from self._checksum_causes(bool(changes))
        if changes:
            yield Finding(FindingType.ROLL, self._pod.resource, f"its pod template changed: {changes}")

    def _checksum_causes(self, template_changed: bool) -> Iterator[Finding]:
        was, now = ({d.key: d for d in self._history.sources.dependencies_of(pod)} for pod in (self._old, self._pod))
        causes: list[tuple[Dependency, str]] = []
        firsts: list[Dependency] = []
        for key, dependency in (was | now).items():
            if key in self._after and key in self._recorded:
                causes += [(dependency, cause) for cause in self._why_different(dependency, was.get(key, dependency))]
            elif key in self._after and self._really_changed(dependency):
                causes.append((dependency, self._changed(dependency)))
            elif key in self._after:
                firsts.append(dependency)
            elif key in self._recorded and (key in now or not template_changed):
                causes.append((dependency, f"loses the checksum of {dependency.label}: {self._why_lost(now.get(key))}"))
        # A first checksum only comes along with a roll that has another cause.
        for dependency in () if causes or template_changed else firsts:
            is_old = not dependency.source or self._history.source(dependency)
            is_avoidable = is_old and not self._settings.adopt
            hint = "; with --adopt, pods that already have it are not restarted" if is_avoidable else ""
            causes.append((dependency, f"first checksum of {dependency.label}{hint}"))
        for dependency, message in causes:
            yield Finding(FindingType.ROLL, self._pod.resource, message, source=dependency.label)
        if not (causes or template_changed):
            why = "its checksums changed"
            if self._recorded != self._before:
                why = "a failed revision may have restarted its pods, so its adoption ends"
            yield Finding(FindingType.ROLL, self._pod.resource, why)

    def _why_different(self, dependency: Dependency, earlier: Dependency) -> Iterator[str]:
        if self._recorded[dependency.key] == self._after[dependency.key]:
            return
        old = self._history.source(dependency)
        is_unchanged = self._history.is_unchanged(dependency, old)
        has_new_key = self._has_new_key(dependency, is_unchanged and earlier.keys == dependency.keys)
        if has_new_key:
            yield f"new checksum of {dependency.label}, because POSTRENDER_HMAC_KEY is new or has changed"
        elif old and dependency.source and earlier.keys != dependency.keys:
            yield f"it now reads other keys of {dependency.label}"
        elif is_unchanged and dependency.is_confidential:
            return  # the plain digest of an adopted workload was replaced
        elif not self._really_changed(dependency):
            yield self._changed(dependency)
        if self._really_changed(dependency):
            yield self._changed(dependency)

    def _has_new_key(self, dependency: Dependency, has_same_content: bool) -> bool:
        key = self._settings.hmac_key
        if not (key and dependency.is_confidential):
            return False
        if dependency.source:
            return has_same_content
        return self._old.resource.annotations.get(LIVE_CONFIG) not in (None, key_id(key))

    def _really_changed(self, dependency: Dependency) -> bool:
        """False if there are no two versions to compare, or if Helm 4 may have made the difference."""
        old = self._history.source(dependency)
        return bool(old and dependency.source) and not self._history.is_at_most_respelled(dependency, old)

    def _changed(self, dependency: Dependency) -> str:
        if not (source := dependency.source):
            return f"{dependency.label} changed in the cluster"
        old = self._history.source(dependency)
        # Helm 4 adds and drops line breaks on the way to a post-renderer, but not on the way to a pipe.
        is_piped = HELM_FILENAME not in source.annotations
        if is_piped and old and dependency.is_config and has_same_files(old, source, dependency.keys, is_respelling):
            aside = "but only in line breaks, which may be Helm 4's doing (`make plan` is exact)"
            return f"{dependency.label} changed, {aside}"
        return f"{dependency.label} changed"

    def _why_lost(self, dependency: Dependency | None) -> str:
        if Skippable.CHECKSUMS in self._settings.skip:
            return "--skip checksums is given"
        if not (wants_checksums(self._pod) and self._pod.rule.scope.holds_for(self._pod.resource)):
            return f"the workload is opted out, by {OPT} or by its rule"
        if not dependency:
            return f"{DEPENDS_ON} no longer names it"
        if dependency.source or not dependency.is_wanted:
            return f"it is opted out by {OPT}, or left to a reloader"
        if self._history.source(dependency) or LIVE_CONFIG not in self._old.resource.annotations:
            return "the chart no longer renders it"
        if self._settings.live_config is False:
            return "--no-live-config is given"
        return f"it is opted out by {OPT}"
