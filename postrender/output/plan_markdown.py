"""The plan as a comment for a pull request: what matters first, and the fields folded away."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.findings import HIDDEN, Finding, FindingType
from postrender.manifest.fields import ORDER
from postrender.output import plan_words as words
from postrender.output.markdown import code, fenced, prose
from postrender.output.notices import change_lines
from postrender.plan.model import Action, DepartureType, FieldChange, ObjectPlan, Plan

# GitHub takes 65,536 characters. This counts bytes, and leaves room for a line that a CI job adds.
_MOST_BYTES = 65_000
_LIMITS = (100_000, 400, 200, 100, 50, 25, 12, 6, 3, 1, 0)
_MOST_NAMES = 12
_MOST_HIGHLIGHTS = 3
_LONGEST_HIGHLIGHT = 110
_WHERE_THE_REST_IS = "`postrender plan` prints all of it as text."


class _Room(NamedTuple):
    """How much of each part is written."""

    entries: int  # of each list at the top
    objects: int  # whose fields are shown
    lines: int  # of each object's fields


def plan_markdown(plan: Plan, diff: str | None, quiet: bool, verbose: bool) -> str:
    """If it is too long, the fields give way first, and the lists at the top last."""
    most = _LIMITS[0]
    rooms = [
        *(_Room(most, most, lines) for lines in _LIMITS if lines >= 12),
        *(_Room(max(objects, 100), objects, 12) for objects in _LIMITS[1:]),
        *(_Room(entries, 0, 3) for entries in _LIMITS[4:]),
    ]
    for room in rooms:
        text = "\n\n".join(_Writer(plan, room, verbose).paragraphs(diff, quiet)) + "\n"
        if len(text.encode(errors="replace")) <= _MOST_BYTES:
            break
    return text


class _Writer:
    def __init__(self, plan: Plan, room: _Room, verbose: bool) -> None:
        self._plan = plan
        self._room = room
        self._verbose = verbose
        self._has_cut = False

    def paragraphs(self, diff: str | None, quiet: bool) -> list[str]:
        plan = self._plan
        release = f" for {code(plan.release)}" if plan.release else ""
        chart = f"Chart {code(plan.chart)}. " if plan.chart else ""
        head = [f"### Plan{release}: {words.summary(plan)}", chart + prose(words.comparison(plan))]
        body = list(self._findings("Blocked", FindingType.BLOCK))
        if not quiet:
            body += [*self._overview(), *self._details(diff)]
        if self._has_cut:
            head.append(f"**This plan is too long for a comment, so parts are cut.** {_WHERE_THE_REST_IS}")
        return head + body

    def _overview(self) -> Iterator[str]:
        plan = self._plan
        yield from self._list("Deleted", [self._name(each) for each in self._with(Action.DELETE)])
        yield from self._findings("Replaced", FindingType.RECREATE, FindingType.RENAME)
        yield from self._findings("Patched ahead of Helm", FindingType.PATCH)
        yield from self._findings("Warnings", FindingType.WARNING)
        held = [each for each in plan.departures if each.type is DepartureType.HELD]
        if held:
            names = words.listed((each.resource.label for each in held), _MOST_NAMES)
            yield f"**Held**, so not as the chart says: {prose(names)}"
        yield from self._list("Created", list(self._created()))
        yield from self._list("Images", list(self._images()))
        changed = [(each, _highlights(each)) for each in self._with(Action.CHANGE, Action.HOOK)]
        yield from self._list("Changed", self._grouped([(each, text) for each, text in changed if text]))
        rolls = [(each, each.findings_of(FindingType.ROLL)) for each in plan.objects]
        causes = [(each, "; ".join(prose(roll.message) for roll in its)) for each, its in rolls if its]
        yield from self._list("Pods restart", self._grouped(causes))
        notes = [*self._entries(FindingType.NOTE), *map(self._entry, plan.minor_notes if self._verbose else ())]
        yield from self._list("Also", [*map(prose, words.folded_lines(plan, self._verbose)), *notes])

    def _created(self) -> Iterator[str]:
        by_kind: dict[str, list[str]] = {}
        for each in self._with(Action.CREATE):
            if each.is_missing:
                yield f"{self._name(each)}: {words.MISSING}"
            else:
                by_kind.setdefault(each.resource.kind, []).append(words.title(each.resource, self._plan))
        yield from (_names(names) for names in by_kind.values())

    def _images(self) -> Iterator[str]:
        users: dict[str, list[str]] = {}
        for each in self._plan.objects:
            for change in filter(_is_new_image, each.fields):
                users.setdefault(f"{code(change.old)} → {code(change.new)}", []).append(each.resource.label)
        for text, labels in users.items():
            distinct = list(dict.fromkeys(labels))
            yield f"{text} in {_names(distinct) if len(distinct) < 3 else f'{len(distinct)} objects'}"

    def _grouped(self, entries: list[tuple[ObjectPlan, str]]) -> list[str]:
        """Objects of which the same is said share a line."""
        by_text: dict[str, list[str]] = {}
        for each, text in entries:
            by_text.setdefault(text, []).append(words.title(each.resource, self._plan))
        return [f"{_names(names)}: {text}" for text, names in by_text.items()]

    def _details(self, diff: str | None) -> Iterator[str]:
        plan = self._plan
        with_fields = [each for each in plan.objects if each.fields and (plan.compared_with or self._verbose)]
        # What changes in a running object is worth more room than the whole text of a new one.
        with_fields.sort(key=lambda each: each.action is Action.CREATE)
        fields = []
        for each in with_fields[: self._room.objects]:
            lines = [line.removeprefix("  ") for line in words.field_lines(each)]
            fields += [f"{self._name(each)} ({each.action.value})", self._block(lines, "diff")]
        fields += self._left_out(len(with_fields) - self._room.objects, "object")
        yield from _folded(f"Every field of {words.counted(len(with_fields), 'object')}", fields)
        departures = []
        for kind in DepartureType:
            entries = [
                f"{code(words.title(each.resource, plan))}: {prose(each.message)}"
                + self._below(list(map(words.change_line, each.changes)))
                for each in plan.departures
                if each.type is kind
            ]
            if entries:
                departures += [self._bullets(entries), prose(words.HOW_TO_END[kind])]
        yield from _folded("How the release differs from its chart", departures)
        yield from _folded("The edits that postrender makes", [self._block(diff.splitlines(), "diff")] if diff else [])

    def _findings(self, heading: str, *types: FindingType) -> Iterator[str]:
        return self._list(heading, self._entries(*types))

    def _entries(self, *types: FindingType) -> list[str]:
        findings = [*self._plan.release_findings, *(found for each in self._plan.objects for found in each.findings)]
        return [self._entry(finding) for finding in findings if finding.type in types]

    def _entry(self, finding: Finding) -> str:
        subject = code(words.title(finding.resource, self._plan)) if finding.resource else "Release"
        lines = [*change_lines(finding), *(f"> {way}" for way in finding.fixes)]
        return f"{subject}: {prose(finding.message)}{self._below(lines)}"

    def _below(self, lines: list[str]) -> str:
        return "\n" + self._block(lines, "text", indent="  ") if lines else ""

    def _block(self, lines: list[str], language: str, indent: str = "") -> str:
        return fenced(
            [*lines[: self._room.lines], *self._left_out(len(lines) - self._room.lines, "line")], language, indent
        )

    def _list(self, heading: str, entries: list[str]) -> Iterator[str]:
        if entries:
            yield f"**{heading}**\n{self._bullets(entries)}"

    def _bullets(self, entries: list[str]) -> str:
        shown = [*entries[: self._room.entries], *self._left_out(len(entries) - self._room.entries, "item")]
        return "\n".join(f"- {entry}" for entry in shown)

    def _left_out(self, count: int, noun: str) -> list[str]:
        if count <= 0:
            return []
        self._has_cut = True
        return [f"(cut: {words.counted(count, f'more {noun}')})"]

    def _with(self, *actions: Action) -> list[ObjectPlan]:
        return [each for each in self._plan.objects if each.action in actions]

    def _name(self, plan: ObjectPlan) -> str:
        return code(words.title(plan.resource, self._plan))


def _names(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(code, names[:_MOST_NAMES])) + more


def _highlights(plan: ObjectPlan) -> str:
    """The first few changes. Plain values outside the metadata come first, such as a count of replicas."""

    def rank(change: FieldChange) -> tuple[bool, bool]:
        return "metadata." in change.field or change.field.endswith(ORDER), bool(change.diff)

    fields = [each for each in plan.fields if not (_is_new_image(each) or _is_told_by_roll(each, plan))]
    others = [each for each in fields if "metadata.labels." not in each.field]
    parts = [_highlight(each) for each in sorted(others, key=rank)[:_MOST_HIGHLIGHTS]]
    if len(others) > len(parts):
        parts.append(words.counted(len(others) - len(parts), "more field"))
    if len(fields) > len(others):
        parts.append(words.counted(len(fields) - len(others), "label"))
    return ", ".join(parts) + (" (a hook)" if parts and plan.action is Action.HOOK else "")


def _is_new_image(change: FieldChange) -> bool:
    return change.field.endswith("].image") and all(isinstance(each, str) for each in (change.old, change.new))


def _is_told_by_roll(change: FieldChange, plan: ObjectPlan) -> bool:
    """A roll names each annotation of the template, and a hidden value adds nothing to that."""
    is_hidden_annotation = "template.metadata.annotations." in change.field and change.old == change.new == HIDDEN
    return is_hidden_annotation and bool(plan.findings_of(FindingType.ROLL))


def _highlight(change: FieldChange) -> str:
    field = change.field.rpartition("template.spec.")[2].rpartition("template.metadata.")[2]
    line = words.change_line(change._replace(field=field))
    if not change.diff and len(line) <= _LONGEST_HIGHLIGHT + len(field):
        return code(line)
    if change.old is None or change.new is None:
        return f"{code(field)} ({'added' if change.old is None else 'removed'})"
    added, removed = (sum(each.startswith(mark) for each in change.diff) for mark in "+-")
    return f"{code(field)} (+{added} -{removed} lines)" if change.diff else code(field)


def _folded(summary: str, paragraphs: list[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", *paragraphs, "</details>"] if paragraphs else []
