"""Turns a verdict into a decision. It edits nothing, and its requests are reads and dry runs."""

from typing import NamedTuple

from postrender.config.rules import Scope, Strategy
from postrender.context import Context
from postrender.findings import ShownChange
from postrender.kube.errors import Reason
from postrender.manifest.pointer import Object, dotted, get
from postrender.manifest.stream import Stream
from postrender.problems import Problem, Severity
from postrender.redact.server_messages import conflict_lines
from postrender.redact.values import Redactor
from postrender.upgrade import blocks, refusals
from postrender.upgrade.changes import shown_changes
from postrender.upgrade.decisions import Decision, Hold, Keep, Patch, Recreate, Rename, Unjudged
from postrender.upgrade.hold import Holds
from postrender.upgrade.mends import mend_for
from postrender.upgrade.names import new_name
from postrender.upgrade.obstacles import obstacles_to_recreating
from postrender.upgrade.policy import Policy
from postrender.upgrade.resolved_by_upgrade import ResolvedByUpgrade
from postrender.upgrade.verdicts import (
    Accepted,
    Alteration,
    Altered,
    Conflict,
    Foreign,
    Immutable,
    Refused,
    Unknown,
    Verdict,
)

# The server has nothing against the object itself, and no rehearsal could ever pass.
_NOT_THERE_YET = (Reason.NOT_FOUND, Reason.LACKS_DEPENDENCY)
_EDITS = {
    Alteration.WRONG_MERGE: "a list is rewritten with the same effect, as Helm cannot handle a key that repeats",
    Alteration.COLLISION: "a field of the live object is set to null, as it excludes a field of the chart",
}


class LivePatch(NamedTuple):
    scope: Scope
    field: str
    patch: Object


# The server fills in `field`, and then refuses it beside the new type. Helm cannot remove a field that it never set.
LIVE_PATCHES = [
    LivePatch(
        Scope("Deployment", "apps", when={"/spec/strategy/type": "Recreate", "/spec/strategy/rollingUpdate": None}),
        "/spec/strategy/rollingUpdate",
        {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}},
    ),
    LivePatch(
        Scope(
            "StatefulSet",
            "apps",
            when={"/spec/updateStrategy/type": "OnDelete", "/spec/updateStrategy/rollingUpdate": None},
        ),
        "/spec/updateStrategy/rollingUpdate",
        {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}},
    ),
]


