"""Writes a document again from its value, for the rare edit that cannot be spliced into its text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from postrender.manifest.parse import Node, parse
from postrender.manifest.scalars import Pinned, inline, is_safe_unquoted

_HEADER = re.compile(r"(?:(?:---)?[ \t]*(?:#.*)?\n)*")  # with Helm's `# Source:` line
_UNLIMITED_WIDTH = -1


def rewrite(text: str, value: Any) -> str:
    """Keeps the leading comments, the order of keys, and the style of each block scalar that is not edited.

    Other comments are dropped, and aliases and merges are spelled out.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    header = match[0] if (match := _HEADER.match(text)) else ""
    if text.startswith("---", len(header)):  # the content starts on the separator's line
        header += "---\n"
    start = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    end = [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    events = [*start, *_events(value, parse(text)), *end]
    body: str = yaml.emit(events, Dumper=yaml.CDumper, width=_UNLIMITED_WIDTH, allow_unicode=True)
    if body.endswith("\n...\n"):  # libyaml adds this end marker after a `|+` scalar
        body = body.removesuffix("...\n")
    return (header + body).replace("\n", newline)


def _events(value: Any, old: Node | None) -> Iterator[yaml.Event]:
    """`old` is the node that stood at this place in the text, if there was one."""
    if old and old.style == "alias":
        old = old.children[0]
    if isinstance(value, dict):
        old_values = {key.value: child for key, child in old.entries()} if old and type(old.value) is dict else {}
        yield yaml.MappingStartEvent(None, None, implicit=True)
        for key, child in value.items():
            yield _scalar(key, None)
            yield from _events(child, old_values.get(key))
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        old_items = iter(old.children if old and type(old.value) is list else ())
        yield yaml.SequenceStartEvent(None, None, implicit=True)
        for item in value:
            yield from _events(item, next(old_items, None))
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value, old)


def _scalar(value: Any, old: Node | None) -> yaml.ScalarEvent:
    # We choose the style, since PyYAML would leave bare some words that Helm reads as a number or a boolean.
    if not isinstance(value, str):
        return yaml.ScalarEvent(None, None, (True, True), inline(value))
    if old and old.style in ("|", ">") and old.value == value and not isinstance(value, Pinned):
        style = old.style
    else:
        style = "" if is_safe_unquoted(value) else '"'
    return yaml.ScalarEvent(None, None, (True, True), str(value), style=style)
