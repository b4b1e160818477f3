"""Finds the objects that name an owner. The server cannot select by owner, so every kind is listed."""

from typing import NamedTuple

from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError
from postrender.kube.pods import owner_uids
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
        versions = self._cluster.discovery.api_versions(only_preferred=True)
        served = in_parallel(lambda version: self._kinds(version, namespace), versions)
        listed = in_parallel(self._list, [kind for kinds in served for kind in kinds or ()])
        objects = [each for objects in listed for each in objects or () if owner_uids(each)]
        return Found(objects, None not in served and None not in listed)

    def _kinds(self, version: str, namespace: str) -> list[ObjectRef] | None:
        try:
            endpoints = self._cluster.discovery.endpoints(version)
        except ApiError:
            return None
        return [
            ObjectRef(version, kind, namespace)
            for kind, endpoint in endpoints.items()
            if _COLLECTED.issubset(endpoint.verbs) and endpoint.namespaced == bool(namespace) and kind != "Event"
        ]

    def _list(self, kind: ObjectRef) -> list[Resource] | None:
        try:
            return list(map(Resource, self._cluster.list_of(kind, only_metadata=True).items))
        except ApiError:
            return None
