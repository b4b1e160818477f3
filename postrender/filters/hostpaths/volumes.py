"""Moves a pod's hostPath volumes, and works out what each container's mounts show before and after."""

import json
from collections import defaultdict
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from postrender.filters.hostpaths.rules import Moves, below, canonical, folders_of, host_below, respell, tidy
from postrender.filters.hostpaths.text import Opener, paths_in, texts_of
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import PodTemplate, mounts
from postrender.manifest.pointer import Object, get, get_text, parent
from postrender.problems import Fix, Problem


def pod_mounts(pod: PodTemplate) -> list[tuple[str, Object]]:
    return [entry for pointer, container in pod.containers() for entry in mounts(container, pointer)]


def host_paths(pod: PodTemplate) -> dict[str, str]:
    """Returns the path of each hostPath volume, by the volume's name."""
    paths = {get_text(volume, "/name"): get_text(volume, "/hostPath/path") for _, volume in pod.volumes()}
    return {name: path for name, path in paths.items() if path.startswith("/")}


def mount_places(pod: PodTemplate) -> dict[str, tuple[str, str | None]]:
    """Returns each mount's path in the container and, if that is known, on the node. The key is its pointer."""
    paths = host_paths(pod)
    result = {}
    for pointer, mount in pod_mounts(pod):
        host = None if mount.get("subPathExpr") else paths.get(get_text(mount, "/name"))
        result[pointer] = (get_text(mount, "/mountPath"), host and tidy(f"{host}/{get_text(mount, '/subPath')}"))
    return result


class Mount(NamedTuple):
    """One mount of a container, before and after the volumes have moved."""

    position: int  # among the container's mounts
    path: str
    host: str | None  # None unless it is of a hostPath volume that a rule has to do with
    new_path: str
    new_host: str | None
    is_stuck: bool = False  # its volume should have moved, but could not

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
    """One container's mounts, indexed in `table`. Each lookup is logged in `asked`, for edit_text.py."""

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
        """Returns the mounts that had this path of the container, the innermost first."""
        return self._above(By.PATH, path)

    def covering(self, path: str) -> Mount | None:
        """Returns the innermost mount that had this path of the container."""
        return next(iter(self.holding(path)), None)

    def of_host(self, host: str) -> Mount | None:
        """Returns the innermost mount that had this path of the node."""
        return next(iter(self._above(By.HOST, canonical(host))), None)

    def prefix_for(self, path: str, moved: str) -> str | None:
        """Returns a folder such as /host, if an unchanged mount has the node's path below it under the same name."""
        for end in folders_of(path):
            for mount in self._at(By.END_OF_PATH, end):
                rest = below(path, end) or ""
                is_the_nodes = mount.host and canonical(mount.host + rest) in (canonical(path), canonical(moved))
                if mount.path == mount.new_path and (is_the_nodes or not rest):
                    return tidy(mount.path).removesuffix(end.rstrip("/"))
        return None

    def showing(self, host: str, preferred: Mount | None = None) -> Shown | None:
        """Returns where the container now sees this path of the node."""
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


class _VolumeEdit(NamedTuple):
    edits: dict[str, str]  # new values by pointer
    warnings: list[str]
    is_stuck: bool = False  # it would have moved, but that would break a mount


