"""Shows the work ahead of Helm, asks, checks that the work is still what was shown, and carries it out.

The filter, `recreate`, `upgrade` and `rollback` all recreate through this step.
"""

import os
from collections.abc import Callable

from postrender.commands.inputs import Reviewed
from postrender.errors import Error
from postrender.helm.rehearsal import LiveRelease
from postrender.output.notices import notices
from postrender.recreate.plan import Work
from postrender.recreate.run import Recreator
from postrender.run import Run
from postrender.upgrade.model import Review


def work_ahead_of_helm(
    run: Run,
    review_now: Callable[[], Reviewed],
    show: Callable[[Review, Work | None], None],
    say: Callable[[str], None],
    question: str | None,
    reviewed: Reviewed | None = None,
    names_rollback: bool = True,
    asks_without_work: bool = False,
) -> Reviewed | None:
    """Returns the review whose work was done, or None if it is blocked or the user has declined.

    `show` presents a review, blocked or not, and `say` prints a line of progress. With no `question`, the user has
    consented already. `reviewed` is a result of `review_now`, if the command has one.
    """
    result, work = reviewed or review_now()
    recreator = _recreator(run, result, say)
    if recreator.has_unfinished_work():
        say(f"A recreate is unfinished in {target_of(run)}.")
        if question and not _is_confirmed(run, "Finish it?", say):
            return None
        run.has_recreated = True
        recreator.finish(run.options.timeout)
        run.reload()
        result, work = review_now()

    if work:
        result.stream.render()  # if the manifests cannot be written, that must come to light before the work
    show(result, work)
    if result.blocked:
        return None
    if question and (work or asks_without_work):
        if not _is_confirmed(run, question, say):
            return None
        result, work = _review_again(run, review_now, result, work)
        if result.blocked:
            run.tell(notices(result, quiet=True, what_has_changed=run.what_has_changed))
            return None
    if work:
        if names_rollback and (good := run.release.last_good()):
            say(f"`helm rollback` cannot undo a recreate. The way back is: {rollback_command(run, good.number)}")
        run.has_recreated = True
        _recreator(run, result, say).carry_out(work, run.options.timeout)
    return result, work


def target_of(run: Run) -> str:
    """The release and its cluster, for the user to check before they answer."""
    server, context = run.server_and_context
    return f"release {run.release.where}, on {server} (context {context})"


def has_someone_to_ask() -> bool:
    """Whether to ask a question that the user has not asked for. A script that redirects both streams gets none."""
    try:
        with open("/dev/tty", "rb"):
            return os.isatty(0) or os.isatty(2)
    except OSError:
        return False


def rollback_command(run: Run, number: int) -> str:
    words = ["postrender", "rollback", run.release.name, str(number)]
    if run.options.config:
        words.append(f"--config={run.options.config}")
    return run.helm.connection.suggest(run.release.namespace, *words)


def _is_confirmed(run: Run, question: str, say: Callable[[str], None]) -> bool:
    unchanged = run.what_has_changed
    try:
        with open("/dev/tty", "r+b", buffering=0) as terminal:  # stdin may hold manifests or values
            terminal.write(f"{question} [y/N] ".encode())
            if terminal.readline().strip().lower() in (b"y", b"yes"):
                return True
    except OSError:
        raise Error(f"there is no terminal to ask at, so {unchanged}; pass --yes") from None
    say(f"{unchanged[0].upper()}{unchanged[1:]}.")
    return False


def _review_again(run: Run, review_now: Callable[[], Reviewed], shown: Review, shown_work: Work | None) -> Reviewed:
    """Reads everything anew, since the answer may have taken a while. The consent covers only what was shown."""
    revision = _release_of(shown).latest.number
    run.reload()
    if run.release.installed().number != revision:
        raise Error("someone else has changed the release meanwhile; run the command again")
    result, work = review_now()
    if work and not (shown_work and work.is_within(shown_work)):
        raise Error(
            "the cluster has changed meanwhile, and the work is no longer what was shown; run the command again"
        )
    return result, work


def _recreator(run: Run, result: Review, say: Callable[[str], None]) -> Recreator:
    return Recreator(result, _release_of(result), lambda: run.server_and_context[0], say)


def _release_of(result: Review) -> LiveRelease:
    if not result.context.live:
        raise Error("cannot run kubectl; is it on the PATH?")
    return result.context.live
