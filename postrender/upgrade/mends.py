"""Edits an object that the server refuses because of what its live version holds."""

from fractions import Fraction
from typing import Any

from postrender.config.rules import Strategy
from postrender.config.upgrades import Mend, MendAction, upgrade_rules
from postrender.context import Context
from postrender.findings import Finding, FindingType, ShownChange
from postrender.helm.rehearsal import Rehearsal
from postrender.kube.errors import Reason
from postrender.manifest.pointer import children, dotted, get
from postrender.manifest.quantity import quantity
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.strategies import Policy


def mend_refused_objects(stream: Stream, context: Context) -> list[Finding]:
    if not (rehearsal := context.rehearsal):
        return []
    rehearsal.of_all(stream.sent_by_helm())  # several at a time; the later transforms ask one by one
    mends, findings = upgrade_rules().mends, []
    for resource in stream.select({mend.scope.kind for mend in mends}):
        if resource.name and not resource.hooks and Policy(resource, context).asked is not Strategy.IGNORE:
            for mend in mends:
                if mend.scope.covers(resource) and _is_refused(resource, rehearsal):
                    findings += _apply(mend, resource, rehearsal)
    return findings


def _is_refused(resource: Resource, rehearsal: Rehearsal) -> bool:
    outcome = rehearsal.of(resource)
    return bool(outcome.conflict or (outcome.error and outcome.error.reason is Reason.INVALID))


def _apply(mend: Mend, resource: Resource, rehearsal: Rehearsal) -> list[Finding]:
    live, given = rehearsal.live(resource.ref), get(resource.data, mend.field)
    if not live:
        return []
    if mend.action is MendAction.DROP:
        if mend.field not in dict(children(resource.data)):  # Helm sends a null too
            return []
        resource.apply({"op": "remove", "path": mend.field})
        return [Finding(FindingType.HOLD, resource, mend.message)]
    current = get(live, mend.field)
    if current is None or get(rehearsal.result_of(resource, live), mend.field) == current:
        return []
    if mend.action is MendAction.KEEP_LARGER and not _is_larger(current, given):
        return []
    resource.put(mend.field, current)
    return [Finding(FindingType.HOLD, resource, mend.message, (ShownChange(dotted(mend.field), current, given),))]


def _is_larger(one: Any, other: Any) -> bool:
    one, other = quantity(one), quantity(other)
    return isinstance(one, Fraction) and isinstance(other, Fraction) and one > other
