"""Parses Helm's command line, the only place where a post-renderer can find the release, namespace and context."""

import os
from collections.abc import Container
from copy import copy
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
    IS_UPGRADE = "--is-upgrade"
    KUBECONFIG = "--kubeconfig"
    NAMESPACE = "--namespace"
    NO_HOOKS = "--no-hooks"
    OUTPUT_DIR = "--output-dir"
    POST_RENDERER = "--post-renderer"
    ROLLBACK_ON_FAILURE = "--rollback-on-failure"
    SERVER = "--kube-apiserver"
    SERVER_SIDE = "--server-side"
    SKIP_TLS_VERIFY = "--kube-insecure-skip-tls-verify"
    TAKE_OWNERSHIP = "--take-ownership"
    TLS_SERVER_NAME = "--kube-tls-server-name"
    TOKEN = "--kube-token"
    VALIDATE = "--validate"
    WAIT = "--wait"


class CommandLine:
    def __init__(self, arguments: list[str]) -> None:
        self.positional, self.flags = _split(arguments, _FLAGS_WITH_VALUE)
        self.verb = next((verb for verb in Verb if self.positional[:1] == [verb.value]), None)
        if self.verb is Verb.UPGRADE:  # elsewhere this flag is a switch
            self.positional, self.flags = _split(arguments, _FLAGS_WITH_VALUE | {"--server-side"})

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

    def with_flags(self, flags: list[str]) -> "CommandLine":
        """A copy with more flags at its end, each as `--flag` or `--flag=value`."""
        line = copy(self)
        line.flags = self.flags + _split(flags, ())[1]
        return line

    def release(self) -> str | None:
        """The release being upgraded, or None for an install or a plain template. Fails if the line is unclear."""
        if self.verb is Verb.INSTALL or (self.verb is Verb.TEMPLATE and not self.is_on(Flag.IS_UPGRADE)):
            return None
        if self.verb and len(self.positional) == 3:
            return self.positional[1]
        raise Error("cannot tell the release from Helm's command line; pass --post-renderer-args=--release=NAME")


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
