"""The tables of rules/upgrades.yaml."""

from enum import Enum
from functools import cache
from typing import NamedTuple

from postrender.config.load import built_in
from postrender.config.rules import Scope
from postrender.manifest.pointer import Object
from postrender.manifest.resource import ObjectRef


class MendAction(Enum):
    KEEP_LIVE = "keep-live"
    KEEP_LARGER = "keep-larger"
    DROP = "drop"


class Mend(NamedTuple):
    scope: Scope
    field: str
    action: MendAction
    message: str


class LivePatch(NamedTuple):
    scope: Scope
    field: str
    patch: Object


class Evidence(Enum):
    """What must exist besides a deleted object for data to be lost."""

    CLAIMS = "claims"
    OBJECTS = "objects"


class Loss(NamedTuple):
    scope: Scope
    evidence: Evidence | None
    message: str


class Link(Enum):
    """How an object has to relate to a refused one to resolve the refusal. rules/upgrades.yaml explains each."""

    ANY = "any"
    ITS_NAMESPACE = "its-namespace"
    SAME_NAMESPACE = "same-namespace"
    ITS_DEFINITION = "its-definition"
    ITS_CLASS = "its-class"
    NAMED = "named"
    MISSING = "missing"
    HOLDS_WHAT_IT_NEEDS = "holds-what-it-needs"
    PARAMETER = "parameter"


class Resolver(NamedTuple):
    reasons: list[str]  # names of kube.errors.Reason
    kinds: list[str] | None  # None is any kind
    link: Link
    path: str

    def fits(self, reason: str, kind: str) -> bool:
        return reason in self.reasons and (self.kinds is None or kind in self.kinds)


class HandoverRule(NamedTuple):
    scope: Scope
    pause_fields: Object
    through_replica_sets: bool
    names_revisions: bool


class PodSelectorRule(NamedTuple):
    kind: ObjectRef
    paths: list[str]
    carries_traffic: bool  # whether pods are cut off when it stops selecting them


class UpgradeRules(NamedTuple):
    built_in_groups: frozenset[str]
    merge_keys: dict[str, str]
    repeatable: frozenset[str]
    exclusive_fields: dict[str, list[str]]
    retain_keys: frozenset[str]
    mends: list[Mend]
    live_patches: list[LivePatch]
    losses: list[Loss]
    in_force: list[Scope]
    resolvers: list[Resolver]
    allocated: dict[str, list[str]]
    helm_3_order: list[str]
    helm_4_order: list[str]
    short_names: dict[str, str]
    handovers: list[HandoverRule]
    adopters: list[str]
    pod_selectors: list[PodSelectorRule]

    def install_order(self, is_helm_4: bool) -> dict[str, int]:
        """The place of each kind that Helm knows. The others follow, by the alphabet."""
        return {kind: place for place, kind in enumerate(self.helm_4_order if is_helm_4 else self.helm_3_order)}

    def kind_named(self, word: str, kinds: list[str]) -> str | None:
        """Which of the kinds a word in a command stands for."""
        word = self.short_names.get(word, word).lower()
        return next((kind for kind in kinds if word in (kind.lower(), kind.lower() + "s")), None)


@cache
def upgrade_rules() -> UpgradeRules:
    data = built_in("upgrades")
    return UpgradeRules(
        built_in_groups=frozenset(data["builtInGroups"]),
        merge_keys=data["mergeKeys"],
        repeatable=frozenset(data["repeatable"]),
        exclusive_fields=data["exclusiveFields"],
        retain_keys=frozenset(data["retainKeys"]),
        mends=[Mend(Scope.parse(e), e["field"], MendAction(e["action"]), e["message"]) for e in data["mends"]],
        live_patches=[LivePatch(Scope.parse(e), e["field"], e["patch"]) for e in data["livePatches"]],
        losses=[Loss(Scope.parse(e), Evidence(e["if"]) if "if" in e else None, e["message"]) for e in data["losses"]],
        in_force=list(map(Scope.parse, data["inForce"])),
        resolvers=[Resolver(e["of"], e.get("kinds"), Link(e["link"]), e.get("path", "")) for e in data["resolvers"]],
        allocated=data["allocated"],
        helm_3_order=data["installOrder"],
        helm_4_order=data["installOrder"] + data["installOrderAddedByHelm4"],
        short_names=data["shortNames"],
        handovers=[
            HandoverRule(Scope.parse(e), e["pauseFields"], "throughReplicaSets" in e, "namesRevisions" in e)
            for e in data["handovers"]
        ],
        adopters=data["adopters"],
        pod_selectors=[
            PodSelectorRule(ObjectRef(e["apiVersion"], e["kind"]), e["paths"], "carriesTraffic" in e)
            for e in data["podSelectors"]
        ],
    )
