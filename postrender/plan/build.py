"""Puts the plan together from the objects and the findings."""

import re
from collections import Counter
from collections.abc import Iterator

from postrender.findings import Finding, FindingType, ShownChange, by_object
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream
from postrender.plan.model import Action, Departure, DepartureType, Fold, ObjectPlan, Plan
from postrender.plan.objects import ObjectPlanner
from postrender.plan.privacy import Privacy
from postrender.upgrade.model import Review

_DEPARTURES = {
    FindingType.HOLD: DepartureType.HELD,
    FindingType.REWRITE: DepartureType.HOST_PATH,
    FindingType.PATCH: DepartureType.PATCH,
}
_GRAVE = (Action.DELETE, Action.RECREATE, Action.RENAME, Action.ABANDON)
_RANK = {action: rank for rank, action in enumerate(Action)}
_CHART_FOLDER = re.compile(rf"(?m)(?:^# Source: |{re.escape(HELM_FILENAME)}: ')([^/\s]+)/")


def build_plan(result: Review, has_work: bool = False) -> Plan:
    """`has_work` is whether --recreate has anything to do ahead of Helm."""
    baseline = result.context.baseline
    planner = ObjectPlanner(result)
    objects = {each.resource: each for each in planner.plan_objects()}
    findings = [*result.findings, *(finding for each in objects.values() for finding in each.findings)]
    findings = [_without_secrets(finding, planner.privacy) for finding in findings]
    groups = by_object(findings)
    departures = list(_carried_names(result.stream))
    minor_notes = []
    for resource, group in groups.items():
        if not resource:
            continue
        plan = objects.get(resource, ObjectPlan(resource, Action.NONE))
        kept = []
        for finding in group:
            if finding.type in _DEPARTURES and not finding.is_ahead_of_helm:
                departures.append(Departure(_DEPARTURES[finding.type], resource, finding.message, finding.changes))
            elif finding.type is FindingType.NOTE and (finding.source or plan.action not in _GRAVE):
                minor_notes.append(finding)
            else:
                kept.append(finding)
        plan = plan._replace(findings=tuple(kept))
        if plan.findings_of(FindingType.ROLL, FindingType.RENAME):  # which tell of the records already
            plan = plan._replace(folds=plan.folds - {Fold.RECORDS})
        objects[resource] = plan
    return Plan(
        release=baseline.release,
        namespace=baseline.namespace or None,
        chart=_chart_of(result.stream),
        revision=baseline.latest.number if baseline.latest else None,
        compared_with=baseline.description if baseline.deployed else None,
        why_not_compared=None if baseline.deployed else baseline.description or "pass --release or --previous",
        objects=sorted(
            (each for each in objects.values() if each.action is not Action.NONE or each.findings), key=_rank
        ),
        release_findings=groups.get(None, []),
        minor_notes=minor_notes,
        departures=departures,
        version_labels=list(planner.version_labels.values()),
        other_hooks=planner.other_hooks,
        findings=[finding for group in groups.values() for finding in group],
        is_blocked=result.blocked,
        follows_failure=planner.follows_failure,
        has_work_ahead_of_helm=has_work or result.needs_writes,
    )


def _rank(plan: ObjectPlan) -> tuple[bool, bool, bool, int]:
    is_blocked = bool(plan.findings_of(FindingType.BLOCK))
    is_grave = plan.action in _GRAVE
    has_warning = bool(plan.findings_of(FindingType.WARNING))
    return not is_blocked, not is_grave, not (is_grave or has_warning), _RANK[plan.action]


def _without_secrets(finding: Finding, privacy: Privacy) -> Finding:
    """Findings hide only the longer values of Secrets. A roll names fields, and a key may have such a value too."""
    if finding.type is FindingType.ROLL and not finding.source:
        return finding._replace(message=privacy.name(finding.message))
    changes = (
        ShownChange(privacy.name(field), privacy.anywhere(old), privacy.anywhere(new))
        for field, old, new, _ in finding.changes
    )
    return finding._replace(changes=tuple(changes))


def _carried_names(stream: Stream) -> Iterator[Departure]:
    for resource in stream.sent_by_helm():
        if resource.name != resource.chart_name:
            yield Departure(DepartureType.NAME, resource, f"it lives under the name {resource.name}")


def _chart_of(stream: Stream) -> str | None:
    """The chart's name, as Helm writes it above each object; with its version, if a label has that."""
    name = next((match[1] for document in stream.documents if (match := _CHART_FOLDER.search(document.text))), None)
    labels = Counter(label for resource in stream.everything() if (label := _chart_label(resource)))
    own = (label for label, _ in labels.most_common() if not name or re.match(rf"{re.escape(name)}-v?\d", label))
    return next(own, name)


def _chart_label(resource: Resource) -> str:
    return str(resource.labels.get("helm.sh/chart") or resource.labels.get("chart") or "")
