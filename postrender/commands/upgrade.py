"""`postrender upgrade`: Helm with the post-renderer, then `verify`, and with --atomic a rollback if either fails."""

import shutil
from contextlib import suppress
from functools import partial

from postrender.commands.atomic import Attempt, undo
from postrender.commands.consent import has_someone_to_ask, target_of, work_ahead_of_helm
from postrender.commands.crds import comparing_crds, upgrade_crds
from postrender.commands.filter import post_render, tell_findings
from postrender.commands.inputs import Reviewed, review_input, tell_if_pending
from postrender.commands.plan import print_plan, review_for_plan
from postrender.commands.signals import Interruption
from postrender.commands.template import template
from postrender.commands.verify import (
    Start,
    check_verify_options,
    look_before,
    remember_run,
    stdout_left_to_helm,
    verify_release,
)
from postrender.errors import Error, MissingProgram
from postrender.helm.command_line import Flag
from postrender.helm.revisions import Status
from postrender.recreate.plan import Work
from postrender.run import Run
from postrender.upgrade.model import Review

_ERROR = 2


def upgrade(run: Run) -> int:
    check_verify_options(run)
    if not run.helm_command.changes_cluster:
        return template(run)
    if not shutil.which("kubectl"):
        raise MissingProgram("cannot run kubectl; is it on the PATH?")

    attempt = Attempt(run.helm_command)
    interruption = Interruption()
    code = _ERROR
    try:
        code = _upgrade_and_verify(run, attempt)
        interruption.ignore_signals()
    except (Error, KeyboardInterrupt) as failure:
        interruption.ignore_signals()
        run.tell(f"postrender: error: {failure}\n" if isinstance(failure, Error) else "postrender: interrupted\n")
        code = interruption.exit_code or _ERROR
    finally:  # also after a closed pipe or a bug
        interruption.ignore_signals()
        if run.is_atomic and code == _ERROR and attempt.helm_has_succeeded:  # the checks could not be made
            run.tell("postrender: nothing is rolled back, since Helm's own wait has passed and no check has failed\n")
        elif run.is_atomic and code:
            undo(run, attempt)
    return code


def _upgrade_and_verify(run: Run, attempt: Attempt) -> int:
    if not upgrade_crds(run):
        return 1
    run.progress(f"running {run.helm_command}")
    if run.is_atomic:
        run.helm_command = run.helm_command.with_flags([attempt.label_flag])
    with run.render() as helm:
        if not (helm and run.helm_line):
            tell_if_pending(run)
            return 1
        attempt.line = run.helm_line
        with stdout_left_to_helm(run), comparing_crds(run):
            reviewed = review_input(run)
            attempt.start = start = look_before(run)
            documents = _post_render(run, reviewed)
        if documents is None:
            return 1
        attempt.has_reached_helm = True
        helm.answer(documents)
        waits = " and waits until they are ready" if attempt.line.is_on(Flag.WAIT) else ""
        run.progress(f"Helm applies the manifests{waits}")
        attempt.helm_has_succeeded = helm.process.succeeds()
    # Only now, since Helm has just written the labels that it had read at its start.
    for number, ran in start.learned.items():
        remember_run(run, number, ran)
    if not attempt.helm_has_succeeded:
        with suppress(Error):  # Helm has said why it failed
            _look_at_what_helm_left(run, attempt, start)
    if not attempt.helm_has_succeeded:
        return 1
    return verify_release(run, start.before, start.latest.number + 1 if start.latest else None)


def _look_at_what_helm_left(run: Run, attempt: Attempt, start: Start) -> None:
    """Reads the latest revision after Helm has exited with an error, and remembers whether it has really failed."""
    run.reload()
    latest = run.release.installed()
    if latest.status is Status.DEPLOYED and attempt.has_made(latest):
        attempt.helm_has_succeeded = True  # it failed only to print its summary, as into a closed pipe
    # A label that Helm has not copied is the id by which a run with --atomic knows its revision, so it has to stay.
    has_copied_label = latest.rollout == (start.latest.rollout if start.latest else "")
    if latest.status is Status.FAILED and latest.ran is None and has_copied_label:
        remember_run(run, latest.number, ran=False)  # `helm uninstall --keep-history` would overwrite the status


def _post_render(run: Run, reviewed: Reviewed) -> list[str] | None:
    """Does what the filter does, but asks for consent to a recreate where the filter would block."""
    options = run.options
    if not options.recreate:
        if not _would_pass_with_consent(run, reviewed[0]):
            return post_render(run, partial(review_input, run), reviewed)
        with run.using(options._replace(recreate=True)):
            return post_render(run, partial(review_input, run)) if options.yes else _ask_and_post_render(run)
    if options.ask and not options.yes and reviewed[0].context.live:
        return _ask_and_post_render(run)
    return post_render(run, partial(review_input, run), reviewed)


def _would_pass_with_consent(run: Run, result: Review) -> bool:
    """Whether --recreate is a fix for a block, and there is someone to give that consent."""
    if not result.context.live or run.options.forbids_recreate:
        return False
    fixes = (fix for problem in result.problems if problem.blocks for fix in problem.fixes)
    consent_helps = any(fix.recreate and not (fix.strategy or fix.helm_flags) for fix in fixes)
    return consent_helps and (run.options.yes or has_someone_to_ask())


def _ask_and_post_render(run: Run) -> list[str] | None:
    def show(result: Review, work: Work | None) -> None:
        if not work:
            tell_findings(run, result)
            return
        with run.using(run.options._replace(quiet=False)):  # the user must see what they are asked about
            print_plan(run, result, work)

    question = f"Recreate and upgrade {target_of(run)}?"
    done = work_ahead_of_helm(run, partial(review_for_plan, run), show, run.progress, question)
    return done[0].stream.render() if done else None
