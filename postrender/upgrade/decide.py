"""Gives each object its action, or its problem, from the last answer. It edits nothing."""

from postrender.config.rules import Strategy
from postrender.findings import Finding, FindingType
from postrender.kube.errors import Reason
from postrender.manifest.pointer import dotted
from postrender.problems import Problem, Severity
from postrender.redact.server_messages import conflict_lines
from postrender.upgrade import messages
from postrender.upgrade.answers import (
    Accepted,
    Answer,
    Conflict,
    Foreign,
    Immutable,
    Mismatch,
    MismatchCause,
    Refused,
    Unconfirmed,
    Unknown,
)
from postrender.upgrade.check import check, rehearse
from postrender.upgrade.claims import review_claims
from postrender.upgrade.edit import objects_to_check
from postrender.upgrade.immutable_fields import claim_templates, shown_changes
from postrender.upgrade.invariants.data import deleted_by_helm
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.mismatches import live_patch
from postrender.upgrade.model import Action, Delete, Ignore, Patch, Record, Recreate, Review, Send
from postrender.upgrade.resolved_by_upgrade import ResolvedByUpgrade
from postrender.words import listed

# The server has nothing against the object itself, and no rehearsal could ever pass.
_NOT_THERE_YET = (Reason.NOT_FOUND, Reason.LACKS_DEPENDENCY)


def decide_all(result: ResultingRelease) -> None:
    """Decides about the objects that Helm sends, the claims of its StatefulSets, and the objects that it deletes."""
    review = result.review
    resources = objects_to_check(review)
    rehearse(resources, review.context)
    upgrade = ResolvedByUpgrade(review.stream, review.context)
    for record in map(review.record, resources):
        decided = decide(record, review, upgrade)
        if isinstance(decided, Problem):
            review.add(decided)
        else:
            record.action = decided
    _tell_of_missing_answers(review)
    for found in review_claims(review):
        if isinstance(found, Patch):
            review.record(found.resource).action = found
        else:
            review.add(found)
    for dropped in deleted_by_helm(result, result.dropped()):
        review.record(dropped).action = Delete()


def decide(record: Record, review: Review, upgrade: ResolvedByUpgrade) -> Action | Problem:
    """An object with a problem that does not block the upgrade is sent as it is."""
    if record.is_ignored:
        return Ignore()
    if forbidden := messages.forbidden_strategy(record):
        return forbidden
    decided: Action | Problem
    match answer := check(record):
        case Accepted() | Unknown():
            return Send()
        case Mismatch():
            decided = _for_mismatch(record, answer, review)
        case Immutable():
            decided = _for_immutable(record, answer, review)
        case Refused():
            decided = _for_refused(record, answer, review, upgrade)
        case Conflict():
            decided = messages.conflict(record.resource, conflict_lines(answer.error))
        case Foreign():
            decided = messages.foreign(record.resource, answer)
    if not isinstance(decided, Problem):
        return decided
    if record.context.is_rollback and not any(fix.is_ignore for fix in decided.fixes):
        decided = decided._replace(fixes=decided.fixes + record.fixes(Strategy.IGNORE))
    decided = _unless_resolved(decided, answer, upgrade.may_resolve(record.resource, answer))
    if decided.blocks and (doubt := upgrade.hooks_that_do_not_count(record.resource, answer)):
        others = [fix for fix in decided.fixes if not fix.is_ignore]
        is_last_resort = all(fix.is_last_resort for fix in others)  # or else it would hide them
        ignore = [fix._replace(is_last_resort=is_last_resort) for fix in record.fixes(Strategy.IGNORE)]
        return decided._replace(details=(*decided.details, doubt), fixes=(*others, *ignore))
    return decided


def _for_mismatch(record: Record, answer: Mismatch, review: Review) -> Patch | Problem:
    if not (answer.patch and review.context.options.recreate):
        return messages.mismatch(record, answer, review.redactor)
    if answer.conflict:
        return messages.conflict(record.resource, conflict_lines(answer.conflict))
    fields = "; ".join(answer.fields)
    message = f"patched in place ahead of Helm, whose own request would not give it the chart's form ({fields})"
    return Patch(record.resource, answer.patch, message)


