"""What the user is told. Only the output and --fail-on read a finding."""

from enum import Enum
from typing import Any, NamedTuple

from postrender.manifest.differences import FieldChange
from postrender.manifest.pointer import path_of
from postrender.manifest.resource import Resource

HIDDEN = "(hidden)"


class FindingType(Enum):
    """In the order in which they are shown."""

    BLOCK = "block"
    DELETE = "delete"
    RECREATE = "recreate"
    RENAME = "rename"
    DOWNTIME = "downtime"  # the chart itself leaves a workload with no ready pod for a while
    HOLD = "hold"
    PATCH = "patch"
    REWRITE = "rewrite"
    ROLL = "roll"
    CHECKSUM = "checksum"
    WARNING = "warning"
    NOTE = "note"


class Finding(NamedTuple):
    type: FindingType
    resource: Resource | None
    message: str
    changes: tuple[FieldChange, ...] = ()  # with raw values, until the redactor has seen the finding
    fixes: tuple[str, ...] = ()  # commands or options that the user can copy
    source: str | None = None  # the ConfigMap or Secret behind a checksum or a roll
    details: tuple[str, ...] = ()  # lines without values, such as the server's reason for each field
    is_ahead_of_helm: bool = False  # whether it tells of a change that postrender makes in the cluster
    is_new: bool = False  # whether a hold starts with this upgrade


def changed_field(pointer: str, old: Any, new: Any) -> FieldChange:
    return FieldChange(path_of(pointer), old, new)


_ORDER = {kind: place for place, kind in enumerate(FindingType)}


def by_object(findings: list[Finding]) -> dict[Resource | None, list[Finding]]:
    """Groups findings by object, in the order of the stream, with the findings about no one object last."""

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
