"""Whether a StatefulSet's controller could create a pod again, with its claims. Each request is a read or a dry run."""

from collections.abc import Iterator

from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import why_refused
from postrender.kube.pods import as_controller, is_below_partition
from postrender.kube.quota import claims_fit_quota, has_too_many_pods
from postrender.manifest.index import Index
from postrender.manifest.pods import PodTemplate, env_reads
from postrender.manifest.pointer import Object, get_list, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.upgrade.hold import claim_templates
from postrender.upgrade.judge import objection_to_creating


def obstacle_to_coming_back(pods: list[Resource], stateful_set: Resource, cluster: Cluster) -> str | None:
    templates = get_list(stateful_set.data, "/spec/volumeClaimTemplates")
    claims = [_claim(template, pod) for pod in pods for template in templates]
    missing = [claim for claim in claims if not cluster.get(claim.ref)]
    created = [*missing, *(_successor(pod, stateful_set) for pod in pods)]
    for each, objection in zip(
        created, in_parallel(lambda each: objection_to_creating(cluster, each), created), strict=True
    ):
        if objection:
            return f"the server would not create {each.ref}: {why_refused(objection)}"
    if not claims_fit_quota(cluster, missing):
        return "the new claims would not fit the namespace's quota"
    if has_too_many_pods(cluster, stateful_set.namespace):
        return "the namespace's pods exceed its quota, so one that goes would not come back"
    return None


def still_to_be_created(stateful_set: Resource, chart: Index, cluster: Cluster) -> Iterator[Resource]:
    """The chart's objects that a new pod needs, and that do not exist before Helm has run."""
    pod = PodTemplate(stateful_set, "/spec/template")
    reads = [*pod.volume_reads(), *(read for _, container in pod.containers() for read in env_reads(container))]
    needed = {(read.kind, read.name) for read in reads if not read.is_optional}
    for template in get_list(stateful_set.data, "/spec/volumeClaimTemplates"):
        needed.add(("StorageClass", get_text(template, "/spec/storageClassName")))
    for kind, name in sorted(needed):
        if (found := chart.find(kind, name, stateful_set.namespace)) and not cluster.get(found.ref):
            yield found


def _claim(template: Object, pod: Resource) -> Resource:
    ref = ObjectRef("v1", "PersistentVolumeClaim", pod.namespace, f"{get_text(template, '/metadata/name')}-{pod.name}")
    return _object(ref, get_map(template, "/metadata"), get_map(template, "/spec"))


def _successor(pod: Resource, stateful_set: Resource) -> Resource:
    """The pod as the controller would create it. Below a partition, that is with the spec that it has now."""
    template = get_map(stateful_set.data, "/spec/template")
    spec = get_map(template, "/spec")
    if is_below_partition(pod, stateful_set):
        spec = {key: value for key, value in pod.data["spec"].items() if key not in ("nodeName", "ephemeralContainers")}
    claims = sorted(claim_templates(stateful_set.data))
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod.name}"}} for name in claims]
    volumes += [each for each in get_list(spec, "/volumes") if each["name"] not in claims]
    identity = {"hostname": pod.name, "subdomain": get_text(stateful_set.data, "/spec/serviceName"), "volumes": volumes}
    metadata = get_map(template, "/metadata") | {
        "labels": pod.labels | get_map(template, "/metadata/labels"),
        # To block an owner's deletion, some clusters ask for a right that only the controller has.
        "ownerReferences": [as_controller(stateful_set) | {"blockOwnerDeletion": False}],
    }
    return _object(pod.ref, metadata, spec | identity)


def _object(ref: ObjectRef, metadata: Object, spec: Object) -> Resource:
    metadata = metadata | {"name": ref.name, "namespace": ref.namespace}
    return Resource({"apiVersion": ref.api_version, "kind": ref.kind, "metadata": metadata, "spec": spec})
