"""Finds the objects that name an owner. The server cannot select by owner, so every kind is listed."""

from typing import NamedTuple
from urllib.parse import quote

from postrender.kube.api import Request
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError
from postrender.manifest.pointer import find, get_list
from postrender.manifest.resource import ObjectRef, Resource

_COLLECTED = {"list", "watch", "delete"}  # the garbage collector handles the kinds that have these verbs


class Found(NamedTuple):
    objects: list[Resource]  # with their metadata alone
    is_complete: bool


class Dependents:
    """Lists each namespace once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_namespace: dict[str, Found] = {}

    def of(self, owner: Resource) -> Found:
        """For a cluster-scoped owner, no namespace is searched."""
        namespace = self._cluster.discovery.namespace_of(owner.ref)
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = self._all_with_an_owner(namespace)
        objects, is_complete = self._by_namespace[namespace]
        owned = [each for each in objects if owner.uid in owner_uids(each)]
        return Found(owned, is_complete and bool(namespace))

    def _all_with_an_owner(self, namespace: str) -> Found:
        groups = self._cluster.discovery.api.send(Request("list the API groups", "GET", "/apis"))
        versions = ["v1", *(version for _, version in find(groups, "/groups/*/preferredVersion/groupVersion"))]
        served = in_parallel(lambda version: self._kinds(version, namespace), versions)
        listed = in_parallel(self._list, [kind for kinds in served for kind in kinds or ()])
        objects = [each for objects in listed for each in objects or () if owner_uids(each)]
        return Found(objects, None not in served and None not in listed)

    def _kinds(self, version: str, namespace: str) -> list[ObjectRef] | None:
        path = f"/{'apis' if '/' in version else 'api'}/{quote(version)}"
        try:
            listing = self._cluster.discovery.api.send(Request(f"list the kinds of {version}", "GET", path))
        except ApiError:
            return None
        return [
            ObjectRef(version, entry["kind"], namespace)
            for entry in get_list(listing, "/resources")
            if _COLLECTED.issubset(get_list(entry, "/verbs"))
            and entry["namespaced"] == bool(namespace)
            and entry["kind"] != "Event"
        ]

    def _list(self, kind: ObjectRef) -> list[Resource] | None:
        try:
            return list(map(Resource, self._cluster.list_of(kind, only_metadata=True).items))
        except ApiError:
            return None


def owner_uids(resource: Resource) -> list[str]:
    return [uid for _, uid in find(resource.data, "/metadata/ownerReferences/*/uid")]
