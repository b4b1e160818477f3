"""Notices a recreate that is under way, or was interrupted."""

from collections.abc import Iterator
from datetime import datetime

from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.helm.ownership import Owner
from postrender.helm.rehearsal import LiveRelease
from postrender.helm.revisions import Revision
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.problems import Fix, Problem

UNFINISHED = "a recreate of this release is under way, or was interrupted"
INSTALLED_AT = "postrender/installed-at"


def journal_ref(owner: Owner) -> ObjectRef:
    return ObjectRef("v1", "Secret", owner.namespace, f"postrender.journal.{owner.release}")


def read_journal(cluster: Cluster, owner: Owner) -> Object | None:
    """Returns None too if the user may not read it: some of Helm's storage drivers need no right to Secrets."""
    try:
        return cluster.get(journal_ref(owner))
    except ApiError as error:
        if error.reason is Reason.NOT_PERMITTED:
            return None
        raise


def is_of_earlier_installation(journal: Object, latest: Revision) -> bool:
    """Whether the release has been uninstalled and installed again since the journal was written."""
    nanoseconds = latest.installed_at
    if recorded := Resource(journal).annotations.get(INSTALLED_AT):
        return bool(recorded != str(nanoseconds))
    # Older versions did not record it.
    created = datetime.strptime(get_text(journal, "/metadata/creationTimestamp"), "%Y-%m-%dT%H:%M:%S%z")
    return created.timestamp() < nanoseconds // 10**9


def notice_unfinished_work(release: LiveRelease, context: Context) -> Iterator[Problem | Finding]:
    if not (journal := read_journal(release.cluster, release.owner)):
        return
    if is_of_earlier_installation(journal, release.latest):
        message = "an earlier installation left an unfinished recreate, which is never finished; delete any pods of it"
        yield Finding(FindingType.WARNING, None, message, fixes=(context.delete_command(Resource(journal)),))
        return
    fixes = (
        Fix("finish it first", recreate=True),
        Fix("with your chart and values; or: make recreate", command=context.recreate_command),
    )
    if context.options.recreate:
        yield Finding(FindingType.WARNING, None, f"{UNFINISHED}; the upgrade finishes that first, and plans again")
    elif get_text(journal, "/data/batch"):
        yield Problem(None, UNFINISHED, fixes=fixes)
    else:  # between two batches every object is whole, so Helm can do no harm
        yield Finding(FindingType.WARNING, None, UNFINISHED, fixes=tuple(map(str, fixes)))
