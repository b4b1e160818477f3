"""What the host path filter reports."""

from typing import NamedTuple

from postrender.findings import Finding
from postrender.manifest.resource import Resource


class Moved(NamedTuple):
    resource: Resource
    message: str


class Undecided(NamedTuple):
    """The nodes do not agree on a path, or do not show where it is. The upgrade has to stop."""

    resource: Resource
    message: str
    config_entry: str = ""  # that decides it


Outcome = Moved | Undecided | Finding
