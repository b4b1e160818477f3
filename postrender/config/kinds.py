"""What several parts of postrender know about the kinds of Kubernetes. A config file cannot add to these tables."""

from typing import NamedTuple

from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stored_fields import BUILT_IN_GROUPS

# fmt: off
# When one of these maps changes, the patch clears the keys that the chart does not give.
RETAIN_KEYS = frozenset({"strategy", "volumes", "resourceClaims"})

# The values that only one object can have at a time.
ALLOCATED = {"Service": ["/spec/clusterIP", "/spec/ports/*/nodePort", "/spec/healthCheckNodePort"]}

# The words by which a command names a kind, besides the kind's own name and plural. k8s-wait-for has the job- ones.
_SHORT_NAMES = {
    "cm": "ConfigMap", "deploy": "Deployment", "ds": "DaemonSet", "job-we": "Job", "job-wr": "Job", "po": "Pod",
    "rs": "ReplicaSet", "sts": "StatefulSet", "svc": "Service",
}
# fmt: on


class PodSelectorRule(NamedTuple):
    kind: ObjectRef
    paths: list[str]
    carries_traffic: bool = False  # whether pods are cut off when it stops selecting them


_AFFINITY = ["/spec/template/spec/affinity/*/requiredDuringSchedulingIgnoredDuringExecution/*/labelSelector"]
# The objects that select pods which they do not own.
POD_SELECTORS = [
    PodSelectorRule(ObjectRef("v1", "Service"), ["/spec/selector"], carries_traffic=True),
    PodSelectorRule(ObjectRef("policy/v1", "PodDisruptionBudget"), ["/spec/selector"]),
    PodSelectorRule(
        ObjectRef("networking.k8s.io/v1", "NetworkPolicy"),
        ["/spec/podSelector", "/spec/ingress/*/from/*/podSelector", "/spec/egress/*/to/*/podSelector"],
        carries_traffic=True,
    ),
    *(PodSelectorRule(ObjectRef("apps/v1", kind), _AFFINITY) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
]


def is_built_in(kind: Resource | ObjectRef) -> bool:
    """Whether the kind is one of Kubernetes itself, for which Helm sends a strategic merge patch."""
    return kind.group in BUILT_IN_GROUPS


def kind_named(word: str, kinds: list[str]) -> str | None:
    """Returns the one of the kinds that a word in a command stands for, as `sts` does for StatefulSet."""
    word = _SHORT_NAMES.get(word, word).lower()
    return next((kind for kind in kinds if word in (kind.lower(), kind.lower() + "s")), None)
