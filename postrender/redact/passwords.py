"""Recognizes a password that no known Secret has: by the name before it, or by its looks."""

import re
from collections.abc import Iterator
from functools import lru_cache

from postrender.findings import HIDDEN

# fmt: off
# A value is hidden if its name has one of these words, in any case and with any punctuation.
_PRIVATE_WORDS = (
    "password", "passwd", "passphrase", "pwd", "secret", "token", "credential", "apikey", "accesskey", "privatekey",
    "licensekey", "masterkey", "encryptionkey", "signingkey", "authorization", "cookie", "connectionstring",
)
# These count only as the last word of a name, as in DB_PASS.
_PRIVATE_LAST_WORDS = ("pass", "key", "pin", "salt", "dsn", "auth")
# A name with such an ending says where a secret is, or how it is used.
_PUBLIC_ENDINGS = (
    "name", "names", "ref", "file", "path", "dir", "url", "urls", "uri", "endpoint", "host", "issuer", "audience",
    "ttl", "enabled", "seconds", "topologykey",
)
# fmt: on
# Whoever knows the address of a webhook can post to it.
_WEBHOOK_URL = "webhookurl"

# A name before its value: `name: `, `name=`, `"name":`, `<name>`, `--name `, or a line's first word.
_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)(\\?["']?[ \t]*[:=>][ \t]*|[ \t]+)""")
_NAME_LINE = re.compile(r"""[\s-]*["']?(?:name|key)["']?: *["']?([\w.-]+)["',\s]*""")
_OPENS_A_BLOCK = re.compile(r"(?:[|>][-+0-9]*|[\[{\\])?\s*")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)([^\s/]+)(?=@)")
# `user:password@host` with no scheme before it, as in Go's address of a database
_LOGIN_PASSWORD = re.compile(r"(?<![\w.-])([\w.-]+:)([^\s/]{1,200})(?=@)")
_BEARER = re.compile(r"\b(Bearer |Basic )[\w.+/=-]{8,}")
_LONG_WORD = re.compile(r"[A-Za-z0-9+/]{32,}=*")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


@lru_cache(maxsize=4096)
def is_private_name(name: str) -> bool:
    """Whether a field, variable or flag of this name is likely to hold a password."""
    words = [word.lower() for word in _WORDS.findall(name)]
    letters = "".join(words)
    if letters.endswith(_PUBLIC_ENDINGS):
        return letters.removesuffix("s").endswith(_WEBHOOK_URL)
    has_private_last_word = bool(words) and words[-1] in _PRIVATE_LAST_WORDS and name != "key"
    return has_private_last_word or any(word in letters for word in (*_PRIVATE_WORDS, _WEBHOOK_URL))


def is_private_flag(word: str) -> bool:
    """Whether the word after this one is likely to be a password."""
    return word.startswith("-") and "=" not in word and is_private_name(word)


def without_credentials(line: str) -> str:
    """Hides the password of a URL, the token of an Authorization header, and any long random word."""
    line = _URL_PASSWORD.sub(rf"\1{HIDDEN}", line)
    line = _BEARER.sub(rf"\1{HIDDEN}", line)
    return _LONG_WORD.sub(lambda word: HIDDEN if _looks_random(word[0]) else word[0], line)


def _looks_random(word: str) -> bool:
    """An image's digest has no capital letters, and a long name has no digits."""
    return all(any(map(test, word)) for test in (str.isupper, str.islower, str.isdigit))


def passwords_in(line: str) -> list[str]:
    """The passwords within a URL or a line of settings."""
    passwords = [match[2] for login in (_URL_PASSWORD, _LOGIN_PASSWORD) for match in login.finditer(line)]
    for match in _NAME.finditer(line):
        if is_private_name(match[1]):
            passwords += re.findall(r"""[^\s"',;&<]+""", line[match.end() : match.end() + 200])[:1]
    return passwords


def starts_of_passwords(lines: list[str]) -> Iterator[int | None]:
    """For each line of a file, the column at which the value of a private name starts, or None."""
    hidden_below: int | None = None  # the indent of a private name whose value is on the next lines
    follows_private_name = False
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if hidden_below is not None and (indent > hidden_below or line[indent : indent + 2] in ("", "- ")):
            yield indent
            continue
        start = _start_of_private_value(line, follows_private_name)
        opens_block = start is not None and _OPENS_A_BLOCK.fullmatch(line, start)
        hidden_below = len(line) - len(line.lstrip(" \t-")) if opens_block else None
        yield None if opens_block else start
        follows_private_name = _announces_private_value(line)


def _announces_private_value(line: str) -> bool:
    """Whether the line is like `- name: DB_PASSWORD` or `- --password`."""
    if match := _NAME_LINE.fullmatch(line):
        return is_private_name(match[1])
    return is_private_flag(line.strip().removeprefix("- ").strip("\"',"))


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
