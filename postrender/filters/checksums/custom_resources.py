"""Checksums for pod templates that no rule names, as in a custom resource.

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
from postrender.filters.checksums.dependencies import OPT, Dependency, opted
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import annotation_pointer, checksums_of
from postrender.filters.checksums.seeds import revision_seed
from postrender.filters.checksums.stamps import Stamper
from postrender.findings import Finding, FindingType
from postrender.manifest.differences import merge_patch
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import dotted, get, get_text, parent
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

_NO_POD_SPECS = ("ConfigMap", "Secret", "CustomResourceDefinition")


def follow_custom_resources(stream: Stream, context: Context, history: History, stamper: Stamper) -> Iterator[Finding]:
    documents = (each for each in stream.documents if each.kind not in _NO_POD_SPECS)
    for resource in (found for each in documents if each.may_mention(["containers"]) for found in each.resources):
        if resource.kind in _NO_POD_SPECS or resource.hooks or opted(resource.annotations.get(OPT)) is False:
            continue
        known = context.config.workload_of(resource)
        if known and known.rule.checksums is not ChecksumMode.ALWAYS:
            continue
        may_get_rule = not known
        for pointer in embedded_pod_specs(resource):
            if (known and pointer == known.pointer + "/spec") or not (sources := _read_by(resource, pointer, history)):
                continue
            if not (pointer.endswith("/spec") and parent(pointer)):
                yield _warning(resource, pointer, sources, "it has no pod template that could take a checksum")
                continue
            pod = Workload(resource, WorkloadRule.parse({"podTemplate": parent(pointer)}))
            if opted(pod.annotation(OPT)) is not False:
                yield from _Template(pod, may_get_rule, context, history).follow(sources, stamper)
                may_get_rule = False


class _Template:
    def __init__(self, pod: Workload, may_get_rule: bool, context: Context, history: History) -> None:
        self._pod = pod
        self._may_get_rule = may_get_rule
        self._context = context
        self._history = history

    def follow(self, sources: list[Dependency], stamper: Stamper) -> Iterator[Finding]:
        resource = self._pod.resource
        old = self._history.workload(self._pod)
        # A checksum of a failed revision counts too, since Helm would not take it out again.
        stamped = [each for each in sources if any(self._history.recorded(self._pod, each))]
        firsts = [each for each in sources if each not in stamped]
        baseline = self._context.baseline
        if not (baseline.release or revision_seed(self._context)):
            if firsts:
                yield self._unfollowed(firsts, "only an upgrade of a release can check that a checksum is safe there")
            firsts = []
        changed = [each for each in firsts if old and old.template and self._has_changed(each)]
        values = {each: stamper.stamp(self._pod, each).value for each in stamped + changed}
        if changed and (why := self._why_unsafe({each.key: values[each] for each in changed})):
            yield self._unfollowed(changed, why)
            values = {each: values[each] for each in stamped}
        deployed = checksums_of(old.template) if old else {}
        for source, value in values.items():
            if deployed.get(source.key) != value:
                yield Finding(FindingType.ROLL, resource, f"{source.label} changed", source=source.label)
        for source in (each for each in sources if each in values):
            resource.put(annotation_pointer(source.key, self._pod.pointer), values[source])

    def _has_changed(self, source: Dependency) -> bool:
        stored = self._history.source(source)
        return bool(stored) and not self._history.is_at_most_respelled(source, stored)

    def _why_unsafe(self, checksums: dict[str, str]) -> str | None:
        pod = self._pod
        runs_once = get_text(pod.template, "/spec/restartPolicy") in ("Never", "OnFailure")
        if runs_once and not opted(pod.annotation(OPT)):
            return "its pods run to completion, and a checksum could run them again"
        cluster = self._context.cluster
        old = self._history.workload(pod)
        with suppress(Error):  # this includes a refusal
            if cluster and old and (live := cluster.get(old.resource.ref)):
                wanted = Resource(deepcopy(live))
                if not get(live, pod.pointer):
                    return "the live object has no such pod template"
                for key, value in checksums.items():
                    wanted.put(annotation_pointer(key, pod.pointer), value)
                result = cluster.dry_run.patch(old.resource.ref, merge_patch(live, wanted.data))
                if checksums.items() <= checksums_of(Workload(Resource(result), pod.rule).template).items():
                    return None
        return "a dry run did not show that the API server accepts and keeps a checksum there"

    def _unfollowed(self, sources: list[Dependency], why: str) -> Finding:
        resource = self._pod.resource
        warning = _warning(resource, self._pod.pointer + "/spec", sources, why)
        if not self._may_get_rule:
            return warning
        rule = {"group": resource.group, "kind": resource.kind, "podTemplate": self._pod.pointer}
        line = "workloads: [{" + ", ".join(f"{key}: {json.dumps(value)}" for key, value in rule.items()) + "}]"
        message = f"{warning.message}; if you know that it is safe, put this in your config"
        return warning._replace(message=message, fixes=(line,))


def _read_by(resource: Resource, pointer: str, history: History) -> list[Dependency]:
    """The chart's sources that the pod spec at the pointer reads."""
    alone = Resource({"metadata": resource.data.get("metadata"), "spec": get(resource.data, pointer)})
    dependencies = history.sources.dependencies_of(Workload(alone, WorkloadRule.parse({"podTemplate": ""})))
    return [each for each in dependencies if each.source and each.is_wanted]


def _warning(resource: Resource, pointer: str, sources: list[Dependency], why: str) -> Finding:
    labels = ", ".join(each.label for each in sources)
    message = f"a change to {labels} rolls nothing, though the pod spec at {dotted(pointer)} reads it; {why}"
    return Finding(FindingType.WARNING, resource, message)
