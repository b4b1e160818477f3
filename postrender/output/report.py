"""Findings as the filter's notices and as JSON, and what `plan` shares with them."""

import json

from postrender.findings import HIDDEN, TYPES, Finding
from postrender.hints import Any
from postrender.manifest.resource import Resource
from postrender.pipeline import Result

_MAX_CHANGES = 5
_MAX_VALUE_LENGTH = 100


def by_object(findings: list[Finding]) -> dict[Resource | None, list[Finding]]:
    """In the order of the stream, with the findings about no one object last."""

    def place(finding: Finding) -> tuple[float, int]:
        document = finding.resource and finding.resource.document
        return document.number if document else float("inf"), TYPES.index(finding.type)

    distinct = {(finding.resource, finding.type, finding.message): finding for finding in findings}
    groups: dict[Resource | None, list[Finding]] = {}
    for finding in sorted(distinct.values(), key=place):
        groups.setdefault(finding.resource, []).append(finding)
    return groups


def totals(findings: list[Finding]) -> dict[str, int]:
    """Objects, but for warnings and notes, which are counted one by one."""
    groups = by_object(findings).values()
    counts = {kind: [sum(finding.type == kind for finding in group) for group in groups] for kind in TYPES}
    return {kind: sum(each if kind in ("warning", "note") else map(bool, each)) for kind, each in counts.items()}


def change_lines(finding: Finding) -> list[str]:
    """A block names every field, since the user has to act on them."""
    lines = [f"{field}: {_brief(old)} -> {_brief(new)}" for field, old, new in finding.changes]
    if finding.type == "block" or len(lines) <= _MAX_CHANGES:
        return lines
    return [*lines[:_MAX_CHANGES], f"and {len(lines) - _MAX_CHANGES} more"]


def notices(result: Result, quiet: bool) -> str:
    """Checksums are in the output for anyone to see, and a blocked run changes nothing."""
    hidden = {"checksum", "patch"} | ({"roll", "rename", "hold", "rewrite", "warning"} if result.blocked else set())
    shown = [f for f in result.findings if f.type == "block" or not (quiet or f.type in hidden or _is_charts_doing(f))]
    lines = []
    for resource, findings in by_object(shown).items():
        for finding in findings:
            lines.append(f"postrender: {finding.type}: {resource.label + ': ' if resource else ''}{finding.message}")
            lines += [f"    {line}" for line in change_lines(finding)]
            lines += [f"    > {way}" for way in finding.ways]
    if result.blocked:
        lines.append(
            "postrender: blocked, and nothing was changed. Under Helm, give an option as --post-renderer-args=OPTION"
        )
    return "".join(line + "\n" for line in lines)


def as_json(result: Result, diff: str | None = None) -> str:
    findings = [finding for group in by_object(result.findings).values() for finding in group]
    report = {
        "version": 1,
        "comparedWith": result.baseline.name if result.baseline.deployed else None,
        "blocked": result.blocked,
        "findings": [_finding(finding) for finding in findings],
        "totals": totals(findings),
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
        "type": finding.type,
        "object": identity,
        "message": finding.message,
        "source": finding.source,
        "changes": [{"field": field, "old": old, "new": new} for field, old, new in finding.changes],
        "ways": list(finding.ways),
    }


def _is_charts_doing(finding: Finding) -> bool:
    return finding.type == "roll" and not finding.source


def _brief(value: Any) -> str:
    text = "(unset)" if value is None else value if value == HIDDEN else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."