class _VolumeMover:
    """Works out how a pod's volumes move on one kind of node, and which mounts have to go with them."""

    def __init__(self, pod: PodTemplate, moves: Moves) -> None:
        self.pod = pod
        self.moves = moves
        self._places = mount_places(pod)
        self._mounts_of_volume: dict[str, list[tuple[str, Object]]] = defaultdict(list)
        for at, mount in pod_mounts(pod):
            self._mounts_of_volume[get_text(mount, "/name")].append((at, mount))
        self._mount_paths = {(parent(at), tidy(path)) for at, (path, _) in self._places.items()}
        self._taken = {canonical(path): canonical(path) for path in host_paths(pod).values()}

    def plan(self, pointer: str, name: str, path: str) -> _VolumeEdit:
        move = self.moves.of(path)
        edits = {pointer: move.path}
        warnings = [*move.warnings, *move.volume_warnings]
        why_not = None
        # Charts mount every runtime's socket, to find out which one is there.
        if move.matters and self._taken.setdefault(canonical(move.path), canonical(path)) != canonical(path):
            why_not = f"another volume already has {move.path}"
        for at, mount in self._mounts_of_volume[name]:
            why_not = self._plan_mount(at, mount, path, edits, warnings) or why_not
        if why_not:
            return _VolumeEdit({}, [f"volume {name} stays at {path}: {why_not}"], is_stuck=True)
        if move.rules:
            kept = self.moves.left_behind(path)
            warnings += (f"{each} stays in place on the node, so volume {name} no longer shows it" for each in kept)
        return _VolumeEdit({at: new for at, new in edits.items() if get(self.pod.resource.data, at) != new}, warnings)

    def _plan_mount(self, at: str, mount: Object, path: str, edits: dict[str, str], warnings: list[str]) -> str | None:
        """Adds to `edits` and `warnings`, or returns why the volume cannot move."""
        volume = self.moves.of(path)
        mount_path, host = self._places[at]
        if host is None:
            return "a mount's subPathExpr hides which path is meant" if volume.matters else None
        move = self.moves.of(host)
        sub_path = get_text(mount, "/subPath")
        warnings += move.warnings
        if not (move.rules or volume.rules):
            return None
        if sub_path:
            rest = host_below(move.path, volume.path)
            if not rest:
                return f"its subPath {sub_path} belongs at {move.path}, outside the volume"
            if tidy(rest) != tidy(sub_path):
                edits[at + "/subPath"] = rest[1:]
        if move.matters and tidy(mount_path) == host and self._gets_host_paths(mount, host):
            if tidy(move.path) != host and (parent(at), tidy(move.path)) in self._mount_paths:
                return f"its mount would collide with another at {move.path}"
            edits[at + "/mountPath"] = respell(mount_path, move.path)
        return None

    def _gets_host_paths(self, mount: Object, host: str) -> bool:
        """Whether the kubelet sends the container paths of the node that are within this mount."""
        if mount.get("mountPropagation") == "Bidirectional":
            return True
        return tidy(self.moves.of(host).rules[0].source) in self._folders_opened_by_node

    @cached_property
    def _folders_opened_by_node(self) -> set[str]:
        texts = (text for pointer, container in self.pod.containers() for text in texts_of(container, pointer))
        paths = (match[0] for text in texts for match, opener in paths_in(text) if opener is Opener.NODE)
        return {folder for path in paths for folder in folders_of(path)}


class Volumes:
    """Moves a pod's hostPath volumes on construction, and keeps each container's mounts before and after.

    `nodes` has the rules for each kind of node that the pod may run on, and how a message names those nodes.
    """

    def __init__(self, pod: PodTemplate, nodes: dict[Moves, str]) -> None:
        self.pod = pod
        self._nodes = nodes
        self.found: list[Problem | Finding] = []
        self._stuck: set[str] = set()
        self._before = mount_places(pod)
        paths = host_paths(pod)
        movers = [_VolumeMover(pod, moves) for moves in nodes] if paths else []
        for pointer, volume in pod.volumes():
            if (name := get_text(volume, "/name")) in paths:
                path = get_text(volume, "/hostPath/path")
                plans = [mover.plan(pointer + "/hostPath/path", name, path) for mover in movers]
                if all(plan.edits == plans[0].edits for plan in plans):
                    self._move(name, plans)
                else:
                    self._stop(name, path)
        self._after = mount_places(pod) if self.found else self._before

    def mounts_of(self, container: Object, container_pointer: str) -> Mounts:
        result: list[Mount] = []
        for pointer, mount in mounts(container, container_pointer):
            path, host = self._before[pointer]
            new_path, new_host = self._after[pointer]
            # Containers that differ only in folders which no rule affects can then be asked together.
            if host and host == new_host and not any(moves.affect(host) for moves in self._nodes):
                host = new_host = None
            is_stuck = get_text(mount, "/name") in self._stuck
            result.append(Mount(len(result), path, host, new_path, new_host, is_stuck))
        return Mounts(result)

    def _move(self, name: str, plans: list[_VolumeEdit]) -> None:
        if any(plan.is_stuck for plan in plans):
            self._stuck.add(name)
        for at, new in plans[0].edits.items():
            old = get_text(self.pod.resource.data, at)
            what = "host path" if at.endswith("/hostPath/path") else at.rpartition("/")[2]
            message = f"volume {name}: {what} {old} becomes {new}"
            self.found.append(Finding(FindingType.REWRITE, self.pod.resource, message))
            self.pod.resource.put(at, new)
        for warning in (warning for plan in plans for warning in plan.warnings):
            self.found.append(Finding(FindingType.WARNING, self.pod.resource, warning))

    def _stop(self, name: str, path: str) -> None:
        self._stuck.add(name)
        its_mounts = (at for at, mount in pod_mounts(self.pod) if get_text(mount, "/name") == name)
        with_sub_paths = (self._before[at][1] for at in its_mounts)
        hosts = [path, *filter(None, with_sub_paths)]
        host = next((host for host in hosts if len({moves.of(host).path for moves in self._nodes}) > 1), path)
        places = "; ".join(f"{moves.of(host).path} on {nodes}" for moves, nodes in self._nodes.items())
        message = (
            f"volume {name}: the nodes disagree about {host}. It is {places}. Give the pods a nodeSelector for one "
            "kind of node, or keep the chart's path with this rule in the config"
        )
        rule = {"from": host, "to": host, "match": "prefix"}
        fix = Fix("in the config", command="hostPaths: " + json.dumps([rule]))
        self.found.append(Problem(self.pod.resource, message, fixes=(fix,)))
