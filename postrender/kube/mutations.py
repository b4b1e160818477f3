"""Requests that change an object. Here they can only be sent as dry runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum

from postrender.kube.api import JSON, Request
from postrender.kube.discovery import Discovery
from postrender.kube.errors import ApiError
from postrender.kube.managed_fields import HELM
from postrender.manifest.pointer import Object
from postrender.manifest.resource import ObjectRef, Resource


class Cascade(Enum):
    BACKGROUND = "Background"
    ORPHAN = "Orphan"


class Mutations(ABC):
    """Each is sent under Helm's name as field manager, returns the resulting object, and raises ApiError."""

    manager = HELM

    def __init__(self, discovery: Discovery, before_each: Callable[[], None] = lambda: None) -> None:
        self._discovery = discovery
        self._before_each = before_each
        self._query = {"fieldManager": self.manager}

    @property
    @abstractmethod
    def is_dry_run(self) -> bool: ...

    def create(self, data: Object) -> Object:
        ref = Resource(data).ref
        return self._send(f"create {ref}", "POST", ref._replace(name=""), data)

    def apply(self, data: Object, force: bool = False) -> Object:
        """Server-side apply."""
        ref, query = Resource(data).ref, {"force": str(force).lower()}
        return self._send(f"apply {ref}", "PATCH", ref, data, "application/apply-patch+yaml", query)

    def replace(self, data: Object) -> Object:
        ref = Resource(data).ref
        return self._send(f"replace {ref}", "PUT", ref, data)

    def patch(self, ref: ObjectRef, patch: Object) -> Object:
        """A JSON merge patch."""
        return self._send(f"patch {ref}", "PATCH", ref, patch, "application/merge-patch+json")

    def delete(self, ref: ObjectRef, uid: str, cascade: Cascade = Cascade.BACKGROUND) -> Object:
        """Deletes that very object, and never another that has taken its name."""
        options: Object = {"preconditions": {"uid": uid}, "propagationPolicy": cascade.value}
        # With a body, the server reads a delete's options from there alone.
        return self._send(f"delete {ref}", "DELETE", ref, options | ({"dryRun": ["All"]} if self.is_dry_run else {}))

    def evict(self, pod: Resource) -> None:
        """Deletes that very pod, if its disruption budget allows that."""
        options: Object = {"preconditions": {"uid": pod.uid}}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
        path = f"{self._discovery.path(pod.ref)}/eviction"
        query = {"dryRun": "All"} if self.is_dry_run else {}
        self._before_each()
        self._discovery.api.send(Request(f"evict {pod.ref}", "POST", path, query, body))

    def _send(
        self, doing: str, verb: str, ref: ObjectRef, body: Object, form: str = JSON, query: dict[str, str] | None = None
    ) -> Object:
        query = (query or {}) | self._query | ({"dryRun": "All"} if self.is_dry_run else {})
        self._before_each()
        return self._discovery.api.send(Request(doing, verb, self._discovery.path(ref), query, body, form))


class DryRun(Mutations):
    is_dry_run = True

    def strictly(self, send: Callable[["DryRun"], Object]) -> tuple[Object, ApiError | None]:
        """The result of a request, and the error that names any fields which the server has silently dropped."""
        strict = DryRun(self._discovery)
        strict._query["fieldValidation"] = "Strict"
        try:
            return send(strict), None
        except ApiError as error:
            if not error.unknown_fields:
                raise
            return send(self), error
