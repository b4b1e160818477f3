"""What the API server serves: its version, the path of each kind, and the fields of each kind."""

import threading
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

from postrender.kube.api import RememberingApi, Request
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import Object, find, get_list, get_map, get_text, steps
from postrender.manifest.resource import ObjectRef


class Endpoint(NamedTuple):
    plural: str
    namespaced: bool
    verbs: list[str]


class Discovery:
    def __init__(self, api: RememberingApi, namespace: str) -> None:
        self.api, self._namespace = api, namespace
        self._known: dict[str, dict[str, Endpoint]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def endpoint(self, ref: ObjectRef) -> Endpoint:
        if not (endpoint := self.endpoints(ref.api_version).get(ref.kind)):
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
            if kind in self.endpoints(api_version):
                return api_version
        for api_version in self.api_versions(only_preferred=True):
            if kind in self.endpoints(api_version):
                return api_version
        raise ApiError(f"find the kind {kind}", Reason.NO_SUCH_KIND)

    def server_version(self) -> str:
        return get_text(self.api.send(Request("read the server's version", "GET", "/version")), "/gitVersion")

    def api_versions(self, only_preferred: bool = False) -> list[str]:
        groups = self.api.send(Request("list the API groups", "GET", "/apis"))
        versions = "preferredVersion" if only_preferred else "versions/*"
        return ["v1", *(version for _, version in find(groups, f"/groups/*/{versions}/groupVersion"))]

    def endpoints(self, api_version: str) -> dict[str, Endpoint]:
        """Returns the endpoint of each kind of an API version."""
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
        return {
            entry["kind"]: Endpoint(entry["name"], entry["namespaced"], get_list(entry, "/verbs")) for entry in entries
        }


class Schemas:
    """The OpenAPI schemas, which every user may read. Each is read on first use. Threads may share it."""

    def __init__(self, discovery: Discovery) -> None:
        self._api = discovery.api
        self._lock = threading.Lock()
        self._read_once = cache(self._read)

    def lacks_field(self, ref: ObjectRef, pointer: str) -> bool:
        """Whether the server drops the field because the kind has none of that name. False if it does not say."""
        with self._lock:
            schemas = self._read_once(ref.api_version)
        name = {"group": ref.group, "version": ref.api_version.rpartition("/")[2], "kind": ref.kind}
        of_kind = (each for each in schemas.values() if name in get_list(each, "/x-kubernetes-group-version-kind"))
        schema: Object = next(of_kind, {})
        for step in steps(pointer):
            if reference := get_text(schema, "/$ref") or get_text(schema, "/allOf/0/$ref"):
                schema = schemas.get(reference.rpartition("/")[2], {})
            properties = get_map(schema, "/properties")
            if properties and step not in properties and not schema.get("x-kubernetes-preserve-unknown-fields"):
                return True
            schema = properties.get(step) or get_map(schema, "/items") or get_map(schema, "/additionalProperties")
        return False

    def _read(self, api_version: str) -> Object:
        path = f"/openapi/v3{_root(api_version)}"
        try:
            document = self._api.send(Request(f"read the schema of {api_version}", "GET", path))
        except ApiError:
            return {}
        return get_map(document, "/components/schemas")


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version or '-')}"
