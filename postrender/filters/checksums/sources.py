"""The sources of a workload: the objects that it reads, which of them the chart renders, and their content."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.config.settings import ObjectPattern
from postrender.digests import CHECKSUM_PREFIX, canonical_json, checksum_key
from postrender.errors import Error
from postrender.filters.records import removed_keys
from postrender.manifest.pods import Read, config_sources, env_reads, mounts
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.stream import Stream

OPT = "postrender/checksum"
DEPENDS_ON = "postrender/depends-on"
UPGRADE_HOOKS = {"pre-upgrade", "post-upgrade"}
_CONFIG_KINDS = {"configmap": "ConfigMap", "secret": "Secret"}
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


class Dependency(NamedTuple):
    """One object that a workload reads, in however many ways."""

    kind: str
    name: str  # the chart's name for it
    namespace: str
    source: Resource | None  # None if the chart does not render it
    keys: frozenset[str] | None  # None is every key
    is_optional: bool  # whether a pod starts without it
    is_declared: bool  # whether postrender/depends-on names it
    is_reloaded: bool  # whether a sidecar makes the pod see its changes
    is_opted_out: bool  # by --no-checksum

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def key(self) -> str:
        return checksum_key(self.kind, self.name)

    @property
    def is_config(self) -> bool:
        return self.kind in _CONFIG_KINDS.values()

    @property
    def ref(self) -> ObjectRef:
        """The live ConfigMap or Secret, unless it is renamed."""
        return ObjectRef("v1", self.kind, self.namespace, self.name)

    @property
    def is_wanted(self) -> bool:
        """Whether a change to it should roll the workload."""
        choice = opted(self.source.annotations.get(OPT)) if self.source else None
        return not self.is_opted_out and (not self.is_reloaded if choice is None else choice)

    def files_in(self, version: Resource | None) -> dict[str, bytes]:
        """Returns what the workload gets from that version of the object. Of another kind, it is each field as JSON."""
        if not version:
            return {}
        if self.is_config:
            return config_files(version, self.keys)
        return {name: canonical_json(value) for name, value in content_fields(version).items()}

    @property
    def is_confidential(self) -> bool:
        """Any kind but a ConfigMap may hold a password."""
        return self.kind != "ConfigMap"


class Sources:
    """The objects of a stream that a workload can depend on."""

    def __init__(
        self,
        stream: Stream,
        namespace: str,
        reloaders: list[str],
        with_hooks: bool = True,
        opted_out: Sequence[ObjectPattern] = (),
    ) -> None:
        self._stream = stream
        self._namespace = namespace
        self._reloaders = reloaders
        self._with_hooks = with_hooks
        self._opted_out = opted_out
        self._config = self._index(config_sources(stream))

    def dependencies_of(self, pod: Workload) -> list[Dependency]:
        namespace = pod.resource.namespace
        declared = dict.fromkeys(_declared_reads(pod))
        from_env = [read for _, container in pod.containers() for read in env_reads(container)]
        reads: dict[Resource | tuple[str, str], list[Read]] = {}
        for read in (read for read in (*pod.volume_reads(), *from_env, *declared) if read.name):
            reads.setdefault(self._find(read, namespace) or (read.kind, read.name), []).append(read)
        reloaded = set() if opted(pod.annotation(OPT)) else _reloaded_volumes(pod, self._reloaders)
        with_sub_path = _volumes_with_sub_path(pod) if reloaded else set()
        dependencies = []
        for found, its_reads in reads.items():
            kind, name = (_kind_of(found), found.chart_name) if isinstance(found, Resource) else found
            volumes = {read.volume for read in its_reads}
            named = [read.keys for read in its_reads if read.keys is not None]
            dependency = Dependency(
                kind=kind,
                name=name,
                namespace=namespace,
                source=found if isinstance(found, Resource) else None,
                keys=frozenset().union(*named) if len(named) == len(its_reads) else None,
                is_optional=all(read.is_optional for read in its_reads),
                is_declared=any(read in declared for read in its_reads),
                # Variables and subPath mounts never see new content, whatever reloads.
                is_reloaded=bool(volumes & reloaded) and None not in volumes and not volumes & with_sub_path,
                is_opted_out=any(pattern.covers(kind, name) for pattern in self._opted_out),
            )
            dependencies.append(dependency)
        return sorted(dependencies, key=lambda dependency: dependency.label)

    def _find(self, read: Read, namespace: str) -> Resource | None:
        if read.kind in _CONFIG_KINDS.values():
            return self._config.find(read.kind, read.name, namespace)
        kind, _, group = read.kind.lower().partition(".")
        candidates = [each for each in self._stream.select(_InAnyCase(kind)) if group in ("", each.group)]
        return self._index(candidates).find(candidates[0].kind, read.name, namespace) if candidates else None

    def _index(self, resources: list[Resource]) -> Index:
        """Of hooks, only those that run before an upgrade; a regular object of the same name is applied after them."""
        hooks = [each for each in resources if "pre-upgrade" in each.hooks and self._with_hooks]
        return Index(hooks + [each for each in resources if not each.hooks], self._namespace)


class _InAnyCase:
    """Contains one kind, in upper or lower case."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __contains__(self, kind: object) -> bool:
        return str(kind).lower() == self._kind


