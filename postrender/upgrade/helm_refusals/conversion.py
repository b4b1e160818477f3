"""What fails when Helm 4 converts a release to server-side apply. The rehearsal sends patches then, and misses it."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.helm.live_release import LiveRelease
from postrender.kube.cluster import in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import dotted
from postrender.manifest.stream import Stream
from postrender.problems import CLIENT_SIDE, Problem, Severity
from postrender.redact.server_messages import conflict_lines, reason_lines
from postrender.redact.values import Redactor
from postrender.upgrade import blocks
from postrender.upgrade.decisions import Decision, Keep, Patch, Recreate
from postrender.upgrade.resolved_by_upgrade import ResolvedByUpgrade
from postrender.upgrade.verdicts import Conflict, Refused

# A Status names the other manager only in its message.
_WITH_HELM_ITSELF = 'conflict with "helm"'


def refused_conversions(
    stream: Stream, decisions: list[Decision], context: Context, release: LiveRelease
) -> Iterator[Problem]:
    def apply(decision: Keep | Patch | Recreate) -> ApiError | None:
        data = release.owner.marked(decision.resource.data)
        try:
            release.cluster.dry_run.apply(data, release.rehearsal.flags.force_conflicts)
        except ApiError as error:
            return error
        return None

    sent = [decision for decision in decisions if isinstance(decision, Keep | Patch | Recreate)]
    upgrade = ResolvedByUpgrade(stream, context)
    for decision, error in zip(sent, in_parallel(apply, sent), strict=True):
        resource = decision.resource
        # Any other refusal may come from a field that Helm removes once it has taken over its own fields.
        if error and error.reason is Reason.MALFORMED:
            details = reason_lines(error, [resource], Redactor([stream, *context.baseline.streams]))
            block = Problem(
                resource, f"server-side apply refuses it: {error.why}", details=details, fixes=(CLIENT_SIDE,)
            )
            yield _unless(upgrade.may_resolve(resource, Refused(error)), block)
        elif error and error.reason is Reason.FIELD_CONFLICT and (lines := _conflicts_with_others(error, decision)):
            yield _unless(upgrade.may_resolve(resource, Conflict(error, None)), blocks.conflict(resource, lines))


def _conflicts_with_others(error: ApiError, decision: Keep | Patch | Recreate) -> tuple[str, ...]:
    if isinstance(decision, Recreate) and decision.takes_new_form:
        return ()
    replaced = tuple(f".{dotted(field)}" for field in decision.fields) if isinstance(decision, Recreate) else ()
    others = (cause for cause in error.causes if not cause.message.startswith(_WITH_HELM_ITSELF))
    error.causes = [cause for cause in others if not cause.field.startswith(replaced)]
    return conflict_lines(error)


def _unless(may_resolve: str | None, block: Problem) -> Problem:
    if not may_resolve:
        return block
    message = f"the upgrade may fail: {block.message}. It is not blocked, as {may_resolve}"
    return Problem(block.resource, message, details=block.details, severity=Severity.MAY_FAIL)