def _for_refused(record: Record, answer: Refused, review: Review, upgrade: ResolvedByUpgrade) -> Patch | Problem:
    resource = record.resource
    patch = live_patch(resource, answer) if answer.names_one_field else None
    if patch and review.context.options.recreate:
        return messages.conflict(resource, conflict_lines(answer.conflict)) if answer.conflict else patch
    if holders := upgrade.deleted_too_late(resource, answer.error):
        return messages.freed_too_late(record, answer, holders, review.redactor)
    return messages.refused(record, answer, review.redactor)


def _for_immutable(record: Record, answer: Immutable, review: Review) -> Recreate | Problem:
    """A hold or a rename would have changed the answer, so only a recreate is left."""
    resource, context = record.resource, record.context
    if Strategy.RECREATE not in record.strategies(answer):
        return messages.no_strategy_works(record, answer)
    if reasons := _reasons_against_recreating(record, answer):
        return messages.cannot_be_recreated(record, reasons)
    if not context.options.recreate or context.helm_rolls_back:
        return messages.needs_recreate(record, answer)
    recreate = Recreate(resource, record.rules, answer.fields, shown_changes(answer.changes))
    if not isinstance(refused := answer.evidence, Refused) or recreate.takes_new_form:
        return recreate
    # The new object is a copy of the live one, so Helm meets the same trouble in its other fields.
    if refused.conflict:
        replaced = tuple(map(dotted, answer.fields))
        if lines := tuple(line for line in conflict_lines(refused.conflict) if not line.startswith(replaced)):
            return messages.conflict(resource, lines)
    patch = _for_mismatch(record, answer.mismatch, review) if answer.mismatch else live_patch(resource, refused)
    return patch if isinstance(patch, Problem) else recreate._replace(patch=patch)


def _reasons_against_recreating(record: Record, answer: Immutable) -> list[str]:
    """Those that the manifests show. recreate/checks.py asks the cluster for the others."""
    context = record.context
    if refusal := record.refusal(Strategy.RECREATE):
        return [refusal]
    reasons = []
    lost = claim_templates(answer.old.data) - claim_templates(record.resource.data)
    if lost and not context.is_rollback:  # a rollback has to be able to undo the upgrade that added them
        names = ", ".join(sorted(lost))
        reasons.append(f"the claim template {names} is renamed or removed, so its claims would be left behind")
    if context.cluster and isinstance(answer.evidence, Unconfirmed):
        reasons.append(f"nothing is deleted on the table's word alone, and {answer.evidence.value}")
    return reasons


def _unless_resolved(problem: Problem, answer: Answer, resolver: str | None) -> Problem:
    """Lets the upgrade go on if its cause may be gone by the time that Helm sends the object."""
    commands = tuple(fix for fix in problem.fixes if fix.command and not fix.is_last_resort)
    if isinstance(answer, Mismatch):
        if not resolver and answer.why is not MismatchCause.PRUNED_BEFORE:
            return problem
        message = f"{problem.message}. It is not blocked, as {resolver or 'the deployed manifest has the field too'}"
        severity = Severity.WARNING if resolver else Severity.MAY_DIFFER
        if answer.why in (MismatchCause.WRONG_MERGE, MismatchCause.COLLISION):
            severity = Severity.MAY_FAIL
        return problem._replace(message=message, fixes=commands, severity=severity)
    if not resolver:
        return problem
    is_only_early = isinstance(answer, Refused) and answer.error.reason in _NOT_THERE_YET
    return problem._replace(
        message=f"the upgrade may fail: {problem.message}. It is not blocked, as {resolver}",
        fixes=commands,
        severity=Severity.WARNING if is_only_early else Severity.MAY_FAIL,
    )


def _tell_of_missing_answers(review: Review) -> None:
    context = review.context
    by_reason: dict[str, list[str]] = {}
    for resource, record in review.records.items():
        if record.unconfirmed:
            message = f"the built-in table alone judged its immutable fields: {record.unconfirmed.value}"
            review.add(Finding(FindingType.NOTE, resource, message))
        if isinstance(record.answer, Unknown) and record.answer.error and not context.is_read_only:
            by_reason.setdefault(record.answer.error.why, []).append(resource.label)
    for why, labels in by_reason.items():
        review.add(Problem(None, f"{listed(labels)} could not be rehearsed: {why}", severity=Severity.MAY_FAIL))
    if context.baseline.latest and not context.live:
        review.add(Finding(FindingType.NOTE, None, "the upgrade was not rehearsed: kubectl is not on the PATH"))
