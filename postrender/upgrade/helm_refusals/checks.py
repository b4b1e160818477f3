"""Which of the checks run, and when."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.helm.live_release import LiveRelease
from postrender.manifest.stream import Stream
from postrender.problems import Problem
from postrender.upgrade.decisions import Decision
from postrender.upgrade.helm_refusals.conversion import refused_conversions
from postrender.upgrade.helm_refusals.dry_run import refused_by_dry_run
from postrender.upgrade.helm_refusals.flags import refused_flags
from postrender.upgrade.helm_refusals.manifests import incomplete_documents, removed_kinds, stored_objects


def quick_refusals(
    stream: Stream, decisions: list[Decision], context: Context, release: LiveRelease
) -> Iterator[Problem]:
    """These cost an ordinary upgrade next to nothing."""
    yield from refused_flags(release)
    yield from incomplete_documents(stream)
    if context.rehearsal:
        yield from removed_kinds(stored_objects(stream, context), release)
        if release.rehearsal.flags.converts:
            yield from refused_conversions(stream, decisions, context, release)


def slow_refusals(
    stream: Stream, context: Context, release: LiveRelease, has_users_edits: bool, is_ahead_of_write: bool
) -> Iterator[Problem]:
    """For a plan, and ahead of a write."""
    if context.is_rollback:  # Helm has stored the target before, and reads only the latest revision besides
        return removed_kinds(release.latest.manifest.sent_by_helm(), release)
    return refused_by_dry_run(stream, release, has_users_edits, is_ahead_of_write)
