"""Files that can be read only once, such as `--values -` and `<(command)`. Helm may run several times."""

import os
import re
import stat
import tempfile
from functools import partial

from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Verb

# Where a path stands in each flag's value.
_PATHS = {"--values": r"[^,]+", "--set-file": r"(?<==)[^,]+", "--kubeconfig": r".+"}
_DESCRIPTOR = re.compile(r"/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+")


def with_copies(flag: list[str], folder: str) -> list[str]:
    """One flag with its value, in which each such file is replaced by a copy in the private folder."""
    *before, (name, value) = CommandLine([Verb.UPGRADE.value, *flag]).flags  # `-if FILE` is two flags
    if name not in _PATHS or not value:
        return flag
    copied = re.sub(_PATHS[name], partial(_copy_if_needed, folder), value)
    return flag if copied == value else [*(switch for switch, _ in before), f"{name}={copied}"]


def _copy_if_needed(folder: str, match: re.Match[str]) -> str:
    path = match[0]
    is_pipe = os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
    if not (path == "-" or is_pipe or _DESCRIPTOR.fullmatch(path)):
        return path
    descriptor, copy = tempfile.mkstemp(".yaml", dir=folder)
    try:
        with open(descriptor, "wb") as target, open(0 if path == "-" else path, "rb", closefd=path != "-") as source:
            target.write(source.read())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    return copy
