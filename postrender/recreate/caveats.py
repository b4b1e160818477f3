"""What a recreate costs. It is said before anything changes."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import get
from postrender.recreate.prepare import Prepared
from postrender.upgrade.policy import Policy


def caveats_of(one: Prepared, context: Context) -> list[Finding]:
    notes = ["its pods keep running, with their old image and config, until Helm rolls them"] if one.pods else []
    notes += [f"{switch.ref} follows the pods to their new labels" for switch in one.services]
    return [
        *(Finding(FindingType.WARNING, one.new, message) for message in _warnings(one, context)),
        *(Finding(FindingType.NOTE, one.new, message) for message in notes),
    ]


def _warnings(one: Prepared, context: Context) -> Iterator[str]:
    if cost := Policy(one.new, context).cost(Strategy.RECREATE):
        yield cost
    if one.decision.takes_new_form and context.config.workload_of(one.new):
        yield "it is stopped if it still runs, and starts again at once, before Helm's hooks and its other changes"
    if finalizers := get(one.live.data, "/metadata/finalizers"):
        yield f"its deletion runs, and waits for, the finalizers {', '.join(finalizers)}"
    for other in one.deserted:
        is_ours = context.baseline.owner.owns(other)
        until = "until Helm updates it" if is_ours else "and it is not part of this release, so update it yourself"
        yield f"{other.label} selects its pods by a label that changes; it loses them, {until}"
    if one.pods and _rollout_has_a_gap(one, context):
        yield "if the upgrade rolls its pods, there is a gap: by its own strategy, all stop before a new one is ready"


def _rollout_has_a_gap(one: Prepared, context: Context) -> bool:
    workload = context.config.workload_of(one.new)
    if workload and workload.rule.surges and workload.rule.surges.holds_for(one.new):
        return False
    return len(one.pods) == 1 or get(one.new.data, "/spec/strategy/type") == "Recreate"