class Decider:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._context = context
        self._redactor = Redactor([stream, *context.baseline.streams])
        self._holds = Holds(stream, context)
        self._upgrade = ResolvedByUpgrade(stream, context)

    def decide(self, policy: Policy, verdict: Verdict, may_edit: bool) -> Decision:
        """Without `may_edit`, the decision is neither a rename nor a hold."""
        resource = policy.resource
        if may_edit and (mend := mend_for(resource, verdict)):
            return mend
        match verdict:
            case Accepted():
                return Keep(resource)
            case Unknown():
                return Unjudged(resource, verdict.error.why) if verdict.error else Keep(resource)
            case Altered():
                return self._for_altered(policy, verdict, may_edit)
            case Immutable():
                return self._for_immutable(policy, verdict, may_edit)
            case Refused():
                return self._for_refused(policy, verdict)
            case Conflict():
                return self._unless_resolved(blocks.conflict(resource, conflict_lines(verdict.error)), policy, verdict)
            case Foreign():
                return self._unless_resolved(blocks.foreign(resource, verdict), policy, verdict)

    def _for_altered(self, policy: Policy, verdict: Altered, may_edit: bool) -> Hold | Patch | Problem:
        resource = policy.resource
        fields = "; ".join(verdict.fields)
        if verdict.edit and may_edit and not self._context.is_rollback:  # a rollback runs no post-renderer
            return Hold(resource, verdict.edit, f"{_EDITS[verdict.why]} ({fields})")
        if verdict.patch and self._context.settings.recreate:
            if verdict.conflict:
                return blocks.conflict(resource, conflict_lines(verdict.conflict))
            message = f"patched in place ahead of Helm, whose own request would not give it the chart's form ({fields})"
            return Patch(resource, verdict.patch, message)
        block = refusals.altered(policy, verdict, self._redactor, self._context)
        reason = self._upgrade.may_resolve(resource, verdict)
        if not reason and verdict.why is not Alteration.PRUNED_BEFORE:
            return block
        message = f"{block.message}. It is not blocked, as {reason or 'the deployed manifest has the field too'}"
        commands = tuple(way for way in block.fixes if way.command)
        may_fail = verdict.why in (Alteration.WRONG_MERGE, Alteration.COLLISION)
        severity = Severity.MAY_FAIL if may_fail else Severity.WARNING if reason else Severity.MAY_DIFFER
        return Problem(resource, message, (), block.details, commands, severity)

    def _for_immutable(self, policy: Policy, verdict: Immutable, may_edit: bool) -> Decision:
        resource = policy.resource
        context = self._context
        shown = shown_changes(verdict.changes)
        strategies = policy.strategies(verdict.changes, _is_idle(policy, verdict))
        for strategy in [Strategy.RECREATE] if context.is_rollback else strategies:
            if strategy is Strategy.HOLD and may_edit and (hold := self._holds.of(policy, verdict, shown)):
                return hold
            if strategy is Strategy.RENAME and may_edit:
                name = new_name(resource, policy.rules, context, verdict.old.name)
                return Rename(resource, name, "as an immutable field changed", shown)
            if strategy is Strategy.RECREATE:
                return self._recreate(policy, verdict, shown, may_edit)
        block = blocks.immutable(policy, verdict, strategies, context)
        return self._unless_resolved(block._replace(changes=shown), policy, verdict)

    def _recreate(self, policy: Policy, verdict: Immutable, shown: tuple[ShownChange, ...], may_edit: bool) -> Decision:
        recreate = Recreate(policy.resource, policy.rules, verdict.fields, shown)
        obstacles = obstacles_to_recreating(recreate, policy, verdict, self._context)
        if obstacles or not self._context.settings.recreate or self._context.helm_rolls_back:
            block = blocks.not_recreated(policy, verdict, obstacles, self._context)
            return self._unless_resolved(block._replace(changes=shown), policy, verdict)
        if not isinstance(refused := verdict.evidence, Refused):
            return recreate
        if refused.conflict and not recreate.takes_new_form:
            replaced = tuple(map(dotted, verdict.fields))
            if lines := tuple(line for line in conflict_lines(refused.conflict) if not line.startswith(replaced)):
                return blocks.conflict(policy.resource, lines)
        if verdict.altered and not recreate.takes_new_form:
            repair = self._for_altered(policy, verdict.altered, may_edit)
            return recreate._replace(patch=repair) if isinstance(repair, Patch) else repair
        return recreate._replace(patch=_live_patch(policy, refused))

    def _for_refused(self, policy: Policy, verdict: Refused) -> Decision:
        resource = policy.resource
        patch = _live_patch(policy, verdict) if len({cause.field for cause in verdict.error.causes}) == 1 else None
        if patch and self._context.settings.recreate:
            return blocks.conflict(resource, conflict_lines(verdict.conflict)) if verdict.conflict else patch
        if holders := self._upgrade.deleted_too_late(resource, verdict.error):
            block = refusals.freed_too_late(resource, verdict, holders, self._redactor, self._context)
        else:
            block = refusals.refused(policy, verdict, patch, self._redactor, self._context)
        return self._unless_resolved(block, policy, verdict)

    def _unless_resolved(
        self, block: Problem, policy: Policy, verdict: Immutable | Refused | Conflict | Foreign
    ) -> Problem:
        if not (reason := self._upgrade.may_resolve(policy.resource, verdict)):
            return block
        may_fail = not (isinstance(verdict, Refused) and verdict.error.reason in _NOT_THERE_YET)
        return Problem(
            block.resource,
            f"the upgrade may fail: {block.message}. It is not blocked, as {reason}",
            block.changes,
            block.details,
            tuple(way for way in block.fixes if way.command and not way.is_last_resort),
            Severity.MAY_FAIL if may_fail else Severity.WARNING,
        )


def _is_idle(policy: Policy, verdict: Immutable) -> bool:
    update = verdict.evidence.update if isinstance(verdict.evidence, Refused) else None
    current = update.live if update else verdict.old
    return bool(policy.long_running and get(current.data, policy.long_running.rule.replicas) == 0)


def _live_patch(policy: Policy, refused: Refused) -> Patch | None:
    """The patch that removes a field which the server filled in, and now refuses."""
    named = {cause.field for cause in refused.error.causes}
    for rule in LIVE_PATCHES:
        if rule.scope.covers(policy.resource) and dotted(rule.field) in named:
            message = f"patched in place ahead of Helm, which cannot remove {dotted(rule.field)}"
            return Patch(policy.resource, rule.patch, message)
    return None
