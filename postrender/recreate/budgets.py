"""Disruption budgets."""

from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import get, get_int, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.selector import terms


def budgets_of(cluster: Cluster, pod: Resource) -> list[Resource]:
    """Empty too if the user may not list budgets. The server still enforces them."""
    try:
        budgets = cluster.list_of(ObjectRef("policy/v1", "PodDisruptionBudget", pod.namespace)).items
    except ApiError as error:
        if error.reason is Reason.NOT_PERMITTED:
            return []
        raise
    # A budget's empty selector selects every pod, and an absent one selects none.
    return [
        Resource(budget)
        for budget in budgets
        if get(budget, "/spec/selector") is not None
        and all(term.admits(pod.labels) for term in terms(get_map(budget, "/spec/selector")))
    ]


def allows_now(budget: Resource, pod: Resource, is_ready: bool) -> bool:
    """Whether the server would evict the pod. Its own refusal names no budget, and reads as if it were overloaded."""
    if get_text(pod.data, "/status/phase") != "Running":
        return True
    has_enough = get_int(budget.data, "/status/currentHealthy") >= get_int(budget.data, "/status/desiredHealthy") > 0
    if not is_ready and (has_enough or get_text(budget.data, "/spec/unhealthyPodEvictionPolicy") == "AlwaysAllow"):
        return True
    return get_int(budget.data, "/status/disruptionsAllowed") > 0


def allows_none(budget: Resource) -> bool:
    """Whether it lets no ready pod go, even when all are ready."""
    return get_int(budget.data, "/status/desiredHealthy") >= get_int(budget.data, "/status/expectedPods") > 0
