"""Edits that get an object past what its live version holds."""

from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from postrender.config.rules import Scope
from postrender.findings import changed_field
from postrender.kube.errors import Reason
from postrender.manifest.pointer import children, get
from postrender.manifest.quantity import quantity
from postrender.manifest.resource import Resource
from postrender.upgrade.decisions import Hold
from postrender.upgrade.verdicts import Conflict, Immutable, Refused, Update, Verdict


class MendAction(Enum):
    KEEP_LIVE = "keep-live"
    KEEP_LARGER = "keep-larger"
    DROP = "drop"


class Mend(NamedTuple):
    scope: Scope
    field: str
    action: MendAction
    message: str


_CLAIM = Scope("PersistentVolumeClaim", "")
_KEEPS_VOLUME = "the chart names no volume, so the claim keeps the one that it has"
# These edits are made only if the server refuses the object as the chart has it.
MENDS = [
    Mend(
        _CLAIM._replace(when={"/spec/storageClassName": None}),
        "/spec/storageClassName",
        MendAction.KEEP_LIVE,
        "the chart names no class, so the claim keeps the one that it has",
    ),
    Mend(_CLAIM._replace(unless={"/spec/volumeName": "*"}), "/spec/volumeName", MendAction.KEEP_LIVE, _KEEPS_VOLUME),
    Mend(_CLAIM._replace(when={"/spec/volumeName": ""}), "/spec/volumeName", MendAction.KEEP_LIVE, _KEEPS_VOLUME),
    Mend(
        _CLAIM,
        "/spec/resources/requests/storage",
        MendAction.KEEP_LARGER,
        "a claim cannot shrink, so it keeps its size",
    ),
    Mend(
        Scope("ClusterRole", "rbac.authorization.k8s.io", when={"/aggregationRule": "*"}),
        "/rules",
        MendAction.DROP,
        "the rules of an aggregated role are left to its controller",
    ),
    Mend(
        Scope("StorageClass", "storage.k8s.io", when={"/parameters": {}}),
        "/parameters",
        MendAction.DROP,
        "the server takes an empty map for a change, so it is left out",
    ),
]


def mend_for(resource: Resource, verdict: Verdict) -> Hold | None:
    answer = verdict.evidence if isinstance(verdict, Immutable) else verdict
    if not (isinstance(answer, Refused | Conflict) and answer.update):
        return None
    if answer.error.reason not in (Reason.INVALID, Reason.FIELD_CONFLICT):
        return None
    holds = (_hold(mend, resource, answer.update) for mend in MENDS if mend.scope.covers(resource))
    return next(filter(None, holds), None)


def _hold(mend: Mend, resource: Resource, update: Update) -> Hold | None:
    if mend.action is MendAction.DROP:
        is_given = mend.field in dict(children(resource.data))  # Helm sends a null too
        return Hold(resource, {mend.field: None}, mend.message) if is_given else None
    given = get(resource.data, mend.field)
    current = get(update.live.data, mend.field)
    if current in (None, given, get(update.result, mend.field)):
        return None
    if mend.action is MendAction.KEEP_LARGER and not _is_larger(current, given):
        return None
    return Hold(resource, {mend.field: current}, mend.message, (changed_field(mend.field, current, given),))


def _is_larger(one: object, other: object) -> bool:
    one, other = quantity(one), quantity(other)
    return isinstance(one, Fraction) and isinstance(other, Fraction) and one > other
