"""All that must be sure before anything is deleted. What concerns one object alone is in upgrade/obstacles.py."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.helm.ownership import Owner
from postrender.kube.cluster import Cluster
from postrender.recreate.batch import Batch
from postrender.recreate.dry_runs import refused_steps
from postrender.recreate.journal import MAX_BATCH_BYTES, packed
from postrender.recreate.prepare import Prepared
from postrender.recreate.unfinished import journal_ref
from postrender.upgrade.decisions import Block, Decision, Risk
from postrender.upgrade.explain import unjudged_messages
from postrender.upgrade.policy import Policy

_UNSURE = "nothing is recreated while the upgrade may fail"


def blocks_for_the_upgrade(decisions: list[Decision], context: Context) -> Iterator[Block]:
    """One for each reason why the upgrade may fail."""
    if not context.rehearsal:
        yield Block(None, f"{_UNSURE}: leave out --skip=rehearsal")
    for risk in (each for each in decisions if isinstance(each, Risk) and each.stops_recreates):
        ignore = Policy(risk.resource, context).ways(Strategy.IGNORE) if risk.resource else ()
        yield Block(risk.resource, f"{_UNSURE}: {risk.message}", risk.changes, risk.details, risk.ways + ignore)
    yield from (Block(None, f"{_UNSURE}: {message}") for message in unjudged_messages(decisions))


def blocks_for_the_journal(cluster: Cluster, owner: Owner) -> Iterator[Block]:
    ref = journal_ref(owner)
    needs = {"get": ref, "create": ref._replace(name=""), "update": ref, "delete": ref}
    if verbs := [verb for verb, what in needs.items() if not cluster.may(verb, what)]:
        yield Block(None, f"you may not {' or '.join(verbs)} the journal, {ref}")


def blocks_for_a_batch(batch: Batch, group: list[Prepared], cluster: Cluster, context: Context) -> Iterator[Block]:
    reasons = [(one.new, reason) for one in group for reason in refused_steps(one, cluster)]
    if len(packed(batch)) > MAX_BATCH_BYTES:
        reasons.append((group[0].new, f"its old and new form do not fit the journal's {MAX_BATCH_BYTES // 1000} kB"))
    for new, reason in reasons:
        ways = () if context.is_rollback else Policy(new, context).ways(Strategy.HOLD)
        yield Block(new, f"it cannot be recreated: {reason}", ways=ways)
