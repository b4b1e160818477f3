"""What the API server, or else the table of immutable fields, says about the update of one object."""

from enum import Enum, auto
from typing import NamedTuple

from postrender.kube.errors import ApiError
from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.upgrade.changes import Change


class Unconfirmed(Enum):
    """Why the table had to judge in the server's place."""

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
    pass


class Refused(NamedTuple):
    """The server refuses the object, and not for an immutable field."""

    error: ApiError
    update: Update | None = None  # None if there is no live object
    conflict: ApiError | None = None
    is_invalid_in_itself: bool = False
    denial: ApiError | None = None  # of creating the object anew


class Conflict(NamedTuple):
    """Server-side apply would change fields of another manager."""

    error: ApiError
    update: Update | None = None


class Foreign(NamedTuple):
    """The object exists outside the release, and Helm has no --take-ownership."""

    live: Resource


class Alteration(Enum):
    """Why an object would not end as the chart says."""

    WRONG_MERGE = auto()  # a key repeats in a list that Helm merges by that key
    COLLISION = auto()  # the live object has a field that excludes one of the chart's
    NOT_SENT = auto()  # Helm's patch of a custom resource leaves out a field that the live object lacks
    PRUNED = auto()  # the CRD lacks a field that this upgrade adds
    PRUNED_BEFORE = auto()  # the CRD lacks a field that the deployed manifest has too


class Altered(NamedTuple):
    """The chart's object is not what Helm's request would leave in the cluster."""

    why: Alteration
    fields: tuple[str, ...]  # safe to print
    edit: Object | None = None  # values for the manifest, by pointer, that help
    patch: Object | None = None  # a merge patch of the live object that helps
    error: ApiError | None = None  # the server's objection to the chart's fields
    conflict: ApiError | None = None


class Immutable(NamedTuple):
    """The update is refused for these fields, but the new object could be created."""

    old: Resource  # the stored version if the live object agrees with one, or else the live object
    changes: list[Change]
    fields: list[str]  # the pointers at which a recreated object takes the chart's values
    evidence: Refused | Unconfirmed
    is_of_live_state: bool = False  # the stored manifests would not have shown it
    altered: Altered | None = None  # what Helm's patch would get wrong in a recreated copy


class Unknown(NamedTuple):
    """No server has judged it, and the table finds no refused change."""

    error: ApiError | None  # None if no server was asked
    table_alone: Unconfirmed | None = None  # set if an immutable field differs in a way that the table allows


Verdict = Accepted | Altered | Immutable | Refused | Conflict | Foreign | Unknown
