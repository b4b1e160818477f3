"""Works out whether new objects fit the namespace's quotas once the objects that they replace are gone.

A dry run cannot tell, since the server still counts the old objects and names only the first quota that is full.
"""

import re
from collections import Counter
from fractions import Fraction

from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.as_stored import quantity
from postrender.manifest.pointer import get, get_list, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource

_COMPUTE = re.compile(r"(requests\.|limits\.)?(cpu|memory|ephemeral-storage)")


def fits_in_place_of(cluster: Cluster, new: Resource, live: Resource) -> bool:
    """Whether the object can be created once the live one is deleted."""
    # What a changed pod counts for depends on defaults and scopes, which only the server knows.
    if not new.is_core("Pod") and (fits := fits_quota(cluster, [new], [live])) is not None:
        return fits
    try:
        cluster.dry_run.create(new.data)  # it has to fit beside the live one
    except ApiError as error:
        return error.reason is not Reason.OVER_QUOTA
    return True


def fits_quota(cluster: Cluster, new: list[Resource], replaced: list[Resource]) -> bool | None:
    """Counts the objects against each quota that has no scope. None if the user may not list quotas.

    A new pod is taken to ask for as much CPU and memory as the pod that it replaces.
    """
    if not (namespace := cluster.discovery.namespace_of(new[0].ref)):
        return True
    try:
        quotas = [each.data for each in cluster.list_of(ObjectRef("v1", "ResourceQuota", namespace))]
    except ApiError as error:
        if error.reason is not Reason.NOT_PERMITTED:
            raise
        return None
    needed = sum((_usage(cluster, each) for each in new), Counter[str]())
    freed = sum((_usage(cluster, each) for each in replaced), Counter[str]())
    for quota in quotas:
        if get(quota, "/spec/scopes") or get(quota, "/spec/scopeSelector"):
            continue
        for name, limit in get_map(quota, "/spec/hard").items():
            used, hard = quantity(get_map(quota, "/status/used").get(name, 0)), quantity(limit)
            applies = name in needed or ("pods" in needed and _COMPUTE.fullmatch(name))
            left = hard - used if isinstance(used, Fraction) and isinstance(hard, Fraction) else None
            if applies and left is not None and needed[name] - freed[name] > left:
                return False
    return True


def _usage(cluster: Cluster, resource: Resource) -> Counter[str]:
    """Returns what an object counts for, by the names that a quota uses."""
    plural = cluster.discovery.endpoint(resource.ref).plural
    usage = Counter([f"count/{plural}.{resource.group}"] if resource.group else [f"count/{plural}", plural])
    if resource.is_core("Service") and (form := get(resource.data, "/spec/type")) in ("NodePort", "LoadBalancer"):
        usage["services.nodeports"] = len(get_list(resource.data, "/spec/ports"))
        usage["services.loadbalancers"] = int(form == "LoadBalancer")
    if resource.is_core("PersistentVolumeClaim"):
        size = quantity(get(resource.data, "/spec/resources/requests/storage"))
        usage["requests.storage"] = int(size) if isinstance(size, Fraction) else 0
        of_class = f"{get_text(resource.data, '/spec/storageClassName')}.storageclass.storage.k8s.io/"
        usage.update({of_class + name: usage[name] for name in (plural, "requests.storage")})
    return usage
