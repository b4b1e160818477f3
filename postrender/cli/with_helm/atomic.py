"""`--atomic`: going back to the last good revision after an upgrade has failed."""

from dataclasses import dataclass

from postrender.cli.invocation import Invocation
from postrender.cli.way_back import rollback_command
from postrender.cli.with_helm.command import HelmCommand, flag_words, is_connection_flag
from postrender.cli.with_helm.process import HelmProcess
from postrender.cli.with_helm.rollback import data_at_stake, roll_back
from postrender.cli.with_helm.signals import discard_unread_output
from postrender.cli.with_helm.verifying import stdout_left_to_helm
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Verb
from postrender.helm.revisions import Revision, Status
from postrender.manifest.stream import Stream
from postrender.output.streams import tell

_FOR_UNINSTALL = ("--timeout", "--no-hooks", "--debug")
_FOR_ROLLBACK = (*_FOR_UNINSTALL, "--history-max", "--server-side", "--force-conflicts", "--force", "--force-replace")


@dataclass
class Attempt:
    """How far an upgrade has come."""

    line: CommandLine
    latest_before: int = 0  # the release's latest revision when it began, or 0
    last_good: int | None = None
    has_written: bool = False  # whether postrender has changed the cluster ahead of Helm
    has_reached_helm: bool = False  # whether Helm has got the manifests
    helm_has_succeeded: bool = False
    was_cut_short: bool = False  # by a signal, so that Helm may have left its revision in any state

    def note_write(self) -> None:
        self.has_written = True

    def has_made(self, revision: Revision) -> bool:
        is_next = revision.number == self.latest_before + 1 or not self.latest_before  # an install may find a history
        if not (self.has_reached_helm and is_next):
            return False
        return revision.status is Status.FAILED or self.helm_has_succeeded or self.was_cut_short


def undo(invocation: Invocation, command: HelmCommand, attempt: Attempt) -> None:
    """Says how it went. The exit code stays that of the failure."""
    if not (attempt.has_written or attempt.has_reached_helm):
        return
    discard_unread_output()
    line = CommandLine([Verb.UPGRADE.value, *flag_words(attempt.line, _is_for_rollback)])
    with invocation.afresh(line) as step, stdout_left_to_helm(attempt.line):
        try:
            outcome = _undo(step, command, attempt, line)
        except Error as error:
            outcome = f"so did the rollback: {error}"
            if attempt.last_good:
                outcome += f"\n    > {rollback_command(step, attempt.last_good)}  # to try it again"
    tell(f"postrender: the upgrade failed, and {outcome}\n")


def _undo(invocation: Invocation, command: HelmCommand, attempt: Attempt, line: CommandLine) -> str:
    release = invocation.access.release
    latest = release.latest
    if not latest or latest.number == attempt.latest_before:
        if not (latest and attempt.has_written):
            return "Helm had made no revision"
    elif not attempt.has_made(latest):
        raise Error(f"revision {latest.number} is {latest.status.value}, and may be the work of someone else")
    if not attempt.latest_before:
        return _uninstall(invocation, command)
    if not attempt.last_good:
        return "there is no good revision to go back to"

    tell(f"postrender: rolling back to revision {attempt.last_good}; this cannot be interrupted\n")
    arguments = invocation.arguments
    arguments.yes = True
    # These are about the upgrade, and must neither stop the rollback nor lose their report to it.
    arguments.fail_on = []
    arguments.report = None
    rollback = command.other("rollback", [release.name, str(attempt.last_good)], _is_for_rollback)
    if roll_back(invocation, rollback, line, attempt.last_good, is_automatic=True):
        raise Error(f"revision {attempt.last_good} is not running again")
    return f"release {release.where} is back at revision {attempt.last_good}"


def _uninstall(invocation: Invocation, command: HelmCommand) -> str:
    """As Helm does with a first install that has failed."""
    release = invocation.access.release
    if holders := data_at_stake(Stream(""), invocation.context_for(Stream("")), is_uninstall=True):
        return f"the release stays installed, since {', '.join(each.label for each in holders)} may hold data"
    uninstall = command.other(
        "uninstall", [release.name], lambda name: name in _FOR_UNINSTALL or is_connection_flag(name)
    )
    if not HelmProcess([*uninstall.start_of_line, *uninstall.flags], {}).succeeds():
        raise Error("Helm could not uninstall the release")
    return f"release {release.where} is uninstalled again"


def _is_for_rollback(name: str) -> bool:
    return name in _FOR_ROLLBACK or is_connection_flag(name)
