"""Keeps Secret values out of the field values and diffs that postrender shows."""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from postrender.findings import HIDDEN
from postrender.manifest.pointer import get_map, steps, strings
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Document, Stream

# Shorter values, such as "true" or a port, would blank out unrelated text. So would short lines of a longer value.
SHORTEST_VALUE = 6
_SHORTEST_LINE = 20
_LONGEST_OVERLAP = 200  # of two values in a text; without a limit, repetitive text would take quadratic time
_LONGEST_TO_ESCAPE = 10_000  # a longer value is hidden line by line
_GO_JSON = {ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&\u2028\u2029"}
_GO_QUOTE = {code: f"\\x{code:02x}" for code in range(32)} | {
    ord(mark): f"\\{letter}" for mark, letter in zip('\a\b\t\n\v\f\r\\"', 'abtnvfr\\"', strict=True)
}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]|%2B|%2F){8,}(?:=|%3D){0,2}")
_GO_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;"})
# Charts put passwords in these fields too.
_PRIVATE_FIELDS = {"data", "stringData", "binaryData", "env", "args", "command", "httpHeaders"}
_PRIVATE_WORDS = ("password", "token", "credential", "secret", "apikey", "accesskey", "privatekey")


class Redactor:
    def __init__(self, streams: Iterable[Stream]) -> None:
        self._streams = list(streams)

    def field(self, resource: Resource, pointer: str, value: Any) -> Any:
        """The field's value, or HIDDEN if it may be secret."""
        if value is None:
            return None
        if resource.kind == "Secret" and pointer not in ("/type", "/immutable"):
            return HIDDEN
        texts = list(strings(value, pointer)) or [(pointer, str(value))]
        return HIDDEN if any(_is_private(at) or self.text(text) != text for at, text in texts) else value

    def text(self, text: str) -> str:
        """Replaces each Secret value in the text, whether plain, escaped or in base64."""
        return self._values.hidden_in("\n".join(self._values.hidden_across(text.split("\n"))))

    @cached_property
    def _values(self) -> "SecretValues":
        secrets = (secret for stream in self._streams for secret in secrets_in(stream))
        return SecretValues(spelling for secret in secrets for spelling in spellings_in(secret))


class SecretValues:
    """Finds any of many values in a text, in one pass. Values under 6 characters are left out."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = {value for value in values if len(value) >= SHORTEST_VALUE}
        self._has_spaces = any(" " in value for value in self._values)
        self._ends = {(len(value), value[-SHORTEST_VALUE:]) for value in self._values}
        lengths: dict[str, set[int]] = {}
        for value in self._values:
            lengths.setdefault(value[:SHORTEST_VALUE], set()).add(len(value))
        self._lengths_by_start = {start: sorted(some, reverse=True) for start, some in lengths.items()}

    def hidden_in(self, text: str) -> str:
        if not self._values:
            return text
        text = _BASE64.sub(self._hide_encoded_value, text)
        parts = []
        shown_from = 0
        for start, end in self._spans(text):
            if start >= shown_from:
                parts += [text[shown_from:start], HIDDEN]
            shown_from = max(shown_from, end)
        return "".join(parts) + text[shown_from:]

    def hidden_across(self, lines: list[str]) -> list[str]:
        """Hides each line that has a part of a wrapped value. `toYaml` wraps long text at its spaces."""
        starts = list(accumulate((len(line.strip()) + 1 for line in lines), initial=0))
        hidden: set[int] = set()
        for start, end in self._spans(" ".join(map(str.strip, lines))) if self._has_spaces and lines[1:] else ():
            first, last = bisect(starts, start) - 1, bisect(starts, end - 1) - 1
            hidden.update(range(first, last + 1) if first < last else ())
        return [
            line.removesuffix(line.lstrip()) + HIDDEN if number in hidden else line for number, line in enumerate(lines)
        ]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        search_from = 0
        for start in range(len(text) - SHORTEST_VALUE + 1):
            lengths = self._lengths_by_start.get(text[start : start + SHORTEST_VALUE])
            for length in lengths if lengths and start >= search_from else ():
                end = start + length
                if (length, text[end - SHORTEST_VALUE : end]) in self._ends and text[start:end] in self._values:
                    yield start, end
                    search_from = end - _LONGEST_OVERLAP
                    break

    def _hide_encoded_value(self, word: re.Match[str]) -> str:
        return HIDDEN if any(self.hidden_in(each) != each for each in _decodings(word[0])) else word[0]


def secrets_in(stream: Stream) -> list[Resource]:
    """As they are now, and as they were before any edit."""
    edited = (each for document in stream.documents if document.edited for each in _secrets_before_edits(document))
    return [*stream.select({"Secret"}), *edited]


def _secrets_before_edits(document: Document) -> list[Resource]:
    return [each for each in document.original() if each.kind == "Secret"] if document.kind in ("Secret", None) else []


def spellings_in(secret: Resource) -> Iterator[str]:
    """Each of the Secret's values, in every form in which a chart may repeat it."""
    yield from (str(value) for value in get_map(secret.data, "/data").values() if len(str(value)) > 8)
    for content in secret.content().values():
        text = content.decode(errors="replace").strip()
        if len(text) >= SHORTEST_VALUE:
            yield b64encode(content).decode()
            yield from escaped(text)
        yield from (line.strip() for line in text.splitlines() if len(line.strip()) >= _SHORTEST_LINE)


def escaped(text: str) -> set[str]:
    """As a chart's `quote`, `squote`, `toJson`, `toYaml`, `urlquery` and `html` write it, once or twice over."""

    def once(text: str) -> set[str]:
        in_quotes = json.dumps(text, ensure_ascii=False)[1:-1]
        forms = {text, in_quotes, in_quotes.translate(_GO_JSON), json.dumps(text)[1:-1], text.replace("'", "''")}
        return forms | {
            quote_plus(text),
            quote(text),
            quote(text, safe=""),
            text.translate(_GO_HTML),
            text.translate(_GO_QUOTE),
        }

    return {twice for form in once(text) for twice in once(form)} if len(text) <= _LONGEST_TO_ESCAPE else {text}


def _decodings(word: str) -> Iterator[str]:
    """Decodes base64 from each of its four possible starts, since other letters may come before it."""
    letters = unquote(word).rstrip("=")
    for start in range(4):
        yield b64decode(letters[start:] + "A" * (-len(letters[start:]) % 4)).decode(errors="replace")


def _is_private(pointer: str) -> bool:
    last = steps(pointer)[-1].lower() if pointer else ""
    return not _PRIVATE_FIELDS.isdisjoint(steps(pointer)) or last.endswith(_PRIVATE_WORDS)
