"""The plan as a comment for a pull request: what matters first, and the fields folded away."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from postrender.findings import HIDDEN, Finding, FindingType
from postrender.manifest.differences import ORDER, FieldChange
from postrender.manifest.pods import is_image
from postrender.manifest.pointer import field_name, keys_in
from postrender.manifest.resource import Resource
from postrender.output import sentences
from postrender.output.notices import change_line, change_lines, diff_size
from postrender.output.streams import printable
from postrender.plan.model import Action, CrdPlan, Departure, DepartureType, ObjectPlan, Plan
from postrender.words import counted, listed

# GitHub takes 65,536 characters. This counts bytes, and leaves room for a line that a CI job adds.
_MOST_BYTES = 65_000
_LEAST_SHARE = 1500  # bytes; a few pieces that can be read are worth more than many stumps
_LONGEST_CUT_NOTE = 40  # bytes
_TOO_LONG = "**This plan is too long for a comment, so parts are cut.** `postrender plan` prints all of it as text."
_MOST_NAMES = 12
_MOST_HIGHLIGHTS = 3
_LONGEST_HIGHLIGHT = 110
# GitHub finds mentions and links even after a backslash, but never in code. So all but plain words become code.
_PLAIN_WORD = re.compile(r"\(?(?:[A-Za-z]+(?:'s|-[a-z]+)?|[0-9]{1,6})\)?[,.;:]?")
_LONGEST_TEXT = 1000


def plan_markdown(plan: Plan, diff: str | None, quiet: bool, verbose: bool, is_one_of_many: bool = False) -> str:
    """With `is_one_of_many`, other plans may follow it directly, and an unchanged release gets only its heading."""
    release = f" for {_code(plan.release)}" if plan.release else ""
    if is_one_of_many and plan.namespace:
        release += f" in {_code(plan.namespace)}"
    heading = f"### Plan{release}: {sentences.summary(plan)}"
    if is_one_of_many and not (plan.has_changes or plan.is_blocked):
        return heading + "\n"
    chart = f"Chart {_code(plan.chart)}. " if plan.chart else ""
    head = [heading, chart + _prose(sentences.comparison(plan))]
    writer = _Writer(plan, verbose)
    overview = _Part([*writer.blocks(), *(() if quiet else writer.overview())], "section")
    details = _Part([] if quiet else list(writer.details(diff)), "section")
    room = _MOST_BYTES - _size("\n\n".join([*head, _TOO_LONG]))
    if overview.size + details.size > room:
        head.append(_TOO_LONG)
    # The overview comes first, and the details get the room that it leaves.
    top = overview.within(room - _LEAST_SHARE) if overview.size + details.size > room else overview.within(room)
    text = "\n\n".join(filter(None, [*head, top, details.within(room - _size(top))]))
    return text + ("\n\n" if is_one_of_many else "\n")


class _Part:
    """A list, a block of code or a section. Between its head and its tail, each piece is text or a smaller part."""

    def __init__(
        self, pieces: Sequence["_Part | str"], noun: str, head: str = "", joint: str = "\n\n", tail: str = ""
    ) -> None:
        self._pieces = pieces
        self._noun = noun
        self._head = head
        self._joint = joint
        self._tail = tail
        self._sizes = [len(joint) + (_size(piece) if isinstance(piece, str) else piece.size) for piece in pieces]
        self.size: int = _size(head + tail) + sum(self._sizes)

    def within(self, room: int) -> str:
        """The text in at most `room` bytes. The pieces share the room evenly, and the last ones go if they must."""
        share = room
        if self.size > room:
            room -= _size(self._head + self._tail + self._joint) + _LONGEST_CUT_NOTE
            share = max(_even_share(self._sizes, room), _LEAST_SHARE)
        texts: list[str] = []
        for piece in self._pieces:
            text = piece if isinstance(piece, str) else piece.within(min(share, room) - len(self._joint))
            room -= _size(text + self._joint)
            if room < 0:
                texts.append(f"(cut: {counted(len(self._pieces) - len(texts), f'more {self._noun}')})")
                break
            texts.append(text)
        return self._head + self._joint.join(texts) + self._tail


def _even_share(sizes: list[int], room: int) -> int:
    """How much each large piece may take, if each small piece takes all that it needs."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes, default=0)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


