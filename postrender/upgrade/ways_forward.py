"""What is said of an object that can be neither renamed nor held. Each way forward is tried before it is offered."""

from copy import deepcopy

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.kube.errors import Reason
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.hold import can_hold, hold
from postrender.upgrade.strategies import Policy
from postrender.upgrade.verdicts import Assessment, Verdict, assess

# Holding one field can lay bare another, which was only suspected.
HOLD_ROUNDS = 3
_CHANGED = "an immutable field changed"


def notes_on(resource: Resource, found: Assessment, context: Context) -> list[Finding]:
    if not found.verdict.is_from_server:
        message = f"the built-in table alone judged its immutable fields: {found.verdict.value}"
        return [Finding(FindingType.NOTE, resource, message)]
    if found.verdict is Verdict.INVALID and not context.rehearsal:
        return [Finding(FindingType.NOTE, resource, f"left to Helm: {found.verdict.value}", is_doubt=True)]
    return []


def recreate_or_block(
    policy: Policy, tried: Strategy | None, found: Assessment, stream: Stream, context: Context
) -> Finding:
    from postrender.upgrade.obstacles import obstacles_to_recreating

    resource, recreation = policy.resource, found.recreation_of(policy.resource)
    refusal = policy.refusal(Strategy.RECREATE)
    obstacles = [refusal] if refusal else obstacles_to_recreating(found.old, resource, recreation, context)
    can_recreate = tried is Strategy.RECREATE and not obstacles
    if can_recreate and context.settings.recreate:
        message = f"deleted and created again under its name, ahead of Helm, as {_CHANGED}"
        return Finding(FindingType.RECREATE, resource, message, to_recreate=recreation)

    ways = () if obstacles else policy.options_for(Strategy.RECREATE)
    if can_recreate:
        message = f"{_CHANGED}, so it has to be recreated under the same name first"
        ways = ("--recreate  # let postrender do that during the upgrade", context.recreate_command)
    elif tried is Strategy.RECREATE:
        message = f"{_CHANGED}, and it cannot be recreated: {'; '.join(obstacles)}"
        if policy.versions and any(change.rule.strategy is Strategy.RENAME for change in found.changes):
            ways = policy.options_for(Strategy.RENAME)
    elif tried is Strategy.HOLD:
        message = f"{_CHANGED}, and cannot be held: the deployed value does not fit the new object"
    else:
        message = f"{_CHANGED}, and {policy.refusal(policy.asked) or refusal or 'it has no strategy'}"
    if tried is not Strategy.HOLD and holding_works(policy, found, context):
        ways += policy.options_for(Strategy.HOLD)
    if found.verdict is not Verdict.REFUSED:  # the table can be wrong
        ways += policy.options_for(Strategy.IGNORE)
    if not ways and not refusal:
        ways = (f"{context.delete_command(found.old)}  # once you have saved what it holds",)
    if excuse := _excuse(resource, found, stream, context):
        message = f"the upgrade may fail: {message}. It is not blocked, as {excuse}"
        return Finding(FindingType.WARNING, resource, message, ways=ways, is_doubt=True)
    return Finding(FindingType.BLOCK, resource, message, ways=ways)


def holding_works(policy: Policy, found: Assessment, context: Context) -> bool:
    trial = Resource(deepcopy(policy.resource.data))
    versions = [old for old in policy.versions if old.name == trial.name]
    for _ in range(HOLD_ROUNDS - 1):
        if not can_hold(found.old, trial, found.changes):
            return False
        hold(found.old, trial, found.changes)
        found = assess(versions, trial, found.rules, context)
        if not found.changes:
            error = context.rehearsal.of(trial).error if context.rehearsal else None
            return not (error and error.reason is Reason.INVALID)
    return False


def _excuse(resource: Resource, found: Assessment, stream: Stream, context: Context) -> str | None:
    if not (rehearsal := context.rehearsal):
        return None
    from postrender.upgrade.excuses import Excuses

    error = rehearsal.of(resource).error
    # The field itself may change, as a claim may grow once the same upgrade has let its class expand.
    is_mutable = not any(change.refused for change in found.changes)
    denial = error if is_mutable and error and error.reason is Reason.ADMISSION_DENIED else None
    if denial and (excuse := Excuses(stream, context, rehearsal).for_another_change(resource, denial)):
        return excuse
    # Many charts have some hook, and few mend an immutable field, so a change in the chart needs a clear sign.
    hook = rehearsal.hooks.may_mend(resource) if found.is_of_live_state else rehearsal.hooks.may_delete(resource)
    return hook and f"{hook} may mend that first"
