"""The way of a stream: the filters, and then a decision for each object. `Stream.render` writes the result."""

from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.filters.bypasses import warn_of_bypasses
from postrender.filters.checksums.annotate import add_checksums
from postrender.filters.hostpaths.outcomes import Moved, Outcome, Undecided
from postrender.filters.hostpaths.rewrite import rewrite_host_paths
from postrender.filters.patches import apply_patches
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import STRATEGY
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem
from postrender.upgrade.model import Review


def process(stream: Stream, context: Context) -> Review:
    notices: list[Problem | Finding] = [*warn_of_bypasses(stream, context), *apply_patches(stream, context)]
    if context.config.has_unused_releases:
        message = (
            "the config's `releases` do not count, as no release is named; `postrender plan RELEASE CHART` names one"
        )
        notices.append(Finding(FindingType.WARNING, None, message))
    if Skippable.HOST_PATHS not in context.settings.skip:
        notices += map(_of_host_path, rewrite_host_paths(stream, context))
    if not _needs_decisions(stream, context):
        return Review(stream, context, [], []).adding(*notices, *_checksums(stream, context))

    from postrender.filters.checksums.rolls import explain_rolls
    from postrender.filters.checksums.string_data import remove_dropped_keys
    from postrender.upgrade.failed_recreates import undo_failed_recreates
    from postrender.upgrade.review import Reviewer, recreated_in

    review = Reviewer(stream, context)
    review.edit_before_checksums()
    notices += _checksums(stream, context)
    result = Review(stream, context, [], []).adding(*notices, *review.finish())
    result = result.adding(*undo_failed_recreates(stream, context, result.decisions))
    result = result.adding(*remove_dropped_keys(stream, context, recreated_in(result.decisions)))
    return result.adding(*explain_rolls(stream, context, recreated_in(result.decisions)))


def _of_host_path(outcome: Outcome) -> Problem | Finding:
    match outcome:
        case Moved():
            return Finding(FindingType.REWRITE, outcome.resource, outcome.message)
        case Undecided():
            ways = (Fix("in the config", command=outcome.config_entry),) if outcome.config_entry else ()
            return Problem(outcome.resource, outcome.message, fixes=ways)
    return outcome


def _checksums(stream: Stream, context: Context) -> list[Finding]:
    return [] if Skippable.CHECKSUMS in context.settings.skip else add_checksums(stream, context)


def _needs_decisions(stream: Stream, context: Context) -> bool:
    """Whether there is something to compare with, or a strategy can have been asked for."""
    settings, config = context.settings, context.config
    asks = settings.always_rename or settings.strategies or config.own_immutable or config.patches
    return bool(context.revisions.exist or asks or any(STRATEGY in document.text for document in stream.documents))
