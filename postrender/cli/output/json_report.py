"""The findings as JSON, version 1. Programs read these keys, so each is spelled out here."""

import json
from typing import Any

from postrender.cli.output.notices import by_object, totals
from postrender.files import write_private
from postrender.findings import Finding
from postrender.pipeline import Result


def write_report(result: Result, path: str | None, diff: str | None = None) -> None:
    if path:
        write_private(path, as_json(result, diff))


def as_json(result: Result, diff: str | None = None) -> str:
    baseline = result.context.baseline
    report = {
        "version": 1,
        "comparedWith": baseline.description if baseline.deployed else None,
        "blocked": result.blocked,
        "findings": [_finding(finding) for group in by_object(result.findings).values() for finding in group],
        "totals": {kind.value: count for kind, count in totals(result.findings).items()},
        "diff": diff,
    }
    return json.dumps(report, indent=2) + "\n"


def _finding(finding: Finding) -> dict[str, Any]:
    resource = finding.resource
    identity = resource and {
        "group": resource.group,
        "kind": resource.kind,
        "namespace": resource.namespace or None,
        "name": resource.chart_name,
        "renderedName": resource.name,
    }
    return {
        "type": finding.type.value,
        "object": identity,
        "message": finding.message,
        "source": finding.source,
        "changes": [{"field": change.field, "old": change.old, "new": change.new} for change in finding.changes],
        "ways": list(finding.ways),
        "details": list(finding.details),
    }
