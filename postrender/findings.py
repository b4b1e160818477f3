"""What the transforms tell the user."""

from enum import Enum
from typing import Any, NamedTuple

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule
from postrender.manifest.pointer import Object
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
    """A field with its old and new value, safe to print. None is an unset field."""

    field: str
    old: Any
    new: Any


class Recreation(NamedTuple):
    """An update that only deleting the object and creating it again gets past."""

    rules: list[ImmutableRule]
    fields: list[str]  # the pointers that have to take the chart's values
    unconfirmed: str | None  # why the server has not confirmed that it refuses the update

    @property
    def takes_new_form(self) -> bool:
        """Or else it is the live object with only the immutable fields changed."""
        return bool(first_set(rule.replace_whole for rule in self.rules))


class Finding(NamedTuple):
    type: FindingType
    resource: Resource | None
    message: str
    changes: tuple[ShownChange, ...] = ()
    ways: tuple[str, ...] = ()  # commands or options that the user can copy
    source: str | None = None  # the ConfigMap or Secret behind a checksum or a roll
    to_recreate: Recreation | None = None  # set if recreating the object mends what was found
    to_patch: Object | None = None  # a merge patch of the live object that mends it
    details: tuple[str, ...] = ()  # lines that are safe to print, such as the server's reason for each field
    is_doubt: bool = False  # whether the upgrade may still fail on this, so that nothing may be deleted for it


def is_blocked(findings: list[Finding]) -> bool:
    return any(finding.type is FindingType.BLOCK for finding in findings)
