"""Writes a document again from its value, for the rare edit that cannot be spliced into its text."""

import io
import re
import sys
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from postrender.manifest.parse import Node, parse
from postrender.manifest.scalars import Pinned, inline, is_safe_unquoted

_HEADER = re.compile(r"(?:(?:---)?[ \t]*(?:#.*)?\n)*")  # with Helm's `# Source:` line
_TEXT = Tag(handle="!!", suffix="str")


def rewrite(text: str, value: Any) -> str:
    """Keeps the leading comments, the order of keys, and the style of each block scalar that is not edited.

    Other comments are dropped, and aliases and merges are spelled out.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    header = match[0] if (match := _HEADER.match(text)) else ""
    if text.startswith("---", len(header)):  # the content starts on the separator's line
        header += "---\n"
    start = [events.StreamStartEvent(), events.DocumentStartEvent()]
    end = [events.DocumentEndEvent(), events.StreamEndEvent()]
    writer, output = YAML(pure=True), io.StringIO()
    writer.width = sys.maxsize
    writer.emit([*start, *_events(value, parse(text)), *end], output)
    body = output.getvalue()
    if body.endswith("\n...\n"):  # ruamel.yaml adds this end marker after a `|+` scalar
        body = body.removesuffix("...\n")
    return (header + body).replace("\n", newline)


def _events(value: Any, old: Node | None) -> Iterator[events.Event]:
    """`old` is the node that stood at this place in the text, if there was one."""
    if old and old.style == "alias":
        old = old.children[0]
    if isinstance(value, dict):
        old_values = {key.value: child for key, child in old.entries()} if old and type(old.value) is dict else {}
        yield events.MappingStartEvent(None, None, implicit=True)
        for key, child in value.items():
            yield _scalar(key, None)
            yield from _events(child, old_values.get(key))
        yield events.MappingEndEvent()
    elif isinstance(value, list):
        old_items = iter(old.children if old and type(old.value) is list else ())
        yield events.SequenceStartEvent(None, None, implicit=True)
        for item in value:
            yield from _events(item, next(old_items, None))
        yield events.SequenceEndEvent()
    else:
        yield _scalar(value, old)


def _scalar(value: Any, old: Node | None) -> events.ScalarEvent:
    # We choose the style, since ruamel.yaml would leave bare some words that Helm reads as a number or a boolean.
    if not isinstance(value, str):
        return events.ScalarEvent(None, None, (True, True, True), inline(value))
    if old and old.style in ("|", ">") and old.value == value and not isinstance(value, Pinned):
        style = old.style
    else:
        style = "" if is_safe_unquoted(value) else '"'
    return events.ScalarEvent(None, _TEXT, (True, True, True), str(value), style=style)
