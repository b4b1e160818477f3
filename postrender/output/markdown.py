"""Writes any text into Markdown so that it stays text: no markup, link, mention, emoji or HTML."""

import re
from collections.abc import Iterable
from itertools import groupby

from postrender.output.streams import printable

# GitHub finds mentions and links even after a backslash, but never in code. So all but plain words become code.
_PLAIN_WORD = re.compile(r"\(?(?:[A-Za-z]+(?:'s|-[a-z]+)?|[0-9]{1,6})\)?[,.;:]?")
_LONGEST_TEXT = 1000


def prose(text: str) -> str:
    """For the middle of a line."""
    parts = []
    for is_plain, words in groupby(_cut(text).split(), key=lambda word: bool(_PLAIN_WORD.fullmatch(word))):
        if is_plain:
            parts += list(words)
            continue
        for phrase in re.split(r"(?<=[,;:]) ", " ".join(words)):
            ending = phrase[-1] if len(phrase) > 1 and phrase[-1] in ",.;:" else ""
            parts.append(code(phrase.removesuffix(ending)) + ending)
    return " ".join(parts)


def code(text: str) -> str:
    text = _cut(text)
    ticks = "`" * (_most_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def fenced(lines: Iterable[str], language: str, indent: str = "") -> str:
    body = [_cut(line) for line in lines]
    fence = "`" * max(3, _most_backticks("\n".join(body)) + 1)
    return "\n".join(indent + line for line in (fence + language, *body, fence))


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _cut(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} (cut)"
