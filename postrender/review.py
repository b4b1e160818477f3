"""The steps that manifests go through in every command: filters, edits, one action for each object, and checks.

It only reads the cluster. A rollback takes the same steps, without the filters and the edits.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

from postrender.context import Context
from postrender.filters.checksums.annotate import Checksums, add_checksums
from postrender.filters.hostpaths.rewrite import rewrite_host_paths
from postrender.filters.missing_input import warn_of_missing_input
from postrender.filters.patches import apply_patches
from postrender.filters.records import mark_remembered_options
from postrender.findings import Finding, FindingType
from postrender.manifest.resource import STRATEGY
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem, warning
from postrender.upgrade.model import Review

if TYPE_CHECKING:
    from postrender.helm.rehearsal import LiveRelease
    from postrender.recreate.plan import Work


def review(stream: Stream, context: Context, *found: Problem | Finding) -> tuple[Review, "Work | None"]:
    """Returns the review, and the work ahead of Helm if there is any and nothing blocks it.

    `found` is what the command has found by itself.
    """

    def review_with(fixes: tuple[Fix, ...]) -> Review:
        unedited = stream.unedited()
        return _review_once(unedited, context.for_stream(unedited, fixes), found)[0]

    with context.live.cluster.remembering() if context.live else nullcontext():
        if context.options.is_plan and context.live:
            from postrender.upgrade.read_only import UNCONFIRMED, for_reader

            context = for_reader(stream, context)
            found += (Finding(FindingType.NOTE, None, UNCONFIRMED),) if context.is_read_only else ()
        if context.cluster and (context.crds or context.why_crds_are_unknown):
            from postrender.recreate.crds import check_crds_folder

            found += tuple(check_crds_folder(stream, context, context.cluster))
        result, work = _review_once(stream, context, found)
        if result.blocked:
            from postrender.upgrade.trials import keep_working_fixes

            keep_working_fixes(result, review_with)
    if context.options.fail_on:
        result.add(*_problems_for_fail_on(result))
    return result, None if result.blocked else work


def _review_once(stream: Stream, context: Context, found: Iterable[Problem | Finding]) -> tuple[Review, "Work | None"]:
    review = Review(stream, context)
    review.add(*found)
    if not context.is_rollback:
        review.add(*_apply_filters(stream, context))
    if not _needs_records(stream, context):
        _add_checksums(review)
        return review, None

    # A short run, such as `helm template`, does without these modules.
    from postrender.filters.checksums.rolls import explain_rolls, find_rolls
    from postrender.filters.dropped_keys import review_dropped_keys
    from postrender.upgrade.decide import decide_all
    from postrender.upgrade.edit import Editor, unmatched_strategies
    from postrender.upgrade.invariants.data import check_data
    from postrender.upgrade.invariants.downtime import check_downtime
    from postrender.upgrade.invariants.needs import check_needs
    from postrender.upgrade.invariants.result import ResultingRelease
    from postrender.upgrade.invariants.traffic import check_traffic
    from postrender.upgrade.leftovers import check_leftovers
    from postrender.upgrade.rename import check_renames

    result = ResultingRelease(review)
    if not context.is_rollback:
        editor = Editor(result)
        editor.edit_config_and_selectors()
        checksums = _add_checksums(review)
        editor.edit_the_rest()
    decide_all(result)
    # From here on, a check adds problems and notices, and changes no edit or action.
    recreated = {each.resource for each in review.recreates}
    review.add(*review_dropped_keys(stream, context, recreated))
    if not context.is_rollback:
        review.rolls = find_rolls(checksums, recreated)
        review.add(*check_renames(review), *unmatched_strategies(review), *check_leftovers(review))
        review.add(*explain_rolls(review.rolls, checksums))
    review.add(*check_traffic(result), *check_data(result), *check_needs(result), *check_downtime(result))
    return review, _check_with_release(review, context.live) if context.live else None


def _apply_filters(stream: Stream, context: Context) -> Iterator[Problem | Finding]:
    """The filters that run before the edits."""
    yield from warn_of_missing_input(stream, context.helm_line)
    yield from apply_patches(stream, context.config.patches, context.namespace)
    if context.config.has_unused_releases:
        advice = "`postrender plan RELEASE CHART` names one"
        yield warning(None, f"the config's `releases` do not count, as no release is named; {advice}")
    yield from rewrite_host_paths(stream, context)


def _add_checksums(review: Review) -> Checksums:
    checksums = add_checksums(review.stream, review.context)
    mark_remembered_options(review.stream, review.context)
    review.add(*checksums.findings)
    return checksums


def _needs_records(stream: Stream, context: Context) -> bool:
    """Whether there is something to compare with, or a strategy can have been asked for."""
    options, config = context.options, context.config
    asks = options.always_rename or options.strategies or config.own_immutable or config.patches
    return bool(context.revisions.exist or asks or any(STRATEGY in document.text for document in stream.documents))


def _check_with_release(review: Review, release: "LiveRelease") -> "Work | None":
    """Adds what Helm itself would refuse, and what speaks against the work ahead of Helm. Returns that work."""
    from postrender.recreate.unfinished import notice_unfinished_work
    from postrender.upgrade.helm_checks import quick_helm_checks, slow_helm_checks
    from postrender.upgrade.helm_versions import deleted_by_early_helm_4, drop_fixes_that_helm_lacks

    context = review.context
    review.add(*quick_helm_checks(review, release), *deleted_by_early_helm_4(review, release))
    if review.stream.select({"CustomResourceDefinition"}):
        from postrender.recreate.crds import check_templated_crds

        review.add(*check_templated_crds(review, release.cluster))
    work = None
    if context.options.recreate:
        from postrender.recreate.plan import plan_work

        work = plan_work(review, release)
    review.add(*notice_unfinished_work(release, context))
    if (work or context.options.is_plan) and not review.blocked:
        review.add(*slow_helm_checks(review, release, is_ahead_of_write=bool(work)))
    drop_fixes_that_helm_lacks(review, release)
    return work


def _problems_for_fail_on(review: Review) -> list[Problem]:
    types = set(review.context.options.fail_on) - {FindingType.BLOCK.value}
    failing = review.findings_among(lambda findings: [each for each in findings if each.type.value in types])
    return [Problem(each.resource, f"--fail-on={each.type.value}: {each.message}", each.changes) for each in failing]
