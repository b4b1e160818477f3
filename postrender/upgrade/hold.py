"""Holds: edits that keep an object's deployed or live values in place of the chart's."""

from copy import deepcopy
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from postrender.config.rules import Scope
from postrender.findings import changed_field
from postrender.kube.errors import Reason
from postrender.kube.managed_fields import is_helm, managers_of
from postrender.manifest.as_stored import quantity
from postrender.manifest.differences import differences
from postrender.manifest.pointer import Object, children, find, get, get_list, get_map, join, steps
from postrender.manifest.resource import Resource
from postrender.upgrade.answers import Answer, Conflict, Immutable, Refused, Update
from postrender.upgrade.held_selectors import HeldSelectors
from postrender.upgrade.immutable_fields import Change, claim_templates, comparable, shown_changes
from postrender.upgrade.model import SELECTOR, Hold, Record

_FIELDS_STAY = "the deployed values stay, as these fields are immutable"
_SELECTOR_STAYS = "its deployed selector stays, and its pods keep the labels for that; --recreate gives it the chart's"


class LiveValueAction(Enum):
    KEEP_LIVE = "keep-live"
    KEEP_LARGER = "keep-larger"
    DROP = "drop"


class LiveValueRule(NamedTuple):
    """A field that the server or a controller has set, and that the chart would change or remove."""

    scope: Scope
    field: str
    action: LiveValueAction
    message: str


_CLAIM = Scope("PersistentVolumeClaim", "")
_KEEPS_VOLUME = "the chart names no volume, so the claim keeps the one that it has"
# These edits are made only if the server refuses the object as the chart has it.
_LIVE_VALUES = [
    LiveValueRule(
        _CLAIM._replace(when={"/spec/storageClassName": None}),
        "/spec/storageClassName",
        LiveValueAction.KEEP_LIVE,
        "the chart names no class, so the claim keeps the one that it has",
    ),
    LiveValueRule(
        _CLAIM._replace(unless={"/spec/volumeName": "*"}), "/spec/volumeName", LiveValueAction.KEEP_LIVE, _KEEPS_VOLUME
    ),
    LiveValueRule(
        _CLAIM._replace(when={"/spec/volumeName": ""}), "/spec/volumeName", LiveValueAction.KEEP_LIVE, _KEEPS_VOLUME
    ),
    LiveValueRule(
        _CLAIM,
        "/spec/resources/requests/storage",
        LiveValueAction.KEEP_LARGER,
        "a claim cannot shrink, so it keeps its size",
    ),
    LiveValueRule(
        Scope("ClusterRole", "rbac.authorization.k8s.io", when={"/aggregationRule": "*"}),
        "/rules",
        LiveValueAction.DROP,
        "the rules of an aggregated role are left to its controller",
    ),
    LiveValueRule(
        Scope("StorageClass", "storage.k8s.io", when={"/parameters": {}}),
        "/parameters",
        LiveValueAction.DROP,
        "the server takes an empty map for a change, so it is left out",
    ),
]


def hold_immutable_fields(record: Record, answer: Immutable, selectors: HeldSelectors) -> Hold | None:
    """Keeps the deployed values of the refused fields. None if they do not fit the new object."""
    old, new = answer.old, record.resource
    fields = {change.field for change in answer.changes}
    values = _deployed_values(old, new, answer.changes)
    if not values or ("/spec/volumeClaimTemplates" in fields and _mounts_new_claim(old, new)):
        return None
    shown = shown_changes(answer.changes)
    if not (record.long_running and SELECTOR in fields):
        return Hold(new, values, _FIELDS_STAY, shown)
    if not (found := selectors.hold(record.long_running, old)):
        return None
    labels, others = found
    return Hold(new, values | labels, _SELECTOR_STAYS if fields == {SELECTOR} else _FIELDS_STAY, shown, others)


def keep_live_value(resource: Resource, answer: Answer) -> Hold | None:
    """Copies a value that the server set, such as a claim's storageClassName, into the manifest of a refused object."""
    refusal = answer.evidence if isinstance(answer, Immutable) else answer
    if not (isinstance(refusal, Refused | Conflict) and refusal.update):
        return None
    if refusal.error.reason not in (Reason.INVALID, Reason.FIELD_CONFLICT):
        return None
    holds = (_live_value(rule, resource, refusal.update) for rule in _LIVE_VALUES if rule.scope.covers(resource))
    return next(filter(None, holds), None)


def remove_leftover_selector_keys(record: Record) -> Hold | None:
    """Gives a Service a null for each key that a failed upgrade has added to its selector.

    Helm's client-side patch removes only the keys that its deployed manifest has.
    """
    service, context = record.resource, record.context
    if not (service.is_core("Service") and context.rehearsal and context.rehearsal.sends_patches):
        return None
    selector = get_map(service.data, SELECTOR)
    deployed = context.revisions.helms_original(service)
    if not (selector and deployed and (live := context.live_version(service))):
        return None
    known = selector | get_map(deployed.data, SELECTOR)
    left = {key: value for key, value in get_map(live.data, SELECTOR).items() if key not in known}
    managers = managers_of(live, SELECTOR) if left else set()
    if not (managers and all(map(is_helm, managers))):  # others, such as Argo Rollouts, add keys of their own
        return None
    shown = tuple(changed_field(join(SELECTOR, key), value, None) for key, value in left.items())
    message = "its selector loses the keys that an unfinished upgrade has added"
    return Hold(service, {SELECTOR: selector | dict.fromkeys(left)}, message, shown)


def _live_value(rule: LiveValueRule, resource: Resource, update: Update) -> Hold | None:
    if rule.action is LiveValueAction.DROP:
        is_given = rule.field in dict(children(resource.data))  # Helm sends a null too
        return Hold(resource, {rule.field: None}, rule.message) if is_given else None
    given = get(resource.data, rule.field)
    current = get(update.live.data, rule.field)
    if current in (None, given, get(update.result, rule.field)):
        return None
    if rule.action is LiveValueAction.KEEP_LARGER and not _is_larger(current, given):
        return None
    return Hold(resource, {rule.field: current}, rule.message, (changed_field(rule.field, current, given),))


def _is_larger(one: object, other: object) -> bool:
    one, other = quantity(one), quantity(other)
    return isinstance(one, Fraction) and isinstance(other, Fraction) and one > other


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
    """Puts back the list items that the chart dropped, up to the one that the pointer leads through."""
    above = ""
    for step in steps(pointer):
        was = get_list(old.data, above)
        now = get(new.data, above) or []
        if isinstance(now, list) and step.isdecimal() and len(now) <= int(step) < len(was):
            new.put(above, now + was[len(now) : int(step) + 1])
        above = join(above, step)
