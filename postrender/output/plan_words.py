"""The sentences that the plan's text and its Markdown share."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from postrender.findings import HIDDEN, FindingType, ShownChange
from postrender.manifest.resource import Resource
from postrender.output.notices import totals
from postrender.plan.model import Action, DepartureType, FieldChange, Fold, ObjectPlan, Plan

MISSING = "it is missing from the cluster, so Helm creates it again"
HOW_TO_END = {
    DepartureType.NAME: (
        "An upgrade without postrender restores the chart's name. Helm then creates the object under that name and "
        "deletes this one, so a workload may be down briefly, and a Job runs again."
    ),
    DepartureType.HELD: (
        "Plain Helm fails on a held field. To end a hold, give the chart the deployed value, or upgrade with "
        "--recreate and --strategy=KIND/NAME=recreate where the kind allows that."
    ),
    DepartureType.HOST_PATH: (
        "To keep a moved path without postrender, put it in the chart's values. To move it back, give --profile=none "
        "with no other profile or rule, or --skip=hostpaths."
    ),
    DepartureType.PATCH: "To end a patch, take it out of the config, and set the chart's values in its place.",
}
_LONGEST_VALUE = 200
_MOST_NAMES = 5
_MOST_SOURCES = 10


def summary(plan: Plan) -> str:
    """Such as "1 blocked, 2 to create, 3 to roll"."""
    found = totals(plan.findings)
    actions = Counter(each.action for each in plan.objects if not _is_minor(each))
    relabelled = [each for each in plan.objects if _is_minor(each) and not each.findings_of(FindingType.ROLL)]
    ahead_of_helm = {
        each.resource for each in plan.findings if each.is_ahead_of_helm and each.type is FindingType.PATCH
    }
    counts = {
        "blocked": found[FindingType.BLOCK],
        "to delete": actions[Action.DELETE],
        "to recreate": actions[Action.RECREATE],
        "to rename": actions[Action.RENAME],
        "to abandon": actions[Action.ABANDON],
        "to create": actions[Action.CREATE],
        "to change": actions[Action.CHANGE],
        "to patch ahead of Helm": len(ahead_of_helm),
        "to roll": found[FindingType.ROLL],
        "changed hook" if actions[Action.HOOK] == 1 else "changed hooks": actions[Action.HOOK],
        "with minor changes": len(relabelled),
    }
    parts = [f"{count} {words}" for words, count in counts.items() if count]
    if plan.follows_failure:
        parts.append(f"revision {plan.revision} to replace")
    if not parts:
        parts.append("pods to replace ahead of Helm" if plan.has_changes else "nothing to do")
    if found[FindingType.HOLD]:
        parts.append(f"{found[FindingType.HOLD]} held")
    if found[FindingType.WARNING]:
        parts.append(counted(found[FindingType.WARNING], "warning"))
    return ", ".join(parts)


def _is_minor(plan: ObjectPlan) -> bool:
    return plan.is_only_folded and Fold.SCHEMA not in plan.folds


def comparison(plan: Plan) -> str:
    if not plan.compared_with:
        return f"Nothing to compare with, so immutable fields were not checked ({plan.why_not_compared})."
    if plan.follows_failure:
        failure = f"Revision {plan.revision} did not succeed, so the cluster may hold parts of it."
        return f"Compared with {plan.compared_with}. {failure}"
    return f"Compared with {plan.compared_with}."


def folded_lines(plan: Plan, verbose: bool) -> Iterator[str]:
    """One for each sort of thing that is not shown object by object."""

    def names(labels: Iterable[str], most: int = _MOST_NAMES) -> str:
        return listed(labels, None if verbose else most)

    if objects := plan.folded(Fold.VERSION_LABELS):
        labels = names(map(_version_label, plan.version_labels))
        yield f"Version labels change on {counted(len(objects), 'object')}: {labels}."
    if objects := plan.folded(Fold.SCHEMA):
        yield f"The schema changes in {counted(len(objects), 'CRD')}: {names(e.resource.name for e in objects)}."
    if objects := plan.folded(Fold.RECORDS):
        yield f"postrender updates its own annotations on {names(each.resource.label for each in objects)}."
    if plan.other_hooks:
        yield f"Helm also runs these hooks: {names(hook.label for hook in plan.other_hooks)}."
    if plan.minor_notes and not verbose:
        subjects = (note.source or note.resource.label for note in plan.minor_notes if note.resource)
        yield f"--verbose shows {counted(len(plan.minor_notes), 'note')}, about {names(subjects, _MOST_SOURCES)}."


def _version_label(change: FieldChange) -> str:
    if change.old is None:
        return f"{change.field} is added"
    return f"{change.field} is removed" if change.new is None else f"{change.field} {change.old} -> {change.new}"


def title(resource: Resource, plan: Plan) -> str:
    is_elsewhere = plan.namespace and resource.namespace not in ("", plan.namespace)
    return f"{resource.label} in {resource.namespace}" if is_elsewhere else resource.label


def field_lines(plan: ObjectPlan) -> Iterator[str]:
    """Each changed field. The lines of a diff are indented below their field."""
    is_new = plan.action in (Action.CREATE, Action.HOOK) and all(each.old is None for each in plan.fields)
    for change in plan.fields:
        aside = " (the first value is the cluster's)" if change.is_drift else ""
        if change.diff:
            yield f"{change.field}:{aside}"
            is_whole = change.old is None or change.new is None
            yield from (f"  {_cut(line)}" for line in (change.diff[1:] if is_whole else change.diff))
        elif is_new:
            yield f"{change.field}: {_cut(_text(change.new))}"
        else:
            yield change_line(change) + aside


def change_line(change: FieldChange | ShownChange) -> str:
    old = _text(change.old)
    new = _text(change.new)
    if old == new:
        return (
            f"{change.field}: changes in a hidden part of {_cut(new)}"
            if new != HIDDEN
            else f"{change.field}: changes (hidden)"
        )
    if max(len(old), len(new)) > _LONGEST_VALUE:  # the part that differs must not be cut off
        same = next(
            (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(len(old), len(new))
        )
        start = same - _LONGEST_VALUE // 4
        if start > 0:
            old = "..." + old[start:]
            new = "..." + new[start:]
    return f"{change.field}: {_cut(old)} -> {_cut(new)}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Iterable[str], most: int | None) -> str:
    distinct = list(dict.fromkeys(names))
    shown = distinct[:most]
    return ", ".join(shown) + (f" and {len(distinct) - len(shown)} more" if shown != distinct else "")


def _text(value: Any) -> str:
    if value is None:
        return "(unset)"
    return HIDDEN if value == HIDDEN else json.dumps(value, ensure_ascii=False)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
