"""Notices that a revision was made without postrender, after one that was made with it, and says what it undid."""

from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from postrender.config.load import Config, Workload
from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.annotate import add_checksums
from postrender.filters.checksums.sources import Sources, unrendered_config
from postrender.filters.records import (
    HELD,
    HOST_PATHS,
    LIVE_CONFIG,
    SUCCEEDED,
    is_marked,
    last_marked_revision,
    recorded_digests,
)
from postrender.helm.revisions import Baseline, RevisionIndex, Revisions
from postrender.manifest.differences import changed_fields
from postrender.manifest.pointer import Object, strings
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.words import listed

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster

_MOST_NAMES = 5
_Pair = tuple[Resource, Resource]  # an object in the earlier revision, and in the later one


def bypass_notice(baseline: Baseline, config: Config, options: Options, cluster: "Cluster | None") -> str | None:
    """Returns a sentence about the newest such revision, among the deployed one and those that failed since."""
    recent = islice(baseline.history(), len(baseline.streams))
    upgrades = (each for each in recent if each.status in SUCCEEDED or not each.rolled_back_to)
    later = next((each for each in upgrades if not is_marked(each.manifest)), None)
    if not (later and (earlier := last_marked_revision(baseline))):
        return None
    undone = undone_work(earlier.manifest, later.manifest, later.namespace, config, options)
    has_failed = later.status not in SUCCEEDED
    if has_failed and cluster:
        undone += _undone_holds(_pairs(earlier.manifest, later.manifest, later.namespace), cluster)
    if not undone:
        return None
    return (
        f"revision {later.number} seems to have been made without postrender, "
        f"after revision {earlier.number} was made with it: {'; '.join(undone)}"
        + (". It failed, so Helm may have applied only a part of this" if has_failed else "")
    )


def undone_work(earlier: Stream, later: Stream, namespace: str, config: Config, options: Options) -> list[str]:
    """Says in words which work of postrender `earlier` has and `later` lacks. What left the chart does not count."""
    later = later.unedited()
    pairs = _pairs(earlier, later, namespace)
    renamed = [new for old, new in pairs if old.name != new.name]
    moved = [new for old, new in pairs if HOST_PATHS in old.annotations and _host_paths(old) != _host_paths(new)]
    had_checksums = [new for old, new in pairs if _has_checksums(config.workload_of(old))]
    stripped = []
    if had_checksums and Skippable.CHECKSUMS not in options.skip:
        sources = Sources(later, namespace, config.reloaders, opted_out=options.no_checksum)
        followed_live = {
            new for old, new in pairs if LIVE_CONFIG in old.annotations and options.live_config is not False
        }
        # This shows which workloads would have checksums, if postrender had made the revision.
        nothing = Baseline(namespace)
        offline = options._replace(live_config=False, adopt=False)
        add_checksums(later, Context(config, offline, nothing, Revisions(nothing, later)))
        for pod in filter(None, map(config.workload_of, had_checksums)):
            if _has_checksums(pod) or (
                pod.resource in followed_live and unrendered_config(sources.dependencies_of(pod))
            ):
                stripped.append(pod.resource)
    effects = {
        "it took the checksums off {}, so a change of config no longer rolls the pods": stripped,
        "it gave {} the chart's name again": renamed,
        "it moved the host paths of {} back": [] if config.forgets_host_paths else moved,
    }
    return [effect.format(_labels(resources)) for effect, resources in effects.items() if resources]


def _undone_holds(pairs: list[_Pair], cluster: "Cluster") -> list[str]:
    """postrender too can end a hold. But only without it is a held field sent that the live object does not take."""
    ended = [(old, new) for old, new in pairs if HELD in old.annotations and _changes_held_field(old, old.data, new)]
    with suppress(Error):
        if any((live := cluster.get(old.ref)) and _changes_held_field(old, live, new) for old, new in ended):
            return [f"it dropped the hold on {_labels([new for _, new in ended])}"]
    return []


def _changes_held_field(held: Resource, version: Object, new: Resource) -> bool:
    fields = tuple(str(held.annotations[HELD]).split(","))
    return any(each.new is not None and each.field.startswith(fields) for each in changed_fields(version, new.data))


def _pairs(earlier: Stream, later: Stream, namespace: str) -> list[_Pair]:
    index = RevisionIndex(earlier, later, namespace)
    return [(old, new) for new in later.sent_by_helm() if (old := index.find(new))]


def _has_checksums(workload: Workload | None) -> bool:
    return bool(workload and recorded_digests(workload))


def _host_paths(resource: Resource) -> list[str]:
    return [text for pointer, text in strings(resource.data) if pointer.endswith("/hostPath/path")]


def _labels(resources: list[Resource]) -> str:
    return listed((resource.label for resource in resources), _MOST_NAMES)
