"""Shows as much of a value as is safe. A plan is posted where people who may not read Secrets see it.

It hides the values of the Secrets in view, wherever they stand. The Secrets that are not in view are unknown, so it
also hides what has a name like a password's, or looks like a key.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from postrender.config.plans import plan_rules
from postrender.findings import HIDDEN
from postrender.manifest.fields import Item, Path
from postrender.manifest.pointer import get_text
from postrender.manifest.resource import Resource
from postrender.redact.values import SHORTEST_VALUE, SecretValues, escaped, spellings_in

_PUBLIC_IN_A_SECRET: tuple[Path, ...] = (("apiVersion",), ("type",), ("immutable",), ("metadata", "labels"))
_NEVER_SHOWN = {"binaryData", "stringData", "encryptedData", "kubectl.kubernetes.io/last-applied-configuration"}
_NOT_SECRET = {"", "true", "false"}
_SHORTEST_WORD = 3  # a shorter value is hidden only where it is the whole of a field or of a setting
# A name before its value: `name: `, `name=`, `"name":`, `<name>`, `--name `, or a line's first word.
_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)(\\?["']?[ \t]*[:=>][ \t]*|[ \t]+)""")
_NAME_LINE = re.compile(r"""[\s-]*["']?(?:name|key)["']?: *["']?([\w.-]+)["',\s]*""")
_OPENS_A_BLOCK = re.compile(r"(?:[|>][-+0-9]*|[\[{\\])?\s*")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)([^\s/]+)(?=@)")
# `user:password@host` with no scheme before it, as in Go's address of a database
_LOGIN_PASSWORD = re.compile(r"(?<![\w.-])([\w.-]+:)([^\s/]{1,200})(?=@)")
_BEARER = re.compile(r"\b(Bearer |Basic )[\w.+/=-]{8,}")
_LONG_WORD = re.compile(r"[A-Za-z0-9+/]{32,}=*")
_WORD_START = re.compile(r"(?:(?<![^\W_])|(?<=-[A-Za-z]))\S")  # also after a short flag, as in `mysql -pVALUE`
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


class Privacy:
    def __init__(self, secrets: Iterable[Resource]) -> None:
        values: set[str] = set()
        for secret in secrets:
            values.update(spellings_in(secret))
            for content in secret.content().values():
                values.add(b64encode(content).decode())
                values.update(_parts_of(content.decode(errors="replace")))
        self._known = SecretValues(values)
        self._short = {value for value in values if len(value) < SHORTEST_VALUE and value.lower() not in _NOT_SECRET}

    def value(self, resource: Resource, path: Path, value: Any) -> Any:
        """A copy of the same shape."""
        is_secret = resource.kind == "Secret" and not any(path[: len(each)] == each for each in _PUBLIC_IN_A_SECRET)
        return self._value(path, value, is_secret)

    def anywhere(self, value: Any) -> Any:
        """For a value whose place is not known."""
        return self._value((), value, is_private=False)

    def lines(self, lines: list[str]) -> list[str]:
        """One for each line of a file."""
        shown = []
        hidden_below: int | None = None  # the indent of a private name whose value is on the next lines
        follows_private_name = False
        for line in self._known.hidden_across(lines):
            indent = len(line) - len(line.lstrip())
            if hidden_below is not None and (indent > hidden_below or line[indent : indent + 2] in ("", "- ")):
                shown.append(line[:indent] + HIDDEN)
                continue
            start = _start_of_private_value(line, follows_private_name)
            opens_block = start is not None and _OPENS_A_BLOCK.fullmatch(line, start)
            hidden_below = len(line) - len(line.lstrip(" \t-")) if opens_block else None
            if start is None or opens_block:
                shown.append(self._line(line))
            else:
                # A known value may itself look like `name=value`, so the line ends where one is hidden.
                shown.append(self._line(line).partition(HIDDEN)[0][:start] + HIDDEN)
            follows_private_name = _announces_private_value(line)
        return shown

    def name(self, text: str) -> str:
        """For the name of a field, and for a message."""
        return self._known.hidden_in(text)

    def _value(self, path: Path, value: Any, is_private: bool) -> Any:
        if isinstance(value, dict):
            names = [get_text(value, "/name"), get_text(value, "/key")]
            has_private_name = any(map(is_private_name, names))
            return {
                self._key(key, index): self._value(
                    (*path, key), child, is_private or (key == "value" and has_private_name)
                )
                for index, (key, child) in enumerate(value.items())
            }
        if isinstance(value, list):
            follows_flag = [False, *(isinstance(item, str) and _is_private_flag(item) for item in value)]
            return [self._value(path, item, is_private or follows_flag[at]) for at, item in enumerate(value)]
        if value is None or (isinstance(value, bool) and not is_private):
            return value
        if is_private or (_is_private_field(path) and str(value).lower() not in _NOT_SECRET):
            return HIDDEN
        if isinstance(value, str):
            return "\n".join(self.lines(value.split("\n")))
        # A Secret's "1" must not hide a count of replicas.
        return HIDDEN if len(str(value)) > _SHORTEST_WORD and self._line(str(value)) != str(value) else value

    def _key(self, key: str, index: int) -> str:
        """Two hidden keys must stay two."""
        shown = self.name(key)
        return key if shown == key else f"{shown} {index + 1}"

    def _line(self, line: str) -> str:
        line = self._known.hidden_in(line)
        line = _URL_PASSWORD.sub(rf"\1{HIDDEN}", line)
        line = _BEARER.sub(rf"\1{HIDDEN}", line)
        line = _LONG_WORD.sub(lambda word: HIDDEN if _looks_random(word[0]) else word[0], line)
        return self._without_short_values(line) if self._short else line

    def _without_short_values(self, line: str) -> str:
        last = line.rpartition("=")[2].rpartition(": ")[2]
        if last.strip(" \"'") in self._short:
            return line.removesuffix(last) + HIDDEN
        parts = []
        shown_from = 0
        for start in (match.start() for match in _WORD_START.finditer(line)):
            for end in range(min(start + SHORTEST_VALUE - 1, len(line)), start + _SHORTEST_WORD - 1, -1):
                if start >= shown_from and line[start:end] in self._short and not line[end : end + 1].isalnum():
                    parts += [line[shown_from:start], HIDDEN]
                    shown_from = end
        return "".join(parts) + line[shown_from:]


