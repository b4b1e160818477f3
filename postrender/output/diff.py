"""`--diff`: a unified diff of postrender's own edits."""

from collections.abc import Iterator

from postrender.findings import HIDDEN
from postrender.manifest.differences import differences
from postrender.manifest.line_diff import Lines, unified_diff
from postrender.manifest.pointer import get
from postrender.manifest.resource import Resource
from postrender.manifest.splice import block_lines
from postrender.manifest.stream import Document
from postrender.redact.redactor import Redactor
from postrender.upgrade.model import Review


def diffs(result: Review, rendered: list[str]) -> Iterator[str]:
    """`rendered` has the new text of each document."""
    redactor = result.redactor
    for document, text in zip(result.stream.documents, rendered, strict=True):
        if text != document.text and (lines := list(unified_diff(*_before_and_after(document, text, redactor)))):
            label = ", ".join(resource.label for resource in document.resources)
            yield from (f"{line}\n" for line in (f"--- {label} (chart)", f"+++ {label} (post-rendered)", *lines))


def _before_and_after(document: Document, text: str, redactor: Redactor) -> tuple[Lines, Lines]:
    pairs = list(zip(document.original(), document.resources, strict=True))
    if not any(resource.kind == "Secret" for pair in pairs for resource in pair):
        before, after = document.text.splitlines(), text.splitlines()
        return Lines(before, redactor.lines(before)), Lines(after, redactor.lines(after))
    # A Secret's text may spread a value over lines in any style, so it is written afresh.
    before, after = [], []
    for old, new in pairs:
        shown = Resource(redactor.whole(new))
        for pointer, _, _ in differences(old.data, new.data):
            if get(shown.data, pointer) == HIDDEN:
                shown.put(pointer, "(hidden, changed)")
        before += block_lines(redactor.whole(old))
        after += block_lines(shown.data)
    return Lines(before, before), Lines(after, after)
