"""Gives each pod template a checksum of every object that it reads."""

from collections.abc import Iterator
from typing import Any

from postrender.config.load import Workload
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.custom_resources import follow_custom_resources
from postrender.filters.checksums.dependencies import (
    DEPENDS_ON,
    OPT,
    Dependency,
    declared_entries,
    opted,
    unrendered_config,
    wants_checksums,
)
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import (
    LIVE_CONFIG,
    adopted_key,
    annotation_pointer,
    checksums_of,
    put_live_digests,
)
from postrender.filters.checksums.stamps import Stamp, Stamper, Stamps
from postrender.filters.checksums.unrendered import follows_live_config, lasting_stamps
from postrender.filters.checksums.untracked_config import unfollowed_config
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream


def add_checksums(stream: Stream, context: Context) -> list[Finding]:
    """A workload with a deployed version gets no `checksum` findings: `explain_rolls` says what changed."""
    history = History(stream, context)
    stamper = Stamper(context, history)
    pods = context.config.workloads_in(stream)
    for pod in pods:
        _check_opt(pod.resource, pod.annotation(OPT))
    dependencies = {pod: _checked_dependencies(pod, history) for pod in pods if wants_checksums(pod)}
    # All checksums come before any edit, since one workload may depend on another.
    stamps = {
        pod: {each: stamper.stamp(pod, each) for each in its if each.source and each.is_wanted}
        for pod, its in dependencies.items()
    }
    findings = list(follow_custom_resources(stream, context, history, stamper))
    if context.settings.adopt and not (context.revisions.exist or context.baseline.release):
        message = "--adopt does nothing here, since there is no deployed revision to compare with"
        findings.append(Finding(FindingType.NOTE, None, message))
    live_config = None
    if follows_live_config(context):
        from postrender.filters.checksums.live_config import LiveConfig

        live_config = LiveConfig((each for its in dependencies.values() for each in its), context, history)
    for pod, its in dependencies.items():
        if live_config:
            findings += live_config.add_stamps(pod, its, stamps[pod])
        else:
            stamps[pod] |= lasting_stamps(pod, its, context, history)
        stamps[pod] |= _deployed_stamps(pod, [each for each in its if each.is_opted_out], history)
        findings += unfollowed_config(pod, its, bool(live_config), context, history)
        findings += _annotate(pod, its, stamps[pod], context, history)
        if live_config and unrendered_config(its) and pod.rule.scope.holds_for(pod.resource):
            pod.resource.put(annotation_pointer(LIVE_CONFIG), live_config.key_id_for(pod))
    return findings


def _deployed_stamps(pod: Workload, dependencies: list[Dependency], history: History) -> Stamps:
    """Dropping a checksum would restart the pods, which is what --no-checksum is there to avoid."""
    old = history.workload(pod)
    deployed = checksums_of(old.template) if old else {}
    return {each: Stamp(deployed[each.key]) for each in dependencies if each.key in deployed}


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


def _annotate(
    pod: Workload, dependencies: list[Dependency], stamps: Stamps, context: Context, history: History
) -> Iterator[Finding]:
    if not stamps:
        return
    resource = pod.resource
    scope = pod.rule.scope
    if not scope.holds_for(resource):
        condition = ", ".join([*scope.when, *scope.unless])
        yield Finding(FindingType.WARNING, resource, f"gets no checksums, because of {condition}")
        return
    old = history.workload(pod)
    adopted: set[Dependency] = set()
    if old:
        from postrender.filters.checksums.adoption import Adoption

        adopted, findings = Adoption(pod, old, context, history).decide(dependencies, stamps)
        yield from findings
    for dependency in (each for each in dependencies if each in stamps):
        if dependency in adopted:
            resource.put(annotation_pointer(adopted_key(dependency.key)), stamps[dependency].value)
        else:
            resource.put(annotation_pointer(dependency.key, pod.pointer), stamps[dependency].value)
        if not old:
            yield Finding(FindingType.CHECKSUM, resource, f"follows {_described(dependency)}", source=dependency.label)
    put_live_digests(resource, {each.key: stamp.live_digest for each, stamp in stamps.items() if stamp.live_digest})
    if old and checksums_of(old.template) == checksums_of(pod.template):
        return
    for case, reason in pod.rule.warnings:
        if case.holds_for(resource):
            yield Finding(FindingType.WARNING, resource, f"a new checksum will not restart all of its pods: {reason}")


def _described(dependency: Dependency) -> str:
    text = dependency.label
    if dependency.keys is not None:
        noun = "keys" if len(dependency.keys) > 1 else "key"
        text += f" ({noun} {', '.join(sorted(dependency.keys))})"
    return text if dependency.source else f"{text} in the cluster"
