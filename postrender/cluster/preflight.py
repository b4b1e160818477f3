"""Works out one object's replacement, and all that speaks against it, before anything is deleted."""

from collections.abc import Iterator

from postrender.cluster.connection import Connection, address_of
from postrender.cluster.dryrun import DryRun
from postrender.cluster.journal import Swap
from postrender.cluster.release import Release
from postrender.config import Config, built_in
from postrender.errors import Error
from postrender.manifest.pods import pod_of
from postrender.manifest.pointer import get, get_map, get_text
from postrender.manifest.resource import Resource
from postrender.passes.fields import suspects
from postrender.passes.immutables import Replacement
from postrender.passes.successor import claim_templates, creatable, selector_labels, successor, takes_new_form
from postrender.passes.verdicts import Verdict


def prepare(replacement: Replacement, release: Release, config: Config) -> Swap:
    new, rules, outcome = replacement.policy.resource, replacement.policy.rules, replacement.outcome
    connection = release.connection
    if outcome.verdict is not Verdict.REFUSED:
        raise Error(f"{new.label}: nothing is deleted on the table's word alone, and {outcome.verdict.value}")
    found = connection.get(address_of(new), "--show-managed-fields", namespace=new.namespace)
    if not found:
        raise Error(f"{new.label} has just been deleted by someone else; run the command again")
    live, pod, whole = found[0], pod_of(new, config.workloads), takes_new_form(rules)
    owner = {
        "meta.helm.sh/release-name": release.name,
        "meta.helm.sh/release-namespace": connection.namespace,
    }
    # Beside the fields that stand in the way, a default that is now spelled out does no harm to take.
    changes = [change for change in suspects(outcome.old, new, rules) if change.field] or outcome.changes
    replacing = successor(live, new, changes, rules, owner).data
    is_built_in = any(new.is_of(rule) for rule in built_in("immutable")["immutable"])
    return Swap(
        old=creatable(live, rules).data,
        new=replacing,
        uid=get_text(live, "/metadata/uid"),
        owners=get(live, "/metadata/managedFields") or [],
        keeps_owners=not whole,
        orphans=not whole and (pod is not None or not is_built_in),
        owned_kinds=pod.rule.get("owns", []) if pod else [],
        labels=selector_labels(live, replacing) if pod and not whole else {},
        revision=release.installed().number,
    )


def obstacles_to(swap: Swap, connection: Connection) -> Iterator[str]:
    new = Resource(swap.new)
    if lost := claim_templates(swap.old) - claim_templates(swap.new):
        yield (
            f"the claim template {', '.join(sorted(lost))} is renamed or removed, so its claims would be left "
            "behind; move the data and delete the object yourself"
        )
    if objection := DryRun(connection).objection_to(new):
        yield f"the server would not create the new object: {objection.cause}"
    needs = [("delete", address_of(new))]
    needs += [(verb, kind) for kind in swap.owned_kinds for verb in ("list", "patch") if swap.labels]
    for verb, what in needs:
        if not connection.kubectl("auth", "can-i", verb, what.lower(), namespace=new.namespace).ok:
            yield f"you may not {verb} {what.partition('.')[0]} objects"


def caveats_of(replacement: Replacement, swap: Swap) -> Iterator[str]:
    if cost := replacement.policy.cost("recreate"):
        yield cost
    if swap.owned_kinds and swap.orphans:
        yield "its pods keep running, with their old image and config"
    old_labels = get_map(swap.old, "/spec/template/metadata/labels")
    if lost := [f"{key}={old_labels[key]}" for key, new in swap.labels.items() if old_labels.get(key, new) != new]:
        yield f"a Service, budget or policy that selects {', '.join(lost)} loses its pods: upgrade at once"
    if finalizers := get(swap.old, "/metadata/finalizers"):
        yield f"its deletion runs, and waits for, the finalizers {', '.join(finalizers)}"
    if any(change.field == "/spec/volumeClaimTemplates" for change in replacement.outcome.changes):
        yield "its existing claims keep their size and class; resize them yourself"
    if added := claim_templates(swap.new) - claim_templates(swap.old):
        yield f"its pods lack the claim {', '.join(sorted(added))}, and may not roll until you delete them one by one"
