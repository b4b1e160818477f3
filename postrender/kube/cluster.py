"""A read-only view of the cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from postrender.kube.api import Api, RememberingApi, Request
from postrender.kube.discovery import Discovery
from postrender.kube.errors import ApiError, Reason
from postrender.kube.mutations import DryRun
from postrender.manifest.pointer import Object, get, get_list, get_text
from postrender.manifest.resource import ObjectRef, Resource

T = TypeVar("T")
R = TypeVar("R")
_AT_A_TIME = 16
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class Cluster:
    """Every method raises ApiError, or MissingProgram if there is no kubectl. A reference with no name is a kind."""

    def __init__(self, api: Api | RememberingApi, namespace: str) -> None:
        self._api = RememberingApi(api)
        self.discovery = Discovery(self._api, namespace)
        self.dry_run = DryRun(self.discovery)

    def remembering(self) -> AbstractContextManager[None]:
        """Within this block, the same read or dry run is sent only once. Do not wait for a change in it."""
        return self.discovery.api.remembering()

    def get(self, ref: ObjectRef) -> Object | None:
        try:
            return self._api.send(Request(f"read {ref}", "GET", self.discovery.path(ref)))
        except ApiError as error:
            if error.reason is Reason.NOT_FOUND:
                return None
            raise

    def list_of(self, kind: ObjectRef, selector: str = "", only_metadata: bool = False) -> list[Resource]:
        request = Request(f"list {kind.kind} objects", "GET", self.discovery.path(kind), {"labelSelector": selector})
        listed = self._api.send(request._replace(accept=_ONLY_METADATA) if only_metadata else request)
        its_type = {"apiVersion": kind.api_version, "kind": kind.kind}
        return [Resource(item | its_type) for item in get_list(listed, "/items")]

    def in_all_namespaces(self, kind: ObjectRef) -> Iterator[Object]:
        """Yields the objects of a kind, and reads them a page at a time."""
        path = self.discovery.path(kind, in_all_namespaces=True)
        next_page = ""
        while True:
            query = {"limit": "500", "continue": next_page}
            page = self._api.send(Request(f"list {kind.kind} objects", "GET", path, query))
            yield from get_list(page, "/items")
            if not (next_page := get_text(page, "/metadata/continue")):
                return

    def has_any(self, kind: ObjectRef) -> bool:
        """Whether the kind has an object in any namespace."""
        path = self.discovery.path(kind, in_all_namespaces=True)
        request = Request(f"list {kind.kind} objects", "GET", path, {"limit": "1"}, accept=_ONLY_METADATA)
        return bool(self._api.send(request).get("items"))

    def may(self, verb: str, ref: ObjectRef) -> bool:
        plural, namespace = self.discovery.endpoint(ref).plural, self.discovery.namespace_of(ref)
        action = {"verb": verb, "group": ref.group, "resource": plural, "namespace": namespace, "name": ref.name}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self._api.send(
            Request("check your rights", "POST", path, body={"spec": {"resourceAttributes": action}})
        )
        return bool(get(review, "/status/allowed"))

    def who_am_i(self) -> tuple[str, list[str]]:
        """The user's name and groups."""
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        user = get(self._api.send(Request("ask who you are", "POST", path, body={})), "/status/userInfo")
        return get_text(user, "/username"), get(user, "/groups") or []


def in_parallel(action: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For requests, several at a time. The results keep the order of the items."""
    pool = ThreadPoolExecutor(_AT_A_TIME)
    try:
        return list(pool.map(action, items))
    finally:
        pool.shutdown(cancel_futures=True)
