"""Writes a whole document afresh, for the rare edit that cannot be spliced in."""

import io
import re
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from postrender.manifest.scalars import is_safe_unquoted

_HEADER = re.compile(r"(?:(?:---)?[ \t]*(?:#.*)?\r?\n)*")


def rewrite(text: str, value: Any) -> str:
    """Keeps the `---` and the leading comments, among them Helm's `# Source:`; other comments are lost."""
    writer = YAML()
    writer.width = sys.maxsize
    body = io.StringIO()
    writer.dump(_quoted(value), body)
    header = match[0] if (match := _HEADER.match(text)) else ""
    if text.startswith("---") and not header:
        header = "---\n"
    return header + body.getvalue().replace("\n", "\r\n" if "\r\n" in text else "\n")


def _quoted(value: Any) -> Any:
    """ruamel.yaml writes YAML 1.2, and would leave bare a `yes` that Helm takes for true."""
    if isinstance(value, dict):
        return {_quoted(key): _quoted(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_quoted(child) for child in value]
    return DoubleQuotedScalarString(value) if isinstance(value, str) and not is_safe_unquoted(value) else value
