"""Findings as the filter prints them, and what `plan` shares with that."""

import json
from typing import Any

from postrender.findings import HIDDEN, Finding, FindingType
from postrender.findings import by_object as by_object
from postrender.output.streams import printable
from postrender.upgrade.model import Review

_COUNTED_SINGLY = (FindingType.WARNING, FindingType.NOTE)
# These are in the output for anyone to see.
_ONLY_IN_PLANS = {FindingType.CHECKSUM, FindingType.PATCH, FindingType.DELETE}
# The user has to act on these fields, or know that they differ from the chart.
_LISTED_IN_FULL = (FindingType.BLOCK, FindingType.HOLD)
_MAX_CHANGES = 5
_MAX_VALUE_LENGTH = 100


def totals(findings: list[Finding]) -> dict[FindingType, int]:
    """Objects, but for warnings and notes, which are counted one by one."""
    groups = by_object(findings).values()
    counts = {kind: [sum(finding.type == kind for finding in group) for group in groups] for kind in FindingType}
    return {kind: sum(each if kind in _COUNTED_SINGLY else map(bool, each)) for kind, each in counts.items()}


def change_lines(finding: Finding) -> list[str]:
    lines = [f"{field}: {_brief(old)} -> {_brief(new)}" for field, old, new, _ in finding.changes]
    if finding.type not in _LISTED_IN_FULL and len(lines) > _MAX_CHANGES:
        lines[_MAX_CHANGES:] = [f"and {len(lines) - _MAX_CHANGES} more"]
    return [printable(line) for line in (*lines, *finding.details)]


def notices(result: Review, quiet: bool, has_finished_old_work: bool, is_under_helm: bool = False) -> str:
    findings, blocked = result.findings, result.blocked
    types = set(FindingType) - _ONLY_IN_PLANS
    if quiet or blocked:  # a blocked run changes nothing
        types = {FindingType.BLOCK} if quiet else {FindingType.BLOCK, FindingType.NOTE}
    shown = [finding for finding in findings if finding.type in types and not _is_charts_doing(finding)]
    shown += [finding for finding in findings if finding.is_ahead_of_helm and not (quiet or blocked)]
    lines = []
    for resource, group in by_object(shown).items():
        about = f"{resource.label}: " if resource else ""
        for finding in group:
            lines.append(f"postrender: {finding.type.value}: {about}{finding.message}")
            lines += [f"    {line}" for line in change_lines(finding)]
            lines += [f"    > {way}" for way in finding.fixes]
    if blocked:
        changes = (
            "nothing else was changed after the earlier recreate" if has_finished_old_work else "nothing was changed"
        )
        hint = ". Under Helm, give an option as --post-renderer-args=OPTION" if is_under_helm else ""
        lines.append(f"postrender: blocked, and {changes}{hint}")
    return "".join(printable(line) + "\n" for line in lines)


def _is_charts_doing(finding: Finding) -> bool:
    return finding.type is FindingType.ROLL and not finding.source


def _brief(value: Any) -> str:
    text = "(unset)" if value is None else value if value == HIDDEN else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."
