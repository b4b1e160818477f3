"""Notices that the deployed revision was made without postrender, after one that was made with it."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from postrender.config.load import Config, Workload
from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.digests import CHECKSUM_PREFIX
from postrender.errors import Error
from postrender.filters.checksums.annotate import add_checksums
from postrender.filters.checksums.records import ADOPTED_PREFIX, recorded_digests
from postrender.filters.hostpaths.record import RECORD
from postrender.helm.revisions import Baseline, Revision, RevisionIndex, Revisions, Status
from postrender.manifest.pointer import strings
from postrender.manifest.resource import ORIGINAL_NAME, Resource
from postrender.manifest.stream import Stream
from postrender.options import Settings

if TYPE_CHECKING:
    from postrender.helm.release import Release

_MARKS = (CHECKSUM_PREFIX, ADOPTED_PREFIX, ORIGINAL_NAME, RECORD)
_MOST_REVISIONS = 5  # each one costs a run of Helm
_MOST_NAMES = 5


def bypass_notice(release: "Release", config: Config, settings: Settings) -> str | None:
    """A sentence that says what the deployed revision undid. Older revisions are read only if it has no mark."""
    revisions = (each for each in _newest_first(release) if each.status in (Status.DEPLOYED, Status.SUPERSEDED))
    deployed = next(revisions, None)
    if not deployed or _is_marked(deployed.manifest):
        return None
    earlier = next((each for each in islice(revisions, _MOST_REVISIONS) if _is_marked(each.manifest)), None)
    if not earlier:
        return None
    if not (undone := undone_work(earlier.manifest, deployed.manifest, deployed.namespace, config, settings)):
        return None
    return (
        f"revision {deployed.number} seems to have been made without postrender, "
        f"after revision {earlier.number} was made with it: {'; '.join(undone)}"
    )


def undone_work(earlier: Stream, later: Stream, namespace: str, config: Config, settings: Settings) -> list[str]:
    """The work of postrender that `earlier` has and `later` lacks, in words. What left the chart does not count."""
    later = later.unedited()
    index = RevisionIndex(earlier, later, namespace)
    pairs = [(old, new) for new in later.sent_by_helm() if (old := index.find(new))]
    renamed = [new for old, new in pairs if old.name != new.name]
    moved = [new for old, new in pairs if RECORD in old.annotations and _host_paths(old) != _host_paths(new)]
    had_checksums = [new for old, new in pairs if _has_checksums(config.workload_of(old))]
    if Skippable.CHECKSUMS not in settings.skip:
        # This shows which workloads would have checksums, if postrender had made the revision.
        offline = settings._replace(live_config=False, adopt=False)
        add_checksums(later, Context(config, offline, Baseline(namespace), Revisions(Baseline(namespace), later)))
    stripped = [new for new in had_checksums if _has_checksums(config.workload_of(new))]
    effects = {
        "it took the checksums off {}, so a change of config no longer rolls the pods": stripped,
        "it gave {} the chart's name again": renamed,
        "it moved the host paths of {} back": [] if config.forgets_host_paths else moved,
    }
    return [effect.format(_listed(resources)) for effect, resources in effects.items() if resources]


def _newest_first(release: "Release") -> Iterator[Revision]:
    for number in range(release.latest.number if release.latest else 0, 0, -1):
        try:
            yield release.revision(number)
        except Error:  # Helm keeps only the last few
            return


def _is_marked(manifest: Stream) -> bool:
    return any(mark in document.text for document in manifest.documents for mark in _MARKS)


def _has_checksums(workload: Workload | None) -> bool:
    return bool(workload and recorded_digests(workload))


def _host_paths(resource: Resource) -> list[str]:
    return [text for pointer, text in strings(resource.data) if pointer.endswith("/hostPath/path")]


def _listed(resources: list[Resource]) -> str:
    names = ", ".join(resource.label for resource in resources[:_MOST_NAMES])
    return f"{names} and {len(resources) - _MOST_NAMES} more" if len(resources) > _MOST_NAMES else names
