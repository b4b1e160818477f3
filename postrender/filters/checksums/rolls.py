"""Says which workloads an upgrade rolls, and why. It edits nothing."""

import re
from collections.abc import Container, Iterator

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.digests import NO_KEY, key_id
from postrender.filters.checksums.claims import claim_warnings
from postrender.filters.checksums.dependencies import DEPENDS_ON, OPT, Dependency, wants_checksums
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import LIVE_CONFIG, checksums_of, recorded_digests, without_checksums
from postrender.filters.checksums.string_data import leftover_keys
from postrender.findings import Finding, FindingType
from postrender.manifest.differences import differences
from postrender.manifest.pointer import get_map, join
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.selector import terms
from postrender.manifest.stream import Stream

# Helm 4 adds these to a `>` scalar after we have hashed it, and stores the result.
_ADDED_BREAK = re.compile(rb"(?m)^(\S.*\n)\n(?=\n*[ \t])")


def explain_rolls(stream: Stream, context: Context, recreated: Container[Resource]) -> list[Finding]:
    if not context.revisions.exist:
        return []
    history, findings, rolling = History(stream, context), [], []
    for pod in context.config.workloads_in(stream):
        rolls = pod.rule.checksums is ChecksumMode.ALWAYS or checksums_of(pod.template)
        old = history.workload(pod) if rolls and not pod.resource.hooks else None
        if causes := old and list(_Roll(pod, old, context, history, pod.resource in recreated).causes()):
            findings += causes
            rolling.append(pod)
    return [*findings, *claim_warnings(rolling, stream, context), *leftover_keys(stream, context)]


class _Roll:
    def __init__(self, pod: Workload, old: Workload, context: Context, history: History, is_recreated: bool) -> None:
        self._pod, self._old, self._settings, self._history = pod, old, context.settings, history
        self._before, self._after = checksums_of(old.template), checksums_of(pod.template)
        self._recorded = recorded_digests(old)
        self._is_recreated = is_recreated

    def causes(self) -> Iterator[Finding]:
        changes = differences(without_checksums(self._old.template), without_checksums(self._pod.template))
        # A recreate gives the running pods the labels of the new selector.
        keys = [term.key for term in terms(get_map(self._pod.resource.data, "/spec/selector"))] * self._is_recreated
        template_changed = any(at not in [join("/metadata/labels", key) for key in keys] for at, _, _ in changes)
        if self._before != self._after:
            yield from self._checksum_causes(template_changed)
        if template_changed:
            yield Finding(FindingType.ROLL, self._pod.resource, "its pod template changed")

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
        is_avoidable = not (causes or template_changed or self._settings.adopt)
        for dependency in firsts:
            is_old = not dependency.source or self._history.source(dependency)
            hint = "; with --adopt, pods that already have it are not restarted" if is_avoidable and is_old else ""
            causes.append((dependency, f"first checksum of {dependency.label}{hint}"))
        for dependency, message in causes:
            yield Finding(FindingType.ROLL, self._pod.resource, message, source=dependency.label)
        if not (causes or template_changed):
            is_adopted = self._recorded != self._before
            why = "a failed revision may have restarted its pods, so its adoption ends" if is_adopted else None
            yield Finding(FindingType.ROLL, self._pod.resource, why or "its checksums changed")

    def _why_different(self, dependency: Dependency, earlier: Dependency) -> Iterator[str]:
        recorded = self._recorded[dependency.key]
        if recorded == self._after[dependency.key]:
            return
        old = self._history.source(dependency)
        key_change = self._key_change(earlier, old, dependency.source, recorded) if dependency.is_keyed else None
        if key_change:
            yield f"new checksum of {dependency.label}, because POSTRENDER_HMAC_KEY {key_change}"
        if old and dependency.source:
            if earlier.keys != dependency.keys:
                yield f"it now reads other keys of {dependency.label}"
            if self._really_changed(dependency) or not (key_change or earlier.keys != dependency.keys):
                yield self._changed(dependency)
        elif not key_change:
            yield self._changed(dependency)

    def _key_change(self, earlier: Dependency, old: Resource | None, new: Resource | None, recorded: str) -> str | None:
        """The deployed content shows whether the deployed digest was made with this key; for live config, its id."""
        key = self._settings.hmac_key
        if old:
            files = earlier.files_in(old)
            spellings = (files, _as_hashed(files))
            if any(earlier.digest(each, key) == recorded for each in spellings):
                return None
            had_none = any(earlier.digest(each, b"") == recorded for each in spellings)
            is_stored_as_hashed = earlier.is_config and not any(map(_has_lines_of_text, (old, new or old)))
            if not (had_none or is_stored_as_hashed or _squeezed(files) == _squeezed(earlier.files_in(new))):
                return None  # the new content explains the new digest, and nothing proves a new key
        else:
            deployed_id = self._old.resource.annotations.get(LIVE_CONFIG)
            if deployed_id in (None, key_id(key)):
                return None
            had_none = deployed_id == NO_KEY
        if not key:
            return "is not set, but was set for the deployed revision"
        return "is set, but was not for the deployed revision" if had_none else "differs from the deployed revision's"

    def _really_changed(self, dependency: Dependency) -> bool:
        """False if there are no two versions to compare, or if Helm 4 has made the difference."""
        old = dependency.source and self._history.source(dependency)
        before, after = dependency.files_in(old), dependency.files_in(dependency.source)
        is_same = after in (before, _as_hashed(before)) or self._history.is_only_respelled(dependency)
        return bool(old) and not is_same

    def _changed(self, dependency: Dependency) -> str:
        """Helm 4 adds and drops line breaks on the way to a post-renderer, but not on the way to a pipe."""
        if not (source := dependency.source):
            return f"{dependency.label} changed in the cluster"
        before, after = (dependency.files_in(side) for side in (self._history.source(dependency), source))
        joined = [{name: data.replace(b"\n", b"") for name, data in files.items()} for files in (before, after)]
        if before != after and joined[0] == joined[1] and HELM_FILENAME not in source.annotations:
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
        if self._history.hook(dependency):
            return "it is a hook that this upgrade cannot follow"
        if self._history.source(dependency) or LIVE_CONFIG not in self._old.resource.annotations:
            return "the chart no longer renders it"
        if self._settings.live_config:
            return f"it is opted out by {OPT}"
        return "--live-config is not given, but was for the deployed revision"


def _has_lines_of_text(secret: Resource) -> bool:
    """Helm 4 may respell such a value after we have hashed it."""
    return any("\n" in str(value) for value in get_map(secret.data, "/stringData").values())


def _squeezed(files: dict[str, bytes]) -> dict[str, list[bytes]]:
    return {name: data.split() for name, data in files.items()}


def _as_hashed(stored: dict[str, bytes]) -> dict[str, bytes]:
    return {name: _ADDED_BREAK.sub(rb"\1", data) for name, data in stored.items()}
