"""What the passes tell the user."""

from postrender.hints import Any
from postrender.manifest.resource import Resource

# In the order in which they are shown.
TYPES = ("block", "rename", "hold", "patch", "rewrite", "roll", "checksum", "warning", "note")

HIDDEN = "(hidden)"
# A field with its old and new value, safe to print. None is an unset field.
ShownChange = tuple[str, Any, Any]


class Finding:
    def __init__(
        self,
        type: str,
        resource: Resource | None,
        message: str,
        changes: tuple[ShownChange, ...] = (),
        ways: tuple[str, ...] = (),
        source: str | None = None,
    ) -> None:
        self.type, self.resource, self.message, self.changes = type, resource, message, changes
        self.ways = ways  # commands or options that the user can copy
        self.source = source  # the ConfigMap or Secret behind a checksum or a roll
