"""The tables of rules/recreate.yaml."""

from functools import cache
from typing import NamedTuple

from postrender.config.load import built_in
from postrender.config.rules import Scope


class RecreateRules(NamedTuple):
    harmless_finalizers: list[str]
    not_carried_over: list[str]
    made_again: list[Scope]
    follow_pods: list[str]
    must_keep_pods: list[str]


@cache
def recreate_rules() -> RecreateRules:
    data = built_in("recreate")
    return RecreateRules(
        harmless_finalizers=data["harmlessFinalizers"],
        not_carried_over=data["notCarriedOver"],
        made_again=list(map(Scope.parse, data["madeAgain"])),
        follow_pods=data["followPods"],
        must_keep_pods=data["mustKeepPods"],
    )
