"""Moves a pod's hostPath volumes, where all of its nodes agree on how."""

import json

from postrender.filters.hostpaths.mounts import Mount, Mounts, host_paths, mount_places, pod_mounts
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.outcomes import Moved, Outcome, Undecided
from postrender.filters.hostpaths.volume_plans import Plan, Planner
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import PodTemplate, mounts
from postrender.manifest.pointer import Object, get_text


class Volumes:
    """Moves a pod's hostPath volumes on construction, and keeps each container's mounts before and after.

    `nodes` has the rules for each kind of node that the pod may run on, and how a message names those nodes.
    """

    def __init__(self, pod: PodTemplate, nodes: dict[Moves, str]) -> None:
        self.pod = pod
        self._nodes = nodes
        self.outcomes: list[Outcome] = []
        self._held: set[str] = set()
        self._before = mount_places(pod)
        paths = host_paths(pod)
        planners = [Planner(pod, moves) for moves in nodes] if paths else []
        for pointer, volume in pod.volumes():
            if (name := get_text(volume, "/name")) in paths:
                path = get_text(volume, "/hostPath/path")
                plans = [planner.plan(pointer + "/hostPath/path", name, path) for planner in planners]
                if all(plan.edits == plans[0].edits for plan in plans):
                    self._move(name, plans)
                else:
                    self._block(name, path)
        self._after = mount_places(pod) if self.outcomes else self._before

    def mounts_of(self, container: Object, container_pointer: str) -> Mounts:
        result: list[Mount] = []
        for pointer, mount in mounts(container, container_pointer):
            path, host = self._before[pointer]
            new_path, new_host = self._after[pointer]
            # Containers that differ only in folders which no rule affects can then share their answers.
            if host and host == new_host and not any(moves.affect(host) for moves in self._nodes):
                host = new_host = None
            is_held = get_text(mount, "/name") in self._held
            result.append(Mount(len(result), path, host, new_path, new_host, is_held))
        return Mounts(result)

    def _move(self, name: str, plans: list[Plan]) -> None:
        if any(plan.is_held for plan in plans):
            self._held.add(name)
        for at, new in plans[0].edits.items():
            old = get_text(self.pod.resource.data, at)
            what = "host path" if at.endswith("/hostPath/path") else at.rpartition("/")[2]
            self.outcomes.append(Moved(self.pod.resource, f"volume {name}: {what} {old} becomes {new}"))
            self.pod.resource.put(at, new)
        for warning in (warning for plan in plans for warning in plan.warnings):
            self.outcomes.append(Finding(FindingType.WARNING, self.pod.resource, warning))

    def _block(self, name: str, path: str) -> None:
        self._held.add(name)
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
        self.outcomes.append(Undecided(self.pod.resource, message, "hostPaths: " + json.dumps([rule])))
