"""The journal: a Secret in the release's namespace that holds the current batch, and is also the lock.

The run that holds the lock rewrites it every few seconds. Another run watches for that, so no two clocks have to agree.
"""

import gzip
import hashlib
import json
import os
import secrets
import socket
import threading
import time
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from glob import escape, glob

from postrender.config.settings import seconds
from postrender.errors import Error
from postrender.files import read_text, state_folder, state_path, write_private
from postrender.helm.ownership import MANAGED_BY, Owner
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.errors import ApiError, Reason
from postrender.kube.waiting import poll
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import Resource
from postrender.recreate.batch import Batch, Replacement, from_json, to_json
from postrender.recreate.unfinished import INSTALLED_AT, is_of_earlier_installation, journal_ref
from postrender.recreate.writer import Writer

_HOLDER = "postrender/holder"
_LEASE = "postrender/lease-seconds"
_BEAT = "postrender/heartbeat"
_LOST_A_RACE = (Reason.ALREADY_EXISTS, Reason.CHANGED_MEANWHILE, Reason.NOT_FOUND)
_ATTEMPTS = 5
_BEATS_PER_LEASE = 8
# A Secret holds 1 MiB. The rest is for what the steps add as they go.
MAX_BATCH_BYTES = 900_000


def packed(batch: Batch) -> bytes:
    return gzip.compress(json.dumps(to_json(batch)).encode())


class Journal:
    def __init__(self, release: LiveRelease) -> None:
        self.ref = journal_ref(release.owner)
        self._release = release
        self._cluster = release.cluster
        self._writer = Writer(release.cluster.discovery)
        self._holder = f"{socket.gethostname()}, process {os.getpid()}, run {secrets.token_hex(4)}"
        self._lease = seconds(os.environ.get("POSTRENDER_LOCK_TIMEOUT") or "20s", "POSTRENDER_LOCK_TIMEOUT")
        self._mutex = threading.RLock()
        self._stored: Object = {}
        self._content = ""
        self._renewed = 0.0

    @contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """Holds the lock. Afterwards the journal is deleted, unless it still holds a batch."""
        self._acquire(say)
        done = threading.Event()
        heart = threading.Thread(target=self._beat, args=[done], daemon=True)
        heart.start()
        try:
            yield
        finally:
            done.set()
            heart.join()
            with suppress(Error):  # the lease then runs out by itself
                self._store(holder="" if self._content else self._holder)
                if not self._content:
                    self._writer.delete(self.ref, Resource(self._stored).uid)

    def batch(self) -> Batch | None:
        try:
            return from_json(json.loads(gzip.decompress(b64decode(self._content)))) if self._content else None
        except (ValueError, TypeError, KeyError, OSError, EOFError, zlib.error):
            raise Error(f"cannot read the journal {self.ref}; a newer postrender may have written it") from None

    def record(self, batch: Batch | None) -> None:
        with self._mutex:
            self._store(self._holder, b64encode(packed(batch)).decode() if batch else "")

    def require_lock(self) -> None:
        """Raises if the lock is lost, as it may be after this run was suspended."""
        if time.time() - self._renewed > self._lease / 2:
            self._store(self._holder)

    def _acquire(self, say: Callable[[str], None]) -> None:
        self._stored = self._cluster.get(self.ref) or {}
        found = Resource(self._stored)
        if holder := found.annotations.get(_HOLDER):
            lease = seconds(str(found.annotations.get(_LEASE)), f"{self.ref}: {_LEASE}")
            say(f"Waiting up to {lease:g} s to see whether the run on {holder} is still alive.")
            if poll(lambda: self._cluster.get(self.ref) != self._stored, lease, longest_pause=0.25):
                raise Error(f"another run is at work on this release ({holder}); try again when it has finished")
        content = get_text(self._stored, "/data/batch")
        if content and is_of_earlier_installation(self._stored, self._release.latest):
            say("Dropping the unfinished recreate of an earlier installation. Delete any pods that it left.")
            content = ""
        self._store(self._holder, content)

    def _beat(self, done: threading.Event) -> None:
        while not done.wait(self._lease / _BEATS_PER_LEASE):
            with suppress(Error):  # `require_lock` meets the same error
                self._store(self._holder)

    def _store(self, holder: str, content: str | None = None) -> None:
        """Fails if another run has written the journal since we did."""
        with self._mutex:
            started = time.time()
            if content is None:
                content = self._content
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    self._stored = self._put(holder, content)
                    break
                except ApiError as error:
                    if error.reason not in _LOST_A_RACE or not attempts_left:
                        raise
                current = self._cluster.get(self.ref) or {}
                if Resource(current).annotations.get(_HOLDER) != self._holder:
                    raise Error("another run is at work on this release; try again when it has finished")
                self._stored = current  # an earlier write of ours arrived, and only its answer was lost
            self._content = content
            self._renewed = started

    def _put(self, holder: str, content: str) -> Object:
        metadata = {
            "name": self.ref.name,
            "namespace": self.ref.namespace,
            "resourceVersion": get_text(self._stored, "/metadata/resourceVersion"),
            "labels": {MANAGED_BY: "postrender"},
            "annotations": {
                _HOLDER: holder,
                _LEASE: f"{self._lease:g}",
                _BEAT: f"{time.time():.3f}",
                INSTALLED_AT: str(self._release.latest.installed_at),
            },
        }
        data = {"apiVersion": "v1", "kind": "Secret", "type": "postrender/journal", "metadata": metadata}
        # Not a patch: create, update and delete are the rights that Helm needs for its own Secrets.
        write = self._writer.replace if self._stored else self._writer.create
        return write(data | {"data": {"batch": content}})


class LocalFiles:
    """A copy of each old object on this machine. Version 0.1 kept its journals in the same folder."""

    def __init__(self, owner: Owner, server: Callable[[], str]) -> None:
        """`server` starts a kubectl, so it is called only when there is a file to read or write."""
        self._owner = owner
        self._server = server

    @cached_property
    def folder(self) -> str:
        cluster = hashlib.sha256(self._server().encode()).hexdigest()[:12]
        return state_folder("recreate", cluster, self._owner.namespace, self._owner.release)

    def save(self, replacement: Replacement) -> str:
        parts = replacement.ref.kind, replacement.ref.name[:150], time.strftime("%Y%m%dT%H%M%S"), replacement.uid[:8]
        path = os.path.join(self.folder, "_".join(parts) + ".json")
        write_private(path, json.dumps(replacement.old, indent=2) + "\n")
        return path

    def journals(self) -> dict[str, Batch]:
        """The journals of version 0.1, by their paths."""
        place = escape(os.path.join(self._owner.namespace, self._owner.release))
        paths = sorted(glob(os.path.join(escape(state_path("recreate")), "*", place, "*.journal")))
        return {path: _read(path) for path in paths if os.path.dirname(path) == self.folder}


def _read(path: str) -> Batch:
    try:
        return from_json(json.loads(read_text(path, path)))
    except (ValueError, TypeError, KeyError):
        raise Error(f"cannot read the journal {path}; the old object is saved beside it") from None
