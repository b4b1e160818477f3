"""Works out how a pod's hostPath volumes move on one kind of node, and which mounts have to go with them."""

from typing import NamedTuple

from postrender.filters.hostpaths.mounts import host_paths, mount_places, pod_mounts
from postrender.filters.hostpaths.moves import Moves, below, canonical, host_below, respell, tidy
from postrender.filters.hostpaths.texts import Opener, paths_in, texts_of
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import Object, get, get_text, parent


class Plan(NamedTuple):
    edits: dict[str, str]  # new values by pointer
    warnings: list[str]
    is_held: bool = False  # it would have moved, but that would break a mount


class Planner:
    def __init__(self, pod: PodTemplate, moves: Moves) -> None:
        self.pod, self.moves = pod, moves
        self._mounts, self._places = pod_mounts(pod), mount_places(pod)
        self._taken = {canonical(path): canonical(path) for path in host_paths(pod).values()}

    def plan(self, pointer: str, name: str, path: str) -> Plan:
        move = self.moves.of(path)
        edits, warnings = {pointer: move.path}, [*move.warnings, *move.volume_warnings]
        obstacle = None
        # Charts mount every runtime's socket, to find out which one is there.
        if move.matters and self._taken.setdefault(canonical(move.path), canonical(path)) != canonical(path):
            obstacle = f"another volume already has {move.path}"
        for at, mount in self._mounts:
            if get_text(mount, "/name") == name:
                obstacle = self._plan_mount(at, mount, path, edits, warnings) or obstacle
        if obstacle:
            return Plan({}, [f"volume {name} stays at {path}: {obstacle}"], is_held=True)
        for kept in self.moves.left_behind(path) if move.rules else ():
            warnings.append(f"{kept} stays in place on the node, so volume {name} no longer shows it")
        return Plan({at: new for at, new in edits.items() if get(self.pod.resource.data, at) != new}, warnings)

    def _plan_mount(self, at: str, mount: Object, path: str, edits: dict[str, str], warnings: list[str]) -> str | None:
        """Adds to `edits` and `warnings`, or returns why the volume cannot move."""
        volume, (mount_path, host) = self.moves.of(path), self._places[at]
        if host is None:
            return "a mount's subPathExpr hides which path is meant" if volume.matters else None
        move, sub_path = self.moves.of(host), get_text(mount, "/subPath")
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
            beside = parent(at) + "/"
            others = [get_text(other, "/mountPath") for p, other in self._mounts if p != at and p.startswith(beside)]
            if tidy(move.path) in map(tidy, others):
                return f"its mount would collide with another at {move.path}"
            edits[at + "/mountPath"] = respell(mount_path, move.path)
        return None

    def _gets_host_paths(self, mount: Object, host: str) -> bool:
        """A mount path stays, as binaries have it built in, unless the kubelet sends paths within it."""
        if mount.get("mountPropagation") == "Bidirectional":
            return True
        root = self.moves.of(host).rules[0].source
        texts = (text for pointer, container in self.pod.containers() for text in texts_of(container, pointer))
        opened_by_node = (match[0] for text in texts for match, opener in paths_in(text) if opener is Opener.NODE)
        return any(below(path, root) is not None for path in opened_by_node)
