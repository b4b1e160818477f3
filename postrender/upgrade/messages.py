"""Turns an answer that no edit or action resolves into a problem: a sentence, and the fixes that may work.

trials.py later drops the fixes that do not.
"""

import json
from typing import TYPE_CHECKING

from postrender.config.kinds import is_built_in
from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.helm.command_line import CommandLine, Flag
from postrender.helm.ownership import RELEASE_NAME
from postrender.kube.errors import Reason, why_refused
from postrender.manifest.pointer import find, get, get_list
from postrender.manifest.resource import Resource
from postrender.problems import CLIENT_SIDE, FORCE_CONFLICTS, TAKE_OWNERSHIP, UPGRADE_CRDS, Fix, Problem
from postrender.redact.server_messages import conflict_lines, reason_lines
from postrender.upgrade.answers import Foreign, Immutable, Mismatch, MismatchCause, Refused
from postrender.upgrade.immutable_fields import shown_changes
from postrender.upgrade.invariants.data import LOSSES
from postrender.upgrade.mismatches import live_patch
from postrender.upgrade.model import Record

if TYPE_CHECKING:
    from postrender.redact.redactor import Redactor

_CHANGED = "an immutable field changed"
_LEFT_BY_FAILURE = "a failed upgrade has given it an immutable field that the chart does not have"
_PATCH_FIRST = Fix("let postrender patch the live object first", recreate=True)
_CORRECT_IT = "correct the chart's values, or add a patch to postrender's config"
_NO_NEWER_CRD = f"and the chart's crds/ has no newer CRD for it; install one, or {_CORRECT_IT}"
_CRDS_STAY = "since Helm never upgrades a chart's crds/ folder"
# Helm 3 prints the files of crds/ with no `---` between them. A file starts with `{`, or where a top-level key repeats.
_SEPARATE_FILES = """awk '/^---/{split("",k)} /^[{]/||/^[a-zA-Z]+:/&&k[$1]++{print "---";split("",k);k[$1]++} 1'"""
# For a kind that the table does not know, these may be about an immutable field.
_BY_A_RULE = (Reason.INVALID, Reason.WEBHOOK_DENIED, Reason.POLICY_DENIED)
_MISMATCHES = {
    MismatchCause.WRONG_MERGE: (
        "Helm's patch would not give it the chart's list, as it cannot tell items of one key apart"
    ),
    MismatchCause.COLLISION: "the chart is valid, but the live object has a field that excludes one of the chart's",
    MismatchCause.NOT_SENT: "the live object differs from the chart, and Helm's patch would not send these fields",
}
_MOST_FIELDS = 10


def forbidden_strategy(record: Record) -> Problem | None:
    if not (record.requested_strategy and (refusal := record.refusal(record.requested_strategy))):
        return None
    fixes = record.fixes(Strategy.RECREATE, Strategy.HOLD, Strategy.IGNORE)
    return Problem(record.resource, f"{record.requested_strategy.value} was asked for, but {refusal}", fixes=fixes)


def no_strategy_works(record: Record, answer: Immutable) -> Problem:
    tried = record.strategies(answer)
    if Strategy.HOLD in tried:
        message = f"{_CHANGED}, and cannot be held: the deployed value does not fit the new object"
    elif Strategy.RENAME in tried:
        message = f"{_CHANGED}, and it cannot be renamed, as it and another renamed object refer to each other"
    else:
        message = f"{_CHANGED}, and {record.refusal(Strategy.RECREATE) or 'it has no strategy'}"
    fixes = (*record.fixes(Strategy.RECREATE), *fixes_besides_recreate(record))
    return Problem(record.resource, message, shown_changes(answer.changes), fixes=fixes)


def cannot_be_recreated(record: Record, reasons: list[str]) -> Problem:
    answer = record.answer if isinstance(record.answer, Immutable) else None
    start = _LEFT_BY_FAILURE if answer and answer.is_left_by_failed_upgrade else _CHANGED
    message = f"{start}, and it cannot be recreated: {'; '.join(dict.fromkeys(reasons))}"
    return Problem(
        record.resource, message, shown_changes(answer.changes if answer else []), fixes=fixes_besides_recreate(record)
    )


