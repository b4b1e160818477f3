"""The sentences and counts that the plan's text, Markdown and JSON share."""

from collections import Counter
from collections.abc import Iterable, Iterator

from postrender.findings import Finding, FindingType, by_object
from postrender.manifest.differences import FieldChange
from postrender.manifest.resource import Resource
from postrender.output.notices import LIVE_VALUE, change_line, cut, value_text
from postrender.plan.model import Action, CrdPlan, DepartureType, Fold, ObjectPlan, Plan
from postrender.words import counted, listed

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
    DepartureType.KEPT: "An upgrade without postrender deletes a kept object, even if pods still need it.",
    DepartureType.HOST_PATH: (
        "To keep a moved path without postrender, put it in the chart's values. To move it back, give --profile=none "
        "with no other profile or rule, or --skip=hostpaths."
    ),
    DepartureType.PATCH: "To end a patch, take it out of the config, and set the chart's values in its place.",
}
_COUNTED_SINGLY = (FindingType.WARNING, FindingType.NOTE)
_MOST_NAMES = 5
_MOST_SOURCES = 10


def totals(findings: list[Finding]) -> dict[FindingType, int]:
    """For each type, the number of objects with such a finding. Warnings and notes are counted one by one."""
    groups = by_object(findings).values()
    counts = {kind: [sum(finding.type == kind for finding in group) for group in groups] for kind in FindingType}
    return {kind: sum(each if kind in _COUNTED_SINGLY else map(bool, each)) for kind, each in counts.items()}


def summary(plan: Plan) -> str:
    """Such as "1 blocked, 2 to create, 3 to roll"."""
    found = totals(plan.findings)
    actions = Counter(each.action for each in plan.objects if not _is_minor(each))
    relabelled = [each for each in plan.objects if _is_minor(each) and not each.findings_of(FindingType.ROLL)]
    ahead_of_helm = {
        each.resource for each in plan.findings if each.is_ahead_of_helm and each.type is FindingType.PATCH
    }
    applied_crds = sum(crd.is_applied for crd in plan.crds)
    counts = {
        "blocked": found[FindingType.BLOCK],
        "to delete": actions[Action.DELETE],
        "to recreate": actions[Action.RECREATE],
        "to rename": actions[Action.RENAME],
        "to abandon": actions[Action.ABANDON],
        "CRD to apply" if applied_crds == 1 else "CRDs to apply": applied_crds,
        "to create": actions[Action.CREATE],
        "to change": actions[Action.CHANGE],
        "to patch ahead of Helm": len(ahead_of_helm),
        "to roll": found[FindingType.ROLL],
        "with downtime": found[FindingType.DOWNTIME],
        "changed hook" if actions[Action.HOOK] == 1 else "changed hooks": actions[Action.HOOK],
        "with minor changes": len(relabelled),
    }
    parts = [f"{count} {words}" for words, count in counts.items() if count]
    if plan.follows_failure:
        parts.append(f"revision {plan.revision} to replace")
    if not parts and plan.has_changes:
        parts.append("pods to replace ahead of Helm")
    if not parts:
        parts.append("no object changes" if plan.crds else "nothing to do")
    if len(plan.crds) > applied_crds:
        parts.append(f"{counted(len(plan.crds) - applied_crds, 'CRD')} not applied")
    newly_held = len({each.resource for each in plan.departures if each.is_new})
    if newly_held:
        parts.append(f"{newly_held} newly held")
    if found[FindingType.HOLD] > newly_held:
        parts.append(f"{found[FindingType.HOLD] - newly_held} held")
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
    """One line for each sort of thing that is not shown object by object."""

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


def crd_state(crd: CrdPlan) -> str:
    state = "new in crds/" if crd.is_new else "changed in crds/"
    effect = "this upgrade applies it, and no rollback undoes that" if crd.is_applied else "not applied by this upgrade"
    return f"{state}; {effect}"


def schema_change(crd: CrdPlan) -> str:
    """Such as "its schema loses spec.size, and gains spec.sizes". It is empty if the schema stays."""
    changes = {"loses": crd.removed, "gains": crd.added}
    parts = [f"{verb} {listed(fields, _MOST_NAMES)}" for verb, fields in changes.items() if fields]
    return f"its schema {', and '.join(parts) or 'changes'}" if parts or crd.schema_changes else ""


def title(resource: Resource, plan: Plan) -> str:
    """Names an object. One that is kept for old pods may have the chart's name in common with its successor."""
    name = f"{resource.kind}/{resource.name} (kept for old pods)" if resource.is_kept_for_pods else resource.label
    is_elsewhere = plan.namespace and resource.namespace not in ("", plan.namespace)
    return f"{name} in {resource.namespace}" if is_elsewhere else name


def field_lines(plan: ObjectPlan | CrdPlan) -> Iterator[str]:
    """Each changed field. The lines of a diff are indented below their field."""
    is_created = isinstance(plan, ObjectPlan) and plan.action in (Action.CREATE, Action.HOOK)
    is_new = is_created and all(each.old is None for each in plan.fields)
    for change in plan.fields:
        if change.diff:
            yield f"{change.field}:{LIVE_VALUE if change.is_drift else ''}"
            is_whole = change.old is None or change.new is None
            yield from (f"  {cut(line)}" for line in (change.diff[1:] if is_whole else change.diff))
        elif is_new:
            yield f"{change.field}: {cut(value_text(change.new))}"
        else:
            yield change_line(change)
