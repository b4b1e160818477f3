"""Runs a `helm upgrade` once more, as a dry run with no post-renderer."""

import re
from functools import cache

from postrender.helm.command_line import CommandLine, Verb
from postrender.helm.program import Helm
from postrender.manifest.pointer import Object

# Helm has used such a file up, as with `--values -` or `--set-file key=<(command)`.
_READ_ONCE = re.compile(r"(^|[=,])(-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+)($|,)")
_LEFT_OUT = ("--post-renderer", "--post-renderer-args", "--dry-run", "--output", "--dependency-update")


def dry_run_release(helm: Helm, line: CommandLine, namespace: str) -> Object | None:
    """The release as Helm would store it. None if the line cannot run again; raises HelmFailed if Helm refuses."""
    flags = [name if value is None else f"{name}={value}" for name, value in line.flags if name not in _LEFT_OUT]
    release_and_chart = line.positional[1:]
    if line.verb is not Verb.UPGRADE or len(release_and_chart) != 2:
        return None
    if any(map(_READ_ONCE.search, flags + release_and_chart)):
        return None
    return _run(helm, namespace, "upgrade", *flags, "--dry-run=server", "--output=json", "--", *release_and_chart)


@cache
def _run(helm: Helm, namespace: str, *arguments: str) -> Object:
    return helm.run_for_json("run the upgrade as a dry run", namespace, *arguments, shape=dict)
