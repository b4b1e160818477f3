"""Findings as an upgrade prints them, and the one form in which a changed field is written."""

import json
from typing import Any

from postrender.findings import HIDDEN, Finding, FindingType, by_object
from postrender.manifest.differences import FieldChange
from postrender.output.streams import printable
from postrender.upgrade.model import Review
from postrender.words import listed

LIVE_VALUE = " (the first value is the cluster's)"
# These follow from the chart and the config alone, so an upgrade does not repeat them.
_ONLY_IN_PLANS = {FindingType.CHECKSUM, FindingType.PATCH, FindingType.DELETE, FindingType.DOWNTIME}
# The user has to act on these fields, or know that they differ from the chart.
_LISTED_IN_FULL = (FindingType.BLOCK, FindingType.HOLD)
_MOST_CHANGES = 5
_LONGEST_VALUE = 200


def notices(result: Review, quiet: bool, what_has_changed: str, is_under_helm: bool = False) -> str:
    blocked = result.blocked

    def is_shown(finding: Finding) -> bool:
        if quiet:
            return finding.type is FindingType.BLOCK
        if blocked:  # a blocked run changes nothing
            return finding.type in (FindingType.BLOCK, FindingType.NOTE)
        is_roll_from_template_change = finding.type is FindingType.ROLL and not finding.source
        return finding.is_ahead_of_helm or not (finding.type in _ONLY_IN_PLANS or is_roll_from_template_change)

    shown = result.findings_among(lambda findings: _with_standing_holds_as_one(list(filter(is_shown, findings))))
    lines = []
    for resource, group in by_object(shown).items():
        about = f"{resource.label}: " if resource else ""
        for finding in group:
            lines.append(f"postrender: {finding.type.value}: {about}{finding.message}")
            lines += [f"    {line}" for line in change_lines(finding)]
            lines += [f"    > {fix}" for fix in finding.fixes]
    if blocked:
        hint = ". Under Helm, give an option as --post-renderer-args=OPTION" if is_under_helm else ""
        lines.append(f"postrender: blocked, and {what_has_changed}{hint}")
    return "".join(printable(line) + "\n" for line in lines)


def _with_standing_holds_as_one(findings: list[Finding]) -> list[Finding]:
    """The upgrade that started a hold has listed its fields, and the plan still does."""

    def stands(finding: Finding) -> bool:
        return finding.type is FindingType.HOLD and not finding.is_new

    labels = [finding.resource.label for finding in findings if finding.resource and stands(finding)]
    if not labels:
        return findings
    message = f"{listed(labels, 5)}: still held, as before; `postrender plan` says what is held"
    return [*(finding for finding in findings if not stands(finding)), Finding(FindingType.HOLD, None, message)]


def change_lines(finding: Finding) -> list[str]:
    """The lines below a finding: its changed fields, and then its details."""
    lines = list(map(change_line, finding.changes))
    if finding.type not in _LISTED_IN_FULL and len(lines) > _MOST_CHANGES:
        lines[_MOST_CHANGES:] = [f"and {len(lines) - _MOST_CHANGES} more"]
    return [printable(line) for line in (*lines, *finding.details)]


def change_line(change: FieldChange) -> str:
    """Such as `spec.replicas: 2 -> 3`."""
    return f"{change.field}: {_old_and_new(change)}{LIVE_VALUE if change.is_drift else ''}"


def _old_and_new(change: FieldChange) -> str:
    if change.diff and isinstance(change.old, str) and isinstance(change.new, str):
        return f"changes ({diff_size(change)})"
    old = value_text(change.old)
    new = value_text(change.new)
    if old == new:
        return "changes (hidden)" if new == HIDDEN else f"changes in a hidden part of {cut(new)}"
    same = next((at for at, char in enumerate(old) if new[at : at + 1] != char), len(old))
    start = same - _LONGEST_VALUE // 4
    if max(len(old), len(new)) > _LONGEST_VALUE and start > 0:  # the part that differs must not be cut off
        old = "..." + old[start:]
        new = "..." + new[start:]
    return f"{cut(old)} -> {cut(new)}"


def diff_size(change: FieldChange) -> str:
    added, removed = (sum(line.startswith(mark) for line in change.diff) for mark in "+-")
    return f"+{added} -{removed} lines"


def value_text(value: Any) -> str:
    if value is None:
        return "(unset)"
    return HIDDEN if value == HIDDEN else json.dumps(value, ensure_ascii=False)


def cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
