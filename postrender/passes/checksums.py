"""Gives each pod template a digest of every ConfigMap and Secret that it reads."""

import re
from collections.abc import Iterator
from functools import cache

from postrender.config import Config
from postrender.errors import Error
from postrender.findings import Finding
from postrender.hints import Any
from postrender.manifest.index import Index
from postrender.manifest.pods import Pod, Read, config_sources, env_reads, mounts, pods_in
from postrender.manifest.pointer import Object, get_text, join
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.passes.digest import checksum_key, content_digest

OPT = "postrender/checksum"
DEPENDS_ON = "postrender/depends-on"
SOURCE_KINDS = {"configmap": "ConfigMap", "secret": "Secret"}


def add_checksums(stream: Stream, config: Config, namespace: str, hmac_key: bytes) -> list[Finding]:
    @cache
    def digest(source: Resource, keys: frozenset[str] | None) -> str:
        files = {name: content for name, content in source.content().items() if keys is None or name in keys}
        return content_digest(files, hmac_key if source.kind == "Secret" else b"")

    findings, sources = [], source_index(stream, namespace)
    for pod in filter(wants_checksums, pods_in(stream, config.workloads)):
        declared = _declared_reads(pod)
        for read in declared:
            if not sources.find(read.kind, read.name, pod.resource.namespace):
                message = f"{DEPENDS_ON} names {read.kind}/{read.name}, which the chart does not render"
                findings.append(Finding("warning", pod.resource, message))
        read_keys = _keys_by_source(pod, declared, sources, config.reloaders)
        if read_keys and not pod.resource.meets(pod.rule):
            condition = ", ".join([*pod.rule.get("when", ()), *pod.rule.get("unless", ())])
            findings.append(Finding("warning", pod.resource, f"gets no checksums, because of {condition}"))
            continue
        for source, keys in sorted(read_keys.items(), key=lambda entry: entry[0].label):
            key = checksum_key(source.kind, source.chart_name)
            pod.resource.put(join(pod.pointer + "/metadata/annotations", key), digest(source, keys))
            part = "" if keys is None else f" (key{'s' * (len(keys) > 1)} {', '.join(sorted(keys))})"
            findings.append(Finding("checksum", pod.resource, f"follows {source.label}{part}", source=source.label))
        for case in pod.rule.get("warnings", ()) if read_keys else ():
            if pod.resource.meets(case):
                message = f"a new checksum will not restart all of its pods: {case['message']}"
                findings.append(Finding("warning", pod.resource, message))
    return findings


def source_index(stream: Stream, namespace: str) -> Index:
    """Of hooks, only those that run before an upgrade; a regular object of the same name is applied after them."""
    sources = config_sources(stream)
    hooks = [source for source in sources if "pre-upgrade" in source.hooks]
    return Index(hooks + [source for source in sources if not source.hooks], namespace)


def wants_checksums(pod: Pod) -> bool:
    mode, opted = pod.checksums, _opted(pod.resource, pod.annotation(OPT))
    return not pod.resource.hooks and mode != "never" and (mode == "always" if opted is None else opted)


def _opted(resource: Resource, value: Any) -> bool | None:
    word = str(value).strip().lower()
    if value is not None and word not in ("true", "false"):
        raise Error(f'{resource.label}: the annotation {OPT} must be "true" or "false"')
    return None if value is None else word == "true"


def _declared_reads(pod: Pod) -> list[Read]:
    reads = []
    for entry in re.findall(r"[^,\s]+", str(pod.annotation(DEPENDS_ON) or "")):
        kind, _, name = entry.partition("/")
        if kind.lower() not in SOURCE_KINDS or not name:
            raise Error(f'{pod.resource.label}: {DEPENDS_ON} takes configmap/NAME or secret/NAME, not "{entry}"')
        reads.append(Read(SOURCE_KINDS[kind.lower()], name, None))
    return reads


def _keys_by_source(
    pod: Pod, declared: list[Read], sources: Index, reloaders: list[str]
) -> dict[Resource, frozenset[str] | None]:
    from_env = [read for _, container in pod.containers() for read in env_reads(container)]
    reads: dict[Resource, list[Read]] = {}
    for read in (*pod.volume_reads(), *from_env, *declared):
        if source := sources.find(read.kind, read.name, pod.resource.namespace):
            reads.setdefault(source, []).append(read)
    reloaded = set() if _opted(pod.resource, pod.annotation(OPT)) else set(_reloaded_volumes(pod, reloaders))
    frozen = {
        get_text(mount, "/name")
        for _, container in (pod.containers() if reloaded else ())
        for _, mount in mounts(container)
        if mount.get("subPath") or mount.get("subPathExpr")
    }
    result = {}
    for source, its_reads in reads.items():
        volumes, opted = {read.volume for read in its_reads}, _opted(source, source.annotations.get(OPT))
        # Variables and subPath mounts never see new content, whatever reloads.
        left_to_reloader = volumes & reloaded and None not in volumes and not volumes & frozen
        if opted or (opted is None and not left_to_reloader):
            named = [read.keys for read in its_reads if read.keys is not None]
            result[source] = frozenset().union(*named) if len(named) == len(its_reads) else None
    return result


def _reloaded_volumes(pod: Pod, reloaders: list[str]) -> Iterator[str]:
    def keeps_running(pointer: str, container: Object) -> bool:
        return "/initContainers/" not in pointer or container.get("restartPolicy") == "Always"

    running = [container for pointer, container in pod.containers() if keeps_running(pointer, container)]
    for container in running if len(running) > 1 else ():
        image = get_text(container, "/image").rpartition("/")[2]
        if any(reloader in image for reloader in reloaders):
            yield from (get_text(mount, "/name") for _, mount in mounts(container))
