"""The plan, for people."""

import os
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from postrender.findings import Finding
from postrender.output.report import by_object, change_lines, totals
from postrender.pipeline import Result

BOLD, DIM, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_COLOURS = {
    "block": f"{BOLD};{RED}", "rename": MAGENTA, "hold": BLUE, "patch": CYAN, "rewrite": CYAN, "roll": GREEN,
    "checksum": GREEN, "warning": YELLOW, "note": DIM,
}  # fmt: skip
_TOTALS = {
    "roll": "to roll", "checksum": "with checksums", "rename": "renamed", "hold": "held", "patch": "patched",
    "rewrite": "rewritten", "block": "blocked", "warning": "warnings",
}  # fmt: skip
_DIFF_COLOURS = {"---": BOLD, "+++": BOLD, "@@": CYAN, "+": GREEN, "-": RED}
_INDENT = " " * 12


class Style(NamedTuple):
    colour: bool
    width: int | None  # None off a terminal, where lines stay whole for grep

    @classmethod
    def of_terminal(cls, descriptor: int) -> "Style":
        if not os.isatty(descriptor):
            return cls(False, None)
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        return cls(not plain, max(40, min(120, os.get_terminal_size(descriptor).columns or 80)))

    def paint(self, text: str, code: str | None) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and code else text

    def wrap(self, text: str, indent: int) -> list[str]:
        if not self.width:
            return [text]
        return textwrap.wrap(text, self.width - indent, break_long_words=False, break_on_hyphens=False)


def plan_text(result: Result, diff: str | None, style: Style, quiet: bool) -> str:
    baseline = result.baseline
    heading = f"Compared with {baseline.name}."
    if not baseline.deployed:
        why = baseline.name or "pass --release or --previous"
        heading = f"Nothing to compare with, so immutable fields were not checked ({why})."
    lines = [*(style.paint(line, DIM) for line in style.wrap(heading, 0)), ""]
    for resource, findings in by_object([f for f in result.findings if not quiet or f.type == "block"]).items():
        elsewhere = resource and baseline.namespace and resource.namespace not in ("", baseline.namespace)
        place = f" in {resource.namespace}" if resource and elsewhere else ""
        lines.append(style.paint(resource.label if resource else "Release", BOLD) + place)
        for at, finding in enumerate(findings):
            lines += _finding_lines(finding, style, repeats=at > 0 and findings[at - 1].type == finding.type)
        lines.append("")
    if diff:
        lines += [*(_paint_diff(line, style) for line in diff.splitlines()), ""]
    return "\n".join([*lines, _totals_line(result, style)]) + "\n"


def _finding_lines(finding: Finding, style: Style, repeats: bool) -> Iterator[str]:
    first, *rest = style.wrap(finding.message, len(_INDENT)) or [""]
    yield "  " + style.paint(f"{finding.type:<10}", DIM if repeats else _COLOURS[finding.type]) + first
    yield from (_INDENT + line for line in rest)
    yield from (f"{_INDENT}  {line}" for line in change_lines(finding))
    yield from (f"{_INDENT}> {style.paint(way, BOLD)}" for way in finding.ways)


def _paint_diff(line: str, style: Style) -> str:
    return style.paint(line, next((code for start, code in _DIFF_COLOURS.items() if line.startswith(start)), None))


def _totals_line(result: Result, style: Style) -> str:
    counts = totals(result.findings)
    parts = [
        style.paint(f"{counts[kind]} {'warning' if (kind, counts[kind]) == ('warning', 1) else words}", _COLOURS[kind])
        for kind, words in _TOTALS.items()
        if counts[kind]
    ]
    return f"{style.paint('Plan:', BOLD)} {', '.join(parts) or 'nothing to do'}."
