"""The Helm command behind one of postrender's commands."""

import re
import shlex
from collections.abc import Callable
from copy import copy

from postrender.cli.invocation import Invocation
from postrender.cli.with_helm.program import HelmProgram
from postrender.cli.with_helm.read_once import with_copies
from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.kube.processes import Children
from postrender.output.streams import tell

_ATOMIC = (Flag.ATOMIC, Flag.ROLLBACK_ON_FAILURE)
# The value of any other flag may be a secret.
_SHOWN = frozenset({
    "--namespace", "--kube-context", "--kubeconfig", "--timeout", "--version", "--server-side", "--dry-run", "--wait",
    "--output", "--values",
})  # fmt: skip
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@]*@|\?.*")


class HelmCommand:
    def __init__(self, invocation: Invocation, verb: str) -> None:
        arguments = invocation.arguments
        if not (typed := arguments.helm_words):
            raise Error(f"{verb} needs RELEASE")
        self.program = HelmProgram(arguments.helm)
        if arguments.chart:
            self.program.refuse_another_post_renderer([word for flag in typed.flags for word in flag])
        self.program.use_for_reading()
        children = Children()
        invocation.cleanup.callback(children.close)
        self.folder = children.folder  # private, and removed even after `kill -9`
        self._verb = verb
        self._names = typed.names
        self._likely_typos = typed.likely_typos
        self._flags = [with_copies(flag, self.folder) for flag in typed.flags]
        if arguments.has_timeout:
            self._flags.append([f"--timeout={arguments.timeout:.12g}s"])
        self.is_atomic = verb == Verb.UPGRADE.value and self._take_over_atomic()

    @property
    def start_of_line(self) -> list[str]:
        return [*self.program.words, self._verb, *self._names]

    @property
    def flags(self) -> list[str]:
        return self.flags_without()

    def flags_without(self, *names: str) -> list[str]:
        return [word for flag in self._flags if _name(flag) not in names for word in flag]

    @property
    def line(self) -> CommandLine:
        return CommandLine([self._verb, *self._names, *self.flags])

    def other(self, verb: str, names: list[str], keeps_flag: Callable[[str], bool]) -> "HelmCommand":
        """Another command for the same Helm, with some of this one's flags."""
        other = copy(self)
        other._verb = verb
        other._names = names
        other._flags = [[word] for word in flag_words(self.line, keeps_flag)]
        return other

    def with_names(self, names: list[str]) -> "HelmCommand":
        other = copy(self)
        other._names = names
        return other

    def tell_likely_typos(self) -> None:
        """For when Helm has refused its command line, or has failed as early."""
        for flag, option in self._likely_typos.items():
            tell(f'postrender: {flag} went to Helm; did you mean "{option}"?\n')

    def __str__(self) -> str:
        """Safe to print."""
        words = ["helm", self._verb, *self._names]
        for name, value in self.line.flags:
            words.append(name if value is None else f"{name}={value if name in _SHOWN else '...'}")
        return shlex.join(_LOGIN_IN_URL.sub("", word) for word in words)

    def _take_over_atomic(self) -> bool:
        """Helm's own rollback cannot cross a recreate, so Helm only waits, and postrender rolls back."""
        line = self.line
        is_atomic = any(map(line.is_on, _ATOMIC))
        if is_atomic:
            # The rollback removes what --cleanup-on-fail would, but only once the old objects are back.
            dropped = [flag.value for flag in (*_ATOMIC, Flag.CLEANUP_ON_FAIL)]
            self._flags = [flag for flag in self._flags if _name(flag) not in dropped]
            if not line.is_on(Flag.WAIT):
                self._flags.append([Flag.WAIT.value])
        return is_atomic


def _name(flag: list[str]) -> str:
    return flag[0].partition("=")[0]


def flag_words(line: CommandLine, keeps_flag: Callable[[str], bool]) -> list[str]:
    """Some of the line's flags, each as one word."""
    return [name if value is None else f"{name}={value}" for name, value in line.flags if keeps_flag(name)]


def is_connection_flag(name: str) -> bool:
    is_about_cluster = name.startswith("--kube") and name != "--kube-version"
    return is_about_cluster or name in (Flag.NAMESPACE.value, "--qps", "--burst-limit")
