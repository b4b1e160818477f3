"""Where the API server keeps each kind."""

import threading
from typing import NamedTuple
from urllib.parse import quote

from postrender.kube.api import Api, Request
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import find
from postrender.manifest.resource import ObjectRef


class Endpoint(NamedTuple):
    plural: str
    namespaced: bool


class Discovery:
    def __init__(self, api: Api, namespace: str) -> None:
        self.api, self._namespace = api, namespace
        self._known: dict[str, dict[str, Endpoint]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def endpoint(self, ref: ObjectRef) -> Endpoint:
        if not (endpoint := self._endpoints(ref.api_version).get(ref.kind)):
            raise ApiError(f"find the kind {ref.kind} of {ref.api_version}", Reason.NO_SUCH_KIND)
        return endpoint

    def namespace_of(self, ref: ObjectRef) -> str:
        """Empty for a cluster-scoped kind. An object that names no namespace is in the release's."""
        return ref.namespace or self._namespace if self.endpoint(ref).namespaced else ""

    def path(self, ref: ObjectRef, in_all_namespaces: bool = False) -> str:
        """Of the object or, if the reference has no name, of its collection."""
        namespace = "" if in_all_namespaces else self.namespace_of(ref)
        parts = [*(("namespaces", namespace) if namespace else ()), self.endpoint(ref).plural, ref.name]
        return "/".join([_root(ref.api_version), *(quote(part, safe=":") for part in parts if part)])

    def api_version_of(self, kind: str) -> str:
        """For a rule that names a kind alone. The groups of Kubernetes itself come first."""
        for api_version in ("v1", "apps/v1", "batch/v1"):
            if kind in self._endpoints(api_version):
                return api_version
        groups = self.api.send(Request("list the API groups", "GET", "/apis"))
        for _, api_version in find(groups, "/groups/*/preferredVersion/groupVersion"):
            if kind in self._endpoints(api_version):
                return str(api_version)
        raise ApiError(f"find the kind {kind}", Reason.NO_SUCH_KIND)

    def _endpoints(self, api_version: str) -> dict[str, Endpoint]:
        with self._locks.setdefault(api_version, threading.Lock()):
            if api_version not in self._known:
                self._known[api_version] = self._ask(api_version)
            return self._known[api_version]

    def _ask(self, api_version: str) -> dict[str, Endpoint]:
        try:
            listing = self.api.send(Request(f"list the kinds of {api_version}", "GET", _root(api_version)))
        except ApiError as error:
            if error.reason is Reason.NOT_FOUND:  # after any other failure, the kinds may well exist
                return {}
            raise
        entries = (entry for _, entry in find(listing, "/resources/*") if "/" not in entry["name"])
        return {entry["kind"]: Endpoint(entry["name"], entry["namespaced"]) for entry in entries}


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version or '-')}"
