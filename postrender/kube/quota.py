"""Whether an object can be created again. A dry run cannot tell, since the old one still counts."""

import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import find, get, get_map, get_text
from postrender.manifest.quantity import quantity
from postrender.manifest.resource import ObjectRef, Resource

_COUNTS_PODS = re.compile(r"(count/)?pods|(requests\.|limits\.)?(cpu|memory|ephemeral-storage)")


def fits_quota(cluster: Cluster, live: Resource, new: Resource, owned: list[ObjectRef]) -> bool:
    """`owned` are kinds of which some are deleted and created again with it."""
    if not (namespace := cluster.discovery.namespace_of(new.ref)):
        return True
    try:
        quotas = cluster.list_of(ObjectRef("v1", "ResourceQuota", namespace)).items
    except ApiError as error:
        if error.reason is not Reason.NOT_PERMITTED:
            raise
        return _fits_beside_the_old_one(cluster, new)
    if quotas and new.is_core("Pod"):  # what a pod counts for depends on defaults and scopes
        return _fits_beside_the_old_one(cluster, new)
    freed = _usage(cluster, live)
    needed = _usage(cluster, new)
    needed |= {_count_name(cluster, kind): 0 for kind in owned if kind.kind == "ReplicaSet"}
    for quota in quotas:
        for name, limit in get_map(quota, "/spec/hard").items():
            used = quantity(get_map(quota, "/status/used").get(name, 0))
            if (
                name in needed
                and isinstance(used, Fraction)
                and used - freed.get(name, 0) + needed[name] > quantity(limit)
            ):
                return False
    return True


def claims_fit_quota(cluster: Cluster, claims: list[Resource]) -> bool:
    """Whether all of these new claims fit together. A dry run counts only one at a time."""
    needed: Counter[str] = Counter()
    for claim in claims:
        size = quantity(get(claim.data, "/spec/resources/requests/storage"))
        of_class = f"{get_text(claim.data, '/spec/storageClassName')}.storageclass.storage.k8s.io/"
        needed["count/persistentvolumeclaims"] += 1
        for prefix in ("", of_class):
            needed[f"{prefix}persistentvolumeclaims"] += 1
            needed[f"{prefix}requests.storage"] += int(size) if isinstance(size, Fraction) else 0
    room = _room(cluster, claims[0].namespace) if claims else ()
    return all(needed[name] <= left for name, left in room if name in needed)


def has_too_many_pods(cluster: Cluster, namespace: str) -> bool:
    """Whether pods use more than a quota allows, as after it was lowered."""
    return any(left < 0 for name, left in _room(cluster, namespace) if _COUNTS_PODS.fullmatch(name))


def _room(cluster: Cluster, namespace: str) -> Iterator[tuple[str, Fraction]]:
    """What is left under each limit of the quotas that have no scope. Nothing if the user may not list them."""
    try:
        quotas = cluster.list_of(ObjectRef("v1", "ResourceQuota", namespace)).items
    except ApiError as error:
        if error.reason is not Reason.NOT_PERMITTED:
            raise
        return
    for quota in quotas:
        if get(quota, "/spec/scopes") or get(quota, "/spec/scopeSelector"):
            continue
        for name, limit in get_map(quota, "/spec/hard").items():
            used = quantity(get_map(quota, "/status/used").get(name, 0))
            if isinstance(used, Fraction) and isinstance(hard := quantity(limit), Fraction):
                yield name, hard - used


def _fits_beside_the_old_one(cluster: Cluster, new: Resource) -> bool:
    try:
        cluster.dry_run.create(new.data)
    except ApiError as error:
        return error.reason is not Reason.OVER_QUOTA
    return True


def _usage(cluster: Cluster, resource: Resource) -> dict[str, int]:
    usage = {_count_name(cluster, resource.ref): 1}
    if not resource.group:
        usage[cluster.discovery.endpoint(resource.ref).plural] = 1
    if resource.is_core("Service") and (form := get(resource.data, "/spec/type")) in ("NodePort", "LoadBalancer"):
        usage["services.nodeports"] = len(find(resource.data, "/spec/ports/*"))
        if form == "LoadBalancer":
            usage["services.loadbalancers"] = 1
    return usage


def _count_name(cluster: Cluster, kind: ObjectRef) -> str:
    return f"count/{cluster.discovery.endpoint(kind).plural}.{kind.group}".removesuffix(".")
