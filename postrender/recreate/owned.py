"""Finding what a workload owns."""

import re

from postrender.kube.cluster import Cluster
from postrender.manifest.pointer import Object, find, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.selector import terms


def controller_of(resource: Resource) -> Object:
    references = (each for _, each in find(resource.data, "/metadata/ownerReferences/*"))
    return next((each for each in references if each.get("controller")), {})


def as_controller(owner: Resource) -> Object:
    identity = {"apiVersion": owner.ref.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def selected_by(cluster: Cluster, owner: Resource, kind: str) -> list[Resource]:
    """The live objects of the kind that match the owner's selector, whoever owns them."""
    selector = ",".join(map(str, terms(get_map(owner.data, "/spec/selector"))))
    ref = ObjectRef(cluster.discovery.api_version_of(kind), kind, owner.namespace)
    return list(map(Resource, cluster.list_of(ref, selector).items)) if selector else []


def owned_by(cluster: Cluster, owner: Resource, kind: str) -> list[Resource]:
    return [each for each in selected_by(cluster, owner, kind) if get_text(controller_of(each), "/uid") == owner.uid]


def pods_of_stateful_set(cluster: Cluster, owner: Resource) -> list[Resource]:
    """Its pods, including those that it has yet to adopt because it has just been created."""
    return [
        pod
        for pod in selected_by(cluster, owner, "Pod")
        if get_text(controller_of(pod), "/uid") in ("", owner.uid)
        and re.fullmatch(rf"{re.escape(owner.name)}-\d+", pod.name)
    ]
