"""Chooses the value of each checksum.

Far more people can read a pod than a Secret, so only a ConfigMap's checksum is a plain digest of its content.
"""

from functools import cache
from typing import NamedTuple

from postrender.config.load import Workload
from postrender.context import Context
from postrender.digests import content_digest, opaque_digest, slow_digest
from postrender.errors import MissingProgram
from postrender.filters.checksums.dependencies import Dependency
from postrender.filters.checksums.history import History, Recorded
from postrender.filters.checksums.records import adopted_digests
from postrender.filters.checksums.seeds import revision_seed


class Stamp(NamedTuple):
    """The checksum of one source in one workload."""

    value: str
    replaces: str | None = None  # a deployed value that stands for the same content
    live_digest: str | None = None  # for postrender/live-digests


Stamps = dict[Dependency, Stamp]


class Stamper:
    """Makes the checksums of the sources that the chart renders."""

    def __init__(self, context: Context, history: History) -> None:
        self._context = context
        self._history = history
        self._digest = cache(_digest)

    def stamp(self, pod: Workload, dependency: Dependency) -> Stamp:
        if not dependency.is_confidential:
            return Stamp(self._digest(dependency, b""))
        if key := self._context.settings.hmac_key:
            return Stamp(self._digest(dependency, key))
        plain = self._digest(dependency, b"")
        for recorded in self._history.recorded(pod, dependency):
            if recorded.digest == plain and dependency.key in adopted_digests(recorded.workload):
                # Earlier versions wrote the plain digest. Outside the pod template, replacing it restarts nothing.
                return Stamp(self._new_value(dependency), replaces=plain)
            if recorded.digest == plain or self._has_same_content(dependency, recorded):
                return Stamp(recorded.digest)
        return Stamp(self._new_value(dependency))

    def _has_same_content(self, dependency: Dependency, recorded: Recorded) -> bool:
        if recorded.source or not (dependency.is_config and self._context.cluster):
            return self._history.is_unchanged(dependency, recorded.source)
        from postrender.filters.checksums.live_sources import is_checksum_of, read_live

        # The chart now renders a Secret that came from outside it.
        try:
            live = read_live(self._context.cluster, [dependency.ref]).get(dependency.ref)
        except MissingProgram:
            return False
        return self._history.is_unchanged(dependency, live) and is_checksum_of(recorded, dependency, live, b"")

    def _new_value(self, dependency: Dependency) -> str:
        seed = revision_seed(self._context)
        latest = self._context.baseline.latest
        if not seed:
            return slow_digest(self._digest(dependency, b""), dependency.label)
        if latest and not dependency.is_config:
            # A held field makes such an object differ from its stored version at every upgrade. So the same content
            # must give the same value, and the salt is a time that only readers of the release know.
            return slow_digest(self._digest(dependency, b""), f"{dependency.label} {latest.installed_at}")
        return opaque_digest(seed, dependency.label)


def _digest(dependency: Dependency, key: bytes) -> str:
    return content_digest(dependency.files_in(dependency.source), key)
