"""Which strategy an object gets when its immutable fields change."""

from shlex import quote

from postrender.config.load import first_set
from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.errors import Error, unknown
from postrender.manifest.resource import STRATEGY, Resource
from postrender.upgrade.changes import EVERY_FIELD, Change

_DONE = {
    Strategy.RENAME: "renamed",
    Strategy.RECREATE: "recreated",
    Strategy.HOLD: "held",
    Strategy.IGNORE: "ignored",
}
_EFFECTS = {
    Strategy.RENAME: "give it a new name",
    Strategy.RECREATE: "with --recreate, replace it under its name",
    Strategy.HOLD: "keep the deployed values",
    Strategy.IGNORE: "leave it to Helm",
}


class Policy:
    """What the table, the config, the annotation and `--strategy` say about one object."""

    def __init__(self, resource: Resource, context: Context) -> None:
        self.resource = resource
        self.rules = context.config.immutable_rules(resource)
        self.versions = context.revisions.versions(resource) if context.revisions else []
        options = [option for option in reversed(context.settings.strategies) if option.matches(resource)]
        options.sort(key=lambda option: option.is_glob)  # a name counts before a glob
        self._has_consent = context.settings.recreate
        configured = (rule.strategy for rule in context.config.own_immutable if rule.scope.covers(resource))
        self.asked = first_set([*(option.strategy for option in options), _annotated(resource), *configured])
        if self.asked and not first_set(rule.fields for rule in self.rules):
            self.rules = [*self.rules, EVERY_FIELD]

    def choose(self, changes: list[Change]) -> Strategy | None:
        chosen = self.asked or first_set(change.rule.strategy for change in changes)
        # Helm would not delete the old one of an object that it only takes over, so that is never renamed.
        keeps_name = not self.versions or (not self.asked and self._has_consent and self.prefers_recreate)
        if chosen is Strategy.RENAME and keeps_name:
            chosen = Strategy.RECREATE
        return None if self.refusal(chosen) else chosen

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

    def options_for(self, *strategies: Strategy) -> tuple[str, ...]:
        """The option that asks for each strategy, of those that the object may have."""
        return tuple(
            f"{quote(f'--strategy={self.resource.label}={strategy.value}')}  # {_EFFECTS[strategy]}"
            for strategy in strategies
            if not self.refusal(strategy)
        )


def _annotated(resource: Resource) -> Strategy | None:
    word, known = str(resource.annotations.get(STRATEGY) or "").strip(), [strategy.value for strategy in Strategy]
    if word and word not in known:
        raise Error(f"{resource.label}: {STRATEGY}: {unknown('strategy', word, known)}")
    return Strategy(word) if word else None
