"""The types of the values that options and environment variables take."""

import os
import re
from enum import Enum
from fnmatch import fnmatchcase
from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.errors import Error
from postrender.manifest.resource import Resource


class Skippable(Enum):
    CHECKSUMS = "checksums"
    HOST_PATHS = "hostpaths"
    REHEARSAL = "rehearsal"


class ServerSide(Enum):
    """The values of Helm 4's --server-side."""

    TRUE = "true"
    FALSE = "false"
    AUTO = "auto"


class ObjectPattern(NamedTuple):
    """`Kind/name` in an option. It matches the name that the chart gives an object."""

    kind: str  # in any case, as for kubectl
    name: str  # a name or a glob

    @classmethod
    def parse(cls, text: str) -> "ObjectPattern | None":
        kind, _, name = text.partition("/")
        return cls(kind, name) if kind and name else None

    def matches(self, resource: Resource) -> bool:
        return self.covers(resource.kind, resource.chart_name)

    def covers(self, kind: str, name: str) -> bool:
        return self.kind.lower() == kind.lower() and fnmatchcase(name, self.name)

    @property
    def is_glob(self) -> bool:
        return not set(self.name).isdisjoint("*?[")


class StrategyOption(NamedTuple):
    """One `--strategy Kind/name=STRATEGY`."""

    pattern: ObjectPattern
    strategy: Strategy

    @property
    def kind(self) -> str:
        return self.pattern.kind

    @property
    def name(self) -> str:
        return self.pattern.name

    @property
    def is_glob(self) -> bool:
        return self.pattern.is_glob

    def matches(self, resource: Resource) -> bool:
        return self.pattern.matches(resource)


def seconds(duration: str, what: str) -> float:
    """Reads a duration such as 1m30s, or a plain number of seconds. `what` names the setting in the error."""
    part = r"([0-9]{1,6}(?:\.[0-9]+)?)(ms|h|m|s|$)"
    if not re.fullmatch(f"(?:{part})+", duration):
        raise Error(f'{what} takes a duration such as 90s or 5m, not "{duration}"')
    units = {"ms": 0.001, "h": 3600, "m": 60, "s": 1, "": 1}
    return sum(float(number) * units[unit] for number, unit in re.findall(part, duration))


def call_timeout() -> float:
    return seconds(os.environ.get("POSTRENDER_CALL_TIMEOUT") or "60s", "POSTRENDER_CALL_TIMEOUT")
