"""Helm's command line: that of the Helm which runs postrender, or one that postrender runs Helm with.

It is the only place where a post-renderer can find the release, namespace and context.
"""

import os
import re
import shlex
from collections.abc import Callable, Container
from enum import Enum

from postrender.errors import Error

# Other flags are read as switches. If an unknown flag does take a value, `release` finds an extra word and fails.
_FLAGS_WITH_VALUE = frozenset({
    "--api-versions", "--burst-limit", "--ca-file", "--cert-file", "--color", "--colour", "--content-cache",
    "--description", "--history-max", "--key-file", "--keyring", "--kube-apiserver", "--kube-as-group",
    "--kube-as-user", "--kube-ca-file", "--kube-context", "--kube-tls-server-name", "--kube-token", "--kube-version",
    "--kubeconfig", "--labels", "--name-template", "--namespace", "--output", "--output-dir", "--password",
    "--post-renderer", "--post-renderer-args", "--qps", "--registry-config", "--repo", "--repository-cache",
    "--repository-config", "--set", "--set-file", "--set-json", "--set-literal", "--set-string", "--show-only",
    "--timeout", "--username", "--values", "--version",
    # Those of klog, which Helm's help hides.
    "--alsologtostderrthreshold", "--log-backtrace-at", "--log-dir", "--log-file", "--log-file-max-size",
    "--stderrthreshold", "--v", "--vmodule",
})  # fmt: skip
_SHORT = {
    "a": "--api-versions", "f": "--values", "i": "--install", "l": "--labels", "n": "--namespace", "o": "--output",
    "s": "--show-only", "v": "--v",
}  # fmt: skip
# The values that turn a flag off. To Helm 3, `--dry-run=` is a real upgrade; Helm 4 refuses it.
_OFF = ("", "false", "0", "f", "none", "hookonly")
# The value of any other flag may be a secret.
_SAFE_TO_PRINT = frozenset({
    "--namespace", "--kube-context", "--kubeconfig", "--timeout", "--version", "--server-side", "--dry-run", "--wait",
    "--output", "--values", "--repo",
})  # fmt: skip
_LOGIN_IN_URL = r"(?<=://)[^/@]*@|\?.*"


class Verb(Enum):
    INSTALL = "install"
    UPGRADE = "upgrade"
    TEMPLATE = "template"


class Flag(Enum):
    """The flags that postrender acts on."""

    AS_GROUP = "--kube-as-group"
    AS_USER = "--kube-as-user"
    ATOMIC = "--atomic"
    CA_FILE = "--kube-ca-file"
    CLEANUP_ON_FAIL = "--cleanup-on-fail"
    CONTEXT = "--kube-context"
    DRY_RUN = "--dry-run"
    FORCE = "--force"
    FORCE_CONFLICTS = "--force-conflicts"
    FORCE_REPLACE = "--force-replace"
    HIDE_SECRET = "--hide-secret"
    IS_UPGRADE = "--is-upgrade"
    KUBECONFIG = "--kubeconfig"
    NAMESPACE = "--namespace"
    NO_HOOKS = "--no-hooks"
    OUTPUT_DIR = "--output-dir"
    POST_RENDERER = "--post-renderer"
    POST_RENDERER_ARGS = "--post-renderer-args"
    ROLLBACK_ON_FAILURE = "--rollback-on-failure"
    SERVER = "--kube-apiserver"
    SERVER_SIDE = "--server-side"
    SKIP_CRDS = "--skip-crds"
    SKIP_TLS_VERIFY = "--kube-insecure-skip-tls-verify"
    TAKE_OWNERSHIP = "--take-ownership"
    TLS_SERVER_NAME = "--kube-tls-server-name"
    TOKEN = "--kube-token"
    VALIDATE = "--validate"
    WAIT = "--wait"


