"""A copy of some of the cluster's objects, which watches keep up to date."""

import threading
import time
from collections.abc import Iterable

from postrender.errors import Error
from postrender.kube.cluster import Cluster, EventType, in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import ObjectRef

_WATCH_SECONDS = 60
_POLL_PAUSE = 0.5
_SETTLE = 0.05  # events come in bursts


class LiveObjects:
    def __init__(self, cluster: Cluster, kinds: Iterable[ObjectRef]) -> None:
        """Lists each kind once. No watch starts until someone waits."""
        self._changed = threading.Event()
        self._feeds = {kind: _Feed(cluster, kind, self._changed) for kind in kinds}
        in_parallel(_Feed.list_all, self._feeds.values())
        self._unstarted = list(self._feeds.values())

    def of(self, kind: ObjectRef) -> list[Object]:
        return self._feeds[kind].objects()

    @property
    def is_up_to_date(self) -> bool:
        return all(feed.is_up_to_date for feed in self._feeds.values())

    def wait_for_change(self, seconds: float) -> None:
        while self._unstarted:
            threading.Thread(target=self._unstarted.pop().follow, daemon=True).start()
        if self._changed.wait(seconds):
            time.sleep(_SETTLE)
        self._changed.clear()


class _Feed:
    """One kind in one namespace."""

    def __init__(self, cluster: Cluster, kind: ObjectRef, changed: threading.Event) -> None:
        self._cluster = cluster
        self._kind = kind
        self._changed = changed
        self._lock = threading.Lock()
        self._by_name: dict[str, Object] = {}
        self._version = ""
        self.is_up_to_date = True

    def objects(self) -> list[Object]:
        with self._lock:
            return [data for _, data in sorted(self._by_name.items())]

    def list_all(self) -> None:
        listing = self._cluster.list_of(self._kind)
        with self._lock:
            self._by_name = {get_text(data, "/metadata/name"): data for data in listing.items}
        self._version = listing.version

    def follow(self) -> None:
        """Never returns. Whenever a watch fails it lists instead, so a user who may not watch gets polling."""
        may_watch = True
        while True:
            try:
                if may_watch and self.is_up_to_date:
                    self._watch()
                    time.sleep(_POLL_PAUSE)  # in case something between us and the server ends every watch at once
                    continue
            except Error as error:
                may_watch = not (isinstance(error, ApiError) and error.reason is Reason.NOT_PERMITTED)
            time.sleep(_POLL_PAUSE)
            try:
                self.list_all()
                self.is_up_to_date = True
            except Error:  # a server that restarts meanwhile is no reason to give up
                self.is_up_to_date = False
            self._changed.set()

    def _watch(self) -> None:
        for event, data in self._cluster.watch(self._kind, self._version, _WATCH_SECONDS):
            self._version = get_text(data, "/metadata/resourceVersion")
            name = get_text(data, "/metadata/name")
            with self._lock:
                if event is EventType.DELETED:
                    self._by_name.pop(name, None)
                elif event is not EventType.BOOKMARK:
                    self._by_name[name] = data
            self._changed.set()
