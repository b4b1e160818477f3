"""The message and the ways forward for each verdict that stops an upgrade."""

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.helm.ownership import RELEASE_NAME
from postrender.helm.three_way import is_built_in
from postrender.kube.errors import Reason
from postrender.manifest.resource import Resource
from postrender.redact import Redactor
from postrender.upgrade.decisions import Block, Patch
from postrender.upgrade.policy import Policy
from postrender.upgrade.reasons import conflict_lines, reason_lines
from postrender.upgrade.verdicts import Foreign, Immutable, Refused
from postrender.upgrade.ways import CLIENT_SIDE, FORCE_CONFLICTS, TAKE_OWNERSHIP, Way

_CHANGED = "an immutable field changed"


def forbidden_strategy(policy: Policy) -> Block | None:
    if not (policy.asked and (refusal := policy.refusal(policy.asked))):
        return None
    ways = policy.ways(Strategy.RECREATE, Strategy.HOLD, Strategy.IGNORE)
    return Block(policy.resource, f"{policy.asked.value} was asked for, but {refusal}", ways=ways)


def immutable(policy: Policy, verdict: Immutable, tried: list[Strategy], context: Context) -> Block:
    """For an object whose strategy does not work, or that has none."""
    if Strategy.HOLD in tried:
        message = f"{_CHANGED}, and cannot be held: the deployed value does not fit the new object"
    elif Strategy.RENAME in tried:
        message = f"{_CHANGED}, and it cannot be renamed, as it and another renamed object refer to each other"
    else:
        message = f"{_CHANGED}, and {policy.refusal(Strategy.RECREATE) or 'it has no strategy'}"
    ways = (*policy.ways(Strategy.RECREATE), *_other_ways(policy, verdict, context))
    return Block(policy.resource, message, ways=ways)


def not_recreated(policy: Policy, verdict: Immutable, obstacles: list[str], context: Context) -> Block:
    """For an object that has to be recreated, when that is not allowed or not possible."""
    if obstacles:
        message = f"{_CHANGED}, and it cannot be recreated: {'; '.join(obstacles)}"
        return Block(policy.resource, message, ways=_other_ways(policy, verdict, context))
    message = f"{_CHANGED}, so it has to be recreated under the same name first"
    recreate = Way("let postrender do that during the upgrade", recreate=True)
    if flags := context.helm_rolls_back:
        message += ", and Helm's automatic rollback cannot cross a recreate"
        effect = f"let postrender do that, and leave out Helm's {flags[0].value}; `make rollback` is the way back"
        ways = [recreate._replace(effect=effect, helm_flags=tuple(f"{flag.value}=false" for flag in flags))]
    else:
        ways = [recreate, Way("with your chart and values; or: make recreate", command=context.recreate_command)]
    return Block(policy.resource, message, ways=(*ways, *_other_ways(policy, verdict, context)))


def refused(policy: Policy, verdict: Refused, patch: Patch | None, redactor: Redactor, context: Context) -> Block:
    resource, error = policy.resource, verdict.error
    live = verdict.update.live if verdict.update else Resource({})
    details = reason_lines(error, [resource, live], redactor)
    details += conflict_lines(verdict.conflict) if verdict.conflict else ()
    ways = [CLIENT_SIDE] if context.live and context.live.rehearsal.flags.server_side else []
    if patch:
        message = f"the server filled in {error.causes[0].field}, and refuses it beside the new type"
        ways.insert(0, Way("let postrender patch the live object first", recreate=True))
        return Block(resource, f"{message}; Helm cannot remove it", details=details, ways=tuple(ways))
    message = "the server refuses it: " + ("it is invalid in itself" if verdict.is_invalid_in_itself else error.why)
    is_custom = not is_built_in(resource) and resource.kind != "CustomResourceDefinition"
    if is_custom and (verdict.is_invalid_in_itself or error.reason is Reason.NO_SUCH_KIND):
        message += "; its CRD may be missing or too old, since Helm never upgrades a chart's crds/ folder"
        apply = context.connection.suggest_kubectl("", "apply", "--server-side", "--force-conflicts", "-f", "-")
        ways = [Way("with your chart and version", command=f"helm show crds CHART | {apply}")]
    elif error.reason is Reason.NO_SUCH_KIND:
        message += f" in {resource.ref.api_version}; use a version of the chart that fits the cluster"
    elif verdict.is_invalid_in_itself:
        message += "; correct the chart's values, or add a patch to postrender's config"
    elif error.reason is Reason.INVALID and policy.versions and not policy.rules:
        # The table does not know the kind, so this may be an immutable field of a custom resource.
        ways += policy.ways(Strategy.HOLD, Strategy.RENAME)
    return Block(resource, message, details=details, ways=tuple(ways))


def conflict(resource: Resource, fields: tuple[str, ...]) -> Block:
    message = "another manager has set fields that Helm would change"
    return Block(resource, message, details=fields, ways=(FORCE_CONFLICTS, CLIENT_SIDE))


def foreign(resource: Resource, verdict: Foreign) -> Block:
    release = verdict.live.annotations.get(RELEASE_NAME)
    message = f"it exists, and belongs to {f'the release {release}' if release else 'no release'}"
    return Block(resource, message, ways=(TAKE_OWNERSHIP,))


def _other_ways(policy: Policy, verdict: Immutable, context: Context) -> tuple[Way, ...]:
    """Those besides a recreate."""
    strategies = []
    if not context.is_rollback:  # a rollback runs no post-renderer
        if policy.versions and any(change.rule.strategy is Strategy.RENAME for change in verdict.changes):
            strategies.append(Strategy.RENAME)
        strategies.append(Strategy.HOLD)
    if not isinstance(verdict.evidence, Refused):  # the table can be wrong
        strategies.append(Strategy.IGNORE)
    if policy.refusal(Strategy.RECREATE):
        return policy.ways(*strategies)
    delete = Way("once you have saved what it holds", command=context.delete_command(verdict.old), is_last_resort=True)
    return (*policy.ways(*strategies), delete)
