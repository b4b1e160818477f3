"""Reads about the whole cluster, not one namespace."""

from collections.abc import Iterator

from postrender.kube.api import Request
from postrender.kube.cluster import Cluster
from postrender.manifest.pointer import Object, find, get_list, get_text
from postrender.manifest.resource import ObjectRef


def server_version(cluster: Cluster) -> str:
    return get_text(cluster.discovery.api.send(Request("read the server's version", "GET", "/version")), "/gitVersion")


def api_versions(cluster: Cluster) -> list[str]:
    groups = cluster.discovery.api.send(Request("list the API groups", "GET", "/apis"))
    return ["v1", *(version for _, version in find(groups, "/groups/*/versions/*/groupVersion"))]


def in_all_namespaces(cluster: Cluster, kind: ObjectRef) -> Iterator[Object]:
    """The objects of a kind, read a page at a time."""
    path = cluster.discovery.path(kind, in_all_namespaces=True)
    next_page = ""
    while True:
        query = {"limit": "500", "continue": next_page}
        page = cluster.discovery.api.send(Request(f"list {kind.kind} objects", "GET", path, query))
        yield from get_list(page, "/items")
        if not (next_page := get_text(page, "/metadata/continue")):
            return