@lru_cache(maxsize=4096)
def is_private_name(name: str) -> bool:
    rules = plan_rules()
    words = [word.lower() for word in _WORDS.findall(name)]
    letters = "".join(words)
    if letters.endswith(rules.public_endings):
        return False
    has_private_last_word = bool(words) and words[-1] in rules.private_last_words and name != "key"
    return has_private_last_word or any(word in letters for word in rules.private_words)


def _is_private_field(path: Path) -> bool:
    keys = [step for step in path if isinstance(step, str)]
    holder, key = ["", "", *keys][-2:]
    if not _NEVER_SHOWN.isdisjoint(keys) or is_private_name(key):
        return True
    if holder == "annotations":
        return any(word in key.lower() for word in plan_rules().hash_words)
    if key == "value" and len(path) > 1 and isinstance(item := path[-2], Item):
        return is_private_name(item.name)
    # A reference to a Secret names it, and holds nothing of it.
    return is_private_name(holder) and not (holder.lower().endswith(("secret", "secrets")) or key in ("name", "key"))


def _is_private_flag(word: str) -> bool:
    return word.startswith("-") and "=" not in word and is_private_name(word)


def _announces_private_value(line: str) -> bool:
    """Whether the line is like `- name: DB_PASSWORD` or `- --password`."""
    if match := _NAME_LINE.fullmatch(line):
        return is_private_name(match[1])
    return _is_private_flag(line.strip().removeprefix("- ").strip("\"',"))


def _start_of_private_value(line: str, follows_private_name: bool) -> int | None:
    indent = len(line) - len(line.lstrip())
    if follows_private_name and line.startswith("- ", indent) and ": " not in line:
        return indent + 2
    for match in _NAME.finditer(line):
        name, separator = match.groups()
        is_setting = separator.strip() or name.startswith("-") or match.start() == indent
        is_private = is_private_name(name) or (follows_private_name and name == "value")
        if is_setting and is_private and not _is_true_or_false(line, match.end()):
            return match.end()
        follows_private_name = follows_private_name or (name in ("name", "key") and _names_a_secret(line, match.end()))
    return None


def _is_true_or_false(line: str, start: int) -> bool:
    return len(line) - start < 10 and line[start:].strip(" \"',").lower() in ("true", "false")


def _names_a_secret(line: str, start: int) -> bool:
    return is_private_name(line[start : start + 100].partition(",")[0])


def _looks_random(word: str) -> bool:
    """An image's digest has no capital letters, and a long name has no digits."""
    return all(any(map(test, word)) for test in (str.isupper, str.islower, str.isdigit))


def _parts_of(value: str) -> Iterator[str]:
    """A Secret often holds a whole file or URL, of which a chart repeats a line, or only the password."""
    if _SHORTEST_WORD <= len(value) < SHORTEST_VALUE:
        yield from escaped(value)
    for line in (each.strip() for each in value.splitlines()):
        if not line.endswith(":") or line == value.strip():
            yield line
        passwords = [match[2] for login in (_URL_PASSWORD, _LOGIN_PASSWORD) for match in login.finditer(line)]
        for match in _NAME.finditer(line):
            if is_private_name(match[1]):
                passwords += re.findall(r"""[^\s"',;&<]+""", line[match.end() : match.end() + 200])[:1]
        for password in (each for each in passwords if len(each) >= _SHORTEST_WORD):
            yield from escaped(password)
