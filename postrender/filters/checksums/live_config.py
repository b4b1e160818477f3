"""Digests of the ConfigMaps and Secrets that pods read but the chart does not render, for --live-config."""

from collections.abc import Iterable

from postrender.config.load import Workload
from postrender.context import Context
from postrender.filters.checksums.dependencies import OPT, Dependency, opted, unrendered_config
from postrender.filters.checksums.history import History
from postrender.filters.checksums.records import recorded_digests
from postrender.findings import Finding, FindingType
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import ObjectRef, Resource

_NO_CLUSTER = "no cluster is contacted here (that takes a Helm install or upgrade, or --release)"


def read_live(cluster: Cluster, refs: Iterable[ObjectRef]) -> dict[ObjectRef, Resource | None]:
    """None for one that does not exist. One that the user may not read is left out."""

    def read(ref: ObjectRef) -> dict[ObjectRef, Resource | None]:
        try:
            data = cluster.get(ref)
        except ApiError as error:
            if error.reason is Reason.NOT_PERMITTED:
                return {}
            raise
        return {ref: Resource(data | {"kind": ref.kind}) if data else None}

    return {ref: found for answer in in_parallel(read, set(refs)) for ref, found in answer.items()}


def add_live_digests(
    digests: dict[Workload, dict[Dependency, str]],
    dependencies: dict[Workload, list[Dependency]],
    context: Context,
    history: History,
) -> list[Finding]:
    """What cannot be hashed keeps its deployed digest, so that no pod restarts for it."""
    outside = []
    for pod, dependency in ((pod, each) for pod, its in dependencies.items() for each in unrendered_config(its)):
        if not history.is_written_by_upgrade_hook(dependency):  # which runs after us: the cluster has its old content
            outside.append((pod, dependency))
        elif deployed := _deployed_digest(pod, dependency, history):
            digests[pod][dependency] = deployed
    live = read_live(context.cluster, (each.ref for _, each in outside)) if context.cluster else {}
    findings = []
    for pod, dependency in outside:
        found = live.get(dependency.ref)
        if found and opted(found.annotations.get(OPT)) is False:
            continue
        if found and history.source(dependency) and found.annotations.get("helm.sh/resource-policy") != "keep":
            found = None  # it has left the chart, so this upgrade deletes it
        if found or (dependency.ref in live and dependency.is_optional):
            digests[pod][dependency] = dependency.digest(dependency.files_in(found), context.settings.hmac_key)
            if not found:
                message = f"the optional {dependency.label} is missing, and counts as empty"
                findings.append(Finding(FindingType.NOTE, pod.resource, message))
            continue
        if deployed := _deployed_digest(pod, dependency, history):
            digests[pod][dependency] = deployed
        why = "you may not read it" if context.cluster else _NO_CLUSTER
        if dependency.ref in live:
            why = "it is missing, and no new pod can start until it exists"
        result = (
            "it keeps its deployed checksum" if deployed else "the first upgrade that can hash it restarts the pods"
        )
        message = f"--live-config cannot hash {dependency.label}: {why}; {result}"
        findings.append(Finding(FindingType.WARNING, pod.resource, message))
    return findings


def _deployed_digest(pod: Workload, dependency: Dependency, history: History) -> str | None:
    old = history.workload(pod)
    return recorded_digests(old).get(dependency.key) if old else None
