"""`--profile auto`: picks profiles by the cluster's nodes, and finds the nodes that count for a pod."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from postrender.context import Context
from postrender.errors import Error, MissingProgram
from postrender.filters.hostpaths.mounts import host_paths
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.node_signs import Pick, picks_for, reports_runtime, signs
from postrender.filters.hostpaths.outcomes import Outcome, Undecided
from postrender.filters.hostpaths.rule_sets import Profile, ProfileConflict
from postrender.findings import Finding, FindingType
from postrender.kube.errors import ApiError
from postrender.manifest.pods import PodTemplate, Term, terms
from postrender.manifest.pointer import Object, find, get, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource

_OS = "kubernetes.io/os"
_REQUIRED_AFFINITY = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms"
_NAMES_SHOWN = 3


class NodeGroup(NamedTuple):
    """Nodes that get the same profiles."""

    picks: list[Pick]  # with the evidence of the first node
    nodes: list[Resource]


class AutoProfile:
    def __init__(self, context: Context, named_only: Moves) -> None:
        self._named_only = named_only
        nodes = sorted(map(Resource, _list_nodes(context)), key=lambda node: node.name)
        self._windows = [node for node in nodes if node.labels.get(_OS) == "windows"]
        alike: dict[tuple[tuple[str, bool], ...], NodeGroup] = {}
        for node in nodes:
            if node.labels.get(_OS) != "windows" and reports_runtime(node.data):
                picks = picks_for(node.data)
                key = tuple((pick.sign.profile, pick.has_own_runtime) for pick in picks)
                alike.setdefault(key, NodeGroup(picks, [])).nodes.append(node)
        self._groups = {_moves_of(group, named_only, is_only_group=len(alike) == 1): group for group in alike.values()}
        self.all_moves = list(self._groups) or [self._named_only]
        self._by_placement: dict[str, dict[Moves, str]] = {}

    def notes(self) -> list[Finding]:
        messages = []
        for group in self._groups.values():
            picked = " and ".join(map(_explain, group.picks)) or "no profile, as it knows none of the signs,"
            messages.append(f"--profile auto picks {picked} for {_names(group.nodes)}")
        none = ["--profile auto picks no profile, as no Linux node reports its runtime"]
        return [Finding(FindingType.NOTE, None, message) for message in messages or none]

    def nodes_for(self, pod: PodTemplate) -> dict[Moves, str]:
        """The rules for each kind of node that the pod may run on, and how a message names those nodes."""
        placement = json.dumps(
            [get(pod.template, at) for at in ("/spec/nodeName", "/spec/nodeSelector", _REQUIRED_AFFINITY)]
        )
        if placement not in self._by_placement:
            self._by_placement[placement] = self._find_nodes(pod.template)
        return self._by_placement[placement]

    def review(self, pod: PodTemplate, applied: dict[Moves, Moves]) -> Iterator[Outcome]:
        """Reports the volumes that need a profile which the nodes cannot prove. `applied` is from `Memory.recall`."""
        for name, path in host_paths(pod).items():
            if not self._groups and any(_would_move(self._named_only, sign.profile, path) for sign in signs()):
                message = (
                    f"volume {name}: where {path} is depends on the platform, and no Linux node reports its runtime. "
                    "Name the profiles in place of auto"
                )
                yield Undecided(pod.resource, message)
            for moves in (moves for moves in applied if moves in self._groups):
                for sign in (pick.sign for pick in self._groups[moves].picks):
                    if sign.suggests and (new := _would_move(applied[moves], sign.suggests, path)):
                        message = (
                            f"volume {name} stays at {path}, but belongs at {new} if {sign.suggests_if}. "
                            f"The nodes cannot prove that; if it is so, add --profile={sign.suggests}"
                        )
                        yield Finding(FindingType.WARNING, pod.resource, message)

    def _find_nodes(self, template: Object) -> dict[Moves, str]:
        allowed = {moves: [n for n in group.nodes if _allows(template, n)] for moves, group in self._groups.items()}
        if any(allowed.values()):
            return {
                moves: f"{_names(nodes)} ({_profiles(self._groups[moves])})"
                for moves, nodes in allowed.items()
                if nodes
            }
        wants_windows = get_map(template, "/spec/nodeSelector").get(_OS) == "windows"
        if wants_windows or any(_allows(template, node) for node in self._windows) or not self._groups:
            return {self._named_only: "every node"}
        # Its node pool may be scaled to zero, and may come back as any of the kinds that are there.
        return {
            moves: f"{_names(group.nodes)} ({_profiles(group)}), counted since no node fits the pods"
            for moves, group in self._groups.items()
        }


def _list_nodes(context: Context) -> list[Object]:
    if not context.cluster:
        raise Error(
            "--profile auto reads the cluster's nodes, and no cluster is in view. Give Helm --dry-run=server, or give "
            "postrender --release=NAME and neither --offline nor --previous; or name the profiles in place of auto"
        )
    try:
        return context.cluster.list_of(ObjectRef("v1", "Node")).items
    except (ApiError, MissingProgram) as error:
        raise Error(
            f"--profile auto needs to list the nodes: {error}. You can name the profiles in its place"
        ) from None


def _moves_of(group: NodeGroup, named_only: Moves, is_only_group: bool) -> Moves:
    picked = (Profile(p.sign.profile, tuple(p.rules), is_picked=True, is_shared=is_only_group) for p in group.picks)
    try:
        return named_only.with_profiles(*picked)
    except ProfileConflict as conflict:
        raise Error(f"--profile auto picks {_profiles(group)} for {_names(group.nodes)}, but {conflict}") from None


def _allows(template: Object, node: Resource) -> bool:
    """Whether the pod may run on the node. Taints do not count: a host path must not change when they do."""
    selector = get_map(template, "/spec/nodeSelector")
    required = [term for _, term in find(template, _REQUIRED_AFFINITY + "/*")]
    return (
        get_text(template, "/spec/nodeName") in ("", node.name)
        and all(term.admits(node.labels) for term in terms({"matchLabels": selector}))
        and (not required or any(_fits(term, node) for term in required))
    )


def _fits(term: Object, node: Resource) -> bool:
    of_labels = terms({"matchExpressions": get(term, "/matchExpressions")})
    of_fields = terms({"matchExpressions": get(term, "/matchFields")})
    return all(_admits(each, node.labels) for each in of_labels) and all(
        each.admits({"metadata.name": node.name}) for each in of_fields
    )


def _admits(term: Term, labels: Object) -> bool:
    if term.operator not in ("Gt", "Lt"):
        return term.admits(labels)
    try:
        value = int(labels[term.key])
        limit = int(term.values[0])
    except (LookupError, ValueError):
        return False
    return value > limit if term.operator == "Gt" else value < limit


def _would_move(moves: Moves, profile: str, path: str) -> str | None:
    with suppress(ProfileConflict):
        if (new := moves.with_profiles(Profile.built_in(profile)).of(path).path) != moves.of(path).path:
            return new
    return None


def _explain(pick: Pick) -> str:
    caveat = [] if pick.has_own_runtime else ["without its containerd paths, as the runtime is not its own"]
    return f"{pick.sign.profile} ({', '.join(pick.evidence + caveat)})"


def _profiles(group: NodeGroup) -> str:
    return ", ".join(pick.sign.profile for pick in group.picks) or "no profile"


def _names(nodes: list[Resource]) -> str:
    more = len(nodes) - _NAMES_SHOWN
    return ", ".join(node.name for node in nodes[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
