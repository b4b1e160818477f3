"""`--atomic`: going back to the last good revision after an upgrade has failed.

Helm's own --atomic applies all that it can. So nothing that the review finds may stop this rollback.
"""

import secrets
from dataclasses import dataclass, field

from postrender.commands.consent import rollback_command, work_ahead_of_helm
from postrender.commands.inputs import Reviewed, context_for
from postrender.commands.rollback import Rollback, applies_server_side, rehearse_as_upgrade, review_rollback
from postrender.commands.signals import discard_unread_output
from postrender.commands.verify import Start, stdout_left_to_helm
from postrender.config.rules import Strategy
from postrender.config.settings import StrategyOption
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Flag, Verb, is_connection_flag
from postrender.helm.revisions import ROLLOUT_LABEL, Revision
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Cause, Problem, Severity, pattern_of
from postrender.run import Run
from postrender.upgrade.invariants.data import check_data
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.model import Ignore, Review

_FOR_UNINSTALL = ("--timeout", "--no-hooks", "--debug")
_FOR_ROLLBACK = (
    *_FOR_UNINSTALL, "--history-max", "--server-side", "--force", "--force-replace", "--wait", "--wait-for-jobs",
)  # fmt: skip
_MOST_REVIEWS = 4


@dataclass
class Attempt:
    """How far an upgrade has come."""

    line: CommandLine
    start: Start | None = None  # None until Helm has rendered the chart
    has_reached_helm: bool = False  # whether Helm has got the manifests
    helm_has_succeeded: bool = False
    _id: str = field(default_factory=lambda: f"run.{secrets.token_hex(6)}")

    @property
    def label_flag(self) -> str:
        """The flag that marks Helm's revision as this run's. Another run may make a revision of the same number."""
        return f"--labels={ROLLOUT_LABEL}={self._id}"

    def has_made(self, revision: Revision) -> bool:
        previous = self.start and self.start.latest
        is_next = not previous or revision.number == previous.number + 1  # an install may find a history
        return is_next and (self.helm_has_succeeded or revision.rollout == self._id)


def undo(run: Run, attempt: Attempt) -> None:
    """Says how it went. The exit code stays that of the failure."""
    if not (attempt.start and (run.has_recreated or attempt.has_reached_helm)):
        return
    discard_unread_output()
    run.leave_process_group()
    run.follow(attempt.line.keeping(_is_for_rollback).as_command(Verb.UPGRADE.value))
    with stdout_left_to_helm(run):
        try:
            ending = _undo(run, attempt, attempt.start)
        except Error as error:
            ending = f"so did the rollback: {error}"
    run.tell(f"postrender: the upgrade failed, and {ending}\n")


def _undo(run: Run, attempt: Attempt, start: Start) -> str:
    release, previous = run.release, start.latest
    latest = release.latest
    is_unchanged = bool(latest and previous and latest.number == previous.number)
    if not latest or (is_unchanged and not run.has_recreated):
        return "Helm had made no revision"
    if not (is_unchanged or attempt.has_made(latest)):
        return f"nothing is rolled back, since revision {latest.number} is the work of another run"
    if not previous:
        return _uninstall(run)
    # With no revision that is known to have run, it goes where Helm's own --atomic would go.
    choices = [start.deployed] if is_unchanged else [start.last_good, start.deployed]
    if not (target := next((each for each in choices if each and release.has_revision(each.number)), None)):
        return "there is no good revision to go back to"

    run.tell(f"postrender: rolling back to revision {target.number}; this cannot be interrupted\n")
    try:
        stayed = _roll_back(run, release.revision(target.number), start, previous)
    except Error as error:
        return f"so did the rollback: {error}\n    > {rollback_command(run, target.number)}  # to try it again"
    stayed += ["the CRDs that were applied"] if run.has_applied_crds else []
    exceptions = f", except for {'; '.join(stayed)}" if stayed else ""
    return f"release {release.where} is back at revision {target.number}{exceptions}"


def _roll_back(run: Run, target: Revision, start: Start, previous: Revision) -> list[str]:
    """Returns a few words on each thing that did not go back."""
    command = run.helm_command.keeping(_is_for_rollback).as_command("rollback", run.release.name, str(target.number))
    if applies_server_side(command, target):
        # Someone may have scaled a workload during the upgrade. Helm 3 overwrites that too.
        command = command.without(Flag.FORCE, Flag.FORCE_REPLACE).with_flags([Flag.FORCE_CONFLICTS.value])
    rehearse_as_upgrade(run, command, target)
    failed = run.release.installed()
    reviewer = _Reviewer(run, target.number, _changed_by(failed, previous, run.namespace))
    before = start.before.adding(failed.manifest)
    # These are about the upgrade. They must not stop the rollback, lose their report to it, or let it delete data.
    options = run.options._replace(fail_on=(), report=None, allow_delete=())
    options = options._replace(yes=True, recreate=not options.forbids_recreate)
    with run.using(options):
        done = work_ahead_of_helm(run, reviewer.review, lambda *_: None, run.progress, None, names_rollback=False)
        assert done  # no review of this reviewer is blocked, and nobody is asked
        if reviewer.skips_hooks:
            run.tell("postrender: warning: the rollback runs no hooks, since one of them would delete data\n")
            command = command.with_flags([Flag.NO_HOOKS.value])
        rollback = Rollback(run, command, run.release.revision(target.number), done[0], before)
        if rollback.carry_out(with_data=reviewer.with_data):
            raise Error(f"revision {target.number} is not running again")
    return rollback.stayed


