"""Names the config whose changes would roll nothing."""

import json
from collections.abc import Iterator

from postrender.config.load import Workload
from postrender.config.rules import WorkloadRule
from postrender.context import Context
from postrender.filters.checksums.dependencies import DEPENDS_ON, OPT, Dependency, opted
from postrender.filters.checksums.history import History
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import dotted, get, parent, strings
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

_NO_POD_SPECS = ("ConfigMap", "Secret", "CustomResourceDefinition")


def unfollowed_config(
    pod: Workload, dependencies: list[Dependency], context: Context, history: History
) -> Iterator[Finding]:
    settings = context.settings
    for dependency in (each for each in dependencies if not each.source and each.is_wanted):
        label = dependency.label
        if settings.live_config and dependency.is_config and not history.is_written_by_upgrade_hook(dependency):
            continue
        if hook := history.hook(dependency):
            yield from _about_hook(pod, hook, context)
        elif dependency.is_declared:
            message = f"{DEPENDS_ON} names {label}, which the chart does not render"
            yield Finding(FindingType.WARNING, pod.resource, message)
        elif settings.is_plan and not _is_written_by_one_of(dependencies, dependency):
            message = f"{label} is not from this chart, so a change to it rolls nothing without --live-config"
            yield Finding(FindingType.NOTE, pod.resource, message, source=label)


def _is_written_by_one_of(dependencies: list[Dependency], config: Dependency) -> bool:
    """Whether the workload depends on something like a SealedSecret, which names it."""
    others = (each.source for each in dependencies if each.source and not each.is_config)
    return any(text == config.name for source in others for _, text in strings(source.data))


def _about_hook(pod: Workload, hook: Resource, context: Context) -> Iterator[Finding]:
    if opted(hook.annotations.get(OPT)) is False:
        return
    if "pre-upgrade" in hook.hooks:
        kind, why = FindingType.WARNING, "and Helm 3 shows a post-renderer no hooks"
    elif "post-upgrade" in hook.hooks:
        kind, why = FindingType.WARNING, "which Helm applies only after the pods have started"
    else:
        kind, why = FindingType.NOTE, "which no upgrade applies"
    if kind is FindingType.WARNING or context.settings.is_plan:
        message = f"a change to {hook.label} rolls nothing: it is a hook, {why}"
        yield Finding(kind, pod.resource, message, source=hook.label)


def unknown_workloads(stream: Stream, context: Context, history: History) -> Iterator[Finding]:
    """Pod specs that read the chart's config, in places that no rule knows."""
    documents = (each for each in stream.documents if each.kind not in _NO_POD_SPECS)
    for resource in (found for each in documents if each.may_mention(["containers"]) for found in each.resources):
        if resource.kind in _NO_POD_SPECS or resource.hooks or opted(resource.annotations.get(OPT)) is False:
            continue
        known = context.config.workload_of(resource)
        has_rule = bool(known)
        for pointer in embedded_pod_specs(resource):
            if (known and pointer == known.pointer + "/spec") or not (labels := _read_by(resource, pointer, history)):
                continue
            ways: tuple[str, ...] = ()
            if not (pointer.endswith("/spec") and parent(pointer)):
                advice = "it has no pod template that could take a checksum"
            elif has_rule:
                advice = "a kind can have checksums in only one of its pod templates"
            else:
                advice, ways, has_rule = "to follow it, put this in your config", (_rule_for(resource, pointer),), True
            message = f"a change to {labels} rolls nothing, though the pod spec at {dotted(pointer)} reads it; {advice}"
            yield Finding(FindingType.WARNING, resource, message, ways=ways)


def _read_by(resource: Resource, pointer: str, history: History) -> str:
    alone = Resource({"metadata": resource.data.get("metadata"), "spec": get(resource.data, pointer)})
    dependencies = history.sources.dependencies_of(Workload(alone, WorkloadRule.parse({"podTemplate": ""})))
    return ", ".join(each.label for each in dependencies if each.source and each.is_wanted)


def _rule_for(resource: Resource, pointer: str) -> str:
    rule = {"group": resource.group, "kind": resource.kind, "podTemplate": parent(pointer)}
    return "workloads: [{" + ", ".join(f"{key}: {json.dumps(value)}" for key, value in rule.items()) + "}]"
