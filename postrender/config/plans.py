"""The tables of rules/plan.yaml."""

from functools import cache
from typing import NamedTuple

from postrender.config.load import built_in
from postrender.config.rules import Scope


class PlanRules(NamedTuple):
    version_labels: list[str]
    schemas: list[tuple[Scope, list[str]]]
    private_words: tuple[str, ...]
    private_last_words: tuple[str, ...]
    public_endings: tuple[str, ...]
    hash_words: tuple[str, ...]


@cache
def plan_rules() -> PlanRules:
    data = built_in("plan")
    return PlanRules(
        version_labels=data["versionLabels"],
        schemas=[(Scope.parse(entry), entry["paths"]) for entry in data["schemas"]],
        private_words=tuple(data["privateWords"]),
        private_last_words=tuple(data["privateLastWords"]),
        public_endings=tuple(data["publicEndings"]),
        hash_words=tuple(data["hashWords"]),
    )
