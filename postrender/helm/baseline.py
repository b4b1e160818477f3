"""The deployed and failed revisions that the input is compared with."""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple

from postrender.helm.ownership import Owner
from postrender.manifest.stream import Stream


class Status(Enum):
    UNKNOWN = "unknown"
    DEPLOYED = "deployed"
    UNINSTALLED = "uninstalled"
    SUPERSEDED = "superseded"
    FAILED = "failed"
    UNINSTALLING = "uninstalling"
    PENDING_INSTALL = "pending-install"
    PENDING_UPGRADE = "pending-upgrade"
    PENDING_ROLLBACK = "pending-rollback"

    @property
    def is_pending(self) -> bool:
        return self in (Status.PENDING_INSTALL, Status.PENDING_UPGRADE, Status.PENDING_ROLLBACK)


class Revision(NamedTuple):
    """One revision of a release, as Helm has stored it."""

    number: int
    status: Status
    namespace: str
    manifest: Stream
    hooks: Stream
    read_by_helm_4: bool
    applied_server_side: bool
    # Nanoseconds since 1970, by the clock of the machine that ran Helm.
    started_at: int = 0
    installed_at: int = 0  # when the release's first revision started


class Baseline(NamedTuple):
    namespace: str  # empty if it is unknown
    description: str | None = None  # or, with nothing deployed, why not
    deployed: Stream | None = None
    # Only a release in a cluster has these.
    release: str | None = None
    latest: Revision | None = None
    failed: tuple[Stream, ...] = ()  # the revisions that failed since the deployed one, newest first
    history: Callable[[], Iterable[Revision]] = tuple  # newest first; each older revision costs a call of Helm

    @property
    def owner(self) -> Owner:
        return Owner(self.release or "", self.namespace)

    @property
    def streams(self) -> list[Stream]:
        """The deployed manifest, and then the failed ones."""
        return [self.deployed, *self.failed] if self.deployed else []
