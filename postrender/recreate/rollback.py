"""What stands in the way of a rollback, which skips post-renderers and so can neither rename nor hold."""

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.pipeline import Result
from postrender.redact import Redactor
from postrender.upgrade.changes import shown_changes
from postrender.upgrade.claims import review_claims
from postrender.upgrade.hold import claim_templates
from postrender.upgrade.obstacles import obstacles_in_the_cluster
from postrender.upgrade.review import review_upgrade
from postrender.upgrade.strategies import Policy
from postrender.upgrade.verdicts import assess
from postrender.upgrade.ways_forward import notes_on


def plan_rollback(target: Stream, context: Context) -> Result:
    redactor = Redactor([target, *context.baseline.streams])
    findings = [each for resource in target.sent_by_helm() for each in _review(resource, target, context, redactor)]
    context = context._replace(earlier=tuple(findings))
    rehearsed = review_upgrade(target, context)
    # The rehearsal is of an upgrade, which is only much like a rollback. So it stops nothing but our own changes.
    if any(each.to_recreate or each.to_patch for each in findings + rehearsed):
        findings += [*rehearsed, *review_claims(target, context)]
    return Result(target, context._replace(earlier=()), findings)


def _review(resource: Resource, target: Stream, context: Context, redactor: Redactor) -> list[Finding]:
    policy = Policy(resource, context)
    if policy.asked is Strategy.IGNORE:
        return []
    found = assess([old for old in policy.versions if old.name == resource.name], resource, policy.rules, context)
    findings = notes_on(resource, found, context)
    if not found.changes:
        return findings
    recreation, refusal = found.recreation_of(resource), policy.refusal(Strategy.RECREATE)
    message, changes = (
        f"an immutable field differs in {target.origin}",
        shown_changes(redactor, resource, found.changes),
    )
    if obstacles := [refusal] if refusal else obstacles_in_the_cluster(resource, recreation, context):
        return [*findings, Finding(FindingType.BLOCK, resource, f"{message}, and {'; '.join(obstacles)}", changes)]
    if dropped := claim_templates(found.old.data) - claim_templates(resource.data):
        warning = f"the claims of {', '.join(sorted(dropped))} stay, but its pods will no longer mount them"
        findings.append(Finding(FindingType.WARNING, resource, warning))
    return [*findings, Finding(FindingType.RECREATE, resource, message, changes, to_recreate=recreation)]
