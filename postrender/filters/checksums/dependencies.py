"""What a workload reads, and which of that the chart renders."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from postrender.config.load import Workload
from postrender.config.rules import ChecksumMode
from postrender.config.settings import ObjectPattern
from postrender.digests import checksum_key
from postrender.filters.checksums.content import config_files, other_files
from postrender.manifest.pods import Read, config_sources, env_reads, mounts
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import Index, ObjectRef, Resource
from postrender.manifest.stream import Stream

OPT = "postrender/checksum"
DEPENDS_ON = "postrender/depends-on"
UPGRADE_HOOKS = {"pre-upgrade", "post-upgrade"}
_CONFIG_KINDS = {"configmap": "ConfigMap", "secret": "Secret"}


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
        """Names the live ConfigMap or Secret, unless it is renamed."""
        return ObjectRef("v1", self.kind, self.namespace, self.name)

    @property
    def is_wanted(self) -> bool:
        """Whether a change to it should roll the workload."""
        choice = opted(self.source.annotations.get(OPT)) if self.source else None
        return not self.is_opted_out and (not self.is_reloaded if choice is None else choice)

    def files_in(self, version: Resource | None) -> dict[str, bytes]:
        """What the workload gets from that version of the object."""
        if not version:
            return {}
        return config_files(version, self.keys) if self.is_config else other_files(version)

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
        declared = dict.fromkeys(declared_reads(pod))
        from_env = [read for _, container in pod.containers() for read in env_reads(container)]
        reads: dict[Resource | tuple[str, str], list[Read]] = {}
        for read in (read for read in (*pod.volume_reads(), *from_env, *declared) if read.name):
            reads.setdefault(self._find(read, namespace) or (read.kind, read.name), []).append(read)
        reloaded = set() if opted(pod.annotation(OPT)) else set(_reloaded_volumes(pod, self._reloaders))
        with_sub_path = {
            get_text(mount, "/name")
            for _, container in (pod.containers() if reloaded else ())
            for _, mount in mounts(container)
            if mount.get("subPath") or mount.get("subPathExpr")
        }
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
    """What the annotation postrender/checksum says, or None if it is neither true nor false."""
    return {"true": True, "false": False}.get(str(value).strip().lower())


def declared_entries(pod: Workload) -> list[str]:
    return re.findall(r"[^,\s]+", str(pod.annotation(DEPENDS_ON) or ""))


def declared_reads(pod: Workload) -> list[Read]:
    entries = (entry.partition("/") for entry in declared_entries(pod))
    return [Read(_CONFIG_KINDS.get(kind.lower(), kind), name, None, is_optional=True) for kind, _, name in entries]


def unrendered_config(dependencies: Iterable[Dependency]) -> list[Dependency]:
    return [each for each in dependencies if each.is_config and not each.source and each.is_wanted]


def _kind_of(source: Resource) -> str:
    """A custom kind that is called Secret is no Secret."""
    is_namesake = source.group and source.kind in _CONFIG_KINDS.values()
    return f"{source.kind}.{source.group}" if is_namesake else source.kind


def _reloaded_volumes(pod: Workload, reloaders: list[str]) -> Iterator[str]:
    def keeps_running(pointer: str, container: Object) -> bool:
        return "/initContainers/" not in pointer or container.get("restartPolicy") == "Always"

    running = [container for pointer, container in pod.containers() if keeps_running(pointer, container)]
    for container in running if len(running) > 1 else ():
        image = get_text(container, "/image").rpartition("/")[2]
        if any(reloader in image for reloader in reloaders):
            yield from (get_text(mount, "/name") for _, mount in mounts(container))
