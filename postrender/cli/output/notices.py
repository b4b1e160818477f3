"""Findings as the filter prints them, and what `plan` shares with that."""

import json
from typing import Any

from postrender.findings import HIDDEN, Finding, FindingType, is_blocked
from postrender.manifest.resource import Resource

_ORDER = {kind: place for place, kind in enumerate(FindingType)}
_COUNTED_SINGLY = (FindingType.WARNING, FindingType.NOTE)
# These are in the output for anyone to see.
_ONLY_IN_PLANS = {FindingType.CHECKSUM, FindingType.PATCH, FindingType.DELETE}
# The user has to act on these fields, or know that they differ from the chart.
_LISTED_IN_FULL = (FindingType.BLOCK, FindingType.HOLD)
_BLOCKED = "postrender: blocked, and nothing was changed. Under Helm, give an option as --post-renderer-args=OPTION"
_MAX_CHANGES = 5
_MAX_VALUE_LENGTH = 100


def by_object(findings: list[Finding]) -> dict[Resource | None, list[Finding]]:
    """In the order of the stream, with the findings about no one object last."""

    def place(finding: Finding) -> tuple[float, int]:
        document = finding.resource and finding.resource.document
        return document.number if document else float("inf"), _ORDER[finding.type]

    distinct = {
        (finding.resource, finding.type, finding.message, repr(finding.changes)): finding for finding in findings
    }
    groups: dict[Resource | None, list[Finding]] = {}
    for finding in sorted(distinct.values(), key=place):
        groups.setdefault(finding.resource, []).append(finding)
    return groups


def totals(findings: list[Finding]) -> dict[FindingType, int]:
    """Objects, but for warnings and notes, which are counted one by one."""
    groups = by_object(findings).values()
    counts = {kind: [sum(finding.type == kind for finding in group) for group in groups] for kind in FindingType}
    return {kind: sum(each if kind in _COUNTED_SINGLY else map(bool, each)) for kind, each in counts.items()}


def change_lines(finding: Finding) -> list[str]:
    lines = [f"{field}: {_brief(old)} -> {_brief(new)}" for field, old, new in finding.changes]
    if finding.type not in _LISTED_IN_FULL and len(lines) > _MAX_CHANGES:
        lines[_MAX_CHANGES:] = [f"and {len(lines) - _MAX_CHANGES} more"]
    return [*lines, *finding.details]


def notices(findings: list[Finding], quiet: bool) -> str:
    blocked, types = is_blocked(findings), set(FindingType) - _ONLY_IN_PLANS
    if quiet or blocked:  # a blocked run changes nothing
        types = {FindingType.BLOCK} if quiet else {FindingType.BLOCK, FindingType.NOTE}
    shown = [finding for finding in findings if finding.type in types and not _is_charts_doing(finding)]
    shown += [finding for finding in findings if finding.to_patch and not (quiet or blocked)]
    lines = []
    for resource, group in by_object(shown).items():
        about = f"{resource.label}: " if resource else ""
        for finding in group:
            lines.append(f"postrender: {finding.type.value}: {about}{finding.message}")
            lines += [f"    {line}" for line in change_lines(finding)]
            lines += [f"    > {way}" for way in finding.ways]
    if blocked:
        lines.append(_BLOCKED)
    return "".join(line + "\n" for line in lines)


def _is_charts_doing(finding: Finding) -> bool:
    return finding.type is FindingType.ROLL and not finding.source


def _brief(value: Any) -> str:
    text = "(unset)" if value is None else value if value == HIDDEN else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."
