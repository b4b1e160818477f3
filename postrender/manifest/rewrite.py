"""Writes a document again from its value, for the rare edit that cannot be spliced into its text."""

import io
import re
import sys
from typing import Any

from ruamel.yaml import YAML, nodes

from postrender.manifest.parse import Node, parse
from postrender.manifest.scalars import Pinned, WholeFloat, inline, is_safe_unquoted

_HEADER = re.compile(r"(?:(?:---)?[ \t]*(?:#.*)?\n)*")  # with Helm's `# Source:` line
_TAG = "tag:yaml.org,2002:"
_TAGS = {bool: "bool", int: "int", float: "float", WholeFloat: "float", type(None): "null"}


def rewrite(text: str, value: Any) -> str:
    """Keeps the leading comments, the order of keys, and the style of each block scalar that is not edited.

    Other comments are dropped, and aliases and merges are spelled out.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    header = match[0] if (match := _HEADER.match(text)) else ""
    if text.startswith("---", len(header)):  # the content starts on the separator's line
        header += "---\n"
    writer, output = YAML(), io.StringIO()
    writer.width = sys.maxsize
    writer.serialize(_node(value, parse(text)), output)
    body = output.getvalue()
    if body.endswith("\n...\n"):  # ruamel.yaml adds this end marker after a `|+` scalar
        body = body.removesuffix("...\n")
    return (header + body).replace("\n", newline)


def _node(value: Any, old: Node | None) -> nodes.Node:
    """`old` is the node that stood at this place in the text, if there was one."""
    if old and old.style == "alias":
        old = old.children[0]
    if isinstance(value, dict):
        old_values = {key.value: child for key, child in old.entries()} if old and type(old.value) is dict else {}
        entries = [(_scalar(key, None), _node(child, old_values.get(key))) for key, child in value.items()]
        return nodes.MappingNode(_TAG + "map", entries, flow_style=False)
    if isinstance(value, list):
        old_items = iter(old.children if old and type(old.value) is list else ())
        return nodes.SequenceNode(
            _TAG + "seq", [_node(item, next(old_items, None)) for item in value], flow_style=False
        )
    return _scalar(value, old)


def _scalar(value: Any, old: Node | None) -> nodes.ScalarNode:
    # We choose the style, since ruamel.yaml would leave bare some words that Helm reads as a number or a boolean.
    if not isinstance(value, str):
        return nodes.ScalarNode(_TAG + _TAGS[type(value)], inline(value))
    style = None if is_safe_unquoted(value) else '"'
    if old and old.style in ("|", ">") and old.value == value and not isinstance(value, Pinned):
        style = old.style
    return nodes.ScalarNode(_TAG + "str", str(value), style=style)