def needs_recreate(record: Record, answer: Immutable) -> Problem:
    """For an object that has to be recreated, when the user has not allowed that."""
    context = record.context
    message = f"{_CHANGED}, so it has to be recreated under the same name first"
    if answer.is_left_by_failed_upgrade:
        message = f"{_LEFT_BY_FAILURE}, and Helm would leave that"
    if flags := context.helm_rolls_back:
        message += ", and Helm's automatic rollback cannot cross a recreate"
        words = ("postrender", "upgrade", context.baseline.release or "RELEASE", "CHART", "--recreate", flags[0].value)
        effect = "in place of helm upgrade, with your chart and flags; it can roll back a recreate"
        command = context.connection.suggest(context.namespace, *words)
        off = tuple(f"{flag.value}=false" for flag in flags)
        fixes = [Fix(effect, recreate=True, helm_flags=off, command=command)]
    else:
        fixes = [
            Fix("let postrender do that during the upgrade", recreate=True),
            Fix("with your chart and values; or: make recreate", recreate=True, command=context.recreate_command),
        ]
    changes = shown_changes(answer.changes)
    return Problem(record.resource, message, changes, fixes=(*fixes, *fixes_besides_recreate(record)))


def fixes_besides_recreate(record: Record) -> tuple[Fix, ...]:
    """The other fixes for an immutable field."""
    answer, context = record.answer, record.context
    if not isinstance(answer, Immutable):
        return ()
    strategies = []
    if not (context.is_rollback or answer.is_left_by_failed_upgrade):
        if record.versions and any(change.rule.strategy is Strategy.RENAME for change in answer.changes):
            strategies.append(Strategy.RENAME)
        strategies.append(Strategy.HOLD)
    if context.is_rollback or not isinstance(answer.evidence, Refused):  # or else Helm is sure to fail half applied
        strategies.append(Strategy.IGNORE)
    if record.refusal(Strategy.RECREATE):
        return record.fixes(*strategies)
    delete = Fix("once you have saved what it holds", command=context.delete_command(answer.old), is_last_resort=True)
    return (*record.fixes(*strategies), delete)


def conflict(resource: Resource, fields: tuple[str, ...]) -> Problem:
    message = "another manager has set fields that Helm would change"
    return Problem(resource, message, details=fields, fixes=(FORCE_CONFLICTS, CLIENT_SIDE))


def foreign(resource: Resource, answer: Foreign) -> Problem:
    release = answer.live.annotations.get(RELEASE_NAME)
    message = f"it exists, and belongs to {f'the release {release}' if release else 'no release'}"
    return Problem(resource, message, fixes=(TAKE_OWNERSHIP,))


def mismatch(record: Record, answer: Mismatch, redactor: "Redactor") -> Problem:
    resource, context = record.resource, record.context
    details = answer.fields[:_MOST_FIELDS]
    ignore = [fix._replace(is_last_resort=True) for fix in record.fixes(Strategy.IGNORE)]
    if answer.why in (MismatchCause.PRUNED, MismatchCause.PRUNED_BEFORE):
        message = f"the server drops fields that {_its_crd(resource, context)} lacks"
        if not (crd_fixes := _fixes_for_old_crd(resource, context)):
            return Problem(resource, f"{message}, {_NO_NEWER_CRD}", details=details, fixes=tuple(ignore))
        if answer.why is MismatchCause.PRUNED:
            details += tuple(f"if the chart's CRD lacks them too, remove them, or give {fix.words}" for fix in ignore)
        return Problem(resource, f"{message}; it may be too old, {_CRDS_STAY}", details=details, fixes=tuple(crd_fixes))
    if answer.error:
        live = context.live_version(resource) or Resource({})
        details += reason_lines(answer.error, [resource, live], redactor)
    fixes = [_PATCH_FIRST] if answer.patch else []
    fixes += _fixes_that_patch(context) + _fixes_that_replace(context)
    return Problem(resource, _MISMATCHES[answer.why], details=details, fixes=(*fixes, *ignore))


