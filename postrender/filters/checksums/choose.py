"""Chooses the checksum of each source that the chart renders, with the reason why it differs from the stored one.

Far more people can read a pod than a Secret, so only a ConfigMap's checksum is a plain digest of its content.
"""

import os
from enum import Enum
from functools import cache
from typing import NamedTuple

from postrender.config.load import Workload
from postrender.context import Context
from postrender.digests import compute_slow_digests, content_digest, opaque_digest, slow_digest
from postrender.errors import MissingProgram
from postrender.filters.checksums.sources import DEPENDS_ON, OPT, Dependency
from postrender.filters.checksums.stored import History, Recorded, StoredWorkload, is_checksum_of, read_live
from postrender.manifest.resource import Resource

_SEED_OF_THIS_INSTALL = os.urandom(16).hex()


class Why(Enum):
    """Why a checksum differs from the stored one. Each value is a message with a place for the source."""

    FIRST = "first checksum of {}"  # it rolls nothing unless adoption.py finds that it must
    NOT_ADOPTED = "first checksum of {}; with --adopt, pods that already have it are not restarted"
    STALE_POD = "first checksum of {}: a pod has started with other content"
    CHANGED = "{} changed"
    CHANGED_IN_CLUSTER = "{} changed in the cluster"
    OTHER_KEYS = "it now reads other keys of {}"
    NEW_HMAC_KEY = "new checksum of {}, because POSTRENDER_HMAC_KEY is new or has changed"
    DELETED = "loses the checksum of {}: the chart no longer renders it"
    SKIPPED = "loses the checksum of {}: --skip checksums is given"
    NO_LIVE_CONFIG = "loses the checksum of {}: --no-live-config is given"
    NOT_DECLARED = f"loses the checksum of {{}}: {DEPENDS_ON} no longer names it"
    SOURCE_OPTED_OUT = f"loses the checksum of {{}}: it is opted out by {OPT}, or left to a reloader"
    WORKLOAD_OPTED_OUT = f"loses the checksum of {{}}: the workload is opted out, by {OPT} or by its rule"


class Checksum(NamedTuple):
    """The checksum of one source in one workload."""

    dependency: Dependency
    value: str | None  # None if the workload loses it
    why: Why | None = None  # None if the stored checksum stands for the same content, and may stay until a roll
    plain_digest: str | None = None  # a Secret's plain digest, as early versions stored it
    live_digest: str | None = None  # for postrender/live-digests
    ends_with_next_roll: bool = False  # it stays only because removing it would restart the pods


class Chooser:
    def __init__(self, context: Context, history: History) -> None:
        self._context = context
        self._history = history
        self._key = context.options.hmac_key
        self._digest = cache(_digest)

    def prepare(self, dependencies: list[Dependency]) -> None:
        """Computes the slow digests that these sources will need, side by side."""
        if self._key or revision_seed(self._context):
            return
        previous = self._context.baseline.deployed
        compute_slow_digests({
            (self._digest(each, each.source, b""), each.label)
            for each in dependencies
            if each.is_confidential
            and not (previous and self._history.is_unchanged(each, self._history.source_in(previous, each)))
        })  # fmt: skip

    def choose(self, pod: Workload, dependency: Dependency) -> Checksum:
        plain = self._digest(dependency, dependency.source, b"")
        value = self._secret_value(pod, dependency) if dependency.is_confidential else plain
        running = self._history.running(pod)
        why = self._why(pod, dependency, value, running) if running else None
        return Checksum(dependency, value, why, plain if dependency.is_confidential else None)

    def _secret_value(self, pod: Workload, dependency: Dependency) -> str:
        if self._key:
            return self._digest(dependency, dependency.source, self._key)
        for record in self._history.records(pod, dependency):
            if not self._is_digest_of_content(dependency, record) and self._has_same_content(dependency, record):
                return record.digest
        plain = self._digest(dependency, dependency.source, b"")
        latest = self._context.baseline.latest
        if not (seed := revision_seed(self._context)):
            return slow_digest(plain, dependency.label)
        if latest and not dependency.is_config:
            # A held field makes such an object differ from its stored version at every upgrade. So the same content
            # must give the same value, and the salt is a time that only readers of the release know.
            return slow_digest(plain, f"{dependency.label} {latest.installed_at}")
        return opaque_digest(seed, dependency.label)

    def _why(self, pod: Workload, dependency: Dependency, value: str, running: StoredWorkload) -> Why | None:
        history = self._history
        if not (record := history.record_in(running, dependency)):
            old = history.source_in(running.manifest, dependency)
            return Why.CHANGED if old and not history.is_at_most_respelled(dependency, old) else Why.FIRST
        is_same = record.digest == value or self._is_digest_of_content(dependency, record)
        if dependency.key not in running.checksums and (is_same or history.is_unchanged(dependency, record.source)):
            # The workload is adopted. A failed revision may have changed the source since, so its pods are checked.
            others = (each.manifest for each in history.versions(pod) if each.manifest is not running.manifest)
            versions = filter(None, (history.source_in(manifest, dependency) for manifest in others))
            return None if all(history.is_at_most_respelled(dependency, each) for each in versions) else Why.FIRST
        if is_same:
            return None
        if not history.is_unchanged(dependency, record.source):
            return Why.CHANGED
        earlier = history.sources.dependencies_of(running.pod)
        if any(each.key == dependency.key and each.keys != dependency.keys for each in earlier):
            return Why.OTHER_KEYS
        return Why.NEW_HMAC_KEY if self._key and dependency.is_confidential else Why.CHANGED

    def _is_digest_of_content(self, dependency: Dependency, record: Recorded) -> bool:
        """Whether the checksum is a quick digest of the content, which may have had more keys in stringData then."""
        key = self._key if dependency.is_confidential else b""
        if record.digest == self._digest(dependency, dependency.source, key):
            return True
        is_of_stored_version = record.digest == self._digest(dependency, record.source, key)
        return is_of_stored_version and self._history.is_unchanged(dependency, record.source)

    def _has_same_content(self, dependency: Dependency, record: Recorded) -> bool:
        if record.source or not (dependency.is_config and self._context.cluster):
            return self._history.is_unchanged(dependency, record.source)
        # The chart now renders a Secret that came from outside it.
        try:
            live = read_live(self._context.cluster, [dependency.ref]).get(dependency.ref)
        except MissingProgram:
            return False
        return self._history.is_unchanged(dependency, live) and is_checksum_of(record, dependency, live, b"")


def revision_seed(context: Context) -> str | None:
    """Returns a value that is new for each revision. With no HMAC key, a Secret's checksum and suffix are made of it.

    It is None for a render with no release, which must be repeatable.
    """
    baseline = context.baseline
    if latest := baseline.latest:
        # Not random, so that a plan, a dry run, a recreate and the upgrade after them agree.
        return f"{latest.number} {latest.started_at}"
    if baseline.deployed:  # --previous
        return None
    if context.helm_line:
        is_install = context.helm_line.changes_cluster
    else:
        is_install = bool(baseline.release) and not context.options.is_plan
    return _SEED_OF_THIS_INSTALL if is_install else None


def _digest(dependency: Dependency, version: Resource | None, key: bytes) -> str:
    return content_digest(dependency.files_in(version), key)
