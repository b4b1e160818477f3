"""The `verify` that ends an upgrade or a rollback."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from postrender.cli.arguments import Arguments
from postrender.cli.invocation import Invocation
from postrender.cli.verify import verify
from postrender.errors import Error
from postrender.helm.command_line import CommandLine


def options_for_verify(arguments: Arguments) -> dict[str, object]:
    """The attributes of `Arguments` that --verify-options sets. Call it early, so that a mistake changes nothing."""
    try:
        words = shlex.split(arguments.verify_options)
    except ValueError:
        raise Error("--verify-options has a quote that is not closed, or ends in a backslash") from None
    given = vars(Arguments(["verify", f"--release={arguments.release}", *words]))
    return {name: given[name] for name in ("timeout", "output", "quiet", "verbose") if name in given}


def verify_release(invocation: Invocation, line: CommandLine) -> int:
    with invocation.afresh(line) as step, stdout_left_to_helm(line):
        vars(step.arguments).update(options_for_verify(step.arguments))
        return verify(step)


@contextmanager
def stdout_left_to_helm(line: CommandLine) -> Iterator[None]:
    """With Helm's --output, a program reads stdout. What postrender would print there goes to stderr."""
    with _stdout_to_stderr() if "--output" in dict(line.flags) else nullcontext():
        yield


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
