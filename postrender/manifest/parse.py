"""Parses one YAML document into a tree of values with their positions.

The tree is built from libyaml's events. Its composer is not used: that recurses in C with no limit on depth,
and forgets where aliases stood.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from sys import intern
from typing import Any

from postrender.manifest import scalars
from postrender.manifest.libyaml import CParser, yaml

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 64
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_SCALAR: type = yaml.ScalarEvent
_CLOSERS = (yaml.MappingEndEvent, yaml.SequenceEndEvent, yaml.DocumentEndEvent)
_BOM = re.compile(r"(?:---[ \t]*\r?\n)?\ufeff")
_ANCHOR = re.compile(r"&[\w-]+\s")


class YamlError(Exception):
    """A problem at an offset. Its message never quotes the document, which may be a Secret."""

    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem)
        self.offset = offset


class AliasBudget:
    """How many more values aliases may expand to. All documents of a stream share one budget."""

    def __init__(self) -> None:
        self.left = MAX_ALIASED_VALUES


class Node:
    """`style` is a scalar's indicator ("" for plain), or "flow", "block" or "alias".

    `children` holds a sequence's items, a mapping's keys and values in turn, or an alias's target.
    """

    __slots__ = ("children", "end", "start", "style", "value")

    def __init__(self, value: Any, start: int, end: int, style: str, children: "Sequence[Node]" = ()) -> None:
        self.value, self.start, self.end, self.style, self.children = value, start, end, style, children

    def entries(self) -> "list[tuple[Node, Node]]":
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def aliases(self) -> "Iterator[Node]":
        if self.style == "alias":
            yield self
        else:
            for child in self.children:
                yield from child.aliases()


def body_start(text: str) -> int:
    """Where the parser starts. libyaml counts no position for a BOM, and allows none after `---`."""
    bom = _BOM.match(text)
    return bom.end() if bom else 0


def parse(text: str, budget: AliasBudget | None = None) -> Node:
    """The text must start at `body_start`."""
    root: Node = _with_yaml_errors(text, _Builder(text, budget or AliasBudget()).document)
    return root


def check_syntax(text: str, budget: AliasBudget) -> None:
    """Raises YamlError for invalid YAML. Ten times as fast as `parse`, unless the text might exceed a limit."""
    deep = text.count("[") + text.count("{") >= MAX_DEPTH or "- " * 20 in text or "\n" + " " * 70 in text
    if deep or _ANCHOR.search(text):
        parse(text, budget)
    else:
        _with_yaml_errors(text, CParser(text).raw_parse)


def _with_yaml_errors(text: str, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed at the end of the text, far from where it was opened.
        at_end = error.problem_mark is None or error.problem_mark.index >= len(text)
        mark = error.context_mark if at_end or "':'" in str(error.problem) else None
        mark = mark or error.problem_mark
        offset = mark.index if mark else 0
        problem = _likely_cause(text, offset) or str(error.problem)
        # Since 0.2.6 libyaml has a limit too, which its look-ahead can reach before we reach ours.
        raise YamlError(_TOO_DEEP if "nesting depth" in problem else f"invalid YAML: {problem}", offset) from None
    except yaml.reader.ReaderError as error:
        offset = len(text.encode()[: error.position].decode(errors="ignore"))
        raise YamlError(f"invalid YAML: {error.reason}", offset) from None


def _likely_cause(text: str, offset: int) -> str | None:
    """Names a tab, a Markdown fence or a no-break space at the error. libyaml's message for these is unclear."""
    if text.startswith("\t", offset):
        return "found a tab; indent with spaces"
    if text.startswith("```", offset):
        return "found a Markdown fence; remove the ``` lines"
    line_before = text.rfind("\n", 0, max(0, text.rfind("\n", 0, offset))) + 1
    if "\xa0" in text[line_before:offset] + text[offset:].partition("\n")[0]:
        return "found a no-break space on this line or the one before; retype it as a plain space"
    return None


