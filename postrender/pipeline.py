"""The transforms, in their order. Splicing and its check follow in `Stream.render`."""

from collections.abc import Sequence
from typing import NamedTuple

from postrender.config.settings import Skippable
from postrender.context import Context, Transform
from postrender.filters.bypasses import warn_of_bypasses
from postrender.filters.checksums.annotate import add_checksums
from postrender.filters.checksums.rolls import explain_rolls
from postrender.filters.hostpaths.rewrite import rewrite_host_paths
from postrender.filters.patches import apply_patches
from postrender.findings import Finding, FindingType, is_blocked
from postrender.manifest.resource import STRATEGY
from postrender.manifest.stream import Stream


class Result(NamedTuple):
    stream: Stream
    context: Context
    findings: list[Finding]

    @property
    def blocked(self) -> bool:
        return is_blocked(self.findings)

    def failing_on(self, types: Sequence[FindingType]) -> "Result":
        """Adds a block for each finding of these types."""
        blocks = [
            Finding(FindingType.BLOCK, found.resource, f"--fail-on={found.type.value}: {found.message}", found.changes)
            for found in self.findings
            if found.type in types and found.type is not FindingType.BLOCK
        ]
        return self._replace(findings=self.findings + blocks)


def process(stream: Stream, context: Context) -> Result:
    findings: list[Finding] = []
    for transform in (warn_of_bypasses, *_transforms(stream, context)):
        findings += transform(stream, context._replace(earlier=tuple(findings)))
    return Result(stream, context, findings)


def _transforms(stream: Stream, context: Context) -> list[Transform]:
    skip = context.settings.skip
    edits: list[Transform] = [apply_patches] if Skippable.HOST_PATHS in skip else [apply_patches, rewrite_host_paths]
    checksums: list[Transform] = [] if Skippable.CHECKSUMS in skip else [add_checksums]
    if not _may_rename(stream, context):
        return [*edits, *checksums]
    from postrender.upgrade.deletions import list_deletions, list_leftovers
    from postrender.upgrade.pins import pin_respelled_text
    from postrender.upgrade.rename_risks import review_renames
    from postrender.upgrade.resolve import resolve_config, resolve_other_objects

    mends: list[Transform] = []
    reviews: list[Transform] = []
    if context.baseline.latest:
        from postrender.upgrade.claims import review_claims
        from postrender.upgrade.mends import mend_refused_objects
        from postrender.upgrade.review import review_upgrade

        mends, reviews = [mend_refused_objects], [review_upgrade, review_claims]
    return [
        *edits,
        pin_respelled_text,
        resolve_config,  # before the checksums: a held ConfigMap keeps its old data, and the digest must be of that
        *checksums,
        *mends,
        resolve_other_objects,  # after the checksums: a new checksum changes a Job's template
        lambda s, c: explain_rolls(s, c, {each.resource for each in c.earlier if each.to_recreate}),
        review_renames,
        *reviews,
        list_deletions,
        list_leftovers,
    ]


def _may_rename(stream: Stream, context: Context) -> bool:
    """Whether there is something to compare with, or a strategy can have been asked for."""
    settings, config = context.settings, context.config
    asks = settings.always_rename or settings.strategies or config.own_immutable or config.patches
    return bool(context.revisions.exist or asks or any(STRATEGY in document.text for document in stream.documents))
