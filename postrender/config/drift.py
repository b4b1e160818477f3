"""The tables of rules/drift.yaml."""

from functools import cache
from typing import NamedTuple

from postrender.config.load import built_in
from postrender.config.rules import Scope


class ControllerFields(NamedTuple):
    scope: Scope
    fields: list[str]
    only_if_empty: bool


class ClosedList(NamedTuple):
    scope: Scope
    field: str
    item: str  # what one item is called
    described_by: list[str]


class DriftRules(NamedTuple):
    set_by_controllers: list[ControllerFields]
    expiring: list[Scope]
    closed_lists: list[ClosedList]
    waits_for_old_pods: list[Scope]


@cache
def drift_rules() -> DriftRules:
    data = built_in("drift")
    return DriftRules(
        set_by_controllers=[
            ControllerFields(Scope.parse(entry), entry["fields"], entry.get("ifEmpty", False))
            for entry in data["setByControllers"]
        ],
        expiring=list(map(Scope.parse, data["expiring"])),
        closed_lists=[
            ClosedList(Scope.parse(entry), entry["field"], entry["item"], entry["describedBy"])
            for entry in data["closedLists"]
        ],
        waits_for_old_pods=list(map(Scope.parse, data["waitsForOldPods"])),
    )
