"""Checksums of the ConfigMaps and Secrets that pods read but the chart does not render."""

from contextlib import suppress

from postrender.config.load import Workload
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.dependencies import Dependency, unrendered_config
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import LIVE_CONFIG
from postrender.filters.checksums.stamps import Stamp, Stamps
from postrender.helm.ownership import is_kept
from postrender.manifest.resource import Resource


def follows_live_config(context: Context) -> bool:
    """With neither --live-config nor --no-live-config, the release goes on as it did."""
    if context.settings.live_config is not None:
        return context.settings.live_config
    documents = (each for stream in context.baseline.streams for each in stream.documents if LIVE_CONFIG in each.text)
    return any(LIVE_CONFIG in resource.annotations for each in documents for resource in each.original())


def is_deleted_by_upgrade(dependency: Dependency, live: Resource | None, history: History) -> bool:
    """Whether it leaves the chart in this upgrade, and Helm deletes it. Helm reads the live object's policy."""
    old = history.source(dependency)
    return bool(old and not old.hooks and not is_kept(live or old))


def lasting_stamps(pod: Workload, dependencies: list[Dependency], context: Context, history: History) -> Stamps:
    """Without live config, a source that has left the chart but stays in the cluster keeps its checksum."""
    stamps = {}
    for dependency in unrendered_config(dependencies):
        recorded = next(history.recorded(pod, dependency), None)
        if not recorded or (LIVE_CONFIG in recorded.workload.annotations and not recorded.source):
            continue
        if not (recorded.source and is_deleted_by_upgrade(dependency, _live(dependency, context), history)):
            stamps[dependency] = Stamp(recorded.digest)
    return stamps


def _live(dependency: Dependency, context: Context) -> Resource | None:
    with suppress(Error):  # the stored version is used instead
        if context.cluster and (data := context.cluster.get(dependency.ref)):
            return Resource(data)
    return None
