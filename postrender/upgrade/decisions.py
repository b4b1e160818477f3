"""What happens to an object. The stream's edits, the messages and the work of a recreate all come from these."""

from typing import NamedTuple

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule
from postrender.findings import ShownChange
from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.problems import Problem


class Keep(NamedTuple):
    """Helm sends it as it is."""

    resource: Resource


class Ignore(NamedTuple):
    """The user has left it to Helm, so it is not even judged."""

    resource: Resource


class Rename(NamedTuple):
    resource: Resource
    name: str
    why: str
    changes: tuple[ShownChange, ...] = ()


class Hold(NamedTuple):
    """The manifest gets other values than the chart's, mostly those that are deployed."""

    resource: Resource
    values: Object  # by pointer; None removes a field
    message: str
    changes: tuple[ShownChange, ...] = ()
    others: tuple["Hold", ...] = ()  # of objects that have to match it, such as a workload's Services


class Patch(NamedTuple):
    """The live object is patched ahead of Helm."""

    resource: Resource
    patch: Object
    message: str
    changes: tuple[ShownChange, ...] = ()


class Recreate(NamedTuple):
    """The live object is deleted and created again ahead of Helm."""

    resource: Resource
    rules: list[ImmutableRule]
    fields: list[str]  # the pointers that take the chart's values
    changes: tuple[ShownChange, ...] = ()
    patch: Patch | None = None  # what the new object needs as well

    @property
    def takes_new_form(self) -> bool:
        """Whether to create the chart's object, and not a copy of the live one with the new `fields`."""
        return bool(first_set(rule.replace_whole for rule in self.rules))


class Delete(NamedTuple):
    """The chart no longer has it, so Helm deletes it."""

    resource: Resource


class Unjudged(NamedTuple):
    """It is left to Helm, as the server gave no verdict."""

    resource: Resource
    why: str


Decision = Keep | Ignore | Rename | Hold | Patch | Recreate | Delete | Problem | Unjudged
