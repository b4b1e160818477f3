"""What the user is told. Only the output reads a finding."""

from enum import Enum
from typing import Any, NamedTuple

from postrender.manifest.pointer import dotted
from postrender.manifest.resource import Resource

HIDDEN = "(hidden)"


class FindingType(Enum):
    """In the order in which they are shown."""

    BLOCK = "block"
    DELETE = "delete"
    RECREATE = "recreate"
    RENAME = "rename"
    HOLD = "hold"
    PATCH = "patch"
    REWRITE = "rewrite"
    ROLL = "roll"
    CHECKSUM = "checksum"
    WARNING = "warning"
    NOTE = "note"


class ShownChange(NamedTuple):
    """A field with its old and new value. None is an unset field. `Review.findings` hides what is secret."""

    field: str
    old: Any
    new: Any
    pointer: str = ""


def changed_field(pointer: str, old: Any, new: Any) -> ShownChange:
    return ShownChange(dotted(pointer), old, new, pointer)


class Finding(NamedTuple):
    type: FindingType
    resource: Resource | None
    message: str
    changes: tuple[ShownChange, ...] = ()
    fixes: tuple[str, ...] = ()  # commands or options that the user can copy
    source: str | None = None  # the ConfigMap or Secret behind a checksum or a roll
    details: tuple[str, ...] = ()  # lines that are safe to print, such as the server's reason for each field
    is_ahead_of_helm: bool = False  # whether it tells of a change that postrender makes in the cluster


_ORDER = {kind: place for place, kind in enumerate(FindingType)}


def by_object(findings: list[Finding]) -> dict[Resource | None, list[Finding]]:
    """In the order of the stream, with the findings about no one object last."""

    def place(finding: Finding) -> tuple[float, int]:
        document = finding.resource and finding.resource.document
        return document.number if document else float("inf"), _ORDER[finding.type]

    distinct = {
        (finding.resource, finding.type, finding.message, repr(finding.changes)): finding for finding in findings
    }
    groups: dict[Resource | None, list[Finding]] = {}
    for finding in sorted(distinct.values(), key=place):
        groups.setdefault(finding.resource, []).append(finding)
    return groups
