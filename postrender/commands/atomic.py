"""`--atomic`: going back to the last good revision after an upgrade has failed."""

from dataclasses import dataclass

from postrender.commands.consent import rollback_command
from postrender.commands.inputs import context_for
from postrender.commands.rollback import data_at_stake, roll_back
from postrender.commands.signals import discard_unread_output
from postrender.commands.verify import stdout_left_to_helm
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Verb, is_connection_flag
from postrender.helm.revisions import Revision, Status
from postrender.manifest.stream import Stream
from postrender.output.streams import tell
from postrender.run import Run

_FOR_UNINSTALL = ("--timeout", "--no-hooks", "--debug")
_FOR_ROLLBACK = (*_FOR_UNINSTALL, "--history-max", "--server-side", "--force-conflicts", "--force", "--force-replace")


@dataclass
class Attempt:
    """How far an upgrade has come."""

    line: CommandLine
    latest_before: int = 0  # the release's latest revision when it began, or 0
    last_good: int | None = None
    has_reached_helm: bool = False  # whether Helm has got the manifests
    helm_has_succeeded: bool = False
    was_cut_short: bool = False  # by a signal, so that Helm may have left its revision in any state

    def has_made(self, revision: Revision) -> bool:
        is_next = revision.number == self.latest_before + 1 or not self.latest_before  # an install may find a history
        if not (self.has_reached_helm and is_next):
            return False
        return revision.status is Status.FAILED or self.helm_has_succeeded or self.was_cut_short


def undo(run: Run, attempt: Attempt) -> None:
    """Says how it went. The exit code stays that of the failure."""
    if not (run.has_recreated or attempt.has_reached_helm):
        return
    discard_unread_output()
    run.follow(attempt.line.keeping(_is_for_rollback).as_command(Verb.UPGRADE.value))
    # --fail-on and --report are about the upgrade. They must neither stop the rollback nor lose their report to it.
    recreate = run.options.recreate or run.has_recreated
    with (
        run.using(run.options._replace(yes=True, recreate=recreate, fail_on=(), report=None)),
        stdout_left_to_helm(run),
    ):
        try:
            outcome = _undo(run, attempt)
        except Error as error:
            outcome = f"so did the rollback: {error}"
            if attempt.last_good:
                outcome += f"\n    > {rollback_command(run, attempt.last_good)}  # to try it again"
    tell(f"postrender: the upgrade failed, and {outcome}\n")


def _undo(run: Run, attempt: Attempt) -> str:
    release = run.release
    latest = release.latest
    if not latest or latest.number == attempt.latest_before:
        if not (latest and run.has_recreated):
            return "Helm had made no revision"
    elif not attempt.has_made(latest):
        raise Error(f"revision {latest.number} is {latest.status.value}, and may be the work of someone else")
    if not attempt.latest_before:
        return _uninstall(run)
    if not attempt.last_good:
        return "there is no good revision to go back to"

    tell(f"postrender: rolling back to revision {attempt.last_good}; this cannot be interrupted\n")
    rollback = run.helm_command.keeping(_is_for_rollback).as_command("rollback", release.name, str(attempt.last_good))
    if roll_back(run, rollback, attempt.last_good, is_automatic=True):
        raise Error(f"revision {attempt.last_good} is not running again")
    return f"release {release.where} is back at revision {attempt.last_good}"


def _uninstall(run: Run) -> str:
    """As Helm does with a first install that has failed."""
    release = run.release
    if holders := data_at_stake(Stream(""), context_for(run, Stream("")), is_uninstall=True):
        return f"the release stays installed, since {', '.join(each.label for each in holders)} may hold data"
    flags = run.helm_command.keeping(lambda name: name in _FOR_UNINSTALL or is_connection_flag(name))
    if not run.helm.launch(flags.as_command("uninstall", release.name)).succeeds():
        raise Error("Helm could not uninstall the release")
    return f"release {release.where} is uninstalled again"


def _is_for_rollback(name: str) -> bool:
    return name in _FOR_ROLLBACK or is_connection_flag(name)
