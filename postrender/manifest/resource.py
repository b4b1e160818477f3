"""A Kubernetes object: its identity, its edits, and how it is found by name."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, NamedTuple, Protocol, TypeVar

import jsonpatch

from postrender.errors import Error
from postrender.manifest.pointer import Object, as_text, children, dotted, get, get_map, get_text, parent
from postrender.manifest.scalars import Pinned, decode_base64, inline

T = TypeVar("T")
ORIGINAL_NAME = "postrender/original-name"
KEPT = "postrender/kept"
STRATEGY = "postrender/on-immutable-change"
HELM_FILENAME = "postrenderer.helm.sh/postrender-filename"
# Labels that only carry the version of the chart or of its program.
VERSION_LABELS = ("helm.sh/chart", "chart", "app.kubernetes.io/version")
# Charts often give these a namespace, which the server ignores.
CLUSTER_SCOPED = frozenset({
    "ClusterRole", "ClusterRoleBinding", "CSIDriver", "CustomResourceDefinition", "IngressClass", "Namespace",
    "PersistentVolume", "PriorityClass", "RuntimeClass", "ServiceCIDR", "StorageClass", "VolumeAttributesClass",
})  # fmt: skip
_HOOK = "helm.sh/hook"
_HOOK_EVENTS = frozenset({
    "pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete",
    "post-delete", "test", "test-success",
})  # fmt: skip


class Source(Protocol):
    """The YAML document that an object came from."""

    number: int
    edited: bool

    def original(self) -> list["Resource"]: ...


class ObjectRef(NamedTuple):
    """Names an object in a cluster or, with no name, all of a kind. An empty namespace is the release's."""

    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""

    @property
    def group(self) -> str:
        return parent(self.api_version)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Resource:
    __slots__ = ("data", "document", "edits")

    def __init__(self, data: Object, document: Source | None = None) -> None:
        self.data = data
        self.document = document
        self.edits = 0  # how often it has been edited

    def _metadata(self, key: str) -> Any:
        """It takes no pointer, since a review reads these fields hundreds of times for each object."""
        metadata = self.data.get("metadata")
        return metadata.get(key) if isinstance(metadata, dict) else None

    @property
    def kind(self) -> str:
        return as_text(self.data.get("kind"))

    @property
    def group(self) -> str:
        return parent(as_text(self.data.get("apiVersion")))

    @property
    def name(self) -> str:
        return as_text(self._metadata("name"))

    @property
    def chart_name(self) -> str:
        """The name before any rename, which identifies the object from one revision to the next."""
        return str(self.annotations.get(ORIGINAL_NAME) or self.name)

    @property
    def namespace(self) -> str:
        return "" if self.kind in CLUSTER_SCOPED else as_text(self._metadata("namespace"))

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(get_text(self.data, "/apiVersion"), self.kind, self.namespace, self.name)

    @property
    def uid(self) -> str:
        return get_text(self.data, "/metadata/uid")

    @property
    def labels(self) -> Object:
        return get_map(self.data, "/metadata/labels")

    @property
    def annotations(self) -> Object:
        annotations = self._metadata("annotations")
        return annotations if isinstance(annotations, dict) else {}

    @property
    def hooks(self) -> set[str]:
        """The events that its helm.sh/hook names. Even an empty one takes the object out of the manifest."""
        annotations = self.annotations
        if _HOOK not in annotations:
            return set()
        return {event.strip() for event in str(annotations[_HOOK] or "").lower().split(",")}

    @property
    def has_unknown_hook(self) -> bool:
        """Helm drops such an object."""
        return not self.hooks <= _HOOK_EVENTS

    def runs_at(self, *events: str) -> bool:
        return not (self.hooks.isdisjoint(events) or self.has_unknown_hook)

    @property
    def is_kept_for_pods(self) -> bool:
        """Whether the chart no longer has it, and it is in the manifest only because pods still need it."""
        return KEPT in self.annotations

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.chart_name or get_text(self.data, '/metadata/generateName')}"

    @property
    def is_being_deleted(self) -> bool:
        return bool(get(self.data, "/metadata/deletionTimestamp"))

    @property
    def kubectl_name(self) -> str:
        return f"{self.kind.lower()}.{self.group}".removesuffix(".") + f"/{self.name}"

    def identity(self, default_namespace: str) -> tuple[str, str, str, str]:
        """The same for a manifest and its live object."""
        namespace = "" if self.kind in CLUSTER_SCOPED else self.namespace or default_namespace
        return self.group, self.kind, namespace, self.name

    def is_core(self, kind: str) -> bool:
        return self.kind == kind and not self.group

    def content(self, as_pinned: bool = False) -> dict[str, bytes]:
        """The files of a ConfigMap or Secret. Digests are of the text as it was given, whatever is pinned."""

        def text(value: Any) -> str:
            return value.as_given if isinstance(value, Pinned) and not as_pinned else _text(value)

        encoded, plain = ("/data", "/stringData") if self.kind == "Secret" else ("/binaryData", "/data")
        files = {key: decode_base64(text(value)) for key, value in get_map(self.data, encoded).items()}
        return files | {key: text(value).encode() for key, value in get_map(self.data, plain).items()}

    def apply(self, operation: Object) -> None:
        """Applies one JSON Patch operation. Every edit comes through here."""
        patched = jsonpatch.apply_patch(self.data, [deepcopy(operation)], in_place=True)
        if patched is not self.data:
            self.data.clear()
            self.data.update(patched)
        self.edits += 1
        if self.document:
            self.document.edited = True

    def remove(self, pointer: str) -> None:
        """Removes a field if it is there, even if it is null."""
        if pointer in dict(children(get(self.data, parent(pointer)), parent(pointer))):
            self.apply({"op": "remove", "path": pointer})

    def put(self, pointer: str, value: Any) -> None:
        """Sets a field, making the mappings above it. None removes it."""
        current = get(self.data, pointer)
        if repr(current) == repr(value):
            return
        if value is None:
            self.apply({"op": "remove", "path": pointer})
            return
        if get(self.data, parent(pointer)) is None:
            self.put(parent(pointer), {})
        if current is None and not isinstance(get(self.data, parent(pointer)), dict):
            raise Error(f"{self.label}: {dotted(parent(pointer))} must be a mapping")
        self.apply({"op": "add" if current is None else "replace", "path": pointer, "value": value})


