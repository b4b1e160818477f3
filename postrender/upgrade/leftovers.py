"""Warns of objects that Helm has failed to delete, and never will."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem, warning
from postrender.upgrade.model import Review


def check_leftovers(review: Review) -> list[Problem | Finding]:
    stream, context = review.stream, review.context
    baseline = context.baseline
    if not (baseline.deployed and (baseline.failed or context.settings.is_plan)):
        return []
    wanted = [*stream.everything(), *_objects(baseline.deployed)] if baseline.release else []
    failed = [old for revision in baseline.failed for old in _objects(revision)]
    return [*_left_by_failures(wanted, context), *_left_by_renames(wanted + failed, context)]


def _left_by_failures(wanted: list[Resource], context: Context) -> Iterator[Problem | Finding]:
    """Helm does not delete what only a failed revision holds, unless it upgrades from that one."""
    deleted = context.revisions.upgraded_from.dropped()
    seen = {resource.identity(context.namespace) for resource in wanted + deleted}
    for revision in context.baseline.failed:
        for old in _objects(revision):
            if old.name and old.identity(context.namespace) not in seen:
                seen.add(old.identity(context.namespace))
                message = f"{revision.origin} failed, and may have left {old.kind}/{old.name} behind"
                if any(Strategy.RECREATE in rule.never for rule in context.config.immutable_rules(old)):
                    message += "; it may hold data, so look before you delete it"
                yield warning(None, message, Fix(command=context.delete_command(old)))


def _left_by_renames(known: list[Resource], context: Context) -> Iterator[Problem | Finding]:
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
        yield warning(None, message, Fix(command=context.delete_command(old)))


def _objects(stream: Stream) -> Iterator[Resource]:
    return (resource for document in stream.documents for resource in document.original())
