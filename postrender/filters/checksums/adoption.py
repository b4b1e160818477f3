"""Decides whether a workload's first checksums restart its pods, or wait for its next roll.

They restart the pods only if a source changes now, or if there is evidence that a pod has started with other content.
Otherwise the workload is adopted: its checksums wait in annotations of the workload itself.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from enum import IntEnum
from functools import cache, cached_property
from itertools import islice
from math import inf
from typing import Any

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.choose import Checksum, Why
from postrender.filters.checksums.sources import Dependency
from postrender.filters.checksums.stored import (
    History,
    StoredWorkload,
    is_checksum_of,
    needs_other_key,
    read_live,
)
from postrender.filters.records import SUCCEEDED, adopted_digests, annotation_pointer
from postrender.findings import Finding, FindingType
from postrender.helm.revisions import Revision
from postrender.kube.managed_fields import entries_of, pointers_of
from postrender.kube.pods import controller_of, is_active, list_selected
from postrender.manifest.pointer import get_map, get_text, join, steps
from postrender.manifest.resource import Resource

_MOST_REVISIONS = 20  # each one costs a run of Helm
_CONTENT_FIELDS = ("/data", "/binaryData", "/stringData")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Evidence(IntEnum):
    """What is known of the content that a pod has started with. Among several pods, the highest counts."""

    CURRENT = 0
    UNKNOWN = 1
    STALE = 2


def check_first_checksums(
    pod: Workload, running: StoredWorkload, firsts: list[Checksum], context: Context, history: History
) -> tuple[list[Checksum], list[Finding]]:
    """Returns the checksums that roll the workload, each with its reason. If there are none, it is adopted."""
    pods = RunningPods(pod, running, context, history)
    causes: list[Checksum] = []
    doubts: list[Dependency] = []
    for checksum in firsts:
        dependency = checksum.dependency
        if pods.source_is_new(dependency):
            causes.append(checksum)
        elif context.options.adopt:
            continue
        elif not context.baseline.latest:  # a file from --previous may be a plain render, which never has a record
            causes.append(checksum._replace(why=Why.NOT_ADOPTED))
        elif pods.start_times == set():  # there is no pod to restart
            causes.append(checksum)
        elif (evidence := pods.evidence(dependency)) is Evidence.STALE:
            causes.append(checksum._replace(why=Why.STALE_POD))
        elif evidence is Evidence.UNKNOWN:
            doubts.append(dependency)
    if causes:
        return causes, []
    return [], list(_explain(pod, running, [each.dependency for each in firsts], doubts, context, history))


def _explain(
    pod: Workload,
    running: StoredWorkload,
    adopted: list[Dependency],
    doubts: list[Dependency],
    context: Context,
    history: History,
) -> Iterator[Finding]:
    resource = pod.resource
    if any(each.key not in adopted_digests(running.pod.resource) for each in adopted):
        message = "adopted: it gets its checksums when its config or its pod template changes"
        yield Finding(FindingType.NOTE, resource, message)
    for dependency in (each for each in adopted if each.source):
        old = history.source_in(running.manifest, dependency)
        if old and not history.is_unchanged(dependency, old):
            message = f"Helm 4 changes line breaks in {dependency.label}; no pod restarts for that"
            yield Finding(FindingType.NOTE, resource, message)
        elif not old and dependency.source and dependency.source.hooks and dependency not in doubts:
            message = f"the hook {dependency.label} has no deployed version to compare with, and is taken as unchanged"
            yield Finding(FindingType.WARNING, resource, message)
    if doubts:
        labels = ", ".join(each.label for each in doubts)
        message = f"postrender cannot tell whether its pods have the current {labels}, and does not restart them"
        yield Finding(FindingType.WARNING, resource, message, fixes=restart_commands(running.pod, context))


def restart_commands(pod: Workload, context: Context) -> tuple[str, ...]:
    """Returns the command that restarts a workload's pods. There is none for a Job."""
    resource, latest = pod.resource, context.baseline.latest
    if pod.rule.checksums is not ChecksumMode.ALWAYS:
        return ()
    words = ["rollout", "restart", resource.kubectl_name]
    if resource.group != "apps":  # `kubectl rollout` knows only the kinds of Kubernetes itself
        patch: Any = f"after revision {latest.number if latest else 0}"
        for step in reversed(steps(annotation_pointer(_RESTARTED_AT, pod.pointer))):
            patch = {step: patch}
        words = ["patch", resource.kubectl_name, "--type=merge", f"--patch={json.dumps(patch)}"]
    return (context.connection.suggest_kubectl(resource.namespace or context.namespace, *words),)


