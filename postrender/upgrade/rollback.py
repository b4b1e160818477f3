"""What stands in the way of a rollback, which skips post-renderers and so can neither rename nor hold."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.claims import review_claims
from postrender.upgrade.decisions import Ignore
from postrender.upgrade.failed_recreates import undo_recreates
from postrender.upgrade.hold import claim_templates
from postrender.upgrade.model import Review
from postrender.upgrade.policy import Policy
from postrender.upgrade.review import recreated_in, table_notes
from postrender.upgrade.rulings import Rulings
from postrender.upgrade.verdicts import Immutable


def plan_rollback(target: Stream, context: Context) -> Review:
    rulings = Rulings(target, context)
    resources = target.sent_by_helm()
    rulings.rehearse(resources)
    decisions = {resource: rulings.of(resource, may_edit=False) for resource in resources}
    result = Review(target, context, list(decisions.values()), list(table_notes(rulings)))
    undoing = undo_recreates(context, result.decisions)
    result = result.adding(*undoing)
    if not result.needs_writes:
        # The rehearsal is of an upgrade, which is only much like a rollback. So it stops nothing but our own changes.
        judged = [resource for resource in resources if not isinstance(decisions[resource], Ignore)]
        immutable = [each for each in judged if isinstance(rulings.verdict(Policy(each, context)), Immutable)]
        return result._replace(decisions=[decisions[resource] for resource in immutable] + undoing)
    recreated = recreated_in(result.decisions)
    return result.adding(
        *review_claims(target, context, recreated),
        *(warning for resource in recreated for warning in _dropped_claims(resource, context)),
    )


def _dropped_claims(resource: Resource, context: Context) -> Iterator[Finding]:
    live = context.live_version(resource)
    if live and (dropped := claim_templates(live.data) - claim_templates(resource.data)):
        message = f"the claims of {', '.join(sorted(dropped))} stay, but its pods will no longer mount them"
        yield Finding(FindingType.WARNING, resource, message)