def wants_checksums(pod: Workload) -> bool:
    mode = pod.rule.checksums
    choice = opted(pod.annotation(OPT))
    is_wanted = mode is ChecksumMode.ALWAYS if choice is None else choice
    return is_wanted and mode is not ChecksumMode.NEVER and not pod.resource.hooks


def opted(value: Any) -> bool | None:
    """Returns what the annotation postrender/checksum says, or None if it is neither true nor false."""
    return {"true": True, "false": False}.get(str(value).strip().lower())


def check_annotations(pod: Workload, dependencies: list[Dependency]) -> None:
    """Raises an Error for a mistyped annotation on the workload or on one of its sources."""
    values = [(each.source, each.source.annotations.get(OPT)) for each in dependencies if each.source]
    for resource, value in ((pod.resource, pod.annotation(OPT)), *values):
        if value is not None and opted(value) is None:
            raise Error(f'{resource.label}: the annotation {OPT} must be "true" or "false"')
    for entry in _declared_entries(pod):
        kind, _, name = entry.partition("/")
        if wants_checksums(pod) and not (kind and name):
            raise Error(f'{pod.resource.label}: {DEPENDS_ON} takes KIND/NAME, such as secret/login, not "{entry}"')


def unrendered_config(dependencies: Iterable[Dependency]) -> list[Dependency]:
    """Returns the ConfigMaps and Secrets that should roll the workload, but that the chart does not render."""
    return [each for each in dependencies if each.is_config and not each.source and each.is_wanted]


def config_files(config: Resource, keys: frozenset[str] | None, as_pinned: bool = False) -> dict[str, bytes]:
    """Returns these keys of a ConfigMap or Secret, or all of them for None."""
    files = config.content(as_pinned).items()
    removed = removed_keys(config)
    return {name: data for name, data in files if (keys is None or name in keys) and name not in removed}


def content_fields(resource: Resource) -> Object:
    """Returns the top-level fields that count as the content of a source of any other kind."""
    return {name: _as_rendered(value) for name, value in resource.data.items() if name not in _NOT_CONTENT}


def _as_rendered(value: Any) -> Any:
    """Leaves out the checksums that a stored workload has, and the maps that were made to hold them."""
    if not isinstance(value, dict):
        return value
    kept = {key: _as_rendered(child) for key, child in value.items() if not key.startswith(CHECKSUM_PREFIX)}
    return {key: child for key, child in kept.items() if child or key not in ("metadata", "annotations")}


def _declared_entries(pod: Workload) -> list[str]:
    return re.findall(r"[^,\s]+", str(pod.annotation(DEPENDS_ON) or ""))


def _declared_reads(pod: Workload) -> list[Read]:
    entries = (entry.partition("/") for entry in _declared_entries(pod))
    return [Read(_CONFIG_KINDS.get(kind.lower(), kind), name, None, is_optional=True) for kind, _, name in entries]


def _kind_of(source: Resource) -> str:
    """Adds the group to a custom kind that is called Secret or ConfigMap, so that it is not taken for one."""
    is_namesake = source.group and source.kind in _CONFIG_KINDS.values()
    return f"{source.kind}.{source.group}" if is_namesake else source.kind


def _reloaded_volumes(pod: Workload, reloaders: list[str]) -> set[str]:
    """Returns the volumes that a reloader mounts, if it runs beside another container."""

    def keeps_running(pointer: str, container: Object) -> bool:
        return "/initContainers/" not in pointer or container.get("restartPolicy") == "Always"

    def is_reloader(container: Object) -> bool:
        image = get_text(container, "/image").rpartition("/")[2]
        return any(reloader in image for reloader in reloaders)

    running = [container for pointer, container in pod.containers() if keeps_running(pointer, container)]
    if len(running) < 2:
        return set()
    return {get_text(mount, "/name") for each in filter(is_reloader, running) for _, mount in mounts(each)}


def _volumes_with_sub_path(pod: Workload) -> set[str]:
    all_mounts = (mount for _, container in pod.containers() for _, mount in mounts(container))
    return {get_text(mount, "/name") for mount in all_mounts if mount.get("subPath") or mount.get("subPathExpr")}