def in_namespace(candidates: list[tuple[str, T]], wanted: str, default: str) -> T | None:
    """Picks among (namespace, object) pairs.

    A missing namespace is the release's, `default`. If that is unknown too, it matches only a sole candidate.
    """
    exact = [found for namespace, found in candidates if (namespace or default) == (wanted or default)]
    if exact:
        return exact[-1]
    loose = [found for namespace, found in candidates if not (namespace and wanted)]
    return loose[0] if len(loose) == 1 and not default else None


class Index:
    """Finds the object that a name refers to. Of two objects with one name, the later one is found."""

    def __init__(self, resources: Iterable[Resource], namespace: str) -> None:
        self._namespace = namespace
        self._named: dict[tuple[str, str], list[tuple[str, Resource]]] = {}
        # An object that is kept for pods may have the chart's name for its renamed successor.
        for resource in sorted(resources, key=lambda each: not each.is_kept_for_pods):
            for name in {resource.name, resource.chart_name} - {""}:
                self._named.setdefault((resource.kind, name), []).append((resource.namespace, resource))
        self.kinds = sorted({kind for kind, _ in self._named})

    def find(self, kind: str, name: str, namespace: str) -> Resource | None:
        wanted = "" if kind in CLUSTER_SCOPED else namespace
        return in_namespace(self._named.get((kind, name), []), wanted, self._namespace)

    def in_any_namespace(self, kind: str, name: str) -> list[Resource]:
        return [resource for _, resource in self._named.get((kind, name), [])]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else inline(value)
