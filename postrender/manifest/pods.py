"""Pod templates, the config that they read, and the label selectors that pick their pods."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from postrender.manifest.pointer import Object, Path, find, get, get_map, get_text, join, keys_in
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

# Where a ConfigMap or Secret is named: the pattern of the reference, its kind, and the field with the name.
_IN_VOLUME = (
    ("/configMap", "ConfigMap", "/name"),
    ("/secret", "Secret", "/secretName"),
    ("/projected/sources/*/configMap", "ConfigMap", "/name"),
    ("/projected/sources/*/secret", "Secret", "/name"),
)
_IN_VARIABLE = (("/valueFrom/configMapKeyRef", "ConfigMap"), ("/valueFrom/secretKeyRef", "Secret"))
_IN_ENV_FROM = (("/envFrom/*/configMapRef", "ConfigMap"), ("/envFrom/*/secretRef", "Secret"))


class Read(NamedTuple):
    """A ConfigMap or Secret that a pod reads, through a volume or a variable."""

    kind: str
    name: str
    keys: frozenset[str] | None  # None is every key
    volume: str | None = None
    variable: str | None = None
    is_optional: bool = False


class PodTemplate:
    def __init__(self, resource: Resource, pointer: str) -> None:
        self.resource, self.pointer = resource, pointer

    @property
    def template(self) -> Object:
        return get_map(self.resource.data, self.pointer)

    def annotation(self, key: str) -> Any:
        """Many charts let users annotate only the pod template, so that counts too."""
        return self.resource.annotations.get(key, get_map(self.template, "/metadata/annotations").get(key))

    def containers(self) -> list[tuple[str, Object]]:
        return self._entries("/spec/initContainers/*") + self._entries("/spec/containers/*")

    def volumes(self) -> list[tuple[str, Object]]:
        return self._entries("/spec/volumes/*")

    def volume_reads(self) -> Iterator[Read]:
        for _, volume in self.volumes():
            for pattern, kind, name in _IN_VOLUME:
                for _, source in find(volume, pattern):
                    keys = frozenset(str(key) for _, key in find(source, "/items/*/key"))
                    yield _read(kind, source, name, keys or None, volume=get_text(volume, "/name"))

    def reads(self) -> Iterator[Read]:
        """The ConfigMaps and Secrets that its volumes and its containers' variables name."""
        yield from self.volume_reads()
        for _, container in self.containers():
            yield from env_reads(container)

    def _entries(self, pattern: str) -> list[tuple[str, Object]]:
        return [entry for entry in find(self.template, pattern, self.pointer) if isinstance(entry[1], dict)]


def env_reads(container: Object) -> Iterator[Read]:
    """The ConfigMaps and Secrets from which a container takes variables."""
    for _, variable in find(container, "/env/*"):
        if not (isinstance(variable, dict) and "valueFrom" in variable):
            continue
        for pointer, kind in _IN_VARIABLE:
            if source := get(variable, pointer):
                keys = frozenset({get_text(source, "/key")})
                yield _read(kind, source, "/name", keys, variable=get_text(variable, "/name"))
    for pattern, kind in _IN_ENV_FROM:
        for _, source in find(container, pattern):
            yield _read(kind, source, "/name", None)


def _read(kind: str, reference: Any, name_field: str, keys: frozenset[str] | None, **through: str) -> Read:
    return Read(kind, get_text(reference, name_field), keys, **through, is_optional=get(reference, "/optional") is True)


def mounts(container: Object, pointer: str = "") -> list[tuple[str, Object]]:
    return [entry for entry in find(container, "/volumeMounts/*", pointer) if isinstance(entry[1], dict)]


def config_sources(stream: Stream) -> list[Resource]:
    return [resource for resource in stream.select({"ConfigMap", "Secret"}) if not resource.group]


def service_account_of(resource: Resource, spec: str) -> str:
    """The account that the pod spec at this pointer runs as. `serviceAccount` is the field's older name."""
    names = (get_text(resource.data, f"{spec}/{field}") for field in ("serviceAccountName", "serviceAccount"))
    return next(filter(None, names), "default")


def embedded_pod_specs(resource: Resource, under: str = "") -> list[str]:
    """The pointer of every pod spec in an object, whatever its kind. A CRD only describes other objects."""
    return [] if resource.kind == "CustomResourceDefinition" else list(_pod_specs(get(resource.data, under), under))


def _pod_specs(value: Any, pointer: str) -> Iterator[str]:
    """A pod spec is a map with a list of named containers."""
    if isinstance(value, dict):
        if any(get_text(container, "/name") for _, container in find(value, "/containers/*")):
            yield pointer
            return
        for key, child in value.items():
            yield from _pod_specs(child, join(pointer, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _pod_specs(child, join(pointer, index))


def is_image(path: Path) -> bool:
    """Whether the field names an image. A custom resource may have `sidecarImage`, or split it as in `image.tag`."""
    holder, key = ["", "", *keys_in(path)][-2:]
    if key in ("registry", "repository", "name", "tag", "digest"):
        key = holder
    return key in ("image", "imageName") or key.endswith("Image")


class Term(NamedTuple):
    """One condition of a label selector."""

    key: str
    operator: str
    values: list[str]

    def admits(self, labels: Object) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        """As `kubectl --selector` takes it."""
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


def terms(selector: Object) -> list[Term]:
    """The conditions of a selector. It takes a plain map of labels too, as a DeploymentConfig has."""
    plain = {key: value for key, value in selector.items() if isinstance(value, str)}
    result = [Term(key, "In", [str(value or "")]) for key, value in (plain | get_map(selector, "/matchLabels")).items()]
    for _, expression in find(selector, "/matchExpressions/*"):
        values = [str(value) for _, value in find(expression, "/values/*")]
        result.append(Term(get_text(expression, "/key"), get_text(expression, "/operator"), values))
    return result


def selects(selector: Object, labels: Object) -> bool:
    """An empty selector selects nothing, as for a Service."""
    return bool(found := terms(selector)) and all(term.admits(labels) for term in found)
