"""Which strategy an object gets when its immutable fields change."""

from postrender.config import Config, setting
from postrender.errors import Error, unknown
from postrender.manifest.pointer import Object, get, get_map
from postrender.manifest.resource import STRATEGY, Resource
from postrender.manifest.selector import terms
from postrender.options import STRATEGIES, flag_key
from postrender.passes.fields import EVERY_FIELD, Change


class Policy:
    """What the table, the config, the annotation and `--strategy` say about one object."""

    def __init__(self, resource: Resource, config: Config, flags: dict[str, str]) -> None:
        self.resource = resource
        self.versions = [resource]  # and the deployed ones, once they are known
        self.rules = config.immutable_rules(resource)
        own = [rule for rule in config.own("immutable") if resource.is_of(rule) and resource.meets(rule)]
        annotated = str(resource.annotations.get(STRATEGY) or "").strip()
        if annotated and annotated not in STRATEGIES:
            raise Error(f"{resource.label}: {STRATEGY}: {unknown('strategy', annotated, STRATEGIES)}")
        self.flag = flag_key(resource.label)
        self.asked: str | None = flags.get(self.flag) or annotated or setting(own, "strategy")
        if self.asked and not setting(self.rules, "fields"):
            self.rules = [*self.rules, EVERY_FIELD]

    def choose(self, changes: list[Change]) -> str | None:
        chosen = self.asked or setting([change.rule for change in changes], "strategy")
        return None if self.refusal(chosen) else chosen

    def refusal(self, strategy: str | None) -> str | None:
        """Why the strategy is never used on this object, if it isn't."""
        for rule in self.rules:
            if strategy in rule.get("never", ()) and any(version.meets(rule) for version in self.versions):
                return f"a {self.resource.kind} is never {strategy}d: {rule.get('reason', 'the config says so')}"
        return None

    def cost(self, strategy: str) -> str | None:
        rules: list[Object] = [rule for rule in self.rules if rule.get("strategy") == strategy]
        return str(setting(rules, "warning", "")) or None


def can_hold(old: Resource, new: Resource, changes: list[Change]) -> bool:
    """A held selector must still match the new pods."""
    if not any(change.field == "/spec/selector" for change in changes) or not get(new.data, "/spec/template"):
        return True
    selector, labels = get_map(old.data, "/spec/selector"), get_map(new.data, "/spec/template/metadata/labels")
    return all(term.admits(labels) for term in terms(selector))
