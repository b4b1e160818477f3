"""A problem is what stops an upgrade or may make it fail. A fix is what the user can do about it."""

from enum import Enum, auto
from shlex import quote
from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.config.settings import ObjectPattern, StrategyOption
from postrender.manifest.differences import FieldChange
from postrender.manifest.resource import Resource

_EFFECTS = {
    Strategy.RENAME: "give it a new name",
    Strategy.RECREATE: "replace it under its name",
    Strategy.HOLD: "keep the deployed values",
    Strategy.IGNORE: "leave it to Helm",
}


class Fix(NamedTuple):
    """Options to add to the upgrade, or a command to run before it."""

    effect: str = ""
    recreate: bool = False
    strategy: StrategyOption | None = None
    allow_delete: ObjectPattern | None = None
    options: tuple[str, ...] = ()  # any others of postrender's
    helm_flags: tuple[str, ...] = ()
    command: str = ""  # shown in place of the options, which then say what the command does
    is_last_resort: bool = False  # offered only if no other fix works

    def __str__(self) -> str:
        return "  # ".join(filter(None, (self.command or self.words, self.effect)))

    @property
    def is_ignore(self) -> bool:
        return bool(self.strategy and self.strategy.strategy is Strategy.IGNORE)

    def joined_with(self, flags: tuple["Fix", ...]) -> "Fix":
        return self._replace(
            effect="; and ".join(fix.effect for fix in (self, *flags)),
            recreate=any(fix.recreate for fix in (self, *flags)),
            helm_flags=tuple(flag for fix in (self, *flags) for flag in fix.helm_flags),
        )

    @property
    def words(self) -> str:
        options = ["--recreate"] if self.recreate else []
        if self.strategy:
            options.append(f"--strategy={self.strategy.kind}/{self.strategy.name}={self.strategy.strategy.value}")
        if self.allow_delete:
            options.append(f"--allow-delete={self.allow_delete.kind}/{self.allow_delete.name}")
        return " ".join(map(quote, [*options, *self.options, *self.helm_flags]))


class Severity(Enum):
    BLOCK = auto()  # the upgrade stops before anything has changed
    MAY_FAIL = auto()  # Helm goes on, but nothing is recreated ahead of it
    MAY_DIFFER = auto()  # Helm goes on, and the object may not end as the chart says
    WARNING = auto()


class Cause(Enum):
    """The causes that a command treats in a fix of its own."""

    DATA_LOSS = auto()
    PENDING_REVISION = auto()
    UNSAFE_RENAME = auto()
    OTHER = auto()


class Problem(NamedTuple):
    resource: Resource | None  # None if it is about the whole release
    message: str
    changes: tuple[FieldChange, ...] = ()
    details: tuple[str, ...] = ()  # lines that are safe to print, such as the server's reason for each field
    fixes: tuple[Fix, ...] = ()
    severity: Severity = Severity.BLOCK
    cause: Cause = Cause.OTHER

    @property
    def blocks(self) -> bool:
        return self.severity is Severity.BLOCK


def warning(resource: Resource | None, message: str, *fixes: Fix) -> Problem:
    return Problem(resource, message, fixes=fixes, severity=Severity.WARNING)


def pattern_of(resource: Resource) -> ObjectPattern:
    return ObjectPattern(resource.kind, resource.chart_name)


def by_strategy(resource: Resource, strategy: Strategy, cost: str | None = None) -> Fix:
    effect = f"{_EFFECTS[strategy]}; {cost}" if cost else _EFFECTS[strategy]
    return Fix(effect, strategy=StrategyOption(pattern_of(resource), strategy))


UPGRADE_CRDS = Fix("apply the chart's CRDs first; they are never rolled back", options=("--upgrade-crds",))
FORCE_CONFLICTS = Fix("Helm's own flag: take these fields over", helm_flags=("--force-conflicts",))
CLIENT_SIDE = Fix("Helm's own flag: patch as Helm 3 does", helm_flags=("--server-side=false",))
TAKE_OWNERSHIP = Fix("Helm's own flag: make it part of this release", helm_flags=("--take-ownership",))
