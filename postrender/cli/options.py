"""The table of commands and options, from which the parser and the help are made."""

import re
from collections.abc import Callable
from enum import Enum
from typing import Generic, NamedTuple, TypeVar

from postrender.config.rules import Strategy
from postrender.config.settings import ObjectPattern, ServerSide, Skippable, StrategyOption, seconds
from postrender.errors import Error, unknown
from postrender.findings import FindingType

E = TypeVar("E", bound=Enum)


class Command(Enum):
    FILTER = "the filter"
    PLAN = "plan"
    RECREATE = "recreate"
    VERIFY = "verify"


class Output(Enum):
    TEXT = "text"
    JSON = "json"


class Shell(Enum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


# Each command's usage, and what it does.
COMMANDS = {
    Command.FILTER: ("[options] < manifests", "the filter that Helm runs"),
    Command.PLAN: ("plan [options] < manifests", "show what an upgrade would do"),
    Command.RECREATE: ("recreate --release NAME [options] < manifests", "replace objects that must keep their name"),
    Command.VERIFY: ("verify --release NAME [options]", "wait until the release is in effect"),
}


class Option(NamedTuple):
    """`Arguments` has an attribute of the same name for each."""

    flag: str
    help: str
    value: str | None = None  # how the help names its value; None for a switch
    parse: Callable[[str], object] = str
    repeats: bool = False
    only_for: tuple[Command, ...] = tuple(Command)
    short: str | None = None
    shapes_manifests: bool = False  # so that a suggested command repeats it


class OneOf(Generic[E]):
    """Reads a member of an enum. Shell completion offers the same words."""

    def __init__(self, enum: type[E], what: str) -> None:
        self._enum, self._what = enum, what
        self.words: list[str] = [member.value for member in enum]

    def __call__(self, word: str) -> E:
        if word not in self.words:
            raise Error(unknown(self._what, word, self.words))
        return self._enum(word)


def _strategy(value: str) -> StrategyOption:
    label, _, strategy = value.rpartition("=")
    kind, _, name = label.partition("/")
    if not (kind and name):
        raise Error(f'--strategy takes Kind/name=STRATEGY, not "{value}"')
    return StrategyOption(ObjectPattern(kind, name), OneOf(Strategy, "strategy")(strategy))


def _object_pattern(value: str) -> ObjectPattern:
    kind, _, name = value.partition("/")
    if not (kind and name):
        raise Error(f'--allow-delete takes Kind/name, not "{value}"')
    return ObjectPattern(kind, name)


def _revision(value: str) -> int:
    if not re.fullmatch(r"0|[1-9][0-9]{0,8}", value):
        raise Error("--revision takes a revision's number")
    return int(value)


_FILTER_AND_PLAN = (Command.FILTER, Command.PLAN)
_WITHOUT_HELM = (Command.PLAN, Command.RECREATE)
# fmt: off
OPTIONS = (
    Option("--release", "the release in the cluster (default: the one that the calling Helm upgrades)", "NAME"),
    Option("--previous", "compare with the output of `helm get manifest`; no cluster is contacted", "FILE",
           only_for=_FILTER_AND_PLAN),
    Option("--offline", "compare with nothing; no cluster is contacted", only_for=_FILTER_AND_PLAN),
    Option("--namespace", "as for Helm", "NAME", short="-n"),
    Option("--kube-context", "as for Helm", "NAME"),
    Option("--kubeconfig", "as for Helm", "FILE"),

    Option("--before", "another post-renderer, which runs first", "PROGRAM", repeats=True, shapes_manifests=True),
    Option("--config", "rules and patches (default: $POSTRENDER_CONFIG)", "FILE", shapes_manifests=True),
    Option("--skip", "leave out checksums, hostpaths or rehearsal", "JOB", OneOf(Skippable, "--skip value"),
           repeats=True, shapes_manifests=True),
    Option("--adopt", "running pods have the deployed config: add no checksum that would restart them",
           shapes_manifests=True),
    Option("--live-config", "also hash the config that pods read from outside the chart", shapes_manifests=True),

    Option("--no-live-config", "stop following config from outside the chart", shapes_manifests=True),
    Option("--profile", "a runtime's or platform's host paths, or auto", "NAME", repeats=True, shapes_manifests=True),

    Option("--strategy", "rename, recreate, hold or ignore; the name may be a glob", "Kind/name=STRATEGY", _strategy,
           repeats=True, shapes_manifests=True),
    Option("--allow-delete", "let Helm delete this object although it holds data", "Kind/name", _object_pattern,
           repeats=True, shapes_manifests=True),
    Option("--always-rename", "suffix Jobs, bindings and immutable config that are not yet deployed",
           shapes_manifests=True),
    Option("--recreate", "let postrender replace objects under their name, ahead of Helm"),
    Option("--grow-claims", "with --recreate, grow a StatefulSet's claims to the size of their template",
           shapes_manifests=True),
    Option("--server-side", "as for the Helm upgrade: true, false or auto", "MODE",
           OneOf(ServerSide, "--server-side value"), only_for=_WITHOUT_HELM),
    Option("--force-conflicts", "as for the Helm upgrade", only_for=_WITHOUT_HELM),
    Option("--take-ownership", "as for the Helm upgrade", only_for=_WITHOUT_HELM),
    Option("--yes", "do not ask", only_for=(Command.RECREATE,)),
    Option("--revision", "prepare a rollback to revision N (0 is the previous one); reads no input", "N", _revision,
           only_for=(Command.RECREATE,)),
    Option("--timeout", "how long to wait for pods (default: 5m)", "DURATION",
           lambda value: seconds(value, "--timeout")),

    Option("--fail-on", "exit 1 on a finding of this type, such as delete or warning", "TYPE",
           OneOf(FindingType, "finding type"), repeats=True),
    Option("--report", "write the findings as JSON", "FILE"),
    Option("--quiet", "print only errors and blocks"),
    Option("--capture", "write the input to FILE and change nothing (dry runs only)", "FILE",
           only_for=(Command.FILTER,)),
    Option("--diff", "add a diff of postrender's edits, with Secret values hidden", only_for=(Command.PLAN,)),
    Option("--output", "text or json", "FORMAT", OneOf(Output, "--output value"), short="-o",
           only_for=(Command.PLAN, Command.VERIFY)),
    Option("--makefile", "print the path of postrender.mk"),
    Option("--completion", "print the completion script for bash, zsh or fish", "SHELL", OneOf(Shell, "shell")),
    Option("--version", "print the version"),
    Option("--help", "print this help", short="-h"),
)
# fmt: on
