"""Finds the values of Secrets in a text, in every form in which a chart may repeat them."""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from urllib.parse import quote, quote_plus, unquote

from postrender.findings import HIDDEN
from postrender.manifest.pointer import get_map
from postrender.manifest.resource import Resource
from postrender.redact.passwords import is_private_name, passwords_in

# A short value, such as a port, would blank out unrelated text. So the shorter it is, the more exactly it must match.
_SHORTEST_ANYWHERE = 6  # from this length, a value is hidden even within a word
_SHORTEST_AS_WORD = 3  # below this length, it is hidden only where it is the whole of a field or of a setting
_NOT_SECRET = {"", "true", "false"}
_LONGEST_OVERLAP = 200  # of two values in a text; without a limit, repetitive text would take quadratic time
_LONGEST_TO_ESCAPE = 10_000  # a longer value is hidden line by line
_GO_JSON = {ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&\u2028\u2029"}
_GO_QUOTE = {code: f"\\x{code:02x}" for code in range(32)} | {
    ord(mark): f"\\{letter}" for mark, letter in zip('\a\b\t\n\v\f\r\\"', 'abtnvfr\\"', strict=True)
}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]|%2B|%2F){8,}(?:=|%3D){0,2}")
_GO_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;"})
_WORD_START = re.compile(r"(?:(?<![^\W_])|(?<=-[A-Za-z]))\S")  # also after a short flag, as in `mysql -pVALUE`
_ORDINARY_WORD = re.compile(r"[A-Za-z][a-z]{0,9}")


class SecretValues:
    """The values of some Secrets. A text is searched for all of them in one pass.

    A value that is also part of a name, such as the user `postgres`, is not hidden within other text. The reader
    could guess the word, and would then know that a Secret holds it.
    """

    def __init__(self, secrets: Iterable[Resource], is_in_a_name: Callable[[str], bool]) -> None:
        self._is_in_a_name = is_in_a_name
        self._values: set[str] = set()
        self._passwords: set[str] = set()
        for secret in secrets:
            self._values.update(str(value) for value in get_map(secret.data, "/data").values() if value)
            for key, content in secret.content().items():
                self._add(key, content)
        self._values = {value for value in self._values if value.lower() not in _NOT_SECRET}
        long = {value for value in self._values if len(value) >= _SHORTEST_ANYWHERE}
        self._has_short_values = len(long) < len(self._values)
        self._has_spaces = any(" " in value for value in long)
        self._ends = {(len(value), value[-_SHORTEST_ANYWHERE:]) for value in long}
        lengths: dict[str, set[int]] = {}
        for value in long:
            lengths.setdefault(value[:_SHORTEST_ANYWHERE], set()).add(len(value))
        self._lengths_by_start = {start: sorted(some, reverse=True) for start, some in lengths.items()}

    def _add(self, key: str, content: bytes) -> None:
        """A Secret often holds a whole file or URL, of which a chart repeats one line, or only the password."""
        text = content.decode(errors="replace").strip()
        lines = [line.strip() for line in text.splitlines()]
        passwords = [each for line in lines for each in passwords_in(line) if len(each) >= _SHORTEST_AS_WORD]
        self._values.update([text, b64encode(content).decode()], (line for line in lines if not line.endswith(":")))
        for value in (text, *passwords):
            if len(value) >= _SHORTEST_AS_WORD:
                self._values.update(_escaped(value))
        self._passwords.update(passwords, [text] if is_private_name(key) else [])

    def hidden_in_line(self, line: str) -> str:
        """Hides every value, long or short, in one line of a field's value."""
        line = self.hidden_in_key(line)
        last = line.rpartition("=")[2].rpartition(": ")[2]
        whole = last.strip(" \"'")
        if whole in self._values and (whole in self._passwords or not self._is_in_a_name(whole)):
            line = line.removesuffix(last) + HIDDEN
        return _hidden_at(line, self._short_spans(line)) if self._has_short_values else line

    def hidden_in_key(self, text: str) -> str:
        """Hides the long values, also where they are part of a text in base64."""
        if not self._ends:
            return text
        text = _BASE64.sub(self._hide_encoded_value, text)
        return _hidden_at(text, self._long_spans(text))

    def hidden_in_message(self, text: str) -> str:
        """Hides the long values, except ordinary words. In a sentence of postrender's, those are its own."""
        spans = self._long_spans(text)
        return _hidden_at(text, (span for span in spans if not _ORDINARY_WORD.fullmatch(text, *span)))

    def hidden_across(self, lines: list[str]) -> list[str]:
        """Hides each line that has a part of a wrapped value. `toYaml` wraps long text at its spaces."""
        if not (self._has_spaces and lines[1:]):
            return lines
        starts = list(accumulate((len(line.strip()) + 1 for line in lines), initial=0))
        hidden: set[int] = set()
        for start, end in self._long_spans(" ".join(map(str.strip, lines))):
            first, last = bisect(starts, start) - 1, bisect(starts, end - 1) - 1
            if first < last:
                hidden.update(range(first, last + 1))
        return [
            line.removesuffix(line.lstrip()) + HIDDEN if number in hidden else line for number, line in enumerate(lines)
        ]

    def _long_spans(self, text: str) -> Iterator[tuple[int, int]]:
        search_from = 0
        for start in range(len(text) - _SHORTEST_ANYWHERE + 1):
            lengths = self._lengths_by_start.get(text[start : start + _SHORTEST_ANYWHERE])
            if not lengths or start < search_from:
                continue
            for length in lengths:
                end = start + length
                if (length, text[end - _SHORTEST_ANYWHERE : end]) in self._ends and self._is_secret(text[start:end]):
                    yield start, end
                    search_from = end - _LONGEST_OVERLAP
                    break

    def _short_spans(self, line: str) -> Iterator[tuple[int, int]]:
        for start in (match.start() for match in _WORD_START.finditer(line)):
            for end in range(min(start + _SHORTEST_ANYWHERE - 1, len(line)), start + _SHORTEST_AS_WORD - 1, -1):
                if not line[end : end + 1].isalnum() and self._is_secret(line[start:end]):
                    yield start, end

    def _is_secret(self, text: str) -> bool:
        return text in self._values and not self._is_in_a_name(text)

    def _hide_encoded_value(self, word: re.Match[str]) -> str:
        return HIDDEN if any(self.hidden_in_key(each) != each for each in _decodings(word[0])) else word[0]


def _hidden_at(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The spans come in the order of their starts, and may overlap."""
    parts = []
    shown_from = 0
    for start, end in spans:
        if start >= shown_from:
            parts += [text[shown_from:start], HIDDEN]
        shown_from = max(shown_from, end)
    return "".join(parts) + text[shown_from:]


def _escaped(text: str) -> set[str]:
    """The text as a chart's `quote`, `squote`, `toJson`, `toYaml`, `urlquery` and `html` write it, once or twice."""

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
