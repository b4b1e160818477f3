"""Says which workloads an upgrade rolls, and why. It edits nothing."""

import json
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.annotate import Checksums
from postrender.filters.checksums.choose import Checksum, Why
from postrender.filters.checksums.sources import Dependency, wants_checksums
from postrender.filters.checksums.stored import History, StoredWorkload, has_same_files
from postrender.filters.records import checksums_of, without_checksums
from postrender.findings import Finding, FindingType
from postrender.helm.respelling import is_respelling
from postrender.manifest.differences import changed_fields
from postrender.manifest.pods import config_sources, terms
from postrender.manifest.pointer import Object, Path, field_name, find, get, get_map, get_text
from postrender.manifest.resource import HELM_FILENAME, VERSION_LABELS, Index, ObjectRef, Resource
from postrender.manifest.stream import Document, Stream

_IMAGE = "image"
_ONLY_VERSION = "only its version labels"
_MOST_NAMES = 5
_UNSET: tuple[object, ...] = (None, "", [], {})
_CLAIM = "PersistentVolumeClaim"
_CLAIM_NAMES = "/spec/volumes/*/persistentVolumeClaim/claimName"
_EXCLUSIVE = {"ReadWriteOnce": "may wait, if it is on another node,", "ReadWriteOncePod": "will wait"}


class Roll(NamedTuple):
    """A workload whose pod template changes."""

    pod: Workload
    running: StoredWorkload
    causes: list[Checksum]  # the checksums that roll it
    template_changes: str  # what else changes, in words; empty if nothing does

    @property
    def is_only_for_checksums(self) -> bool:
        """Whether plain Helm would leave the pods alone."""
        return not self.template_changes


def find_rolls(checksums: Checksums, recreated: Container[Resource]) -> list[Roll]:
    """Call this after every edit, since a hold or a rename can change a pod template too."""
    rolls = []
    for pod, causes in checksums.causes.items():
        resource = pod.resource
        can_roll = pod.rule.checksums is ChecksumMode.ALWAYS or checksums_of(pod.template)
        has_pods = not resource.hooks and get(resource.data, pod.rule.replicas) != 0
        if not (can_roll and has_pods and (running := checksums.history.running(pod))):
            continue
        # A recreate gives the running pods the labels of the new selector.
        selector = get_map(resource.data, "/spec/selector") if resource in recreated else {}
        changes = _template_changes(running.pod.template, pod.template, {term.key for term in terms(selector)})
        has_other_checksums = running.checksums != checksums_of(pod.template)
        if changes or has_other_checksums:
            rolls.append(Roll(pod, running, causes if has_other_checksums else [], changes))
    return rolls


def explain_rolls(rolls: list[Roll], checksums: Checksums) -> Iterator[Finding]:
    context = checksums.context
    second_render = _SecondRender(context)
    claims = _Claims(checksums.stream, context)
    for roll in rolls:
        resource = roll.pod.resource
        for cause in roll.causes:
            yield _explain_cause(roll, cause, checksums.history, second_render)
        if roll.template_changes:
            yield Finding(FindingType.ROLL, resource, f"its pod template changed: {roll.template_changes}")
        elif not roll.causes:
            yield Finding(FindingType.ROLL, resource, "its checksums changed")
        for case, reason in roll.pod.rule.warnings:
            if context.options.is_plan and not roll.causes and case.holds_for(resource):
                yield Finding(FindingType.WARNING, resource, f"the new template will not restart all pods: {reason}")
        yield from claims.warn_of_waiting(roll.pod)


def readers_left_stale(target: Stream, context: Context) -> list[Workload]:
    """Returns the workloads whose config a rollback changes under their pods, while their pod template stays.

    That happens between two revisions without checksums, since a rollback skips post-renderers.
    """
    from postrender.filters.checksums.adoption import Evidence, RunningPods

    history = History(target, context)
    stale = []
    for pod in filter(wants_checksums, context.config.workloads_in(target)):
        running = history.running(pod)
        if not running or running.pod.template != pod.template or pod.rule.checksums is not ChecksumMode.ALWAYS:
            continue
        pods = RunningPods(pod, running, context, history)
        for each in history.sources.dependencies_of(pod):
            old = history.source_in(running.manifest, each) if each.source and each.is_wanted else None
            if old and not history.is_at_most_respelled(each, old) and pods.evidence(each) is Evidence.STALE:
                stale.append(pod)
                break
    return stale