def refused(record: Record, answer: Refused, redactor: "Redactor") -> Problem:
    message, fixes = _advice(record, answer)
    return Problem(record.resource, message, details=_details(record.resource, answer, redactor), fixes=tuple(fixes))


def freed_too_late(record: Record, answer: Refused, holders: list[Resource], redactor: "Redactor") -> Problem:
    """For an object that needs a port, an address or quota of the `holders`, which Helm deletes only afterwards."""
    resource, context = record.resource, record.context
    names = ", ".join(holder.label for holder in holders)
    message = (
        f"the server refuses it: {answer.error.why}. The chart drops {names}, which may free what it needs, "
        "but Helm deletes objects last"
    )
    command = " && ".join(map(context.delete_command, holders))
    fix = Fix("delete that first; it is then missing until the upgrade has run", command=command)
    if any(loss.scope.has_kind_of(resource) for loss in LOSSES):
        fix = fix._replace(effect="once you have saved what it holds; or else raise the quota")
    return Problem(resource, message, details=_details(resource, answer, redactor), fixes=(fix,))


def _details(resource: Resource, answer: Refused, redactor: "Redactor") -> tuple[str, ...]:
    live = answer.update.live if answer.update else Resource({})
    conflicts = conflict_lines(answer.conflict) if answer.conflict else ()
    unknown = tuple(f"{field}: its kind has no such field" for field in answer.error.undeclared_fields[:_MOST_FIELDS])
    return (unknown or reason_lines(answer.error, [resource, live], redactor)) + conflicts


def _advice(record: Record, answer: Refused) -> tuple[str, list[Fix]]:
    """The sentence and the fixes for a refusal."""
    resource, context = record.resource, record.context
    error = answer.error
    if answer.names_one_field and live_patch(resource, answer):
        message = f"the server filled in {error.causes[0].field}, and refuses it beside the new type"
        return f"{message}; Helm cannot remove it", [_PATCH_FIRST, *_fixes_that_patch(context)]
    if answer.update and any(cause.field.startswith("status.storedVersions") for cause in error.causes):
        return _for_stored_versions(record, answer.update.live, context)
    message = "the server refuses it: " + ("it is invalid in itself" if answer.is_invalid_in_itself else error.why)
    if answer.denial and answer.denial.reason is not error.reason:
        message += f"; it cannot be created anew either, as {why_refused(answer.denial)}"
    does_not_fit = answer.is_invalid_in_itself or error.reason in (Reason.NO_SUCH_KIND, Reason.MALFORMED)
    if does_not_fit and not is_built_in(resource):
        if not (fixes := _fixes_for_old_crd(resource, context)):
            return f"{message}, {_NO_NEWER_CRD}", []
        crd = "its CRD" if error.reason is Reason.NO_SUCH_KIND else _its_crd(resource, context)
        return f"{message}; {crd} may be missing or too old, {_CRDS_STAY}", fixes
    if error.reason is Reason.NO_SUCH_KIND:
        return f"{message} in {resource.ref.api_version}; use a version of the chart that fits the cluster", []
    if error.reason is Reason.MALFORMED and not answer.is_invalid_in_itself:
        if context.live and context.live.rehearsal.flags.converts:
            return f"server-side apply refuses it: {error.why}", [CLIENT_SIDE]
        # A client-side patch would pass, but only as the server then drops the field.
        return f"{message}; {_CORRECT_IT}", []
    fixes = _fixes_that_patch(context)
    if answer.is_invalid_in_itself or not answer.update:
        return f"{message}; {_CORRECT_IT}", fixes
    if error.reason in _BY_A_RULE and record.versions and not record.rules and not is_built_in(resource):
        fixes += record.fixes(Strategy.HOLD, Strategy.RENAME)
        fixes += [
            fix._replace(effect=f"{fix.effect}; its operator may then delete what it manages")
            for fix in record.fixes(Strategy.RECREATE)
        ]
    elif error.reason is Reason.INVALID:
        message += "; the chart's object is valid alone, so the cause is in the live object"
        fixes += _fixes_that_replace(context)
        edit = context.connection.suggest_kubectl(answer.update.live.namespace, "edit", resource.kubectl_name)
        fixes.append(Fix("correct these fields of the live object by hand", command=edit, is_last_resort=True))
    else:
        message += f"; {_CORRECT_IT}"
    return message, fixes