class _Builder:
    def __init__(self, text: str, budget: AliasBudget) -> None:
        self.text = text
        self.events: Iterator[Any] = iter(CParser(text).get_event, None)
        self.closed_at = 0
        self.budget = budget
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        next(self.events)  # the stream's start
        if type(next(self.events)) is yaml.StreamEndEvent:
            return Node(None, 0, 0, "")
        (root,) = self.nodes(1)
        for event in self.events:
            if type(event) is yaml.DocumentStartEvent:
                advice = "; end lines with LF or CRLF, not CR" if "\r---" in self.text else " where one was expected"
                raise YamlError(f"found a second document{advice}", self.closed_at)
        return root

    def nodes(self, depth: int) -> list[Node]:
        """Reads nodes up to the end of the collection or document. Most of a run's time is spent here."""
        nodes: list[Node] = []
        for event in self.events:
            kind = type(event)
            if kind is _SCALAR:
                style, value, end = event.style, event.value, event.end_mark.index
                if event.tag:
                    value = scalars.tagged(value, event.tag)
                elif not style:
                    if value in scalars.WORDS or value[0] in scalars.NUMBER_STARTS:
                        value = scalars.plain(value)
                elif style in "|>" and self.text[end - 1] == "\n":  # no other node holds its own line break
                    end -= 2 if self.text[end - 2] == "\r" else 1
                node = Node(value, event.start_mark.index, end, style)
            elif kind in _CLOSERS:
                self.closed_at = event.end_mark.index
                break
            elif kind is yaml.AliasEvent:
                nodes.append(self.alias(event, depth))
                continue
            else:
                node = self.collection(event, depth)
            if event.anchor:
                self.anchors[event.anchor] = node
            nodes.append(node)
        return nodes

    def collection(self, opening: Any, depth: int) -> Node:
        start = opening.start_mark.index
        if depth > MAX_DEPTH:
            raise YamlError(_TOO_DEEP, start)
        children = self.nodes(depth + 1)
        value = self.mapping(children) if type(opening) is yaml.MappingStartEvent else [c.value for c in children]
        if opening.flow_style:
            return Node(value, start, self.closed_at, "flow", children)
        return Node(value, start, children[-1].end, "block", children)

    def alias(self, event: Any, depth: int) -> Node:
        start = event.start_mark.index
        if (target := self.anchors.get(event.anchor)) is None:
            raise YamlError("invalid YAML: found an alias with no anchor before it", start)
        return Node(self.expand(target.value, depth, start), start, event.end_mark.index, "alias", [target])

    def mapping(self, children: list[Node]) -> dict[str, Any]:
        """As in Helm, the last duplicate key wins, and a merge overrides the keys that stand before it."""
        result: dict[str, Any] = {}
        nodes = iter(children)
        for key, child in zip(nodes, nodes, strict=True):
            if key.value == "<<" and not key.style:
                for merged in reversed(child.value) if isinstance(child.value, list) else [child.value]:
                    if not isinstance(merged, dict):
                        raise YamlError("invalid YAML: only mappings can be merged", child.start)
                    result.update(merged)
                continue
            if type(key.value) is not str:
                if isinstance(key.value, dict | list):
                    raise YamlError("invalid YAML: a key must be a scalar (is a {{ template }} unrendered?)", key.start)
                key.value = scalars.as_key(key.value)
            result[intern(key.value)] = child.value
        return result

    def expand(self, value: Any, depth: int, offset: int) -> Any:
        """Copies an anchor's value for an alias, so that editing one does not change the other."""
        self.budget.left -= 1 + (len(value) // _CHARACTERS_PER_VALUE if isinstance(value, str) else 0)
        if self.budget.left < 0:
            raise YamlError(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", offset)
        if not isinstance(value, dict | list):
            return value
        if depth > MAX_DEPTH:
            raise YamlError(_TOO_DEEP, offset)
        if isinstance(value, list):
            return [self.expand(item, depth + 1, offset) for item in value]
        return {key: self.expand(item, depth + 1, offset) for key, item in value.items()}
