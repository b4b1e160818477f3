"""Keeps Helm 4's respelling of text from counting as a change."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.helm.respelling import may_be_respelled, pin
from postrender.manifest.resource import STRATEGY, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.policy import Policy


def pin_respelled_text(stream: Stream, context: Context) -> None:
    """Puts the deployed text back, quoted, where a change would rename an object, roll its pods, or be refused."""
    revisions, latest, config = context.revisions, context.baseline.latest, context.config
    if not revisions.exist or (latest and not latest.read_by_helm_4):
        return
    kinds = {rule.scope.kind for table in (config.immutable, config.workloads) for rule in table}
    any_kind = context.rehearsal or context.settings.strategies or config.patches
    candidates = [
        (document, Policy(new, context))
        for document in stream.documents
        if (any_kind or document.may_hold(kinds) or STRATEGY in document.text) and may_be_respelled(document)
        for new in document.resources
        if new.name and not new.hooks
    ]
    without_rules = (policy.resource for _, policy in candidates if context.rehearsal and not policy.rules)
    refused = _refused([each for each in without_rules if not context.is_as_deployed(each)], context)
    for document, policy in candidates:
        new = policy.resource
        for old in policy.versions[:1]:
            for field in [""] if new in refused else _guarded_fields(policy, context):
                pin(document, old, new, field, is_helm_4=bool(latest) or document.comes_from_helm_4)


def _refused(resources: list[Resource], context: Context) -> set[Resource]:
    """Only the server knows the immutable fields of a kind that has no rules."""
    outcomes = context.rehearsal.of_all(resources) if context.rehearsal else []
    return {resource for resource, outcome in zip(resources, outcomes, strict=False) if outcome.error}


def _guarded_fields(policy: Policy, context: Context) -> Iterator[str]:
    if pod := context.config.workload_of(policy.resource):
        yield pod.pointer
    for rule in policy.rules:
        for field in rule.fields or () if rule.scope.holds_for(policy.resource) else ():
            yield from (field, "/stringData") if field == "/data" else (field,)
