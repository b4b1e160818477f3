"""`postrender upgrade`: Helm with the post-renderer, then `verify`, and with --atomic a rollback if either fails."""

import shutil

from postrender.cli.filter import post_render, progress
from postrender.cli.invocation import Invocation
from postrender.cli.plan import plan
from postrender.cli.question import confirmed, has_someone_to_ask
from postrender.cli.way_back import last_good_of
from postrender.cli.with_helm.atomic import Attempt, undo
from postrender.cli.with_helm.command import HelmCommand
from postrender.cli.with_helm.crds import upgrade_crds
from postrender.cli.with_helm.preview import render
from postrender.cli.with_helm.rendering import Rendered, rendering
from postrender.cli.with_helm.signals import Interruption
from postrender.cli.with_helm.verifying import options_for_verify, stdout_left_to_helm, verify_release
from postrender.errors import Error, MissingProgram
from postrender.helm.command_line import Flag, Verb
from postrender.output.streams import tell
from postrender.recreate.plan import Work
from postrender.recreate.unfinished import read_journal
from postrender.upgrade.model import Review


def upgrade(invocation: Invocation) -> int:
    options_for_verify(invocation.arguments)
    command = HelmCommand(invocation, Verb.UPGRADE.value)
    if not command.line.changes_cluster:
        return render(invocation, command)
    if not shutil.which("kubectl"):
        raise MissingProgram("cannot run kubectl; is it on the PATH?")

    attempt = Attempt(command.line)
    interruption = Interruption()
    code = 2
    try:
        code = _upgrade_and_verify(invocation, command, attempt)
        interruption.ignore_signals()
    except (Error, KeyboardInterrupt) as failure:
        interruption.ignore_signals()
        tell(f"postrender: error: {failure}\n" if isinstance(failure, Error) else "postrender: interrupted\n")
        code = interruption.exit_code or 2
    finally:  # also after a closed pipe or a bug
        interruption.ignore_signals()
        if code and command.is_atomic:
            attempt.was_cut_short |= bool(interruption.exit_code)
            undo(invocation, command, attempt)
    return code


def _upgrade_and_verify(invocation: Invocation, command: HelmCommand, attempt: Attempt) -> int:
    if invocation.arguments.upgrade_crds and not upgrade_crds(invocation, command):
        return 1
    progress(invocation, f"running {command}")
    with rendering(command) as helm:
        if not (rendered := helm.receive()):
            return 1
        attempt.line = rendered.line
        with stdout_left_to_helm(rendered.line):
            documents = _post_render(invocation, rendered, attempt)
        if documents is None:
            return 1
        attempt.has_reached_helm = True
        helm.answer(documents)
        waits = " and waits until they are ready" if rendered.line.is_on(Flag.WAIT) else ""
        progress(invocation, f"Helm applies the manifests{waits}")
        attempt.helm_has_succeeded = helm.process.succeeds()
        attempt.was_cut_short = helm.process.was_killed
    return verify_release(invocation, rendered.line) if attempt.helm_has_succeeded else 1


def _post_render(invocation: Invocation, rendered: Rendered, attempt: Attempt) -> list[str] | None:
    """Does what the filter does, but asks for consent to a recreate where the filter would block."""
    with invocation.afresh(rendered.line, rendered.manifests) as step:
        result, work = step.review(step.read_manifests())
        baseline = result.context.baseline
        attempt.latest_before = baseline.latest.number if baseline.latest else 0
        attempt.last_good = last_good_of(baseline)
        if not _calls_for_a_question(step, result, work):
            return post_render(step, result, work, attempt.note_write)
        step.arguments.recreate = True
        if not step.arguments.yes:
            step.arguments.quiet = False
            if plan(step):
                return None
            server, context = step.access.server_and_context
            if not confirmed(f"Recreate and upgrade {step.access.release.where}, on {server} (context {context})?"):
                tell("postrender: the upgrade was declined\n")
                return None

    # The answer may have taken a while, so all is read again.
    with invocation.afresh(rendered.line, rendered.manifests) as step:
        step.arguments.recreate = True
        if step.access.release.installed().number != attempt.latest_before:
            raise Error("someone else has changed the release meanwhile; run the command again")
        return post_render(step, *step.review(step.read_manifests()), attempt.note_write)


def _calls_for_a_question(invocation: Invocation, result: Review, work: Work | None) -> bool:
    arguments, live = invocation.arguments, result.context.live
    if not live or arguments.forbids_recreate:
        return False
    if arguments.recreate:
        return arguments.ask and not arguments.yes and bool(work or read_journal(live.cluster, live.owner))
    ways = (way for each in result.problems if each.blocks for way in each.fixes)
    consent_helps = any(way.recreate and not (way.strategy or way.helm_flags) for way in ways)
    return consent_helps and (arguments.yes or has_someone_to_ask())
