"""Says which workloads an upgrade rolls, and for which source. It edits nothing."""

from collections.abc import Iterator

from postrender.config import Config
from postrender.findings import Finding
from postrender.manifest.index import Index
from postrender.manifest.pods import Pod, pods_in
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.previous import Revision
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream
from postrender.passes.checksums import source_index
from postrender.passes.digest import CHECKSUM_PREFIX, checksum_key
from postrender.passes.fields import differences


def checksums_of(template: Object) -> Object:
    annotations = get_map(template, "/metadata/annotations")
    return {key: value for key, value in annotations.items() if key.startswith(CHECKSUM_PREFIX)}


def explain_rollouts(
    stream: Stream, config: Config, deployed: Revision, namespace: str, findings: list[Finding]
) -> list[Finding]:
    """Returns the findings, with a `roll` in place of each `checksum` that changed and without the others."""
    followed: dict[Resource | None, list[str]] = {}
    for finding in findings:
        if finding.source:
            followed.setdefault(finding.resource, []).append(finding.source)
    result = [finding for finding in findings if not finding.source]
    sources = source_index(stream, namespace)
    for pod in pods_in(stream, config.workloads):
        rolls = pod.checksums == "always" or pod.resource in followed
        old = deployed.find(pod.resource) if rolls and not pod.resource.hooks else None
        if old:
            result += _reasons(pod, Pod(old, pod.rule), followed.get(pod.resource, []), sources, deployed)
        else:
            labels = followed.get(pod.resource, [])
            result += [Finding("checksum", pod.resource, f"follows {label}", source=label) for label in labels]
    return result


def _reasons(pod: Pod, old: Pod, labels: list[str], sources: Index, deployed: Revision) -> Iterator[Finding]:
    before, after = checksums_of(old.template), checksums_of(pod.template)
    for label in labels:
        kind, _, name = label.partition("/")
        key = checksum_key(kind, name)
        if key not in before:
            yield Finding("roll", pod.resource, f"first checksum of {label}", source=label)
        elif before[key] != after.get(key):
            source = sources.find(kind, name, pod.resource.namespace)
            doubt = source and _only_respaced(source, deployed)
            aside = ", but only in line breaks, which may be Helm 4's doing (`make plan` is exact)" if doubt else ""
            yield Finding("roll", pod.resource, f"{label} changed{aside}", source=label)
    was, now = (_without_checksums(template) for template in (old.template, pod.template))
    if before.keys() - after.keys() or any(differences(was, now)):
        yield Finding("roll", pod.resource, "its pod template changed")


def _only_respaced(source: Resource, deployed: Revision) -> bool:
    """Helm 4 adds and drops line breaks on the way to a post-renderer, but not on the way to a pipe."""
    old = deployed.find(source)
    if not old or HELM_FILENAME in source.annotations or old.content() == source.content():
        return False
    before, after = ({k: v.replace(b"\n", b"") for k, v in side.content().items()} for side in (old, source))
    return before == after


def _without_checksums(template: Object) -> Object:
    annotations, ours = get_map(template, "/metadata/annotations"), checksums_of(template)
    kept = {key: value for key, value in annotations.items() if key not in ours}
    return template | {"metadata": get_map(template, "/metadata") | {"annotations": kept}}
