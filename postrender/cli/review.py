"""What the filter, `plan` and `recreate` share: all the decisions, and the work that `--recreate` allows."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from postrender.cli.invocation import Invocation
from postrender.cli.output.notices import blocks_for_findings
from postrender.context import Context
from postrender.manifest.stream import Stream
from postrender.pipeline import Result, process
from postrender.upgrade.ways import Way

if TYPE_CHECKING:
    from postrender.recreate.plan import Work

Process = Callable[[Stream, Context], Result]


def review(invocation: Invocation, stream: Stream, process: Process = process) -> tuple[Result, "Work | None"]:
    """It only reads. There is no work unless there is some to do and nothing blocks it."""

    def review_with(ways: tuple[Way, ...]) -> Result:
        return _review_once(invocation, stream.unedited(), process, ways)[0]

    result, work = _review_once(invocation, stream, process, ())
    if result.blocked:
        from postrender.cli.working_ways import with_working_ways

        result = with_working_ways(result, review_with)
    if invocation.arguments.fail_on:
        result = result.adding(*blocks_for_findings(result.findings, invocation.arguments.fail_on))
    return result, None if result.blocked else work


def _review_once(
    invocation: Invocation, stream: Stream, process: Process, ways: tuple[Way, ...]
) -> tuple[Result, "Work | None"]:
    context = invocation.context_for(stream, ways)
    if not (release := context.live):
        return process(stream, context), None

    from postrender.recreate.unfinished import notice_unfinished_work
    from postrender.upgrade.helm_refusals.checks import quick_refusals, slow_refusals

    result = process(stream, context)
    unfinished = list(notice_unfinished_work(release, context))
    if not result.context.is_rollback:
        result = result.adding(*quick_refusals(stream, result.decisions, context, release))
    work = None
    if context.settings.recreate:
        from postrender.recreate.plan import plan_work

        result, work = plan_work(result, release)
    result = result.adding(*unfinished)
    if (work or context.settings.is_plan) and not result.blocked:
        has_users_edits = bool(context.config.patches or invocation.arguments.before)
        result = result.adding(*slow_refusals(stream, result.context, release, has_users_edits, bool(work)))
    return result, work
