"""The warnings and notes about a recreate, which are printed before anything changes."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import dotted, get, get_list, get_text
from postrender.manifest.resource import Resource
from postrender.recreate.prepare import Prepared
from postrender.recreate.service_form import node_ports
from postrender.upgrade.policy import Policy


def caveats_of(one: Prepared, context: Context) -> list[Finding]:
    notes = ["its pods keep running, with their old image and config, until Helm rolls them"] if one.pods else []
    notes += [f"{ref} follows the pods to their new labels" for ref in one.followers]
    return [
        *(Finding(FindingType.WARNING, one.new, message) for message in _warnings(one, context)),
        *(Finding(FindingType.NOTE, one.new, message) for message in notes),
    ]


def _warnings(one: Prepared, context: Context) -> Iterator[str]:
    if cost := Policy(one.new, context).cost(Strategy.RECREATE):
        yield cost
    if one.decision.takes_new_form and context.config.workload_of(one.new):
        yield "it is stopped if it still runs, and starts again at once, before Helm's hooks and its other changes"
    if finalizers := get_list(one.live.data, "/metadata/finalizers"):
        yield f"its deletion runs, and waits for, the finalizers {', '.join(finalizers)}"
    if one.live.is_core("Service"):
        yield from _losses_of_a_service(one.live, Resource(one.replacement.new))
    if one.dropped_fields:
        yield f"its new form does not allow what others have set: {', '.join(map(dotted, one.dropped_fields))}"
    for other in one.losing_pods:
        is_ours = context.baseline.owner.owns(other)
        until = "until Helm updates it" if is_ours else "and it is not part of this release, so update it yourself"
        yield f"{other.label} selects its pods by a label that changes; it loses them, {until}"
    if one.pods and _rollout_has_a_gap(one, context):
        yield "if the upgrade rolls its pods, there is a gap: by its own strategy, all stop before a new one is ready"


def _losses_of_a_service(live: Resource, new: Resource) -> Iterator[str]:
    address = get_text(live.data, "/spec/clusterIP")
    if address not in ("", "None", get_text(new.data, "/spec/clusterIP")):
        yield f"it loses its address, {address}"
    if lost := node_ports(live) - node_ports(new):
        yield f"it loses the node ports {', '.join(map(str, sorted(lost)))}"
    if get_list(live.data, "/status/loadBalancer/ingress"):
        yield "it loses its load balancer, and a new one may have another address"
    if get_list(live.data, "/metadata/finalizers"):
        yield "if its finalizers take longer than --timeout, they are removed, so that the new Service can be created"


def _rollout_has_a_gap(one: Prepared, context: Context) -> bool:
    workload = context.config.workload_of(one.new)
    if workload and workload.rule.surges and workload.rule.surges.holds_for(one.new):
        return False
    return len(one.pods) == 1 or get(one.new.data, "/spec/strategy/type") == "Recreate"