class _Writer:
    def __init__(self, plan: Plan, verbose: bool) -> None:
        self._plan = plan
        self._verbose = verbose

    def blocks(self) -> Iterator[_Part]:
        return _list("Blocked", self._findings(FindingType.BLOCK))

    def overview(self) -> Iterator[_Part | str]:
        """All that a reviewer sees without a click, the gravest first."""
        plan = self._plan
        yield from _list("Deleted", [self._title(each.resource) for each in self._with(Action.DELETE)])
        yield from _list("Replaced", self._findings(FindingType.RECREATE, FindingType.RENAME))
        yield from _list("Patched ahead of Helm", self._findings(FindingType.PATCH))
        yield from _list("Downtime", self._findings(FindingType.DOWNTIME))
        yield from _list("CRDs", list(self._crds()))
        yield from _list("Warnings", self._findings(FindingType.WARNING))
        yield from _list("Held from now on", self._findings(FindingType.HOLD))
        holds = (each for each in plan.departures if each.type in (DepartureType.HELD, DepartureType.KEPT))
        if held := [each for each in holds if not each.is_new]:
            yield f"**Held**, so not as the chart says: {_names(self._title(each.resource) for each in held)}"
        yield from _list("Created", list(self._created()))
        yield from _list("Images", list(self._images()))
        hooks = [(each, _highlights(each) or "its image changes") for each in self._with(Action.HOOK)]
        yield from _list("Hooks that change, and run", self._grouped(hooks))
        yield from _list("Changed", self._grouped((each, _highlights(each)) for each in self._with(Action.CHANGE)))
        rolls = ((each, each.findings_of(FindingType.ROLL)) for each in plan.objects)
        causes = ((each, "; ".join(_prose(roll.message) for roll in its)) for each, its in rolls)
        yield from _list("Pods restart", self._grouped(causes))
        notes = [*self._findings(FindingType.NOTE), *map(self._finding, plan.minor_notes if self._verbose else ())]
        yield from _list("Also", [*map(_prose, sentences.folded_lines(plan, self._verbose)), *notes])

    def details(self, diff: str | None) -> Iterator[_Part]:
        plan = self._plan
        objects = [each for each in plan.objects if each.fields and (plan.compared_with or self._verbose)]
        # What changes in a running object is worth more room than the whole text of a new one.
        objects.sort(key=lambda each: each.action is Action.CREATE)
        entries: list[tuple[ObjectPlan | CrdPlan, str]] = [(each, each.action.value) for each in objects]
        entries += [(crd, "from crds/") for crd in plan.crds]
        fields = [
            _code_block(
                [line.removeprefix("  ") for line in sentences.field_lines(each)],
                "diff",
                above=f"{self._title(each.resource)} ({word})\n",
            )
            for each, word in entries
            if each.fields
        ]
        yield from _folded(f"Every field of {counted(len(fields), 'object')}", fields, "object")
        departures: list[_Part | str] = []
        for kind in DepartureType:
            if some := [self._departure(each) for each in plan.departures if each.type is kind]:
                departures += [_Part(some, "item", head="- ", joint="\n- "), _prose(sentences.HOW_TO_END[kind])]
        yield from _folded("How the release differs from its chart", departures, "paragraph")
        if diff:
            yield from _folded("The edits that postrender makes", [_code_block(diff.splitlines(), "diff")], "diff")

    def _crds(self) -> Iterator[str]:
        for crd in self._plan.crds:
            sentence = "; ".join(filter(None, (sentences.crd_state(crd), sentences.schema_change(crd))))
            yield f"{_code(crd.resource.name)}: {_prose(sentence)}"

    def _created(self) -> Iterator[str]:
        by_kind: dict[str, list[str]] = {}
        for each in self._with(Action.CREATE):
            if each.is_missing:
                yield f"{self._title(each.resource)}: {sentences.MISSING}"
            else:
                by_kind.setdefault(each.resource.kind, []).append(self._title(each.resource))
        yield from map(_names, by_kind.values())

    def _images(self) -> Iterator[str]:
        users: dict[str, dict[str, None]] = {}
        for each in self._plan.objects:
            for change in filter(_is_new_image, each.fields):
                is_whole = is_image(change.path[-1:])  # and not, for example, only a tag
                part = "" if is_whole else f"{_code(field_name(change.path[-2:]))} "
                users.setdefault(f"{part}{_code(change.old)} → {_code(change.new)}", {})[each.resource.label] = None
        for text, labels in users.items():
            yield f"{text} in {_names(map(_code, labels)) if len(labels) < 3 else f'{len(labels)} objects'}"

    def _grouped(self, entries: Iterable[tuple[ObjectPlan, str]]) -> list[str]:
        """A line for each text that is not empty, with all the objects of which it is said."""
        by_text: dict[str, list[str]] = {}
        for each, text in entries:
            by_text.setdefault(text, []).append(self._title(each.resource))
        return [f"{_names(titles)}: {text}" for text, titles in by_text.items() if text]

    def _findings(self, *types: FindingType) -> list[_Part | str]:
        findings = [*self._plan.release_findings, *(found for each in self._plan.objects for found in each.findings)]
        return [self._finding(finding) for finding in findings if finding.type in types]

    def _finding(self, finding: Finding) -> _Part | str:
        subject = self._title(finding.resource) if finding.resource else "Release"
        lines = [*change_lines(finding), *(f"> {fix}" for fix in finding.fixes)]
        return _item(f"{subject}: {_prose(finding.message)}", lines)

    def _departure(self, departure: Departure) -> _Part | str:
        text = f"{self._title(departure.resource)}: {_prose(departure.message)}"
        return _item(text, list(map(change_line, departure.changes)))

    def _with(self, *actions: Action) -> list[ObjectPlan]:
        return [each for each in self._plan.objects if each.action in actions]

    def _title(self, resource: Resource) -> str:
        return _code(sentences.title(resource, self._plan))


