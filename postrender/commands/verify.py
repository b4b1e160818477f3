"""`postrender verify`: waits until the release's latest revision is running."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from postrender.options import Output
from postrender.output.streams import write_out
from postrender.output.style import Style
from postrender.output.verify_report import Progress, verification_json, verification_text
from postrender.recreate.unfinished import UNFINISHED, is_of_earlier_installation, journal_ref, read_journal
from postrender.run import Run
from postrender.verify.drift import Drift, DriftType
from postrender.verify.wait import Verifier


def verify(run: Run) -> int:
    options = run.options
    release, cluster, connection = run.release, run.cluster, run.helm.connection
    verifier = Verifier(release, cluster, run.config, options)
    owner = release.baseline().owner
    journal = read_journal(cluster, owner)
    is_unfinished = journal and not is_of_earlier_installation(journal, release.installed())
    found = [Drift(journal_ref(owner), DriftType.UNFINISHED_RECREATE, UNFINISHED)] if is_unfinished else []
    result = verifier.verify(options.timeout, Progress(options.quiet, options.verbose).show, found)
    if options.output is Output.JSON:
        write_out([verification_json(result, release.name, connection)])
    elif not (result.met and options.quiet):
        write_out([verification_text(result, release, connection, Style.of_terminal(1), options.verbose)])
    return int(not result.met)


def check_verify_options(run: Run) -> None:
    """Reads the config that --verify-options names. Call it early, so that a mistake changes nothing."""
    with run.using(run.options_with(run.typed.for_verify)):
        _ = run.config


def verify_release(run: Run) -> int:
    """The `verify` that ends an upgrade or a rollback."""
    run.reload()
    with run.using(run.options_with(run.typed.for_verify)), stdout_left_to_helm(run):
        run.start_reading()
        return verify(run)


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
