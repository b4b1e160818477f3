"""A container's mounts, before and after its volumes move."""

from enum import Enum, auto
from typing import NamedTuple

from postrender.filters.hostpaths.paths import below, canonical, folders_of, host_below, tidy
from postrender.manifest.pods import PodTemplate, mounts
from postrender.manifest.pointer import Object, get_text


def pod_mounts(pod: PodTemplate) -> list[tuple[str, Object]]:
    return [entry for pointer, container in pod.containers() for entry in mounts(container, pointer)]


def host_paths(pod: PodTemplate) -> dict[str, str]:
    """The path of each hostPath volume, by the volume's name."""
    paths = {get_text(volume, "/name"): get_text(volume, "/hostPath/path") for _, volume in pod.volumes()}
    return {name: path for name, path in paths.items() if path.startswith("/")}


def mount_places(pod: PodTemplate) -> dict[str, tuple[str, str | None]]:
    """By each mount's pointer, its path in the container and, if that is known, on the node."""
    paths = host_paths(pod)
    result = {}
    for pointer, mount in pod_mounts(pod):
        host = None if mount.get("subPathExpr") else paths.get(get_text(mount, "/name"))
        result[pointer] = (get_text(mount, "/mountPath"), host and tidy(f"{host}/{get_text(mount, '/subPath')}"))
    return result


class Mount(NamedTuple):
    position: int  # among the container's mounts
    path: str
    host: str | None  # None unless it is of a hostPath volume that a rule has to do with
    new_path: str
    new_host: str | None
    held: bool = False  # its volume would have moved, but was left with a warning

    @property
    def has_moved(self) -> bool:
        return (self.path, self.host) != (self.new_path, self.new_host)


class Shown(NamedTuple):
    """Where a container sees a path of the node."""

    mount: Mount
    path: str  # in the container


class By(Enum):
    """The field of a mount by which it is looked up."""

    PATH = auto()
    END_OF_PATH = auto()
    HOST = auto()
    NEW_PATH = auto()
    NEW_HOST = auto()


Lookup = tuple[By, str]


class Mounts:
    """One container's mounts, indexed in `table`. Each lookup is logged in `asked`, which `Readers` uses."""

    def __init__(self, of_container: list[Mount]) -> None:
        self.all = of_container
        self.table: dict[Lookup, tuple[Mount, ...]] = {}
        self.asked: list[Lookup] = []
        for mount in of_container:
            path = tidy(mount.path)
            lookups = [(By.PATH, path), (By.NEW_PATH, tidy(mount.new_path))]
            lookups += [(By.END_OF_PATH, path[len(folder) :]) for folder in folders_of(path)[1:-1]]
            if mount.host and mount.new_host:
                lookups += [(By.HOST, canonical(mount.host)), (By.NEW_HOST, canonical(mount.new_host))]
            if mount.host == "/":
                lookups.append((By.END_OF_PATH, "/"))
            for lookup in lookups:
                self.table[lookup] = (*self.table.get(lookup, ()), mount)

    def holding(self, path: str) -> list[Mount]:
        """The mounts that had this path of the container, the innermost first."""
        return self._above(By.PATH, path)

    def covering(self, path: str) -> Mount | None:
        """The innermost mount that had this path of the container."""
        return next(iter(self.holding(path)), None)

    def of_host(self, host: str) -> Mount | None:
        """The innermost mount that had this path of the node."""
        return next(iter(self._above(By.HOST, canonical(host))), None)

    def prefix_for(self, path: str, moved: str) -> str | None:
        """A folder such as /host, if an unchanged mount has the node's path below it under the same name."""
        for end in folders_of(path):
            for mount in self._at(By.END_OF_PATH, end):
                rest = below(path, end) or ""
                is_the_nodes = mount.host and canonical(mount.host + rest) in (canonical(path), canonical(moved))
                if mount.path == mount.new_path and (is_the_nodes or not rest):
                    return tidy(mount.path).removesuffix(end.rstrip("/"))
        return None

    def showing(self, host: str, preferred: Mount | None = None) -> Shown | None:
        """Where the container now sees this path of the node."""
        for mount in sorted(self._above(By.NEW_HOST, canonical(host)), key=lambda m: (m != preferred, m.position)):
            path = tidy(mount.new_path + (host_below(host, mount.new_host or "/") or ""))
            if not any(below(other.new_path, mount.new_path) for other in self._above(By.NEW_PATH, path)):
                return Shown(mount, path)
        return None

    def _above(self, by: By, path: str) -> list[Mount]:
        return [mount for folder in folders_of(path) for mount in self._at(by, folder)]

    def _at(self, by: By, path: str) -> tuple[Mount, ...]:
        self.asked.append((by, path))
        return self.table.get((by, path), ())