def _highlights(plan: ObjectPlan) -> str:
    """The first few changes. Hand edits come first, and then plain values outside the metadata."""

    def rank(change: FieldChange) -> tuple[bool, bool, bool]:
        return not change.is_drift, "metadata" in change.path or change.path[-1] == ORDER, bool(change.diff)

    if plan.action is Action.HOOK and any(each.path == ("apiVersion",) and not each.old for each in plan.fields):
        return "new"
    fields = [each for each in plan.fields if not (_is_new_image(each) or _is_told_by_roll(each, plan))]
    others = [each for each in fields if each.path[-3:-1] != ("metadata", "labels")]
    parts = [_highlight(each) for each in sorted(others, key=rank)[:_MOST_HIGHLIGHTS]]
    if len(others) > len(parts):
        parts.append(counted(len(others) - len(parts), "more field"))
    if len(fields) > len(others):
        parts.append(counted(len(fields) - len(others), "label"))
    return ", ".join(parts)


def _highlight(change: FieldChange) -> str:
    for at, step in enumerate(change.path[:-2]):
        if step == "template" and change.path[at + 1] in ("spec", "metadata"):  # leave out the path to the pod template
            change = change._replace(path=change.path[at + 2 :])
            break
    line = change_line(change)
    if not change.diff and len(line) <= _LONGEST_HIGHLIGHT + len(change.field):
        return _code(line)
    if change.old is None or change.new is None:
        return f"{_code(change.field)} ({'added' if change.old is None else 'removed'})"
    return f"{_code(change.field)} ({diff_size(change)})" if change.diff else _code(change.field)


def _is_new_image(change: FieldChange) -> bool:
    values = (change.old, change.new)
    return is_image(change.path) and all(isinstance(value, str) and value != HIDDEN for value in values)


def _is_told_by_roll(change: FieldChange, plan: ObjectPlan) -> bool:
    """A roll names each annotation of the template, and a hidden value adds nothing to that."""
    is_annotation = keys_in(change.path)[-4:-1] == ["template", "metadata", "annotations"]
    return is_annotation and change.old == change.new == HIDDEN and bool(plan.findings_of(FindingType.ROLL))


def _list(heading: str, items: Sequence[_Part | str]) -> Iterator[_Part]:
    if items:
        yield _Part(items, "item", head=f"**{heading}**\n- ", joint="\n- ")


def _item(text: str, lines: list[str]) -> _Part | str:
    """An item of a list, with a block of code below it if there are any lines."""
    return _code_block(lines, "text", above=text, indent="  ") if lines else text


def _folded(summary: str, pieces: Sequence[_Part | str], noun: str) -> Iterator[_Part]:
    if pieces:
        yield _Part(pieces, noun, head=f"<details><summary>{summary}</summary>\n\n", tail="\n\n</details>")


def _names(names: Iterable[str]) -> str:
    return listed(names, _MOST_NAMES)


# A chart's text must stay text: no markup, link, mention, emoji or HTML. So all of it goes through the next three.


def _prose(text: str) -> str:
    """A sentence for the middle of a line."""
    parts = []
    for is_plain, words in groupby(_cut(text).split(), key=lambda word: bool(_PLAIN_WORD.fullmatch(word))):
        if is_plain:
            parts += list(words)
            continue
        for phrase in re.split(r"(?<=[,;:]) ", " ".join(words)):
            ending = phrase[-1] if len(phrase) > 1 and phrase[-1] in ",.;:" else ""
            parts.append(_code(phrase.removesuffix(ending)) + ending)
    return " ".join(parts)


def _code(text: str) -> str:
    text = _cut(text)
    ticks = "`" * (_most_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def _code_block(lines: list[str], language: str, above: str = "", indent: str = "") -> _Part:
    lines = list(map(_cut, lines))
    fence = "`" * max(3, _most_backticks("\n".join(lines)) + 1)
    joint = f"\n{indent}"
    head = f"{above}{joint if above else ''}{fence}{language}{joint}"
    return _Part(lines, "line", head, joint, tail=joint + fence)


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _cut(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} (cut)"
