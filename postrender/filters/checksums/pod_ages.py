"""Whether the release's history and the ages of a workload's pods show that they have a source's content."""

from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import islice

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.dependencies import Dependency
from postrender.filters.checksums.history import History
from postrender.helm.revisions import Revision, Status
from postrender.kube.cluster import Cluster
from postrender.manifest.pods import terms
from postrender.manifest.pointer import Object, find, get_int, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource

_MOST_REVISIONS = 20  # each costs a call of Helm
_SUCCEEDED = (Status.DEPLOYED, Status.SUPERSEDED)


class PodAges:
    """All times are whole seconds since 1970, as the API server records them."""

    def __init__(self, deployed: Workload, cluster: Cluster, context: Context, history: History) -> None:
        self._deployed = deployed
        self._cluster = cluster
        self._context = context
        self._history = history

    def have_content_of(self, dependency: Dependency) -> bool:
        """False in any doubt, since a restart is the safe side."""
        with suppress(Error):
            if self._oldest is not None:
                return self._started_with(dependency, self._oldest)
        return False

    def _started_with(self, dependency: Dependency, oldest: int) -> bool:
        is_after_last_write = False
        if dependency.is_config:
            stored = self._history.source(dependency)
            ref = stored.ref if stored and dependency.source else dependency.ref
            if not (data := self._cluster.get(ref)):
                return False
            live = Resource(data | {"kind": ref.kind})
            if dependency.source and not self._history.is_at_most_respelled(dependency, live):
                return False  # someone has edited it, or this upgrade changes it
            writes = [_seconds(time) for _, time in find(data, "/metadata/managedFields/*/time")]
            is_after_last_write = bool(writes) and oldest > max(writes)
        # The time of the last write moves when only a label changes, and stays when only a key is removed.
        if dependency.source:
            return self._is_unchanged_since(dependency, oldest, is_after_last_write)
        return is_after_last_write

    def _is_unchanged_since(self, dependency: Dependency, oldest: int, is_after_last_write: bool) -> bool:
        """Goes back through the revisions, until one shows that the content was there before the oldest pod."""

        def has_content(revision: Revision) -> bool:
            stored = self._history.source_in(revision.manifest, dependency)
            return self._history.is_at_most_respelled(dependency, stored)

        def started(revision: Revision) -> int:
            return revision.started_at // 10**9

        newer = None
        for revision in islice(self._context.baseline.history(), _MOST_REVISIONS):
            if newer and oldest >= started(newer) and self._replaced_every_pod(newer, revision):
                return True  # Helm applies config before workloads
            if not has_content(revision):
                return False
            if is_after_last_write and oldest > started(revision):
                return True
            if newer and oldest > started(newer) and revision.status in _SUCCEEDED:
                return True
            if revision.number == 1:
                return oldest >= started(revision)
            newer = revision
        return False

    def _replaced_every_pod(self, revision: Revision, previous: Revision) -> bool:
        """Whether the revision created the workload, or changed its template in a rollout that is complete."""
        rule = self._deployed.rule
        after, before = (self._history.find_in(each.manifest, self._deployed.resource) for each in (revision, previous))
        if not after or previous.status not in _SUCCEEDED:
            return False
        if not before:
            return True
        if not (rule.rollout and rule.rollout.updated) or self._live is None:
            return False
        is_seen = get_text(self._live, "/status/observedGeneration") == get_text(self._live, "/metadata/generation")
        is_complete = is_seen and get_int(self._live, rule.rollout.updated) >= len(self._pods)
        return is_complete and Workload(before, rule).template != Workload(after, rule).template

    @cached_property
    def _live(self) -> Object | None:
        return self._cluster.get(self._deployed.resource.ref)

    @cached_property
    def _oldest(self) -> int | None:
        """When the oldest pod was created. None if there is no pod that a checksum could restart."""
        # A Job runs again for a new checksum, even if its pods are gone.
        is_job = self._deployed.rule.checksums is ChecksumMode.OPT_IN
        objects = [*self._pods, self._live] if is_job and self._live else self._pods
        return min((_seconds(get_text(each, "/metadata/creationTimestamp")) for each in objects), default=None)

    @cached_property
    def _pods(self) -> list[Object]:
        """May include another workload's pods, which can only lead to a restart."""
        resource = self._deployed.resource
        selector = get_map(self._live, "/spec/selector") or get_map(self._deployed.template, "/metadata/labels")
        if label := self._deployed.rule.pod_label:
            selector = {label: resource.name}
        if not (self._live and terms(selector)):
            return []
        listing = self._cluster.list_of(ObjectRef("v1", "Pod", resource.namespace), ",".join(map(str, terms(selector))))
        return [pod for pod in listing.items if _keeps_running(pod)]


def _keeps_running(pod: Object) -> bool:
    return not Resource(pod).is_being_deleted and get_text(pod, "/status/phase") not in ("Succeeded", "Failed")


def _seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp())
