"""The costs of a recreate for which `--recreate` is not enough, and a strategy has to name the object."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.manifest.pointer import get_list
from postrender.problems import Problem, by_strategy
from postrender.recreate.prepare import Prepared
from postrender.recreate.tables import recreate_rules
from postrender.upgrade.policy import Policy


def blocks_for_consent(one: Prepared, context: Context) -> Iterator[Problem]:
    policy = Policy(one.new, context)
    if policy.asked is not Strategy.RECREATE and (costs := list(_costs(one, context))):
        option = by_strategy(one.new, Strategy.RECREATE).words
        message = f"if it is recreated, {'; and '.join(costs)}. That needs a strategy which names it, such as {option}"
        yield Problem(one.new, message, one.decision.changes, fixes=policy.fixes(Strategy.RECREATE, Strategy.HOLD))


def _costs(one: Prepared, context: Context) -> Iterator[str]:
    if get_list(one.live.data, "/status/loadBalancer/ingress"):
        yield "its load balancer's address is given up"
    rules = recreate_rules()
    finalizers = [
        each for each in get_list(one.live.data, "/metadata/finalizers") if each not in rules.harmless_finalizers
    ]
    # A workload leaves its pods and claims behind, so the question that `postrender recreate` asks is enough for it.
    is_confirmed = one.replacement.owned_kinds and not (context.helm_line or context.settings.is_plan)
    if finalizers and not is_confirmed:
        yield f"the finalizer {', '.join(finalizers)} runs, which may delete what its operator manages"
    for other in one.losing_pods:
        if other.kind in rules.must_keep_pods and not context.baseline.owner.owns(other):
            yield f"{other.label}, which is not part of this release, loses its pods as their labels change"