def _changed_by(failed: Revision, previous: Revision, namespace: str) -> set[tuple[str, ...]]:
    had = {each.identity(namespace): each.data for each in previous.manifest.sent_by_helm()}
    has = {each.identity(namespace): each.data for each in failed.manifest.sent_by_helm()}
    return {identity for identity, data in has.items() if had.get(identity) != data}


class _Reviewer:
    """Reviews the rollback, and leaves each object that would block it to Helm."""

    def __init__(self, run: Run, number: int, changed: set[tuple[str, ...]]) -> None:
        """`changed` are the objects that the failed upgrade has changed. They may be recreated without consent."""
        self.with_data: list[Resource] = []  # the objects through which the rollback would delete data
        self.skips_hooks = False  # whether a hook would delete data
        self._run = run
        self._number = number
        self._changed = changed
        self._has_consent = run.options.recreate or run.has_recreated

    def review(self) -> Reviewed:
        run = self._run
        options = run.options
        self.with_data = []
        for _ in range(_MOST_REVIEWS):
            with run.using(options):
                result, work = review_rollback(run, self._number)
            problems = [each for each in result.problems if each.blocks]
            at_stake = [each.resource for each in problems if each.resource and each.cause is Cause.DATA_LOSS]
            to_ignore = [each.resource for each in problems if each.resource and each.cause is not Cause.DATA_LOSS]
            to_ignore += self._recreated_without_consent(result)
            if not (problems or to_ignore):
                return result, work
            self._tell(result, problems)
            fixes = (
                fix for problem in problems for fix in problem.fixes if problem.resource and problem.resource.hooks
            )
            if run.helm_line and any(Flag.NO_HOOKS.value in fix.helm_flags for fix in fixes):
                self.skips_hooks = True
                run.helm_line = run.helm_line.with_flags([Flag.NO_HOOKS.value])
            self.with_data += [each for each in at_stake if each.ref not in (known.ref for known in self.with_data)]
            ignoring = (StrategyOption(pattern_of(each), Strategy.IGNORE) for each in to_ignore)
            options = options._replace(
                strategies=(*options.strategies, *ignoring),
                allow_delete=(*options.allow_delete, *map(pattern_of, at_stake)),
            )
            if not (at_stake or to_ignore):
                break
        # What is left is about the whole release. Nothing is changed ahead of Helm, and Helm applies what it can.
        not_done = [each.resource for each in result.recreates] + [each.resource for each in result.patches]
        for resource in to_ignore + not_done:
            result.record(resource).action = Ignore()
        result.problems = [each._replace(severity=Severity.WARNING) for each in result.problems]
        return result, None

    def _recreated_without_consent(self, result: Review) -> list[Resource]:
        recreated = [] if self._has_consent else [each.resource for each in result.recreates]
        return [each for each in recreated if each.identity(self._run.namespace) not in self._changed]

    def _tell(self, result: Review, problems: list[Problem]) -> None:
        for problem in problems:
            if problem.cause is not Cause.DATA_LOSS:
                subject = problem.resource.label if problem.resource else "the rollback"
                self._run.progress(f"{subject}: {result.redactor.text(problem.message)}")


def _uninstall(run: Run) -> str:
    """As Helm does with a first install that has failed."""
    release = run.release
    nothing = Stream("")
    result = ResultingRelease(Review(nothing, context_for(run, nothing, is_rollback=True)), is_uninstall=True)
    if holders := [each.resource.label for each in check_data(result) if each.blocks and each.resource]:
        return f"the release stays installed, since {', '.join(holders)} may hold data"
    flags = run.helm_command.keeping(lambda name: name in _FOR_UNINSTALL or is_connection_flag(name))
    if not run.helm.launch(flags.as_command("uninstall", release.name), shows_stdout=False).succeeds():
        raise Error("Helm could not uninstall the release")
    return f"release {release.where} is uninstalled again"


def _is_for_rollback(name: str) -> bool:
    return name in _FOR_ROLLBACK or is_connection_flag(name)
