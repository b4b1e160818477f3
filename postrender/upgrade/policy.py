"""The strategy that applies to an object."""

from functools import cached_property

from postrender.config.load import Workload, first_set
from postrender.config.rules import ImmutableRule, Strategy
from postrender.context import Context
from postrender.errors import Error, unknown
from postrender.manifest.resource import STRATEGY, Resource
from postrender.problems import Fix, by_strategy
from postrender.upgrade.changes import EVERY_FIELD, Change

SELECTOR = "/spec/selector"
_DONE = {
    Strategy.RENAME: "renamed",
    Strategy.RECREATE: "recreated",
    Strategy.HOLD: "held",
    Strategy.IGNORE: "ignored",
}


class Policy:
    """What the table, the config, the annotation and `--strategy` say about one object."""

    def __init__(self, resource: Resource, context: Context) -> None:
        self.resource, self._context = resource, context

    @cached_property
    def asked(self) -> Strategy | None:
        """The strategy that the user has given the object."""
        resource = self.resource
        options = [option for option in reversed(self._context.settings.strategies) if option.matches(resource)]
        options.sort(key=lambda option: option.is_glob)  # a name counts before a glob
        configured = (rule.strategy for rule in self._context.config.own_immutable if rule.scope.covers(resource))
        return first_set([*(option.strategy for option in options), _annotated(resource), *configured])

    @property
    def is_ignored(self) -> bool:
        return self.asked is Strategy.IGNORE

    @cached_property
    def rules(self) -> list[ImmutableRule]:
        rules = self._context.config.immutable_rules(self.resource)
        return [*rules, EVERY_FIELD] if self.asked and not first_set(rule.fields for rule in rules) else rules

    @cached_property
    def versions(self) -> list[Resource]:
        """The stored versions of the object, the likeliest to be live first."""
        return self._context.revisions.versions(self.resource)

    @property
    def namesakes(self) -> list[Resource]:
        """The stored versions that have the name which the object has now."""
        return [old for old in self.versions if old.name == self.resource.name]

    @cached_property
    def long_running(self) -> Workload | None:
        """The object as a workload, if a controller keeps its pods running."""
        workload = self._context.config.workload_of(self.resource)
        return workload if workload and workload.rule.owns is not None else None

    def strategies(self, changes: list[Change], is_idle: bool) -> list[Strategy]:
        """The strategies to try for these refused changes, in order. `is_idle` is whether a workload has no pods."""
        strategies = [self.asked] if self.asked else self._defaults(changes, is_idle)
        if not self.versions:  # Helm would not delete the old one of an object that it only takes over
            strategies = [Strategy.RECREATE if each is Strategy.RENAME else each for each in strategies]
        return [each for each in strategies if not self.refusal(each)]

    def _defaults(self, changes: list[Change], is_idle: bool) -> list[Strategy]:
        default = first_set(change.rule.strategy for change in changes)
        may_recreate = self._context.settings.recreate
        if not (self.long_running and any(change.field == SELECTOR for change in changes)):
            keeps_name = default is Strategy.RENAME and may_recreate and self.prefers_recreate
            return [Strategy.RECREATE] if keeps_name else [default] if default else []
        if may_recreate and not self._context.helm_rolls_back:
            return [Strategy.RECREATE]
        others_are_held = all(change.rule.strategy is Strategy.HOLD for change in changes if change.field != SELECTOR)
        fallback = Strategy.RENAME if default is Strategy.RENAME and is_idle else Strategy.RECREATE
        return [Strategy.HOLD, fallback] if others_are_held else [fallback]

    @property
    def prefers_recreate(self) -> bool:
        return any(rule.keeps_name for rule in self.rules)

    def refusal(self, strategy: Strategy | None) -> str | None:
        """Why the strategy is never used on this object, if it isn't."""
        for rule in self.rules:
            if strategy and strategy in rule.never and any(map(rule.scope.holds_for, [self.resource, *self.versions])):
                return f"a {self.resource.kind} is never {_DONE[strategy]}: {rule.reason}"
        return None

    def cost(self, strategy: Strategy) -> str | None:
        return first_set(rule.warning for rule in self.rules if rule.strategy is strategy)

    def fixes(self, *strategies: Strategy) -> tuple[Fix, ...]:
        """The options that ask for each strategy, of those that the object may have."""
        lacks_consent = not self._context.settings.recreate
        return tuple(
            by_strategy(self.resource, each, self.cost(each))._replace(
                recreate=each is Strategy.RECREATE and lacks_consent
            )
            for each in strategies
            if not self.refusal(each)
        )


def _annotated(resource: Resource) -> Strategy | None:
    word = str(resource.annotations.get(STRATEGY) or "").strip()
    known = [strategy.value for strategy in Strategy] if word else []
    if word and word not in known:
        raise Error(f"{resource.label}: {STRATEGY}: {unknown('strategy', word, known)}")
    return Strategy(word) if word else None
