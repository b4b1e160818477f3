"""How Helm 4 changes the line breaks in text, so that this need not count as a change.

Helm 4 parses and writes the YAML before and after a post-renderer. Each time, a `>` scalar can gain blank lines, and
the last scalar of a document can gain or lose line breaks at its end. Quoted text passes unchanged.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from postrender.manifest.parse import Node, body_start, parse
from postrender.manifest.pointer import get, strings
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.scalars import Pinned
from postrender.manifest.stream import Document

_MAY_BE_FRAGILE = re.compile(r"[|>][-+0-9]*[ \t]*(?:#|\r?\n)|\\n|[ \t]['\"]\r?\n")
_HAS_LOOSE_SPACE = re.compile(r"\n|\s$")  # Helm 4.0 and 4.1 keep a last space that plain Helm drops
_BREAKS_BEFORE_AN_INDENT = re.compile(r"(?<!\n)\n+(?=[ \t])")
# Helm 4 quotes a block scalar that has a space at the end of a line, or a character such as an emoji.
_GETS_QUOTED = r"(?m)[ \t]$|[^\t\n\x20-\x7e\xa0-\ufffd]"  # slow to compile, and seldom needed
_BLOCK_STYLES = ("|", ">")


class _Fragile(NamedTuple):
    """The values in a document that Helm 4 may respell."""

    folded: set[str]
    last: str | None


def may_be_respelled(document: Document) -> bool:
    """A quick test that parses nothing. If it is false, Helm 4 changes no text in the document."""
    return bool(_MAY_BE_FRAGILE.search(document.text))


def is_respelling(resource: Resource, stored: str, text: str) -> bool:
    """Whether `text`, a value in the resource, and `stored` may come from the same text in a chart."""
    document = resource.document
    return isinstance(document, Document) and _is_respelling(stored, text, _fragile(document))


def may_be_stored_as(resource: Resource, stored: str, text: str) -> bool:
    """Whether Helm 4 may turn `text`, a value in the resource, into `stored` after the post-renderer has run."""
    document = resource.document
    is_at_risk = isinstance(document, Document) and _is_at_risk(text, _fragile(document))
    return is_at_risk and is_respelling(resource, stored, text)


def pin(document: Document, old: Resource, new: Resource, field: str, is_helm_4: bool) -> None:
    """Puts the deployed text, in quotes, wherever Helm 4 has respelled a value under `field` or would do so."""
    for pointer, text in list(strings(get(new.data, field), field)):
        deployed = get(old.data, pointer)
        if isinstance(text, Pinned) or not isinstance(deployed, str):
            continue
        if not (_HAS_LOOSE_SPACE.search(deployed) or _HAS_LOOSE_SPACE.search(text)):
            continue
        if deployed == text:  # it must still get past Helm's second pass
            pins = document.comes_from_helm_4 and _is_at_risk(text, _fragile(document))
        else:  # a file from --previous may be Helm 3's, so there only what Helm 4 adds is forgiven
            pins = (is_helm_4 or len(deployed) > len(text)) and _is_respelling(deployed, text, _fragile(document))
        if pins:
            new.apply({"op": "replace", "path": pointer, "value": Pinned.of(deployed, as_given=text)})


def _is_at_risk(text: str, fragile: _Fragile) -> bool:
    """Whether Helm 4 may change the text after the post-renderer has run."""
    if text == fragile.last and text[-1:].isspace():
        return True
    return text in fragile.folded and (text.endswith("\n\n") or bool(_BREAKS_BEFORE_AN_INDENT.search("\n" + text)))


def _is_respelling(deployed: str, text: str, fragile: _Fragile) -> bool:
    if text not in fragile.folded:
        return text == fragile.last and deployed.rstrip() == text.rstrip()
    if text.lstrip("\n")[:1].isspace():  # after an indented first line, Helm 4 also turns line breaks into spaces
        return deployed.split() == text.split()
    return _BREAKS_BEFORE_AN_INDENT.sub("\n", deployed).rstrip() == _BREAKS_BEFORE_AN_INDENT.sub("\n", text).rstrip()


@lru_cache(maxsize=1)
def _fragile(document: Document) -> _Fragile:
    values = [node for node in _scalars(parse(document.text[body_start(document.text) :])) if node.value]
    last = values[-1] if values else None
    was_block = last and (last.style in _BLOCK_STYLES or re.search(_GETS_QUOTED, last.value))
    return _Fragile({node.value for node in values if node.style == ">"}, last.value if last and was_block else None)


def _scalars(node: Node) -> Iterator[Node]:
    """The strings that are values, less the annotation that Helm 4 adds."""
    if isinstance(node.value, str):
        yield node.children[0] if node.style == "alias" else node
    elif node.style != "alias":
        is_map = isinstance(node.value, dict)
        for child in [v for k, v in node.entries() if k.value != HELM_FILENAME] if is_map else node.children:
            yield from _scalars(child)
