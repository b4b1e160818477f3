"""--profile auto: picks profiles by the cluster's nodes, and finds the nodes that count for a pod."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from postrender.config.load import built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.context import Context
from postrender.errors import Error, MissingProgram
from postrender.filters.hostpaths.rules import Moves, Profile, ProfileConflict, host_below
from postrender.filters.hostpaths.volumes import host_paths
from postrender.findings import Finding, FindingType
from postrender.kube.errors import ApiError
from postrender.manifest.pods import PodTemplate, Term, terms
from postrender.manifest.pointer import Object, find, get, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.problems import Problem
from postrender.words import listed

_OS = "kubernetes.io/os"
_REQUIRED_AFFINITY = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms"
_CONTAINERD_FOLDERS = ("/run/containerd", "/var/lib/containerd")

_FIELDS = {
    "kubelet": "/status/nodeInfo/kubeletVersion",
    "runtime": "/status/nodeInfo/containerRuntimeVersion",
    "OS image": "/status/nodeInfo/osImage",
    "provider": "/spec/providerID",
}


class Sign(NamedTuple):
    """How a node shows its platform. A node gets the profile of every sign that holds for it."""

    profile: str
    patterns: Mapping[str, str] = {}  # regular expressions, by a key of _FIELDS; all must match
    label: str = ""  # that the node must have
    own_runtime: str = ""  # if the runtime does not match this, the profile's rules for containerd are left out
    suggests: str = ""  # a profile that no node can prove
    suggests_if: str = ""

    def evidence(self, node: Object) -> list[str] | None:
        """Returns what the node shows of this sign, for the user. None unless all of it holds."""
        values = {field: get_text(node, _FIELDS[field]) for field in self.patterns}
        if self.label and self.label not in get_map(node, "/metadata/labels"):
            return None
        if not all(re.search(pattern, values[field]) for field, pattern in self.patterns.items()):
            return None
        shown = [f"{field} {value}" for field, value in values.items() if value]
        return [f"label {self.label}", *shown] if self.label else shown


# The runtimes come first, so that messages name them first. Most sources are GitHub repositories.
SIGNS = (
    # kubernetes/website, "Find Out What Container Runtime is Used on a Node"
    Sign("containerd", {"runtime": "^containerd://"}),
    # The same page. Up to 1.23, a node with Docker may still have dockershim.
    Sign("cri-dockerd", {"runtime": "^docker://", "kubelet": r"^v1\.(2[4-9]|[3-9]\d)\."}),
    # cri-o/cri-o, server/version.go
    Sign("cri-o", {"runtime": "^cri-o://"}),
    # k3s-io/k3s, scripts/version.sh
    Sign(
        "k3s",
        {"kubelet": "[+-]k3s"},
        own_runtime="^containerd://.*-k3s",
        suggests="k3s-flannel",
        suggests_if="k3s runs its bundled flannel",
    ),
    # rancher/rke2, scripts/version.sh. Its issue 1395 shows nodes with k3s's build of containerd.
    Sign("rke2", {"kubelet": r"[+-]rke2r\d"}, own_runtime="^containerd://.*-k3s"),
    # k0sproject/k0s, docs/runtime.md
    Sign("k0s", {"kubelet": r"\+k0s"}, own_runtime="^containerd://"),
    # canonical/microk8s, microk8s-resources/default-args/kubelet
    Sign("microk8s", label="microk8s.io/cluster", own_runtime="^containerd://"),
    # GKE's page "Node images" has the version's form, and kubernetes/cloud-provider-gcp, providers/gce/gce_util.go, the
    # provider's. The profile is for Google Cloud's machines, so a node of another provider does not count.
    Sign("gke", {"kubelet": r"-gke\.", "provider": "^(gce://|$)"}),
    # GKE's page "About node pools"
    Sign("gke", {"provider": "^(gce://|$)"}, label="cloud.google.com/gke-nodepool"),
    # openshift/machine-config-operator, templates/worker/01-worker-kubelet/_base/units/kubelet.service.yaml
    Sign("openshift", label="node.openshift.io/os_id"),
    # red-hat-storage/ocs-ci, pull request 3872
    Sign("openshift", {"OS image": "^Red Hat Enterprise Linux CoreOS"}),
    # bottlerocket-os/bottlerocket, pull request 3362
    Sign("bottlerocket", {"OS image": "^Bottlerocket OS"}),
    # siderolabs/talos, pull request 873
    Sign("talos", {"OS image": r"^Talos \("}),
)


class Pick(NamedTuple):
    """A sign that holds for a node."""

    sign: Sign
    evidence: list[str]
    has_own_runtime: bool

    @property
    def rules(self) -> list[HostPathRule]:
        """The profile's rules, without those for containerd if the node does not run the platform's own."""
        folders = () if self.has_own_runtime else _CONTAINERD_FOLDERS
        rules = built_in_profiles()[self.sign.profile]
        return [rule for rule in rules if all(host_below(rule.source, folder) is None for folder in folders)]


def _reports_runtime(node: Object) -> bool:
    """Whether the node names a container runtime. A virtual node does not, and has no host paths."""
    return bool(get_text(node, _FIELDS["runtime"]))


def _picks_for(node: Object) -> list[Pick]:
    picks: dict[str, Pick] = {}
    for sign in SIGNS:
        if (evidence := sign.evidence(node)) is not None:
            has_own_runtime = bool(re.search(sign.own_runtime, get_text(node, _FIELDS["runtime"])))
            picks.setdefault(sign.profile, Pick(sign, evidence, has_own_runtime))
    return list(picks.values())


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
            if node.labels.get(_OS) != "windows" and _reports_runtime(node.data):
                picks = _picks_for(node.data)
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
        """Returns the rules for each kind of node that the pod may run on, and how a message names those nodes."""
        placement = json.dumps(
            [get(pod.template, at) for at in ("/spec/nodeName", "/spec/nodeSelector", _REQUIRED_AFFINITY)]
        )
        if placement not in self._by_placement:
            self._by_placement[placement] = self._find_nodes(pod.template)
        return self._by_placement[placement]

    def review(self, pod: PodTemplate, applied: dict[Moves, Moves]) -> Iterator[Problem | Finding]:
        """Reports the volumes that need a profile which the nodes cannot prove. `applied` is from `Memory.recall`."""
        for name, path in host_paths(pod).items():
            if not self._groups and any(_would_move(self._named_only, sign.profile, path) for sign in SIGNS):
                message = (
                    f"volume {name}: where {path} is depends on the platform, and no Linux node reports its runtime. "
                    "Name the profiles in place of auto"
                )
                yield Problem(pod.resource, message)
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
        return [node.data for node in context.cluster.list_of(ObjectRef("v1", "Node"))]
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
    remark = [] if pick.has_own_runtime else ["without its containerd paths, as the runtime is not its own"]
    return f"{pick.sign.profile} ({', '.join(pick.evidence + remark)})"


def _profiles(group: NodeGroup) -> str:
    return ", ".join(pick.sign.profile for pick in group.picks) or "no profile"


def _names(nodes: list[Resource]) -> str:
    return listed(node.name for node in nodes)
