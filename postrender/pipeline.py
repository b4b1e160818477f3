"""The way of a stream: the filters, and then a decision for each object. `Stream.render` writes the result."""

from typing import NamedTuple

from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.filters.bypasses import warn_of_bypasses
from postrender.filters.checksums.annotate import add_checksums
from postrender.filters.checksums.rolls import explain_rolls
from postrender.filters.checksums.string_data import remove_dropped_keys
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
        added = [_as_decision(each) if isinstance(each, Finding) else each for each in more]
        return self._replace(
            decisions=self.decisions + [each for each in added if not isinstance(each, Finding)],
            notices=self.notices + [each for each in added if isinstance(each, Finding)],
        )


def process(stream: Stream, context: Context) -> Result:
    notices = warn_of_bypasses(stream, context) + apply_patches(stream, context)
    if Skippable.HOST_PATHS not in context.settings.skip:
        notices += rewrite_host_paths(stream, context)
    if not _needs_decisions(stream, context):
        return Result(stream, context, [], []).adding(*notices, *_checksums(stream, context))

    from postrender.upgrade.failed_recreates import undo_failed_recreates
    from postrender.upgrade.review import Review, recreated_in

    review = Review(stream, context)
    review.edit_before_checksums()
    notices += _checksums(stream, context)
    result = Result(stream, context, [], []).adding(*notices, *review.finish())
    result = result.adding(*undo_failed_recreates(stream, context, result.decisions))
    result = result.adding(*remove_dropped_keys(stream, context, recreated_in(result.decisions)))
    return result.adding(*explain_rolls(stream, context, recreated_in(result.decisions)))


def _as_decision(finding: Finding) -> Block | Finding:
    """A filter has only findings to give, and may stop the upgrade with one."""
    if finding.type is not FindingType.BLOCK:
        return finding
    ways = tuple(Way("in the config", command=way) for way in finding.ways)
    return Block(finding.resource, finding.message, ways=ways)


def _checksums(stream: Stream, context: Context) -> list[Finding]:
    return [] if Skippable.CHECKSUMS in context.settings.skip else add_checksums(stream, context)


def _needs_decisions(stream: Stream, context: Context) -> bool:
    """Whether there is something to compare with, or a strategy can have been asked for."""
    settings, config = context.settings, context.config
    asks = settings.always_rename or settings.strategies or config.own_immutable or config.patches
    return bool(context.revisions.exist or asks or any(STRATEGY in document.text for document in stream.documents))
