"""The plan, for a terminal or a log."""

from collections.abc import Iterable, Iterator

from postrender.findings import Finding, FindingType, by_object
from postrender.output import sentences
from postrender.output.notices import change_line, change_lines
from postrender.output.streams import printable
from postrender.output.style import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, Style
from postrender.plan.model import Action, CrdPlan, DepartureType, ObjectPlan, Plan

_COLOURS = {
    FindingType.BLOCK: f"{BOLD};{RED}",
    FindingType.DELETE: RED,
    FindingType.RECREATE: MAGENTA,
    FindingType.RENAME: MAGENTA,
    FindingType.DOWNTIME: YELLOW,
    FindingType.HOLD: BLUE,
    FindingType.PATCH: CYAN,
    FindingType.ROLL: GREEN,
    FindingType.CHECKSUM: GREEN,
    FindingType.WARNING: YELLOW,
    FindingType.NOTE: DIM,
}
_DEPARTURES = {
    DepartureType.NAME: "name",
    DepartureType.HELD: "hold",
    DepartureType.KEPT: "keep",
    DepartureType.HOST_PATH: "rewrite",
    DepartureType.PATCH: "patch",
}
_DIFF_COLOURS = {"---": BOLD, "+++": BOLD, "@@": CYAN, "+": GREEN, "-": RED}
_INDENT = " " * 12
_SCREEN = 24  # lines


def plan_text(plan: Plan, diff: str | None, style: Style, quiet: bool, verbose: bool) -> str:
    """Paragraphs, the gravest first. With `quiet`, only the blocks."""
    writer = _Writer(plan, style, verbose)
    paragraphs = [writer.prose([sentences.comparison(plan)])]
    if quiet:
        paragraphs += writer.findings(each for each in plan.findings if each.type is FindingType.BLOCK)
    else:
        paragraphs += writer.findings(plan.release_findings)
        paragraphs += map(writer.of_crd, plan.crds)
        paragraphs += [writer.of_object(each) for each in plan.objects if each.findings or not each.is_only_folded]
        paragraphs += writer.findings(plan.minor_notes if verbose else ())
        paragraphs += [writer.prose(sentences.folded_lines(plan, verbose)), list(writer.departures())]
    paragraphs.append([writer.diff_line(line) for line in (diff or "").splitlines()])
    summary = [
        f"{style.paint('Plan:', BOLD)} {style.paint(sentences.summary(plan), RED if plan.is_blocked else None)}."
    ]
    if sum(map(len, paragraphs)) > _SCREEN:  # a log is read from the top, and a terminal from the bottom
        paragraphs.insert(0, summary)
    return "\n\n".join("\n".join(lines) for lines in [*paragraphs, summary] if lines) + "\n"


class _Writer:
    def __init__(self, plan: Plan, style: Style, verbose: bool) -> None:
        self._plan = plan
        self._style = style
        self._verbose = verbose

    def prose(self, texts: Iterable[str]) -> list[str]:
        return [self._style.paint(line, DIM) for each in texts for line in self._style.wrap(printable(each), 0)]

    def findings(self, findings: Iterable[Finding]) -> list[list[str]]:
        paragraphs = []
        for resource, group in by_object(list(findings)).items():
            heading = self._heading(sentences.title(resource, self._plan) if resource else "Release")
            paragraphs.append([heading, *(line for finding in group for line in self._finding(finding))])
        return paragraphs

    def of_crd(self, crd: CrdPlan) -> list[str]:
        details = filter(None, (sentences.schema_change(crd), *sentences.field_lines(crd)))
        return [
            self._heading(crd.resource.label),
            *self._entry("crd", MAGENTA if crd.is_applied else YELLOW, sentences.crd_state(crd)),
            *(f"{_INDENT}  {self._field_line(line)}" for line in details),
        ]

    def of_object(self, plan: ObjectPlan) -> list[str]:
        """What stops or replaces it, then its fields, and then what follows from them."""
        first = plan.findings_of(FindingType.BLOCK, FindingType.DELETE, FindingType.RECREATE, FindingType.RENAME)
        lines = [self._heading(sentences.title(plan.resource, self._plan))]
        lines += [line for finding in first for line in self._finding(finding)]
        said = {line for finding in first for line in change_lines(finding)}
        has_fields = self._plan.compared_with or self._verbose
        fields = [line for line in sentences.field_lines(plan) if line not in said] if has_fields else []
        if plan.is_missing:
            fields.insert(0, sentences.MISSING)
        word = plan.action if plan.action in (Action.CREATE, Action.HOOK) else Action.CHANGE
        if fields or word is Action.CREATE:
            lines.append(
                self._lead(word.value, GREEN if word is Action.CREATE else BLUE, printable("".join(fields[:1])))
            )
            lines += [_INDENT + self._field_line(line) for line in fields[1:]]
        later = (finding for finding in plan.findings if finding.type not in {each.type for each in first})
        return lines + [line for finding in later for line in self._finding(finding)]

    def departures(self) -> Iterator[str]:
        if self._plan.departures:
            yield self._heading("The release differs from its chart")
        for kind in DepartureType:
            some = [each for each in self._plan.departures if each.type is kind]
            for each in some:
                yield from self._entry(
                    _DEPARTURES[kind], BLUE, f"{sentences.title(each.resource, self._plan)}: {each.message}"
                )
                if not each.is_new:  # a new hold has its fields beside its object
                    yield from (f"{_INDENT}  {printable(change_line(change))}" for change in each.changes)
            if some:
                advice = self._style.wrap(sentences.HOW_TO_END[kind], len(_INDENT))
                yield from (_INDENT + self._style.paint(line, DIM) for line in advice)

    def diff_line(self, line: str) -> str:
        colour = next((code for start, code in _DIFF_COLOURS.items() if line.startswith(start)), None)
        return self._style.paint(printable(line), colour)

    def _field_line(self, line: str) -> str:
        return "  " + self.diff_line(line[2:]) if line.startswith("  ") else printable(line)

    def _finding(self, finding: Finding) -> Iterator[str]:
        yield from self._entry(finding.type.value, _COLOURS.get(finding.type), finding.message)
        yield from (f"{_INDENT}  {line}" for line in change_lines(finding))
        yield from (f"{_INDENT}> {self._style.paint(printable(fix), BOLD)}" for fix in finding.fixes)

    def _entry(self, word: str, colour: str | None, message: str) -> list[str]:
        first, *rest = self._style.wrap(printable(message), len(_INDENT)) or [""]
        return [self._lead(word, colour, first), *(_INDENT + line for line in rest)]

    def _lead(self, word: str, colour: str | None, text: str) -> str:
        return f"  {self._style.paint(word, colour)}{' ' * (10 - len(word))}{text}".rstrip()

    def _heading(self, text: str) -> str:
        return self._style.paint(printable(text), BOLD)
