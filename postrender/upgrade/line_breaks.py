"""Helm 4 changes line breaks in block strings. Restores the deployed text, so that nothing restarts."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.helm.respelling import may_be_respelled, pin
from postrender.manifest.resource import STRATEGY, Resource
from postrender.upgrade.model import Record, Review


def restore_line_breaks(review: Review) -> None:
    """Puts the deployed text back, quoted, where a change would rename an object, roll its pods, or be refused."""
    stream, context = review.stream, review.context
    revisions, latest, config = context.revisions, context.baseline.latest, context.config
    if not revisions.exist or (latest and not latest.read_by_helm_4):
        return
    kinds = {rule.scope.kind for table in (config.immutable, config.workloads) for rule in table}
    any_kind = context.rehearsal or context.options.strategies or config.patches
    candidates = [
        (document, review.record(new))
        for document in stream.documents
        if (any_kind or document.may_hold(kinds) or STRATEGY in document.text) and may_be_respelled(document)
        for new in document.resources
        if new.name and not new.hooks
    ]
    without_rules = (record.resource for _, record in candidates if context.rehearsal and not record.rules)
    refused = _refused([each for each in without_rules if not context.is_as_deployed(each)], context)
    for document, record in candidates:
        new = record.resource
        for old in record.versions[:1]:
            for field in [""] if new in refused else _guarded_fields(record, context):
                pin(document, old, new, field, is_helm_4=bool(latest) or document.comes_from_helm_4)


def _refused(resources: list[Resource], context: Context) -> set[Resource]:
    """Only the server knows the immutable fields of a kind that has no rules."""
    responses = context.rehearsal.of_all(resources) if context.rehearsal else []
    return {resource for resource, response in zip(resources, responses, strict=False) if response.error}


def _guarded_fields(record: Record, context: Context) -> Iterator[str]:
    if pod := context.config.workload_of(record.resource):
        yield pod.pointer
    for rule in record.rules:
        if rule.fields and rule.scope.holds_for(record.resource):
            yield from rule.fields
            if "/data" in rule.fields:
                yield "/stringData"
