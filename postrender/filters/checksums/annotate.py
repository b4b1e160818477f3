"""Gives each pod template a digest of every object that it reads."""

from collections.abc import Iterator
from typing import Any

from postrender.config.load import Workload
from postrender.context import Context
from postrender.digests import key_id
from postrender.errors import Error
from postrender.filters.checksums.adoption import Adoption, is_adopted
from postrender.filters.checksums.dependencies import (
    DEPENDS_ON,
    OPT,
    Dependency,
    declared_entries,
    opted,
    wants_checksums,
)
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import LIVE_CONFIG, adopted_key
from postrender.filters.checksums.untracked_config import unfollowed_config, unknown_workloads
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import join
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

Digests = dict[Dependency, str]


def add_checksums(stream: Stream, context: Context) -> list[Finding]:
    """A workload with a deployed version gets no `checksum` findings: `explain_rolls` says what changed."""
    history, pods = History(stream, context), context.config.workloads_in(stream)
    for pod in pods:
        _check_opt(pod.resource, pod.annotation(OPT))
    dependencies = {pod: _checked_dependencies(pod, history) for pod in pods if wants_checksums(pod)}
    # All digests come before any edit, since one workload may depend on another.
    digests = _rendered_digests(dependencies, context.settings.hmac_key)
    findings = list(unknown_workloads(stream, context, history))
    if context.settings.adopt and not (context.revisions.exist or context.baseline.release):
        message = "--adopt does nothing here, since there is no deployed revision to compare with"
        findings.append(Finding(FindingType.NOTE, None, message))
    if context.settings.live_config:
        from postrender.filters.checksums.live_config import add_live_digests

        findings += add_live_digests(digests, dependencies, context, history)
    for pod, its_dependencies in dependencies.items():
        findings += unfollowed_config(pod, its_dependencies, context, history)
        findings += _annotate(pod, its_dependencies, digests[pod], context, history)
    return findings


def _checked_dependencies(pod: Workload, history: History) -> list[Dependency]:
    for entry in declared_entries(pod):
        kind, _, name = entry.partition("/")
        if not (kind and name):
            raise Error(f'{pod.resource.label}: {DEPENDS_ON} takes KIND/NAME, such as secret/login, not "{entry}"')
    dependencies = history.sources.dependencies_of(pod)
    for source in (dependency.source for dependency in dependencies if dependency.source):
        _check_opt(source, source.annotations.get(OPT))
    return dependencies


def _check_opt(resource: Resource, value: Any) -> None:
    if value is not None and opted(value) is None:
        raise Error(f'{resource.label}: the annotation {OPT} must be "true" or "false"')


def _rendered_digests(dependencies: dict[Workload, list[Dependency]], hmac_key: bytes) -> dict[Workload, Digests]:
    distinct = {each for its in dependencies.values() for each in its if each.source and each.is_wanted}
    known = {each: each.digest(each.files_in(each.source), hmac_key) for each in distinct}
    return {pod: {each: known[each] for each in its if each in known} for pod, its in dependencies.items()}


def _annotate(
    pod: Workload, dependencies: list[Dependency], digests: Digests, context: Context, history: History
) -> Iterator[Finding]:
    resource, scope = pod.resource, pod.rule.scope
    if digests and not scope.holds_for(resource):
        condition = ", ".join([*scope.when, *scope.unless])
        yield Finding(FindingType.WARNING, resource, f"gets no checksums, because of {condition}")
        return
    old = history.workload(pod) if dependencies else None
    adopted: set[Dependency] = set()
    if old and is_adopted(pod, context):
        adopted, findings = Adoption(pod, old, context, history).decide(dependencies, digests)
        yield from findings
    for dependency in (each for each in dependencies if each in digests):
        own, of_template = "/metadata/annotations", pod.pointer + "/metadata/annotations"
        where = join(own, adopted_key(dependency.key)) if dependency in adopted else join(of_template, dependency.key)
        resource.put(where, digests[dependency])
        if not dependency.source:
            resource.put(join(own, LIVE_CONFIG), key_id(context.settings.hmac_key))
        if not old:
            yield Finding(FindingType.CHECKSUM, resource, f"follows {_described(dependency)}", source=dependency.label)
    for case, reason in pod.rule.warnings if digests else ():
        if case.holds_for(resource):
            yield Finding(FindingType.WARNING, resource, f"a new checksum will not restart all of its pods: {reason}")


def _described(dependency: Dependency) -> str:
    keys = dependency.keys
    part = "" if keys is None else f" (key{'s' * (len(keys) > 1)} {', '.join(sorted(keys))})"
    return dependency.label + part + ("" if dependency.source else " in the cluster")
