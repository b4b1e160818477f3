"""The plan as JSON, version 1. Programs read these keys, so each is spelled out here."""

import json
from typing import Any

from postrender.files import write_private
from postrender.findings import Finding
from postrender.manifest.differences import FieldChange
from postrender.manifest.resource import Resource
from postrender.output.sentences import totals
from postrender.plan.build import build_plan
from postrender.plan.model import Action, CrdPlan, Departure, ObjectPlan, Plan
from postrender.upgrade.model import Review


def write_report(result: Review, path: str) -> None:
    write_private(path, as_json(build_plan(result)))


def as_json(plan: Plan, diff: str | None = None) -> str:
    report = {
        "version": 1,
        "release": plan.release,
        "namespace": plan.namespace,
        "chart": plan.chart,
        "revision": plan.revision,
        "comparedWith": plan.compared_with,
        "blocked": plan.is_blocked,
        "hasChanges": plan.has_changes,
        "objects": [_object(each) for each in plan.objects if each.action is not Action.NONE],
        "crds": list(map(_crd, plan.crds)),
        "departures": list(map(_departure, plan.departures)),
        "findings": list(map(_finding, plan.findings)),
        "totals": {kind.value: count for kind, count in totals(plan.findings).items()},
        "diff": diff,
    }
    return json.dumps(report, indent=2) + "\n"


def _object(plan: ObjectPlan) -> dict[str, Any]:
    return {
        "action": plan.action.value,
        "object": _identity(plan.resource),
        "missing": plan.is_missing,
        "changes": list(map(_change_with_diff, plan.fields)),
        "folded": sorted(fold.value for fold in plan.folds),
    }


def _crd(crd: CrdPlan) -> dict[str, Any]:
    return {
        "object": _identity(crd.resource),
        "new": crd.is_new,
        "applied": crd.is_applied,
        "changes": list(map(_change_with_diff, crd.fields)),
        "schema": {"changed": crd.schema_changes, "added": list(crd.added), "removed": list(crd.removed)},
    }


def _departure(departure: Departure) -> dict[str, Any]:
    return {
        "type": departure.type.value,
        "object": _identity(departure.resource),
        "message": departure.message,
        "changes": list(map(_change, departure.changes)),
        "starts": departure.is_new,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "type": finding.type.value,
        "object": finding.resource and _identity(finding.resource),
        "message": finding.message,
        "source": finding.source,
        "changes": list(map(_change, finding.changes)),
        "ways": list(finding.fixes),
        "details": list(finding.details),
    }


def _identity(resource: Resource) -> dict[str, Any]:
    return {
        "group": resource.group,
        "kind": resource.kind,
        "namespace": resource.namespace or None,
        "name": resource.chart_name,
        "renderedName": resource.name,
    }


def _change(change: FieldChange) -> dict[str, Any]:
    return {"field": change.field, "old": change.old, "new": change.new}


def _change_with_diff(change: FieldChange) -> dict[str, Any]:
    return _change(change) | {"diff": list(change.diff), "drift": change.is_drift}
