"""The plan, for people."""

from collections.abc import Iterator

from postrender.cli.output.notices import by_object, change_lines, totals
from postrender.cli.output.style import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, Style
from postrender.findings import Finding, FindingType
from postrender.pipeline import Result

# Each type's colour, and its words in the last line.
_LOOKS = {
    FindingType.ROLL: (GREEN, "to roll"),
    FindingType.CHECKSUM: (GREEN, "with checksums"),
    FindingType.RENAME: (MAGENTA, "renamed"),
    FindingType.RECREATE: (MAGENTA, "recreated"),
    FindingType.DELETE: (RED, "deleted"),
    FindingType.HOLD: (BLUE, "held"),
    FindingType.PATCH: (CYAN, "patched"),
    FindingType.REWRITE: (CYAN, "rewritten"),
    FindingType.BLOCK: (f"{BOLD};{RED}", "blocked"),
    FindingType.WARNING: (YELLOW, "warnings"),
    FindingType.NOTE: (DIM, None),
}
_DIFF_COLOURS = {"---": BOLD, "+++": BOLD, "@@": CYAN, "+": GREEN, "-": RED}
_INDENT = " " * 12


def plan_text(result: Result, diff: str | None, style: Style, quiet: bool) -> str:
    baseline = result.context.baseline
    heading = f"Compared with {baseline.description}."
    if not baseline.deployed:
        why = baseline.description or "pass --release or --previous"
        heading = f"Nothing to compare with, so immutable fields were not checked ({why})."
    lines = [*(style.paint(line, DIM) for line in style.wrap(heading, 0)), ""]
    for resource, findings in by_object(
        [f for f in result.findings if not quiet or f.type is FindingType.BLOCK]
    ).items():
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
    yield "  " + style.paint(f"{finding.type.value:<10}", DIM if repeats else _LOOKS[finding.type][0]) + first
    yield from (_INDENT + line for line in rest)
    yield from (f"{_INDENT}  {line}" for line in change_lines(finding))
    yield from (f"{_INDENT}> {style.paint(way, BOLD)}" for way in finding.ways)


def _paint_diff(line: str, style: Style) -> str:
    return style.paint(line, next((code for start, code in _DIFF_COLOURS.items() if line.startswith(start)), None))


def _totals_line(result: Result, style: Style) -> str:
    counts = totals(result.findings)
    parts = [
        style.paint(
            f"{counts[kind]} {'warning' if kind is FindingType.WARNING and counts[kind] == 1 else words}", colour
        )
        for kind, (colour, words) in _LOOKS.items()
        if counts[kind] and words
    ]
    return f"{style.paint('Plan:', BOLD)} {', '.join(parts) or 'nothing to do'}."
