"""`postrender verify`: waits until the release's latest revision is running. `upgrade` and `rollback` end with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from postrender.commands.signals import discard_unread_output
from postrender.errors import Error
from postrender.helm.ownership import Owner
from postrender.helm.revisions import Revision, Status
from postrender.options import Output
from postrender.output.streams import write_out
from postrender.output.style import Style
from postrender.output.verify_report import Progress, verification_json, verification_text
from postrender.recreate.rollback import store_whether_it_ran
from postrender.recreate.unfinished import UNFINISHED, is_of_earlier_installation, journal_ref, read_journal
from postrender.run import Run
from postrender.verify.drift import Drift, DriftType
from postrender.verify.wait import Before, Verification, Verifier


class Start(NamedTuple):
    """A release just before an upgrade or a rollback."""

    before: Before
    learned: dict[int, bool]  # whether some revisions ran, as the rollouts show and their labels do not
    latest: Revision | None = None  # None before an install
    last_good: Revision | None = None
    deployed: Revision | None = None  # the last one that Helm has applied without an error


def verify(run: Run) -> int:
    return _report(run, _wait(run, None))


def look_before(run: Run) -> Start:
    """Call it before the first write. Its result tells what the command should change, and where to go back to."""
    release = run.release
    if not (latest := release.latest):
        return Start(Before([], run.namespace), {})
    rollouts, learned = [], {}
    with suppress(Error):  # the command's own checks meet the same error, and tell of it
        verifier = Verifier(release, run.cluster, run.config, run.options)
        rollouts = verifier.rollouts()
        learned = verifier.learn_what_ran(rollouts)
    good = release.last_good(learned=learned)
    manifests = [release.revision(number).manifest for number in release.numbers_from(good.number)] if good else []
    applied = (each for each in release.newest_first() if each.status in (Status.DEPLOYED, Status.SUPERSEDED))
    return Start(Before(manifests, run.namespace, rollouts), learned, latest, good, next(applied, None))


def check_verify_options(run: Run) -> None:
    """Reads the config that --verify-options names. Call it early, so that a mistake changes nothing."""
    with run.using(run.options_with(run.typed.for_verify)):
        _ = run.config


def verify_release(run: Run, before: Before, number: int | None = None) -> int:
    """The `verify` that ends an upgrade or a rollback. It stores whether the revision ran.

    `number` is that of the revision which the command has made, if another run may have made a newer one since.
    """
    run.reload()
    with run.using(run.options_with(run.typed.for_verify)), stdout_left_to_helm(run):
        run.start_reading()
        latest = run.release.installed().number
        is_own = number in (None, latest)
        if is_own:
            remember_run(run, latest, ran=False)  # in case this process is killed during the wait
        result = _wait(run, before)
        if is_own and result.met:
            remember_run(run, latest, ran=True)
        discard_unread_output()  # a closed pipe must not hide the result from --atomic
        return _report(run, result)


def remember_run(run: Run, number: int, ran: bool) -> None:
    try:
        store_whether_it_ran(run.cluster, Owner(run.release.name, run.namespace), number, ran)
    except Error as error:
        run.tell(f"postrender: warning: a later rollback will not know whether revision {number} ran: {error}\n")


def _wait(run: Run, before: Before | None) -> Verification:
    options, release = run.options, run.release
    verifier = Verifier(release, run.cluster, run.config, options)
    owner = Owner(release.name, run.namespace)
    journal = read_journal(run.cluster, owner)
    is_unfinished = journal and not is_of_earlier_installation(journal, release.installed())
    found = [Drift(journal_ref(owner), DriftType.UNFINISHED_RECREATE, UNFINISHED)] if is_unfinished else []
    return verifier.verify(options.timeout, Progress(options.quiet, options.verbose).show, found, before)


def _report(run: Run, result: Verification) -> int:
    options, connection = run.options, run.helm.connection
    has_warnings = result.unrelated_drifts or result.unrelated_rollouts
    if options.output is Output.JSON:
        write_out([verification_json(result, run.release.name, connection)])
    elif has_warnings or not (result.met and options.quiet):
        write_out([verification_text(result, run.release, connection, Style.of_terminal(1), options.verbose)])
    return int(not result.met)


@contextmanager
def stdout_left_to_helm(run: Run) -> Iterator[None]:
    """With Helm's --output, a program reads stdout. What postrender would print there goes to stderr."""
    saved = os.dup(1)
    if "--output" in dict(run.helm_command.flags):
        os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
