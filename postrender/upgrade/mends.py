"""Edits that get an object past what its live version holds. The table is `mends` in rules/upgrades.yaml."""

from fractions import Fraction

from postrender.config.upgrades import Mend, MendAction, upgrade_rules
from postrender.findings import ShownChange
from postrender.kube.errors import Reason
from postrender.manifest.pointer import children, dotted, get
from postrender.manifest.quantity import quantity
from postrender.manifest.resource import Resource
from postrender.upgrade.decisions import Hold
from postrender.upgrade.verdicts import Conflict, Immutable, Refused, Update, Verdict


def mend_for(resource: Resource, verdict: Verdict) -> Hold | None:
    answer = verdict.evidence if isinstance(verdict, Immutable) else verdict
    if not (isinstance(answer, Refused | Conflict) and answer.update):
        return None
    if answer.error.reason not in (Reason.INVALID, Reason.FIELD_CONFLICT):
        return None
    holds = (_hold(mend, resource, answer.update) for mend in upgrade_rules().mends if mend.scope.covers(resource))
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
    return Hold(resource, {mend.field: current}, mend.message, (ShownChange(dotted(mend.field), current, given),))


def _is_larger(one: object, other: object) -> bool:
    one, other = quantity(one), quantity(other)
    return isinstance(one, Fraction) and isinstance(other, Fraction) and one > other
