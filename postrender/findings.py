"""What the passes tell the user."""

from typing import Any, NamedTuple

from postrender.manifest.resource import Resource

# In the order in which they are shown.
TYPES = ("block", "rename", "hold", "patch", "rewrite", "roll", "checksum", "warning", "note")


class ShownChange(NamedTuple):
    """A changed field, with values that are safe to print. None is an unset field."""

    field: str
    old: Any
    new: Any


class Finding(NamedTuple):
    type: str
    resource: Resource | None
    message: str
    changes: tuple[ShownChange, ...] = ()
    ways: tuple[str, ...] = ()  # commands or options that the user can copy
    source: str | None = None  # the ConfigMap or Secret behind a checksum or a roll
