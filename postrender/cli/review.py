"""What the filter, `plan` and `recreate` share: all the findings, and the work that `--recreate` allows."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from postrender.cli.invocation import Invocation
from postrender.context import Context
from postrender.manifest.stream import Stream
from postrender.pipeline import Result, process

if TYPE_CHECKING:
    from postrender.recreate.plan import Work


def review(
    invocation: Invocation, stream: Stream, context: Context, judge: Callable[[Stream, Context], Result] = process
) -> tuple[Result, "Work | None"]:
    """It only reads. There is no work unless there is some to do and nothing blocks it."""
    result, work = judge(stream, context), None
    if context.settings.recreate:
        from postrender.recreate.plan import plan_work

        result, work = plan_work(result)
    if context.rehearsal:
        from postrender.recreate.unfinished import notice_unfinished_work

        result = result._replace(findings=result.findings + notice_unfinished_work(context))
    result = result.failing_on(invocation.arguments.fail_on)
    return result, work if work and not (work.is_empty or result.blocked) else None
