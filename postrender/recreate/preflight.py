"""All that must be sure before anything is deleted. What concerns one object alone is in upgrade/obstacles.py."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.helm.ownership import Owner
from postrender.kube.cluster import Cluster
from postrender.problems import Problem, Severity
from postrender.recreate.batch import Batch
from postrender.recreate.dry_runs import refused_steps
from postrender.recreate.journal import MAX_BATCH_BYTES, packed
from postrender.recreate.prepare import Prepared
from postrender.recreate.unfinished import journal_ref
from postrender.upgrade.model import Review
from postrender.upgrade.policy import Policy

_UNSURE = "nothing is recreated while the upgrade may fail"


def blocks_for_the_upgrade(review: Review) -> Iterator[Problem]:
    """One for each reason why the upgrade may fail."""
    context = review.context
    if not context.rehearsal:
        yield Problem(None, f"{_UNSURE}: leave out --skip=rehearsal")
    for risk in (each for each in review.problems if each.severity is Severity.MAY_FAIL):
        ignore = Policy(risk.resource, context).fixes(Strategy.IGNORE) if risk.resource else ()
        yield Problem(risk.resource, f"{_UNSURE}: {risk.message}", risk.changes, risk.details, risk.fixes + ignore)


def blocks_for_the_journal(cluster: Cluster, owner: Owner) -> Iterator[Problem]:
    ref = journal_ref(owner)
    needs = {"get": ref, "create": ref._replace(name=""), "update": ref, "delete": ref}
    if verbs := [verb for verb, what in needs.items() if not cluster.may(verb, what)]:
        yield Problem(None, f"you may not {' or '.join(verbs)} the journal, {ref}")


def blocks_for_a_batch(batch: Batch, group: list[Prepared], cluster: Cluster, context: Context) -> Iterator[Problem]:
    reasons = [(one.new, reason) for one in group for reason in refused_steps(one, cluster)]
    if len(packed(batch)) > MAX_BATCH_BYTES:
        reasons.append((group[0].new, f"its old and new form do not fit the journal's {MAX_BATCH_BYTES // 1000} kB"))
    for new, reason in reasons:
        ways = () if context.is_rollback else Policy(new, context).fixes(Strategy.HOLD)
        yield Problem(new, f"it cannot be recreated: {reason}", fixes=ways)