def _explain_cause(roll: Roll, cause: Checksum, history: History, second_render: "_SecondRender") -> Finding:
    dependency, source = cause.dependency, cause.dependency.source
    message = (cause.why or Why.CHANGED).value.format(dependency.label)
    finding = Finding(FindingType.ROLL, roll.pod.resource, message, source=dependency.label)
    old = history.source_in(roll.running.manifest, dependency)
    if not (cause.why is Why.CHANGED and source and old and dependency.is_config):
        return finding
    # Helm 4 adds and drops line breaks on the way to a post-renderer, but not on the way to a pipe.
    if HELM_FILENAME not in source.annotations and has_same_files(old, source, dependency.keys, is_respelling):
        aside = "but only in line breaks, which may be Helm 4's doing (`make plan` is exact)"
        return finding._replace(message=f"{message}, {aside}")
    if dependency.kind == "Secret" and _has_claims(roll.pod) and second_render.differs_in(dependency):
        message += (
            ", because the chart generates it anew at each render. Data on the pods' claims may still need the old "
            "value, so set that in the chart's values. This line in your config only stops the roll"
        )
        return finding._replace(message=message, fixes=(f"noChecksum: {json.dumps([dependency.label])}",))
    return finding


def _has_claims(pod: Workload) -> bool:
    return bool(get(pod.resource.data, "/spec/volumeClaimTemplates") or find(pod.template, _CLAIM_NAMES))


class _SecondRender:
    """Renders the chart once more, to find the Secrets that it generates anew each time. That costs a run of Helm."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def differs_in(self, dependency: Dependency) -> bool:
        document = dependency.source.document if dependency.source else None
        again = self._secrets.find(dependency.kind, dependency.name, dependency.namespace)
        if not (again and isinstance(document, Document)):
            return False
        unedited = Index(document.original(), self._context.namespace)
        first = unedited.find(dependency.kind, dependency.name, dependency.namespace)
        return bool(first and not has_same_files(again, first, dependency.keys, is_respelling))

    @cached_property
    def _secrets(self) -> Index:
        context, release = self._context, None
        with suppress(Error):  # the roll is then explained like any other
            if context.live and not context.options.has_before:  # another post-renderer may have made the difference
                release = context.live.helm.dry_run(context.live.line, context.namespace)
        texts = [*(text for _, text in find(release, "/hooks/*/manifest")), get_text(release, "/manifest")]
        return Index(config_sources(Stream("".join(f"---\n{text}\n" for text in texts))), context.namespace)


class _Claims:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream = stream
        self._context = context

    def warn_of_waiting(self, pod: Workload) -> Iterator[Finding]:
        """Warns if a new pod may wait for a claim that an old pod holds until the new one is ready."""
        if not (pod.rule.surges and pod.rule.surges.holds_for(pod.resource)):
            return
        for _, name in find(pod.template, _CLAIM_NAMES):
            modes = self._access_modes(ObjectRef("v1", _CLAIM, pod.resource.namespace, str(name)))
            if len(modes) == 1 and modes[0] in _EXCLUSIVE:
                message = (
                    f"a new pod {_EXCLUSIVE[modes[0]]} for the {modes[0]} claim {name}, which an old pod holds until "
                    "the new one is ready; the update strategy Recreate avoids that"
                )
                yield Finding(FindingType.WARNING, pod.resource, message)

    def _access_modes(self, ref: ObjectRef) -> list[str]:
        claim = self._rendered.find(ref.kind, ref.name, ref.namespace)
        data = claim.data if claim else None
        if self._context.cluster and not claim:
            with suppress(Error):  # a warning is no reason to stop an upgrade
                data = self._context.cluster.get(ref)
        return [str(mode) for _, mode in find(data, "/spec/accessModes/*")]

    @cached_property
    def _rendered(self) -> Index:
        return Index(self._stream.select({_CLAIM}), self._context.namespace)


def _template_changes(old: Object, new: Object, ignored_labels: Container[str]) -> str:
    """Names what changes in a pod template, such as "image, annotation checksum/secret". It shows no values."""
    changes = changed_fields(without_checksums(old), without_checksums(new))
    paths = [each.path for each in changes if not (each.old in _UNSET and each.new in _UNSET)]
    paths = [path for path in paths if not (path[:2] == ("metadata", "labels") and path[-1] in ignored_labels)]
    names = sorted(dict.fromkeys(map(_name_of_change, paths)), key=lambda name: name != _IMAGE)
    if len(names) > 1 and _ONLY_VERSION in names:
        names.remove(_ONLY_VERSION)
    # A chart's own checksum is the cause that users least expect, so no annotation is left out.
    shown = [name for at, name in enumerate(names) if at < _MOST_NAMES or name.startswith("annotation ")]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if shown != names else "")


def _name_of_change(path: Path) -> str:
    match path:
        case ("metadata", "labels", str(key)):
            return _ONLY_VERSION if key in VERSION_LABELS else "labels"
        case ("metadata", "annotations", str(key)):
            return f"annotation {key}"
        case ("spec", "containers" | "initContainers", _, "image"):
            return _IMAGE
        case _:
            return field_name(path[:4]).removeprefix("spec.")
