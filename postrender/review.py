"""The review of a stream, which every command shares. It only reads."""

from collections.abc import Container
from typing import TYPE_CHECKING

from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.manifest.stream import Stream
from postrender.pipeline import process
from postrender.problems import Fix, Problem
from postrender.upgrade.decisions import Unjudged
from postrender.upgrade.model import Review

if TYPE_CHECKING:
    from postrender.recreate.plan import Work


def review(stream: Stream, context: Context, *found: Problem | Finding) -> tuple[Review, "Work | None"]:
    """There is no work unless there is some to do and nothing blocks it. `found` is what the command has found."""
    is_read_only = False
    if context.settings.is_plan and context.live:
        from postrender.upgrade.read_only import UNCONFIRMED, AssumedCluster, may_only_read

        if is_read_only := may_only_read(context.live.cluster, stream):
            assumed = context.live._replace(cluster=AssumedCluster(context.live.cluster, context))
            context = context._replace(live=assumed).for_stream(stream)
            found += (Finding(FindingType.NOTE, None, UNCONFIRMED),)

    def review_with(fixes: tuple[Fix, ...]) -> Review:
        unedited = stream.unedited()
        return _review_once(unedited, context.for_stream(unedited, fixes), is_read_only, found)[0]

    result, work = _review_once(stream, context, is_read_only, found)
    if result.blocked:
        from postrender.upgrade.trials import with_working_ways

        result = with_working_ways(result, review_with)
    if context.settings.fail_on:
        result = result.adding(*blocks_for_findings(result.findings, context.settings.fail_on))
    return result, None if result.blocked else work


def _review_once(
    stream: Stream, context: Context, is_read_only: bool, found: tuple[Problem | Finding, ...]
) -> tuple[Review, "Work | None"]:
    if context.is_rollback:
        from postrender.upgrade.rollback import plan_rollback

        result = plan_rollback(stream, context).adding(*found)
    else:
        result = process(stream, context).adding(*found)
    if is_read_only:  # the one note covers the objects that could not be judged
        result = result._replace(decisions=[each for each in result.decisions if not isinstance(each, Unjudged)])
    if not (release := context.live):
        return result, None
    from postrender.recreate.unfinished import notice_unfinished_work
    from postrender.upgrade.helm_refusals.checks import quick_refusals, slow_refusals

    unfinished = list(notice_unfinished_work(release, context))
    if not context.is_rollback:
        result = result.adding(*quick_refusals(stream, result.decisions, context, release))
    work = None
    if context.settings.recreate:
        from postrender.recreate.plan import plan_work

        result, work = plan_work(result, release)
    result = result.adding(*unfinished)
    if (work or context.settings.is_plan) and not result.blocked:
        has_users_edits = bool(context.config.patches or context.settings.has_before)
        result = result.adding(*slow_refusals(stream, result.context, release, has_users_edits, bool(work)))
    return result, work


def blocks_for_findings(findings: list[Finding], types: Container[str]) -> list[Problem]:
    """For --fail-on."""
    failing = (each for each in findings if each.type.value in types and each.type is not FindingType.BLOCK)
    return [Problem(each.resource, f"--fail-on={each.type.value}: {each.message}", each.changes) for each in failing]