def _its_crd(resource: Resource, context: Context) -> str:
    if not context.cluster:
        return "its CRD"
    return f"the CRD {context.cluster.discovery.endpoint(resource.ref).plural}.{resource.group}"


def _fixes_for_old_crd(resource: Resource, context: Context) -> list[Fix]:
    if context.crds is not None:  # the chart is known, and so is whether its crds/ would help
        left = (change.new.data["spec"] for change in context.crds if not change.is_applied)
        if not any((get(spec, "/group"), get(spec, "/names/kind")) == (resource.group, resource.kind) for spec in left):
            return []
    line, latest = context.helm_line or CommandLine([]), context.baseline.latest
    chart = line.names[1] if line.names[1:] else "CHART"
    steps = [
        str(line.as_command("show", "crds", chart).keeping(lambda name: name in ("--version", "--repo", "--devel")))
    ]
    if not (latest and latest.read_by_helm_4):
        steps.append(_SEPARATE_FILES)
    steps.append(context.connection.suggest_kubectl("", "apply", "--server-side", "--force-conflicts", "-f", "-"))
    effect = "apply the chart's CRDs yourself" if line.names[1:] else "with your chart and version"
    by_hand = Fix(effect, command=" | ".join(steps))
    return [UPGRADE_CRDS, by_hand] if context.crds and not line.is_on(Flag.SKIP_CRDS) else [by_hand]


def _for_stored_versions(record: Record, live: Resource, context: Context) -> tuple[str, list[Fix]]:
    """For a CRD that drops a version. That works only once the CRD's status says that no object is stored in it."""
    new = record.resource
    kept = [str(name) for _, name in find(new.data, "/spec/versions/*/name")]
    dropped = ", ".join(str(name) for name in get_list(live.data, "/status/storedVersions") if name not in kept)
    message = f"the chart drops the version {dropped}, in which objects may still be stored"
    versions = get_list(live.data, "/spec/versions")
    storage = next(each["name"] for each in versions if each["storage"])
    if storage not in kept:
        advice = f"first upgrade to a version of the chart that still has {storage}, but stores another version"
        return f"{message}; {advice}", list(record.fixes(Strategy.HOLD))

    def kubectl(*arguments: str) -> str:
        return context.connection.suggest_kubectl("", *arguments)

    mark = f"postrender/stored-as={storage}"
    store_again = kubectl("annotate", live.name, "--all", "--all-namespaces", "--overwrite", mark)
    status = json.dumps({"status": {"storedVersions": [storage]}})
    retire = kubectl("patch", "crd", live.name, "--subresource=status", "--type=merge", f"--patch={status}")
    effect = f"store every object again as {storage}, and then retire {dropped}"
    return message, [Fix(effect, command=f"{store_again} && {retire}")]


def _fixes_that_patch(context: Context) -> list[Fix]:
    """The flag that makes Helm send a client-side patch, if it does not yet and the other flags allow it."""
    if not context.live:
        return []
    flags = context.live.rehearsal.flags
    if flags.force_replace:
        given = (flag for flag in (Flag.FORCE, Flag.FORCE_REPLACE) if context.live.line.is_on(flag))
        off = tuple(f"{flag.value}=false" for flag in given)
        return [Fix("Helm's own flag: patch the objects, and do not replace them", helm_flags=off)]
    return [CLIENT_SIDE] if flags.applies_server_side and not flags.force_conflicts else []


def _fixes_that_replace(context: Context) -> list[Fix]:
    """The flag that makes Helm replace each object, if it sends client-side patches now."""
    if not (context.live and context.live.rehearsal.sends_patches):
        return []
    flag = Flag.FORCE_REPLACE if context.live.latest.read_by_helm_4 else Flag.FORCE
    effect = "Helm's own flag: replace every object in place, which undoes all that others have set in them"
    return [Fix(effect, helm_flags=(flag.value,))]