class CommandLine:
    """The words after `helm`. It never changes; the methods that edit it return a copy."""

    def __init__(self, arguments: list[str]) -> None:
        self.positional, self.flags = _split(arguments, _FLAGS_WITH_VALUE)
        self.verb = next((verb for verb in Verb if self.positional[:1] == [verb.value]), None)
        if self.positional[:1] in (["upgrade"], ["rollback"]):  # elsewhere this flag is a switch
            self.positional, self.flags = _split(arguments, _FLAGS_WITH_VALUE | {"--server-side"})

    def __str__(self) -> str:
        """The command, without the values that may be secret."""
        words = ["helm", *self.positional]
        for name, value in self.flags:
            words.append(name if value is None else f"{name}={value if name in _SAFE_TO_PRINT else '...'}")
        return shlex.join(re.sub(_LOGIN_IN_URL, "", word) for word in words)

    @property
    def names(self) -> list[str]:
        """The words after the verb, such as RELEASE and CHART."""
        return self.positional[1:]

    @property
    def flag_words(self) -> list[str]:
        """Each flag as `--flag` or `--flag=value`."""
        return [name if value is None else f"{name}={value}" for name, value in self.flags]

    def values(self, flag: Flag) -> list[str]:
        return ["true" if value is None else value for name, value in self.flags if name == flag.value]

    def value(self, flag: Flag) -> str | None:
        return next(reversed(self.values(flag)), None)

    def is_on(self, flag: Flag) -> bool:
        value = self.value(flag)
        return value is not None and value.lower() not in _OFF

    @property
    def namespace(self) -> str:
        """Empty if it is left to the kubeconfig, as `-n ""` does even if the variable is set."""
        given = self.value(Flag.NAMESPACE)
        return os.environ.get("HELM_NAMESPACE", "") if given is None else given

    @property
    def changes_cluster(self) -> bool:
        return self.verb is not Verb.TEMPLATE and not self.is_on(Flag.DRY_RUN)

    @property
    def reaches_cluster(self) -> bool:
        return self.changes_cluster or self.value(Flag.DRY_RUN) == "server" or self.is_on(Flag.VALIDATE)

    @property
    def is_atomic(self) -> bool:
        """Whether Helm is asked to roll a failed upgrade back."""
        return self.verb is Verb.UPGRADE and (self.is_on(Flag.ATOMIC) or self.is_on(Flag.ROLLBACK_ON_FAILURE))

    def with_flags(self, flags: list[str]) -> "CommandLine":
        """A copy with more flags at its end, each as `--flag` or `--flag=value`."""
        return _joined(self.positional, self.flags + _split(flags, ())[1])

    def keeping(self, is_kept: Callable[[str], bool]) -> "CommandLine":
        """A copy with only the flags whose long name passes the test."""
        return _joined(self.positional, [(name, value) for name, value in self.flags if is_kept(name)])

    def without(self, *flags: Flag) -> "CommandLine":
        dropped = {flag.value for flag in flags}
        return self.keeping(lambda name: name not in dropped)

    def as_command(self, verb: str, *names: str) -> "CommandLine":
        """Another command with the same flags."""
        return _joined([verb, *names], self.flags)

    def without_atomic(self) -> "CommandLine":
        """A copy with which Helm only waits. Its own rollback cannot cross a recreate, so postrender rolls back."""
        if not self.is_atomic:
            return self
        # The rollback removes what --cleanup-on-fail would, but only once the old objects are back.
        line = self.without(Flag.ATOMIC, Flag.ROLLBACK_ON_FAILURE, Flag.CLEANUP_ON_FAIL)
        return line if line.is_on(Flag.WAIT) else line.with_flags([Flag.WAIT.value])

    def release(self) -> str | None:
        """The release being upgraded, or None for an install or a plain template. Fails if the line is unclear."""
        if self.verb is Verb.INSTALL or (self.verb is Verb.TEMPLATE and not self.is_on(Flag.IS_UPGRADE)):
            return None
        if self.verb and len(self.positional) == 3:
            return self.positional[1]
        raise Error("cannot tell the release from Helm's command line; pass --post-renderer-args=--release=NAME")


def takes_next_word(verb: str, flag: str) -> bool:
    """Whether Helm reads the word after this flag, as it was typed, as the flag's value."""
    return "value" not in CommandLine([verb, flag, "value"]).positional


def is_known_switch(word: str) -> bool:
    return word in {flag.value for flag in Flag} - _FLAGS_WITH_VALUE


def is_connection_flag(name: str) -> bool:
    is_about_cluster = name.startswith("--kube") and name != "--kube-version"
    return is_about_cluster or name in (Flag.NAMESPACE.value, "--qps", "--burst-limit")


def _joined(positional: list[str], flags: list[tuple[str, str | None]]) -> CommandLine:
    line = CommandLine(["--", *positional])
    line.flags = flags
    return line


def _split(words: list[str], takes_value: Container[str]) -> tuple[list[str], list[tuple[str, str | None]]]:
    """Returns the positional words, and each flag's long name with its value or None."""
    positional: list[str] = []
    flags: list[tuple[str, str | None]] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            positional += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            if equals:
                flags.append((name, value))
            else:
                flags.append((name, next(rest, None) if name in takes_value else None))
        elif word.startswith("-") and word != "-":
            for at, letter in enumerate(word[1:], 2):
                name = _SHORT.get(letter, f"-{letter}")
                tail = word[at:]
                if name in takes_value or tail.startswith("="):
                    flags.append((name, tail.removeprefix("=") if tail else next(rest, None)))
                    break
                flags.append((name, None))
        else:
            positional.append(word)
    return positional, flags
