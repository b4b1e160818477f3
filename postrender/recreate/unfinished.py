"""Noticing a recreate that is under way, or was interrupted."""

from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.ownership import Owner
from postrender.kube.cluster import Cluster
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import ObjectRef

UNFINISHED = "a recreate of this release is under way, or was interrupted"


def journal_ref(owner: Owner) -> ObjectRef:
    return ObjectRef("v1", "Secret", owner.namespace, f"postrender.journal.{owner.release}")


def read_journal(cluster: Cluster, owner: Owner) -> Object | None:
    """None too if it cannot be read: an upgrade needs no right to Secrets under every storage driver."""
    try:
        return cluster.get(journal_ref(owner))
    except Error:
        return None


def notice_unfinished_work(context: Context) -> list[Finding]:
    if not (context.cluster and (journal := read_journal(context.cluster, context.baseline.owner))):
        return []
    if context.settings.recreate:
        return [Finding(FindingType.WARNING, None, f"{UNFINISHED}; the upgrade finishes that first, and plans again")]
    # Between two batches every object is whole, so Helm can do no harm.
    kind = FindingType.BLOCK if get_text(journal, "/data/batch") else FindingType.WARNING
    return [Finding(kind, None, UNFINISHED, ways=("--recreate  # finish it first", context.recreate_command))]
