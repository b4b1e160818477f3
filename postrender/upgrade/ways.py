"""The ways forward that a block offers."""

from shlex import quote
from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.config.settings import ObjectPattern, StrategyOption
from postrender.manifest.resource import Resource

_EFFECTS = {
    Strategy.RENAME: "give it a new name",
    Strategy.RECREATE: "replace it under its name",
    Strategy.HOLD: "keep the deployed values",
    Strategy.IGNORE: "leave it to Helm",
}


class Way(NamedTuple):
    """Options to add to the upgrade, or a command to run before it."""

    effect: str
    recreate: bool = False
    strategy: StrategyOption | None = None
    allow_delete: ObjectPattern | None = None
    helm_flags: tuple[str, ...] = ()
    command: str = ""
    is_last_resort: bool = False  # offered only if no other way works

    def __str__(self) -> str:
        return f"{self.command or self.words}  # {self.effect}"

    def joined_with(self, flags: tuple["Way", ...]) -> "Way":
        return self._replace(
            effect="; and ".join(way.effect for way in (self, *flags)),
            recreate=any(way.recreate for way in (self, *flags)),
            helm_flags=tuple(flag for way in (self, *flags) for flag in way.helm_flags),
        )

    @property
    def words(self) -> str:
        options = ["--recreate"] if self.recreate else []
        if self.strategy:
            options.append(f"--strategy={self.strategy.kind}/{self.strategy.name}={self.strategy.strategy.value}")
        if self.allow_delete:
            options.append(f"--allow-delete={self.allow_delete.kind}/{self.allow_delete.name}")
        return " ".join(map(quote, [*options, *self.helm_flags]))


def pattern_of(resource: Resource) -> ObjectPattern:
    return ObjectPattern(resource.kind, resource.chart_name)


def by_strategy(resource: Resource, strategy: Strategy, cost: str | None = None) -> Way:
    effect = f"{_EFFECTS[strategy]}; {cost}" if cost else _EFFECTS[strategy]
    return Way(effect, strategy=StrategyOption(pattern_of(resource), strategy))


FORCE_CONFLICTS = Way("Helm's own flag: take these fields over", helm_flags=("--force-conflicts",))
CLIENT_SIDE = Way("Helm's own flag: patch as Helm 3 does", helm_flags=("--server-side=false",))
TAKE_OWNERSHIP = Way("Helm's own flag: make it part of this release", helm_flags=("--take-ownership",))
