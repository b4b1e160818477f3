"""`postrender recreate`: the work of `--recreate` as a step of its own, for which it asks first."""

from collections.abc import Callable
from functools import partial

from postrender.cli.arguments import Arguments
from postrender.cli.invocation import Invocation, require_objects
from postrender.cli.question import confirmed
from postrender.cli.way_back import way_back
from postrender.errors import Error
from postrender.findings import FindingType, by_object
from postrender.manifest.stream import Stream
from postrender.output.json_report import write_report
from postrender.output.notices import change_lines, notices
from postrender.output.streams import tell, write_out
from postrender.recreate.plan import Work
from postrender.recreate.run import Recreator
from postrender.upgrade.model import Review

_SHOWN = (FindingType.RECREATE, FindingType.PATCH, FindingType.WARNING, FindingType.NOTE)


def recreate(invocation: Invocation) -> int:
    arguments = invocation.arguments
    say = partial(say_unless_quiet, arguments)
    if not (done := recreate_ahead_of_helm(invocation, partial(_review, invocation), say)):
        return 1
    _, work = done
    if work:
        say(f"Now run the {'upgrade' if arguments.revision is None else 'rollback'}.")
    return 0


def recreate_ahead_of_helm(
    invocation: Invocation,
    review_now: Callable[[], tuple[Review, Work | None]],
    say: Callable[[str], None],
    names_way_back: bool = True,
) -> tuple[Review, Work | None] | None:
    """Shows the work, asks, and does it. Returns the review that it followed, or None if blocked or declined."""
    arguments, access = invocation.arguments, invocation.access
    result, work = review_now()
    server, context = access.server_and_context
    where = f"release {access.release.where}, on {server} (context {context})"
    if not (release := result.context.live):
        raise Error("cannot run kubectl; is it on the PATH?")
    recreator = Recreator(result, release, lambda: server, say)
    if has_old_work := recreator.has_unfinished_work():
        say(f"A recreate is unfinished in {where}.")
        if not (arguments.yes or confirmed("Finish it?")):
            say("Nothing was changed.")
            return None
        recreator.finish(arguments.timeout)
        result, work = review_now()
        release = result.context.live or release

    if arguments.report:
        write_report(result, arguments.report)
    if result.blocked:
        tell(notices(result, quiet=True, has_finished_old_work=has_old_work))
        return None
    if not work:
        say(f"Nothing to recreate in {where}.")
        return result, None
    say("\n".join([f"To be changed ahead of Helm, in {where}:", *_summary(result, work)]))
    if not (arguments.yes or confirmed("Recreate?")):
        say("Nothing else was changed." if has_old_work else "Nothing was changed.")
        return None
    for line in way_back(invocation, result.context.baseline) if names_way_back else ():
        say(line)
    Recreator(result, release, lambda: server, say).carry_out(work, arguments.timeout)
    return result, work


def _review(invocation: Invocation) -> tuple[Review, Work | None]:
    number, release = invocation.arguments.revision, invocation.access.release
    if number is None:
        require_objects(stream := Stream(invocation.input_text))
        release.installed()
        return invocation.review(stream)
    target = release.revision(number or release.installed().number - 1).manifest  # as `helm rollback` reads 0
    return invocation.review(target, is_rollback=True)


def _summary(result: Review, work: Work) -> list[str]:
    concerned = {finding.resource for finding in result.findings if finding.is_ahead_of_helm}
    concerned.update(work.with_stale_pods)
    lines = []
    for resource, findings in by_object([each for each in result.findings if each.type in _SHOWN]).items():
        if resource and resource in concerned:
            lines.append(f"  {resource.label}")
            for finding in findings:
                details = [*change_lines(finding), *(f"> {way}" for way in finding.fixes)]
                lines += [f"    {finding.message}", *(f"      {line}" for line in details)]
    return lines


def say_unless_quiet(arguments: Arguments, line: str) -> None:
    if not (arguments.quiet and arguments.yes):
        write_out([line + "\n"])
