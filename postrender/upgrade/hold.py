"""Keeps the deployed values of an object's immutable fields."""

from copy import deepcopy

from postrender.context import Context
from postrender.findings import ShownChange
from postrender.manifest.differences import differences
from postrender.manifest.pointer import Object, find, get, get_list, join, steps
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.changes import Change, comparable
from postrender.upgrade.decisions import Hold
from postrender.upgrade.held_selectors import HeldSelectors
from postrender.upgrade.policy import SELECTOR, Policy
from postrender.upgrade.verdicts import Immutable

_FIELDS_STAY = "the deployed values stay, as these fields are immutable"
_SELECTOR_STAYS = "its deployed selector stays, and its pods keep the labels for that; --recreate gives it the chart's"


class Holds:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._selectors = HeldSelectors(stream, context)

    def of(self, policy: Policy, verdict: Immutable, shown: tuple[ShownChange, ...]) -> Hold | None:
        """None if the deployed values do not fit the new object."""
        old, new = verdict.old, policy.resource
        fields = {change.field for change in verdict.changes}
        values = _deployed_values(old, new, verdict.changes)
        if not values or ("/spec/volumeClaimTemplates" in fields and _mounts_new_claim(old, new)):
            return None
        if not (policy.long_running and SELECTOR in fields):
            return Hold(new, values, _FIELDS_STAY, shown)
        if not (found := self._selectors.hold(policy.long_running, old)):
            return None
        labels, others = found
        return Hold(new, values | labels, _SELECTOR_STAYS if fields == {SELECTOR} else _FIELDS_STAY, shown, others)


def claim_templates(data: Object) -> set[str]:
    return {str(name) for _, name in find(data, "/spec/volumeClaimTemplates/*/metadata/name")}


def _deployed_values(old: Resource, new: Resource, changes: list[Change]) -> Object:
    held = Resource(deepcopy(new.data))
    if new.is_core("Secret") and any(change.field == "/data" for change in changes):
        held.put("/data", comparable(new)["data"])
        held.put("/stringData", None)
    for change in changes:
        _restore_list_items(old, held, change.pointer)
        held.put(change.pointer, change.old)
    return {pointer: value for pointer, _, value in differences(new.data, held.data)}


def _mounts_new_claim(old: Resource, new: Resource) -> bool:
    volumes = {name for _, name in find(new.data, "/spec/template/spec/volumes/*/name")}
    mounted = {name for _, name in find(new.data, "/spec/template/spec/*/*/volumeMounts/*/name")}
    return bool((mounted & claim_templates(new.data)) - volumes - claim_templates(old.data))


def _restore_list_items(old: Resource, new: Resource, pointer: str) -> None:
    """An index has a place only after the items before it, so those that the chart dropped come back too."""
    above = ""
    for step in steps(pointer):
        was = get_list(old.data, above)
        now = get(new.data, above) or []
        if isinstance(now, list) and step.isdecimal() and len(now) <= int(step) < len(was):
            new.put(above, now + was[len(now) : int(step) + 1])
        above = join(above, step)
