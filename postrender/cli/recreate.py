"""`postrender recreate`: the work of `--recreate` as a step of its own, for which it asks first."""

from functools import partial

from postrender.cli.arguments import Arguments
from postrender.cli.invocation import Invocation, require_objects
from postrender.cli.output.json_report import write_report
from postrender.cli.output.notices import by_object, change_lines, notices
from postrender.cli.output.streams import tell, write_out
from postrender.cli.review import review
from postrender.errors import Error
from postrender.findings import FindingType
from postrender.manifest.stream import Stream
from postrender.pipeline import Result
from postrender.recreate.plan import Work
from postrender.recreate.recreator import Recreator
from postrender.recreate.rollback import plan_rollback

_SHOWN = (FindingType.RECREATE, FindingType.PATCH, FindingType.WARNING, FindingType.NOTE)


def recreate(invocation: Invocation) -> int:
    arguments, access = invocation.arguments, invocation.access
    say = partial(_say, arguments)
    result, work = _review(invocation)
    server, context = access.server_and_context
    where = f"release {access.release.where}, on {server} (context {context})"
    if not (release := result.context.live):
        raise Error("cannot run kubectl; is it on the PATH?")
    recreator = Recreator(result, release, lambda: server, say)
    if has_old_work := recreator.has_unfinished_work():
        say(f"A recreate is unfinished in {where}.")
        if not _confirmed(arguments, "Finish it?"):
            say("Nothing was changed.")
            return 1
        recreator.finish()
        result, work = _review(invocation)
        release = result.context.live or release

    write_report(result, arguments.report)
    if result.blocked:
        tell(notices(result, quiet=True, has_finished_old_work=has_old_work))
        return 1
    if not work:
        say(f"Nothing to recreate in {where}.")
        return 0
    say("\n".join([f"To be changed ahead of Helm, in {where}:", *_summary(result, work)]))
    if not _confirmed(arguments, "Recreate?"):
        say("Nothing else was changed." if has_old_work else "Nothing was changed.")
        return 1
    Recreator(result, release, lambda: server, say).carry_out(work, arguments.timeout)
    say(f"Now run the {'upgrade' if arguments.revision is None else 'rollback'}.")
    return 0


def _review(invocation: Invocation) -> tuple[Result, Work | None]:
    number, release = invocation.arguments.revision, invocation.access.release
    if number is None:
        require_objects(stream := Stream(invocation.input_text))
        release.installed()
        return review(invocation, stream)
    target = release.revision(number or release.installed().number - 1).manifest  # as `helm rollback` reads 0
    return review(invocation, target, plan_rollback)


def _summary(result: Result, work: Work) -> list[str]:
    concerned = {finding.resource for finding in result.findings if finding.is_ahead_of_helm}
    concerned.update(work.with_stale_pods)
    lines = []
    for resource, findings in by_object([each for each in result.findings if each.type in _SHOWN]).items():
        if resource and resource in concerned:
            lines.append(f"  {resource.label}")
            for finding in findings:
                details = [*change_lines(finding), *(f"> {way}" for way in finding.ways)]
                lines += [f"    {finding.message}", *(f"      {line}" for line in details)]
    return lines


def _confirmed(arguments: Arguments, question: str) -> bool:
    if arguments.yes:
        return True
    try:
        with open("/dev/tty", "r+b", buffering=0) as terminal:  # stdin holds the manifests
            terminal.write(f"{question} [y/N] ".encode())
            return terminal.readline().strip().lower() in (b"y", b"yes")
    except OSError:
        raise Error("there is no terminal to ask at, so nothing was changed; pass --yes") from None


def _say(arguments: Arguments, line: str) -> None:
    if not (arguments.quiet and arguments.yes):
        write_out([line + "\n"])
