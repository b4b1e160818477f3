"""Chooses checksums for pod templates that no rule names, as in a custom resource.

Such a template gets a checksum only in an upgrade that changes the source, and only if a dry run shows that the API
server accepts and keeps the annotation.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode, WorkloadRule
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.choose import Checksum, Chooser, Why, revision_seed
from postrender.filters.checksums.sources import OPT, Dependency, opted
from postrender.filters.checksums.stored import History
from postrender.filters.records import annotation_pointer, checksums_of
from postrender.findings import Finding, FindingType
from postrender.manifest.differences import merge_patch
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import dotted, get, get_map, get_text, parent
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

_NO_POD_SPECS = ("ConfigMap", "Secret", "CustomResourceDefinition")


def choose_for_custom_resources(
    stream: Stream, context: Context, history: History, chooser: Chooser, findings: list[Finding]
) -> dict[Workload, list[Checksum]]:
    """Returns the checksums of each such template. It adds a warning to `findings` for a source that gets none."""
    chosen = {}
    for resource in _with_containers(stream):
        known = context.config.workload_of(resource)
        if known and known.rule.checksums is not ChecksumMode.ALWAYS:
            continue
        may_get_rule = not known  # a kind can have only one rule
        for pointer in embedded_pod_specs(resource):
            if (known and pointer == known.pointer + "/spec") or not (sources := _read_by(resource, pointer, history)):
                continue
            if not (pointer.endswith("/spec") and parent(pointer)):
                findings.append(
                    _warning(resource, pointer, sources, "it has no pod template that could take a checksum")
                )
                continue
            pod = Workload(resource, WorkloadRule.parse({"podTemplate": parent(pointer)}))
            if opted(pod.annotation(OPT)) is False:
                continue
            chosen[pod], unfollowed, why = _choose(pod, sources, context, history, chooser)
            if unfollowed:
                warning = _warning(resource, pointer, unfollowed, why)
                findings.append(_with_rule(warning, pod) if may_get_rule else warning)
            may_get_rule = False
    return {pod: checksums for pod, checksums in chosen.items() if checksums}


def _with_containers(stream: Stream) -> Iterator[Resource]:
    for document in stream.documents:
        if document.kind not in _NO_POD_SPECS and document.may_mention(["containers"]):
            for each in document.resources:
                if not (each.kind in _NO_POD_SPECS or each.hooks or opted(each.annotations.get(OPT)) is False):
                    yield each


def _choose(
    pod: Workload, sources: list[Dependency], context: Context, history: History, chooser: Chooser
) -> tuple[list[Checksum], list[Dependency], str]:
    """Returns the template's checksums, the sources whose change rolls nothing, and the reason for that."""
    running = history.running(pod)
    followed = [chooser.choose(pod, each) for each in sources if history.record_in(running, each)]
    others = [each for each in sources if not history.record_in(running, each)]
    if not (context.baseline.release or revision_seed(context)):
        return followed, others, "only an upgrade of a release can check that a checksum is safe there"
    if not (running and running.pod.template):
        return followed, [], ""
    changed = [checksum for each in others if (checksum := chooser.choose(pod, each)).why is Why.CHANGED]
    if changed and (why := _why_unsafe(pod, running.pod, changed, context)):
        return followed, [each.dependency for each in changed], why
    return followed + changed, [], ""


def _why_unsafe(pod: Workload, stored: Workload, checksums: list[Checksum], context: Context) -> str | None:
    runs_once = get_text(pod.template, "/spec/restartPolicy") in ("Never", "OnFailure")
    if runs_once and not opted(pod.annotation(OPT)):
        return "its pods run to completion, and a checksum could run them again"
    values = {each.dependency.key: each.value for each in checksums}
    cluster, ref = context.cluster, stored.resource.ref
    with suppress(Error):  # this includes a refusal
        if cluster and (live := cluster.get(ref)):
            if not get(live, pod.pointer):
                return "the live object has no such pod template"
            wanted = Resource(deepcopy(live))
            for key, value in values.items():
                wanted.put(annotation_pointer(key, pod.pointer), value)
            result = cluster.dry_run.patch(ref, merge_patch(live, wanted.data))
            if values.items() <= checksums_of(get_map(result, pod.pointer)).items():
                return None
    return "a dry run did not show that the API server accepts and keeps a checksum there"


def _read_by(resource: Resource, pointer: str, history: History) -> list[Dependency]:
    """Returns the chart's sources that the pod spec at the pointer reads."""
    alone = Resource({"metadata": resource.data.get("metadata"), "spec": get(resource.data, pointer)})
    dependencies = history.sources.dependencies_of(Workload(alone, WorkloadRule.parse({"podTemplate": ""})))
    return [each for each in dependencies if each.source and each.is_wanted]


def _warning(resource: Resource, pointer: str, sources: list[Dependency], why: str) -> Finding:
    labels = ", ".join(each.label for each in sources)
    message = f"a change to {labels} rolls nothing, though the pod spec at {dotted(pointer)} reads it; {why}"
    return Finding(FindingType.WARNING, resource, message)


def _with_rule(warning: Finding, pod: Workload) -> Finding:
    rule = {"group": pod.resource.group, "kind": pod.resource.kind, "podTemplate": pod.pointer}
    line = "workloads: [{" + ", ".join(f"{key}: {json.dumps(value)}" for key, value in rule.items()) + "}]"
    message = f"{warning.message}; if you know that it is safe, put this in your config"
    return warning._replace(message=message, fixes=(line,))
