"""The Helm that runs us. It passes no release, namespace or context, but its command line holds them."""

import os
import sys
from collections.abc import Iterator

from postrender.errors import Error
from postrender.words import split_words

# Every other flag is taken for a switch. If one is not, its value is a word too many, and the line is refused.
_VALUED = frozenset({
    "--api-versions", "--burst-limit", "--ca-file", "--cert-file", "--color", "--colour", "--content-cache",
    "--description", "--history-max", "--key-file", "--keyring", "--kube-apiserver", "--kube-as-group",
    "--kube-as-user", "--kube-ca-file", "--kube-context", "--kube-tls-server-name", "--kube-token", "--kube-version",
    "--kubeconfig", "--labels", "--name-template", "--namespace", "--output", "--output-dir", "--password",
    "--post-renderer", "--post-renderer-args", "--qps", "--registry-config", "--repo", "--repository-cache",
    "--repository-config", "--set", "--set-file", "--set-json", "--set-literal", "--set-string", "--show-only",
    "--timeout", "--username", "--values", "--version",
})  # fmt: skip
_SHORT = {
    "a": "--api-versions", "f": "--values", "l": "--labels", "n": "--namespace", "o": "--output", "s": "--show-only",
}  # fmt: skip
_OFF = ("false", "0", "f", "none", "hookonly")
_MAX_ANCESTORS = 8


class Caller:
    def __init__(self, pid: int, words: list[str]) -> None:
        self.pid = pid
        self._positional, flags = split_words(words[1:], _VALUED, _SHORT)
        self.verb = self._positional[0] if self._positional else None
        if self.verb == "upgrade":  # elsewhere this flag is a switch
            self._positional, flags = split_words(words[1:], _VALUED | {"--server-side"}, _SHORT)
        self.flags: dict[str, list[str]] = {}
        for name, value in flags:
            self.flags.setdefault(name, []).append("true" if value is None else value)

    @property
    def namespace(self) -> str:
        return self.flags.get("--namespace", [os.environ.get("HELM_NAMESPACE", "")])[-1]

    @property
    def changes_cluster(self) -> bool:
        return self.verb != "template" and not self._is_on("--dry-run")

    def deletes_after_failure(self, has_late_hooks: bool) -> bool:
        """Whether Helm may fail once all is applied, and then delete what it created and not roll back."""
        rolls_back = self._is_on("--atomic") or self._is_on("--rollback-on-failure")
        return self._is_on("--cleanup-on-fail") and not rolls_back and (has_late_hooks or self._is_on("--wait"))

    def release(self) -> str | None:
        """The release being upgraded; None for an install or a plain template. Never a guess."""
        if self.verb == "install" or (self.verb == "template" and not self._is_on("--is-upgrade")):
            return None
        if self.verb in ("upgrade", "template") and len(self._positional) == 3:
            return self._positional[1]
        raise Error("cannot tell the release from Helm's command line; pass --post-renderer-args=--release=NAME")

    def program_and_folder(self) -> tuple[str, str] | None:
        """Helm's own binary, which can surely read its releases, and the folder that its paths start from."""
        if self.verb not in ("upgrade", "template", "install"):
            return None
        if sys.platform == "linux":
            program, folder = f"/proc/{self.pid}/exe", f"/proc/{self.pid}/cwd"
            return (os.path.realpath(program), os.path.realpath(folder)) if os.path.exists(program) else None
        import psutil

        return psutil.Process(self.pid).exe(), psutil.Process(self.pid).cwd()

    def _is_on(self, flag: str) -> bool:
        return self.flags.get(flag, ["false"])[-1].lower() not in _OFF


def is_helm_4_plugin() -> bool:
    return os.environ.get("HELM_PLUGIN_NAME") == "postrender"


def find_caller() -> Caller | None:
    """The nearest ancestor that was given a post-renderer: a wrapper script may stand between."""
    ancestors = ancestors_from_proc() if sys.platform == "linux" else ancestors_from_psutil()
    for pid, words in ancestors:
        if any(word.partition("=")[0] == "--post-renderer" for word in words[1:]):
            return Caller(pid, words)
    return None


def ancestors_from_proc() -> Iterator[tuple[int, list[str]]]:
    """Importing psutil would add half to the time of a small run."""
    pid = os.getppid()
    for _ in range(_MAX_ANCESTORS):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as line, open(f"/proc/{pid}/stat", "rb") as status:
                words, parent = os.fsdecode(line.read()).split("\0")[:-1], status.read().rpartition(b")")[2].split()[1]
        except OSError:
            return
        yield pid, words
        pid = int(parent)


def ancestors_from_psutil() -> Iterator[tuple[int, list[str]]]:
    import psutil

    try:
        for process in psutil.Process().parents()[:_MAX_ANCESTORS]:
            yield process.pid, process.cmdline()
    except psutil.Error:
        return
