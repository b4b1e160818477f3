"""Works out how a pod's hostPath volumes move on one kind of node, and which mounts have to go with them."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from postrender.filters.hostpaths.mounts import host_paths, mount_places, pod_mounts
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.paths import canonical, folders_of, host_below, respell, tidy
from postrender.filters.hostpaths.texts import Opener, paths_in, texts_of
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import Object, get, get_text, parent


class Plan(NamedTuple):
    edits: dict[str, str]  # new values by pointer
    warnings: list[str]
    is_held: bool = False  # it would have moved, but that would break a mount


class Planner:
    def __init__(self, pod: PodTemplate, moves: Moves) -> None:
        self.pod = pod
        self.moves = moves
        self._places = mount_places(pod)
        self._mounts_of_volume: dict[str, list[tuple[str, Object]]] = defaultdict(list)
        for at, mount in pod_mounts(pod):
            self._mounts_of_volume[get_text(mount, "/name")].append((at, mount))
        self._mount_paths = {(parent(at), tidy(path)) for at, (path, _) in self._places.items()}
        self._taken = {canonical(path): canonical(path) for path in host_paths(pod).values()}

    def plan(self, pointer: str, name: str, path: str) -> Plan:
        move = self.moves.of(path)
        edits = {pointer: move.path}
        warnings = [*move.warnings, *move.volume_warnings]
        obstacle = None
        # Charts mount every runtime's socket, to find out which one is there.
        if move.matters and self._taken.setdefault(canonical(move.path), canonical(path)) != canonical(path):
            obstacle = f"another volume already has {move.path}"
        for at, mount in self._mounts_of_volume[name]:
            obstacle = self._plan_mount(at, mount, path, edits, warnings) or obstacle
        if obstacle:
            return Plan({}, [f"volume {name} stays at {path}: {obstacle}"], is_held=True)
        for kept in self.moves.left_behind(path) if move.rules else ():
            warnings.append(f"{kept} stays in place on the node, so volume {name} no longer shows it")
        return Plan({at: new for at, new in edits.items() if get(self.pod.resource.data, at) != new}, warnings)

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
