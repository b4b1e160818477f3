"""Finds the program that runs postrender: the Helm binary, or a program that has Helm as a library."""

import mmap
import os
import re
import stat
import sys
from collections.abc import Iterator
from typing import NamedTuple

from postrender.helm.command_line import CommandLine, Flag, Verb

NOTHING_RENDERED = "# The chart renders nothing.\n"  # Helm 4 takes a post-renderer's empty output for a failure
_MAX_ANCESTORS = 8
# Lines of the build info that Go writes into every binary: "mod" is the main module, and "dep" is a dependency.
_IS_HELM = b"\nmod\thelm.sh/helm/v"
_DEPENDS_ON_HELM = b"\ndep\thelm.sh/helm/v"
_IS_HELMFILE = b"\nmod\tgithub.com/helmfile/helmfile"


class Process(NamedTuple):
    pid: int
    words: list[str]  # its command line
    binary: str  # a path that may not be readable, as for another user's process
    folder: str


class Caller(NamedTuple):
    process: Process
    line: CommandLine
    is_helm_binary: bool  # if not, it only says "helm": Helm under an emulator, `werf helm`, or another user's Helm

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def runs_us_as_post_renderer(self) -> bool:
        """Whether Helm has started us directly, and not as the command `helm postrender`."""
        return self.is_helm_binary and self.pid == os.getppid() and self.line.positional[:1] != ["postrender"]

    def program_and_folder(self) -> tuple[str, str] | None:
        """The path of Helm's binary, and its working folder."""
        if not (self.is_helm_binary and self.line.verb):
            return None
        return os.path.realpath(self.process.binary), os.path.realpath(self.process.folder)


def is_helm_4_plugin() -> bool:
    return os.environ.get("HELM_PLUGIN_NAME") == "postrender"


def is_helm_4_command() -> bool:
    """Whether this is `helm postrender`."""
    return os.environ.get("HELM_PLUGIN_NAME") == "postrender-cli"


def find_caller(parent: int | None = None) -> Caller | None:
    """The nearest ancestor that is Helm and was given a post-renderer. A wrapper script may stand between.

    `parent` is the process at which to start, if it is not our own parent.
    """
    for process in _ancestors(parent):
        # Deploy scripts and helmfile take this flag too, so the flag alone proves nothing.
        if any(word.partition("=")[0] == Flag.POST_RENDERER.value for word in process.words[1:]):
            is_helm = _is_helm_binary(process.binary)
            if is_helm or _says_helm(process.words):
                return Caller(process, CommandLine(process.words[1:]), is_helm)
    return None


def find_helm_library_caller() -> str | None:
    """The name of the program that sends the manifests, if it has Helm as a library, as Terraform's provider has."""
    if not _is_stdin_a_pipe():  # Helm always sends them through a pipe
        return None
    for process in _ancestors():
        if _byte_after(process.binary, _DEPENDS_ON_HELM):
            is_helmfile = _byte_after(process.binary, _IS_HELMFILE)  # it upgrades with the Helm binary
            return None if is_helmfile else os.path.basename(os.path.realpath(process.binary))
        # A wrapper script hands its own stdin on. A shell that has built a pipe does not.
        if not _has_our_stdin(process):
            break
    return None


def _is_stdin_a_pipe() -> bool:
    try:
        return stat.S_ISFIFO(os.fstat(0).st_mode)
    except OSError:
        return False


def _has_our_stdin(process: Process) -> bool:
    try:
        return os.path.samestat(os.fstat(0), os.stat(f"/proc/{process.pid}/fd/0"))
    except OSError:
        return False


def _says_helm(words: list[str]) -> bool:
    """Whether a command line looks like Helm's. Overlooking such a Helm would undo every rename."""
    return any(map(_has_helms_name, words[:3])) and any(verb.value in words for verb in Verb)


def _has_helms_name(path: str) -> bool:
    """Whether the file has a name such as helm, helm3 or helm-v3.19.0."""
    return bool(re.fullmatch(r"helm[-_.v0-9]*", os.path.basename(path)))


def helm_major_version(path: str) -> int | None:
    """The major version that the file was built from. None if it is not Helm itself, but a wrapper, for example."""
    digit = _byte_after(path, _IS_HELM)
    return int(digit) if digit.isdigit() else None


def _is_helm_binary(path: str) -> bool:
    has_the_name = os.access(path, os.R_OK) and _has_helms_name(os.path.realpath(path))
    return has_the_name or bool(helm_major_version(path))


def _byte_after(path: str, line: bytes) -> bytes:
    """The byte that follows this start of a line of build info. Empty if the file lacks the line."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(line)  # the build info is near the end
            return content[start + len(line) : start + len(line) + 1] if start >= 0 else b""
    except (OSError, ValueError):  # mmap refuses an empty file
        return b""


def _ancestors(parent: int | None = None) -> Iterator[Process]:
    # Importing psutil takes about 20 ms, more than a tenth of a short run, so Linux does without it.
    return ancestors_from_proc(parent) if sys.platform == "linux" else ancestors_from_psutil(parent)


def ancestors_from_proc(first: int | None = None) -> Iterator[Process]:
    pid = first or os.getppid()
    for _ in range(_MAX_ANCESTORS):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as line, open(f"/proc/{pid}/stat", "rb") as status:
                words = os.fsdecode(line.read()).split("\0")[:-1]
                parent = status.read().rpartition(b")")[2].split()[1]
        except OSError:
            return
        yield Process(pid, words, f"/proc/{pid}/exe", f"/proc/{pid}/cwd")
        pid = int(parent)


def ancestors_from_psutil(first: int | None = None) -> Iterator[Process]:
    import psutil

    try:
        nearest = psutil.Process(first or os.getppid())
        for process in [nearest, *nearest.parents()][:_MAX_ANCESTORS]:
            paths = process.as_dict(["exe", "cwd"], ad_value="")
            yield Process(process.pid, process.cmdline(), paths["exe"], paths["cwd"])
    except psutil.Error:
        return
