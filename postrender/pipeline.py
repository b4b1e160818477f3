"""The way of a stream: the filters, and then a decision for each object. `Stream.render` writes the result."""

from typing import NamedTuple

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
from postrender.upgrade.decisions import Block, Decision, Patch, Recreate
from postrender.upgrade.explain import explain
from postrender.upgrade.ways import Way


class Result(NamedTuple):
    stream: Stream
    context: Context
    decisions: list[Decision]
    notices: list[Finding]  # what is to be said besides the decisions

    @property
    def findings(self) -> list[Finding]:
        return explain(self.decisions) + self.notices

    @property
    def blocked(self) -> bool:
        return any(isinstance(decision, Block) for decision in self.decisions)

    @property
    def needs_writes(self) -> bool:
        """Whether the manifests count on a change to the cluster ahead of Helm."""
        return any(isinstance(decision, Recreate | Patch) for decision in self.decisions)

    def adding(self, *more: Decision | Finding) -> "Result":
        return self._replace(
            decisions=self.decisions + [each for each in more if not isinstance(each, Finding)],
            notices=self.notices + [each for each in more if isinstance(each, Finding)],
        )


def process(stream: Stream, context: Context) -> Result:
    notices: list[Block | Finding] = [*warn_of_bypasses(stream, context), *apply_patches(stream, context)]
    if context.config.has_unused_releases:
        message = (
            "the config's `releases` do not count, as no release is named; `postrender plan RELEASE CHART` names one"
        )
        notices.append(Finding(FindingType.WARNING, None, message))
    if Skippable.HOST_PATHS not in context.settings.skip:
        notices += map(_of_host_path, rewrite_host_paths(stream, context))
    if not _needs_decisions(stream, context):
        return Result(stream, context, [], []).adding(*notices, *_checksums(stream, context))

    from postrender.filters.checksums.rolls import explain_rolls
    from postrender.filters.checksums.string_data import remove_dropped_keys
    from postrender.upgrade.failed_recreates import undo_failed_recreates
    from postrender.upgrade.review import Review, recreated_in

    review = Review(stream, context)
    review.edit_before_checksums()
    notices += _checksums(stream, context)
    result = Result(stream, context, [], []).adding(*notices, *review.finish())
    result = result.adding(*undo_failed_recreates(stream, context, result.decisions))
    result = result.adding(*remove_dropped_keys(stream, context, recreated_in(result.decisions)))
    return result.adding(*explain_rolls(stream, context, recreated_in(result.decisions)))


def _of_host_path(outcome: Outcome) -> Block | Finding:
    match outcome:
        case Moved():
            return Finding(FindingType.REWRITE, outcome.resource, outcome.message)
        case Undecided():
            ways = (Way("in the config", command=outcome.config_entry),) if outcome.config_entry else ()
            return Block(outcome.resource, outcome.message, ways=ways)
    return outcome


def _checksums(stream: Stream, context: Context) -> list[Finding]:
    return [] if Skippable.CHECKSUMS in context.settings.skip else add_checksums(stream, context)


def _needs_decisions(stream: Stream, context: Context) -> bool:
    """Whether there is something to compare with, or a strategy can have been asked for."""
    settings, config = context.settings, context.config
    asks = settings.always_rename or settings.strategies or config.own_immutable or config.patches
    return bool(context.revisions.exist or asks or any(STRATEGY in document.text for document in stream.documents))
