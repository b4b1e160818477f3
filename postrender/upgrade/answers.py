"""What the API server, or else the table of immutable fields, answers for the update of one object."""

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.upgrade.immutable_fields import Change

if TYPE_CHECKING:
    from postrender.kube.errors import ApiError


class Unconfirmed(Enum):
    """Why the table of immutable fields had to answer in the server's place."""

    NO_SERVER = "--previous asks no server"
    NO_KUBECTL = "kubectl is not on the PATH"
    NOT_PERMITTED = "you may not patch it, so the server could not be asked"
    NO_DRY_RUN = "an admission webhook does not support dry runs"
    WEBHOOK_DOWN = "an admission webhook did not answer"
    LACKS_DEPENDENCY = "it refers to an object that does not exist yet"


class Update(NamedTuple):
    """A live object, and what Helm asks the server to make of it."""

    live: Resource
    result: Object


class Accepted(NamedTuple):
    """The server accepts Helm's request."""

    result: Object | None = None  # the object that the dry run has returned; None if none was sent


class Refused(NamedTuple):
    """The server refuses the object, and not for an immutable field."""

    error: "ApiError"
    update: Update | None = None  # None if there is no live object
    conflict: "ApiError | None" = None
    is_invalid_in_itself: bool = False
    denial: "ApiError | None" = None  # of creating the object anew

    @property
    def names_one_field(self) -> bool:
        """Whether the server objects to just one field."""
        return len({cause.field for cause in self.error.causes}) == 1


class Conflict(NamedTuple):
    """Server-side apply would change fields of another manager."""

    error: "ApiError"
    update: Update | None = None


class Foreign(NamedTuple):
    """The object exists outside the release, and Helm has no --take-ownership."""

    live: Resource


class MismatchCause(Enum):
    WRONG_MERGE = auto()  # a key repeats in a list that Helm merges by that key
    COLLISION = auto()  # the live object has a field that excludes one of the chart's
    NOT_SENT = auto()  # Helm's patch of a custom resource leaves out a field that the live object lacks
    PRUNED = auto()  # the CRD lacks a field that this upgrade adds
    PRUNED_BEFORE = auto()  # the CRD lacks a field that the deployed manifest has too


class Mismatch(NamedTuple):
    """The chart's object is valid, but Helm's request would not leave the live object as the chart says."""

    why: MismatchCause
    fields: tuple[str, ...]  # their names
    edit: Object | None = None  # values for the manifest, by pointer, that remove the mismatch
    patch: Object | None = None  # a merge patch of the live object that removes it
    error: "ApiError | None" = None  # the server's objection to the chart's fields
    conflict: "ApiError | None" = None


class Immutable(NamedTuple):
    """These fields cannot change, but the new object could be created."""

    old: Resource  # the stored version if the live object agrees with one, or else the live object
    changes: list[Change]
    fields: list[str]  # the pointers at which a recreated object takes the chart's values
    evidence: Refused | Accepted | Unconfirmed  # Accepted if the server would silently keep the old values
    is_of_live_state: bool = False  # the deployed manifest would not have shown it
    mismatch: Mismatch | None = None  # what Helm's patch would get wrong in a recreated copy

    @property
    def current(self) -> Resource:
        """The live object if it was read, or else the stored version."""
        return self.evidence.update.live if isinstance(self.evidence, Refused) and self.evidence.update else self.old

    @property
    def is_left_by_failed_upgrade(self) -> bool:
        return self.is_of_live_state and isinstance(self.evidence, Accepted)


class Unknown(NamedTuple):
    """No server has answered, and the table finds no refused change."""

    error: "ApiError | None" = None  # None if no server was asked


Answer = Accepted | Mismatch | Immutable | Refused | Conflict | Foreign | Unknown
