"""Says what Helm will delete, and what it has failed to delete. It edits nothing."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.config.upgrades import upgrade_rules
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.ownership import is_kept
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream


def list_deletions(stream: Stream, context: Context) -> list[Finding]:
    findings = []
    for old in context.revisions.upgraded_from.dropped(bool(context.config.patches)) if context.revisions else ():
        losses = [message for scope, message in upgrade_rules().losses if scope.covers(old)]
        # Helm goes by the live annotation. It is worth a request where something is at stake.
        current = _live_or_stored(old, context) if losses else old
        if not current or is_kept(current):
            continue
        findings.append(Finding(FindingType.DELETE, old, "the chart no longer has it, so Helm deletes it"))
        keep = context.connection.suggest_kubectl(
            old.namespace or context.namespace, "annotate", old.kubectl_name, "helm.sh/resource-policy=keep"
        )
        for loss in losses:
            findings.append(
                Finding(FindingType.WARNING, old, f"Helm deletes it, and {loss}", ways=(f"{keep}  # to keep it",))
            )
    return findings


def list_leftovers(stream: Stream, context: Context) -> list[Finding]:
    baseline = context.baseline
    if not (baseline.deployed and (baseline.failed or context.settings.is_plan)):
        return []
    wanted = [*stream.everything(), *_objects(baseline.deployed)] if baseline.release else []
    failed = [old for revision in baseline.failed for old in _objects(revision)]
    return [*_left_by_failures(wanted, context), *_left_by_renames(wanted + failed, context)]


def _left_by_failures(wanted: list[Resource], context: Context) -> Iterator[Finding]:
    """Helm does not delete what only a failed revision holds, unless it upgrades from that one."""
    deleted = context.revisions.upgraded_from.dropped() if context.revisions else []
    seen = {resource.identity(context.namespace) for resource in wanted + deleted}
    for revision in context.baseline.failed:
        for old in _objects(revision):
            if old.name and old.identity(context.namespace) not in seen:
                seen.add(old.identity(context.namespace))
                message = f"{revision.origin} failed, and may have left {old.kind}/{old.name} behind"
                if any(Strategy.RECREATE in rule.never for rule in context.config.immutable_rules(old)):
                    message += "; it may hold data, so look before you delete it"
                yield Finding(FindingType.WARNING, None, message, ways=(context.delete_command(old),))


def _left_by_renames(known: list[Resource], context: Context) -> Iterator[Finding]:
    if not (context.settings.is_plan and context.cluster and context.baseline.latest):
        return
    from postrender.helm.leftovers import find_leftovers

    try:
        leftovers = find_leftovers(context.cluster, context.baseline.owner, known, context.config)
    except Error as error:
        yield Finding(FindingType.NOTE, None, f"old objects of earlier renames were not looked for: {error}")
        return
    for old in leftovers:
        message = f"{old.kind}/{old.name} is left from a rename and still in force; Helm will never delete it"
        yield Finding(FindingType.WARNING, None, message, ways=(context.delete_command(old),))


def _live_or_stored(old: Resource, context: Context) -> Resource | None:
    if not context.cluster:
        return old
    try:
        live = context.cluster.get(old.ref)
    except Error:
        return old
    return Resource(live) if live else None


def _objects(stream: Stream) -> Iterator[Resource]:
    return (resource for document in stream.documents for resource in document.original())
