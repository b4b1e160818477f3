"""The message and the ways forward for an immutable field, a conflict, and an object outside the release."""

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.helm.command_line import Flag
from postrender.helm.ownership import RELEASE_NAME
from postrender.manifest.resource import Resource
from postrender.problems import CLIENT_SIDE, FORCE_CONFLICTS, TAKE_OWNERSHIP, Fix, Problem
from postrender.upgrade.policy import Policy
from postrender.upgrade.verdicts import Foreign, Immutable, Refused

_CHANGED = "an immutable field changed"


def forbidden_strategy(policy: Policy) -> Problem | None:
    if not (policy.asked and (refusal := policy.refusal(policy.asked))):
        return None
    ways = policy.fixes(Strategy.RECREATE, Strategy.HOLD, Strategy.IGNORE)
    return Problem(policy.resource, f"{policy.asked.value} was asked for, but {refusal}", fixes=ways)


def immutable(policy: Policy, verdict: Immutable, tried: list[Strategy], context: Context) -> Problem:
    """For an object whose strategy does not work, or that has none."""
    if Strategy.HOLD in tried:
        message = f"{_CHANGED}, and cannot be held: the deployed value does not fit the new object"
    elif Strategy.RENAME in tried:
        message = f"{_CHANGED}, and it cannot be renamed, as it and another renamed object refer to each other"
    else:
        message = f"{_CHANGED}, and {policy.refusal(Strategy.RECREATE) or 'it has no strategy'}"
    ways = (*policy.fixes(Strategy.RECREATE), *_other_ways(policy, verdict, context))
    return Problem(policy.resource, message, fixes=ways)


def not_recreated(policy: Policy, verdict: Immutable, obstacles: list[str], context: Context) -> Problem:
    """For an object that has to be recreated, when that is not allowed or not possible."""
    if obstacles:
        message = f"{_CHANGED}, and it cannot be recreated: {'; '.join(obstacles)}"
        return Problem(policy.resource, message, fixes=_other_ways(policy, verdict, context))
    message = f"{_CHANGED}, so it has to be recreated under the same name first"
    if flags := context.helm_rolls_back:
        message += ", and Helm's automatic rollback cannot cross a recreate"
        words = ("postrender", "upgrade", context.baseline.release or "RELEASE", "CHART", "--recreate", flags[0].value)
        effect = "in place of helm upgrade, with your chart and flags; it can roll back a recreate"
        ways = [Fix(effect, command=context.connection.suggest(context.namespace, *words))]
    else:
        ways = [
            Fix("let postrender do that during the upgrade", recreate=True),
            Fix("with your chart and values; or: make recreate", command=context.recreate_command),
        ]
    return Problem(policy.resource, message, fixes=(*ways, *_other_ways(policy, verdict, context)))


def conflict(resource: Resource, fields: tuple[str, ...]) -> Problem:
    message = "another manager has set fields that Helm would change"
    return Problem(resource, message, details=fields, fixes=(FORCE_CONFLICTS, CLIENT_SIDE))


def foreign(resource: Resource, verdict: Foreign) -> Problem:
    release = verdict.live.annotations.get(RELEASE_NAME)
    message = f"it exists, and belongs to {f'the release {release}' if release else 'no release'}"
    return Problem(resource, message, fixes=(TAKE_OWNERSHIP,))


def ways_to_patch(context: Context) -> list[Fix]:
    """The flag that makes Helm send a client-side patch, if it does not yet and the other flags allow it."""
    if not context.live:
        return []
    flags = context.live.rehearsal.flags
    if flags.force_replace:
        given = (flag for flag in (Flag.FORCE, Flag.FORCE_REPLACE) if context.live.line.is_on(flag))
        off = tuple(f"{flag.value}=false" for flag in given)
        return [Fix("Helm's own flag: patch the objects, and do not replace them", helm_flags=off)]
    return [CLIENT_SIDE] if flags.applies_server_side and not flags.force_conflicts else []


def ways_to_replace(context: Context) -> list[Fix]:
    """The flag that makes Helm replace each object, if it sends client-side patches now."""
    if not (context.live and context.live.rehearsal.sends_patches):
        return []
    flag = Flag.FORCE_REPLACE if context.live.latest.read_by_helm_4 else Flag.FORCE
    effect = "Helm's own flag: replace every object in place, which undoes all that others have set in them"
    return [Fix(effect, helm_flags=(flag.value,))]


def _other_ways(policy: Policy, verdict: Immutable, context: Context) -> tuple[Fix, ...]:
    """Those besides a recreate."""
    strategies = []
    if not context.is_rollback:  # a rollback runs no post-renderer
        if policy.versions and any(change.rule.strategy is Strategy.RENAME for change in verdict.changes):
            strategies.append(Strategy.RENAME)
        strategies.append(Strategy.HOLD)
    if not isinstance(verdict.evidence, Refused):  # the table can be wrong
        strategies.append(Strategy.IGNORE)
    if policy.refusal(Strategy.RECREATE):
        return policy.fixes(*strategies)
    delete = Fix("once you have saved what it holds", command=context.delete_command(verdict.old), is_last_resort=True)
    return (*policy.fixes(*strategies), delete)
