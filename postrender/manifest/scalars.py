"""Reads and writes scalars as Helm does. Its parser follows a mix of YAML 1.1 and 1.2."""

import json
import re
from binascii import a2b_base64
from typing import Any

WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
NUMBER_STARTS = "+-.0123456789"
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_WITHOUT_PUNCTUATION = str.maketrans("", "", "-_./")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
# Characters that JSON may leave bare, but that YAML forbids or takes for line breaks.
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF)}


class Pinned(str):
    """A deployed string that replaces the chart's (`as_given`), which differs only in white space. Always quoted."""

    as_given: str

    @classmethod
    def of(cls, text: str, as_given: str) -> "Pinned":
        pinned = cls(text)
        pinned.as_given = as_given
        return pinned

    def __repr__(self) -> str:  # edits are found by comparing these
        return f"Pinned({super().__repr__()})"


class WholeFloat(int):
    """A whole number that is written as a float, such as the 1e+06 that Helm prints for a million.

    Helm sends it as an integer, so it is one in every request and comparison. Only `as_written` tells them apart.
    """


def as_written(value: Any) -> Any:
    """The value with each WholeFloat as a float, which is the form that stored digests and name suffixes cover."""
    if isinstance(value, dict):
        return {key: as_written(child) for key, child in value.items()}
    if isinstance(value, list):
        return [as_written(item) for item in value]
    return float(value) if isinstance(value, WholeFloat) else value


def plain(text: str) -> Any:
    """The value of an unquoted scalar."""
    if text in WORDS:
        return WORDS[text]
    if text[0] not in NUMBER_STARTS:
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match[1] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return _as_helm_sends(number)
    return text


def _as_helm_sends(number: float) -> float:
    """Go writes a whole number below 1e21 as an integer: its shortest digits, filled up with zeros."""
    if not number.is_integer() or abs(number) >= 1e21:
        return number
    digits, _, exponent = repr(number).removesuffix(".0").partition("e")
    whole, _, fraction = digits.partition(".")
    return WholeFloat(int(whole + fraction) * 10 ** (int(exponent or 0) - len(fraction)))


def tagged(text: str, tag: str) -> Any:
    if tag == "tag:yaml.org,2002:binary":
        return decode_base64(text).decode(errors="replace")
    return plain(text) if tag in _TYPED_TAGS else text


def decode_base64(text: str) -> bytes:
    try:
        return a2b_base64(text)
    except ValueError:  # the API server will refuse it; until then it only has to differ from other values
        return text.encode()


def as_key(value: Any) -> str:
    """Helm turns YAML into JSON, so every key becomes a string: `on` becomes "true"."""
    return f"{value:g}" if isinstance(value, float | WholeFloat) else json.dumps(value)


def inline(value: Any) -> str:
    """The value on one line, meaning the same to every YAML and JSON parser."""
    return json.dumps(as_written(value), ensure_ascii=False).translate(_ESCAPES)


def is_safe_unquoted(text: str) -> bool:
    is_word = text.isascii() and text[:1].isalpha() and text.translate(_WITHOUT_PUNCTUATION).isalnum()
    return is_word and text not in WORDS