class RunningPods:
    """Works out which content of a source a workload's pods have started with.

    It compares their ages with the release's revisions, and with the writes that the live source records. All times are
    whole seconds since 1970, as the API server stores them.
    """

    def __init__(self, pod: Workload, running: StoredWorkload, context: Context, history: History) -> None:
        self._pod = pod
        self._running = running
        self._context = context
        self._history = history
        self._live = cache(self._read_live)
        self._had_content = cache(self._find_whether_it_had_content)
        self._changed_template = cache(self._find_whether_it_changed_template)

    def source_is_new(self, dependency: Dependency) -> bool:
        """Whether the chart starts to render a source that the pods read, with content that they cannot have yet."""
        source = dependency.source
        if not source or self._history.source_in(self._running.manifest, dependency):
            return False
        if live := self._live(dependency):
            return not self._has_content_of_chart(dependency, live)
        return not source.hooks and bool(dependency.files_in(source))

    def evidence(self, dependency: Dependency) -> Evidence:
        with suppress(Error):
            if self.start_times is not None:
                return max((self._of_pod(dependency, each) for each in self.start_times), default=Evidence.CURRENT)
        return Evidence.UNKNOWN

    @cached_property
    def start_times(self) -> set[int] | None:
        """When the workload's pods were created. None if they cannot be listed."""
        cluster, stored = self._context.cluster, self._running.pod
        if not cluster:
            return None
        try:
            if not (live := cluster.get(stored.resource.ref)):
                return set()
            if stored.rule.checksums is ChecksumMode.OPT_IN:  # a Job would run again, even if its pods are gone
                return {_created_at(Resource(live))}
            selector = get_map(live, "/spec/selector") or get_map(stored.template, "/metadata/labels")
            if label := stored.rule.pod_label:
                selector = {label: stored.resource.name}
            pods = list_selected(cluster, stored.resource.namespace, selector)
        except Error:
            return None
        return {_created_at(each) for each in pods if is_active(each) and self._owns(each)} if selector else None

    def _owns(self, pod: Resource) -> bool:
        """Selectors may overlap. The name of a ReplicaSet is its Deployment's name with a suffix."""
        owns, owner = self._pod.rule.owns, get_text(controller_of(pod), "/name")
        if not (owns and owner):
            return True
        return self._running.pod.resource.name == (owner if "Pod" in owns else owner.rpartition("-")[0])

    def _of_pod(self, dependency: Dependency, started: int) -> Evidence:
        live = self._live(dependency)
        if not (live or dependency.source):  # an optional source that does not exist
            return Evidence.CURRENT
        last_write = _last_write(dependency, live) if live else inf
        is_edited = bool(live and dependency.source and not self._has_content_of_chart(dependency, live))
        if is_edited and started >= last_write:
            return Evidence.STALE
        if is_edited:
            last_write = inf
        revisions = self._revisions_at(dependency, started, last_write)
        if started > last_write and not any(self._had_more_keys(dependency, each) for each in revisions if each):
            return Evidence.CURRENT
        answers = {self._had_content(dependency, each) if each else None for each in revisions}
        if answers - {None} == {False}:
            return Evidence.STALE
        if not is_edited and (answers == {True} or (False not in answers and started >= last_write)):
            return Evidence.CURRENT
        if live and not dependency.source and started < _last_sure_change(dependency, live):
            return Evidence.STALE
        return Evidence.UNKNOWN

    def _revisions_at(self, dependency: Dependency, started: int, last_write: float) -> list[Revision | None]:
        """Returns the revisions whose config a pod may have started with. None is one that is too old to read."""
        found: list[Revision | None] = []
        oldest = None
        for revision in islice(self._context.baseline.history(), _MOST_REVISIONS):
            oldest, begun = revision, revision.started_at // 10**9
            workload = self._history.workload_in(revision.manifest, self._pod)
            if started <= begun and workload and dependency.key in adopted_digests(workload.resource):
                return [*found, revision]  # it has recorded what the older pods have
            # Helm applies config before workloads, so a pod of a new template has that revision's config.
            if started > begun or (started >= min(begun, last_write) and self._changed_template(revision)):
                found.append(revision)
                if revision.status in SUCCEEDED:  # a failed one may not have got as far as the source
                    return found
        return found or [oldest, None]

    def _find_whether_it_changed_template(self, revision: Revision) -> bool:
        earlier = next((each for each in self._context.baseline.history() if each.number < revision.number), None)
        if not earlier:
            return revision.number == 1
        before, after = (self._history.workload_in(each.manifest, self._pod) for each in (earlier, revision))
        return bool(after and (not before or before.template != after.template))

    def _find_whether_it_had_content(self, dependency: Dependency, revision: Revision) -> bool | None:
        """Whether the source had its present content under the revision. None if the revision does not show that."""
        history, key = self._history, self._context.options.hmac_key
        if dependency.source and (version := history.source_in(revision.manifest, dependency)):
            return history.is_at_most_respelled(dependency, version)
        workload = history.workload_in(revision.manifest, self._pod)
        if not (workload and dependency.is_config and dependency.key in adopted_digests(workload.resource)):
            return None
        record = history.record_in(StoredWorkload(workload, revision.manifest), dependency)
        if record and is_checksum_of(record, dependency, self._live(dependency), key):
            return True
        return None if not record or needs_other_key(record, dependency, key) else False

    def _had_more_keys(self, dependency: Dependency, revision: Revision) -> bool:
        """Kubernetes records no time for a write that only removes a key."""
        version = self._history.source_in(revision.manifest, dependency)
        return not dependency.files_in(version).keys() <= dependency.files_in(self._live(dependency)).keys()

    def _has_content_of_chart(self, dependency: Dependency, live: Resource) -> bool:
        """Keys that others have added to the live object do not count."""
        of_chart = dependency._replace(keys=frozenset(dependency.files_in(dependency.source)))
        return self._history.is_at_most_respelled(of_chart, live)

    def _read_live(self, dependency: Dependency) -> Resource | None:
        stored = self._history.source_in(self._running.manifest, dependency) if dependency.source else None
        ref = stored.ref if stored else dependency.ref
        with suppress(Error):
            if self._context.cluster and dependency.is_config:
                return read_live(self._context.cluster, [ref]).get(ref)
        return None


def _content_pointers(dependency: Dependency, live: Resource) -> set[str]:
    keys = dependency.files_in(dependency.source or live)
    return {join(field, key) for field in _CONTENT_FIELDS for key in keys}


def _last_write(dependency: Dependency, live: Resource) -> float:
    """Returns the last write by a manager of one of the keys that count. It may have changed only a label."""
    content = _content_pointers(dependency, live)
    entries = (entry for entry in entries_of(live) if entry.get("time") and content & {*pointers_of(entry)})
    return max((_seconds(entry["time"]) for entry in entries), default=inf)


def _last_sure_change(dependency: Dependency, live: Resource) -> float:
    """Returns the last write by a manager that has only keys that count. Such a write has changed one of them."""
    content = _content_pointers(dependency, live)
    entries = (entry for entry in entries_of(live) if entry.get("time") and content >= {*pointers_of(entry)})
    times = (_seconds(entry["time"]) for entry in entries)
    return max((time for time in times if time > _created_at(live)), default=-inf)


def _created_at(resource: Resource) -> int:
    return _seconds(get_text(resource.data, "/metadata/creationTimestamp"))


def _seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp())
