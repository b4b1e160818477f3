"""postrender's own command line."""

import os
import re

from postrender.errors import Error, unknown
from postrender.words import split_words

HELP = """\
Usage: postrender [options] < manifests            the filter that Helm runs
       postrender plan [options] < manifests       show what an upgrade would do
       postrender recreate --release NAME [options] < manifests
                                                   replace objects that must keep their name
       postrender verify --release NAME [options]  wait until the release's config is in effect

  helm upgrade RELEASE CHART --post-renderer postrender --post-renderer-args=--profile=containerd

What to compare with (by default, the release that the calling Helm upgrades):
  --release NAME            a release in the cluster
  --previous FILE           the output of `helm get manifest`; no cluster is contacted
  --offline                 nothing; no cluster is contacted
  -n, --namespace NAME, --kube-context NAME, --kubeconfig FILE

Options:
  --config FILE             rules and patches (default: $POSTRENDER_CONFIG)
  --profile NAME            host path moves for a runtime or platform; repeatable
  --strategy Kind/name=S    rename, recreate, hold or ignore; repeatable
  --always-rename           suffix Jobs, bindings and immutable config that are not yet deployed
  --skip PASS               checksums or hostpaths; repeatable
  --report FILE             write the findings as JSON
  --quiet                   print only errors and blocks
  --capture FILE            filter: write the input to FILE and change nothing (dry runs only)
  --diff                    plan: add a diff of postrender's edits, with Secret values hidden
  --output text|json        plan and verify
  --yes                     recreate: do not ask
  --revision N              recreate: prepare a rollback to revision N; reads no input
  --timeout 5m              verify: how long to wait
  --makefile                print the path of postrender.mk
  --version, -h, --help

Exit codes: 0 done; 1 blocked, or verify not met; 2 bad usage, config or input, or an unreadable release.
"""
COMMANDS = ("plan", "recreate", "verify")
_SWITCHES = {"--offline", "--always-rename", "--quiet", "--diff", "--yes", "--makefile", "--version", "--help"}
_VALUED = {
    "--release", "--previous", "--namespace", "--kube-context", "--kubeconfig", "--config", "--profile", "--strategy",
    "--skip", "--report", "--capture", "--output", "--revision", "--timeout",
}  # fmt: skip
_ONLY_FOR = {
    "--capture": ("the filter",),
    "--diff": ("plan",),
    "--output": ("plan", "verify"),
    "--yes": ("recreate",),
    "--revision": ("recreate",),
    "--timeout": ("verify",),
    "--previous": ("the filter", "plan"),
    "--offline": ("the filter", "plan"),
}
_CHOICES = {"--skip": ("checksums", "hostpaths"), "--output": ("text", "json")}
STRATEGIES = ("rename", "recreate", "hold", "ignore")


class Options:
    def __init__(self, words: list[str]) -> None:
        positional, self._flags = split_words(words, _VALUED, {"n": "--namespace", "o": "--output", "h": "--help"})
        self.command = positional[0] if positional else None
        for name, value in self._flags:
            self._check(name, value)
        if self.command and self.command not in COMMANDS:
            raise Error(unknown("command", self.command, COMMANDS))
        if len(positional) > 1:
            raise Error(f'unexpected argument "{positional[1]}"; manifests come on stdin')
        if len(sources := [name for name in ("--previous", "--release", "--offline") if self.has(name)]) > 1:
            raise Error(f"{' and '.join(sources)} exclude each other")
        if self.command in ("recreate", "verify") and not self.has("--release") and not self.has("--help"):
            raise Error(f"{self.command} needs --release NAME")
        self.config = self.get("--config") or os.environ.get("POSTRENDER_CONFIG")
        self.hmac_key = os.fsencode(os.environ.get("POSTRENDER_HMAC_KEY", ""))
        self.strategies = dict(_strategy(value) for value in self.all("--strategy"))

    def has(self, name: str) -> bool:
        return any(flag == name for flag, _ in self._flags)

    def all(self, name: str) -> list[str]:
        return [value for flag, value in self._flags if flag == name and value]

    def get(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)

    def words(self, *names: str) -> list[str]:
        """These options as they were given, for a suggested command."""
        return [f"{flag}={value}" if value else flag for flag, value in self._flags if flag in names]

    def _check(self, name: str, value: str | None) -> None:
        if " " in name:
            word = name.split()[0]
            raise Error(f"{word} and what follows came as one word; give each its own --post-renderer-args")
        if name not in _SWITCHES | _VALUED:
            raise Error(unknown("option", name, _SWITCHES | _VALUED))
        if name in _SWITCHES and value is not None:
            raise Error(f"{name} takes no value")
        if name in _VALUED and (not value or value.startswith("--")):
            raise Error(f"{name} needs a value")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise Error(unknown(f"{name} value", str(value), _CHOICES[name]))
        if name == "--revision" and not re.fullmatch(r"[1-9][0-9]{0,8}", str(value)):
            raise Error("--revision takes a revision's number")
        if name in _ONLY_FOR and (self.command or "the filter") not in _ONLY_FOR[name]:
            raise Error(f"{name} is only for {' and '.join(_ONLY_FOR[name])}")


def flag_key(label: str) -> str:
    """Kinds may be typed in any case, as for kubectl."""
    kind, _, name = label.partition("/")
    return f"{kind.lower()}/{name}"


def seconds(duration: str, what: str) -> float:
    """A duration as Helm takes it, or plain seconds."""
    part = r"([0-9]{1,6}(?:\.[0-9]+)?)(ms|h|m|s|$)"
    if not re.fullmatch(f"(?:{part})+", duration):
        raise Error(f'{what} takes a duration such as 90s or 5m, not "{duration}"')
    units = {"ms": 0.001, "h": 3600, "m": 60, "s": 1, "": 1}
    return sum(float(number) * units[unit] for number, unit in re.findall(part, duration))


def _strategy(value: str) -> tuple[str, str]:
    label, _, strategy = value.rpartition("=")
    if not all(label.partition("/")):
        raise Error(f'--strategy takes Kind/name=STRATEGY, not "{value}"')
    if strategy not in STRATEGIES:
        raise Error(unknown("strategy", strategy, STRATEGIES))
    return flag_key(label), strategy
