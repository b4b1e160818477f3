"""A unified diff of postrender's own edits, with Secret values hidden."""

from collections.abc import Iterator

from postrender.findings import HIDDEN
from postrender.manifest.pointer import get_map
from postrender.manifest.resource import Resource
from postrender.manifest.splice import block_lines
from postrender.plan.line_diff import Lines, unified_diff
from postrender.plan.objects import secrets_in_view
from postrender.plan.privacy import Privacy
from postrender.upgrade.model import Review

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def diffs(result: Review, rendered: list[str]) -> Iterator[str]:
    privacy = Privacy(secrets_in_view(result))
    for document, text in zip(result.stream.documents, rendered, strict=True):
        if text == document.text:
            continue
        before = document.text.splitlines()
        after = text.splitlines()
        pairs = list(zip(document.original(), document.resources, strict=True))
        if any(resource.kind == "Secret" for pair in pairs for resource in pair):
            # Its text may spread a value over lines in any style, so it is written afresh.
            before = [line for old, _ in pairs for line in _masked(old, old)]
            after = [line for old, new in pairs for line in _masked(new, old)]
        label = ", ".join(resource.label for resource in document.resources)
        if lines := list(unified_diff(Lines(before, privacy.lines(before)), Lines(after, privacy.lines(after)))):
            yield from (f"{line}\n" for line in (f"--- {label} (chart)", f"+++ {label} (post-rendered)", *lines))


def _masked(resource: Resource, original: Resource) -> list[str]:
    data = dict(resource.data)
    if "Secret" in (resource.kind, original.kind):
        for field in data.keys() & {"data", "stringData"}:
            old = get_map(original.data, f"/{field}")
            new = get_map(data, f"/{field}")
            data[field] = {key: HIDDEN if old.get(key) == value else "(hidden, changed)" for key, value in new.items()}
        if _LAST_APPLIED in resource.annotations:
            data["metadata"] = data["metadata"] | {"annotations": resource.annotations | {_LAST_APPLIED: HIDDEN}}
    return block_lines(data)
