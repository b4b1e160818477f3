"""The findings that tell the user of each decision."""

from collections.abc import Iterator

from postrender.findings import Finding, FindingType
from postrender.problems import Problem
from postrender.upgrade.decisions import Decision, Delete, Hold, Patch, Recreate, Rename, Unjudged

_MOST_NAMES = 3


def explain(decisions: list[Decision]) -> list[Finding]:
    findings = [finding for decision in decisions for finding in _findings_of(decision)]
    return findings + [Finding(FindingType.WARNING, None, message) for message in unjudged_messages(decisions)]


def unjudged_messages(decisions: list[Decision]) -> Iterator[str]:
    """One for each reason why the server gave no verdict."""
    labels: dict[str, list[str]] = {}
    for decision in decisions:
        if isinstance(decision, Unjudged):
            labels.setdefault(decision.why, []).append(decision.resource.label)
    for why, some in labels.items():
        more = f" and {len(some) - _MOST_NAMES} more" if len(some) > _MOST_NAMES else ""
        yield f"{', '.join(some[:_MOST_NAMES])}{more} could not be rehearsed: {why}"


def _findings_of(decision: Decision) -> Iterator[Finding]:
    resource = decision.resource
    match decision:
        case Rename():
            yield Finding(FindingType.RENAME, resource, f"renamed to {decision.name}, {decision.why}", decision.changes)
        case Hold():
            yield Finding(FindingType.HOLD, resource, decision.message, decision.changes)
        case Patch():
            yield Finding(FindingType.PATCH, resource, decision.message, decision.changes, is_ahead_of_helm=True)
        case Recreate():
            message = "deleted and created again under its name, ahead of Helm, as an immutable field changed"
            yield Finding(FindingType.RECREATE, resource, message, decision.changes, is_ahead_of_helm=True)
            yield from _findings_of(decision.patch) if decision.patch else ()
        case Delete():
            yield Finding(FindingType.DELETE, resource, "the chart no longer has it, so Helm deletes it")
        case Problem():
            kind = FindingType.BLOCK if decision.blocks else FindingType.WARNING
            ways = [way for way in decision.fixes if not way.is_last_resort] or decision.fixes
            texts = tuple(map(str, ways))
            yield Finding(kind, resource, decision.message, decision.changes, texts, details=decision.details)
