"""The commands, and every option of postrender.

To add an option, add a field to `Options`. That gives it its flag, its help and its shell completion.
Commands read it as `run.options.NAME`, and the review as `context.options.NAME`. Describe it in docs/reference.md.
For a config key, set `key`, and add it to rules/config.schema.json and docs/config.md. Tests fail until all is there.
"""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Annotated, Any, NamedTuple

from postrender.config.rules import Strategy
from postrender.config.settings import ObjectPattern, ServerSide, Skippable, StrategyOption, seconds
from postrender.errors import Error, unknown
from postrender.findings import FindingType


class Command(Enum):
    FILTER = "the filter"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"
    TEMPLATE = "template"
    PLAN = "plan"
    RECREATE = "recreate"
    VERIFY = "verify"


class Output(Enum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


class Shell(Enum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


_ALL = frozenset(Command)
_THAT_REVIEW = _ALL - {Command.VERIFY}
_THAT_EDIT = _THAT_REVIEW - {Command.ROLLBACK}  # a rollback takes a stored manifest as it is
_THAT_WORK_OFFLINE = frozenset({Command.FILTER, Command.TEMPLATE, Command.PLAN})
_THAT_PRECEDE_HELM = frozenset({Command.PLAN, Command.RECREATE})


class OneOf:
    """Reads one of a few words: the value of an enum's member, or a plain word."""

    def __init__(self, what: str, choices: Iterable[Enum | str]) -> None:
        self._what = what
        self.choices = {each.value if isinstance(each, Enum) else each: each for each in choices}

    def __call__(self, word: str) -> Any:
        if word not in self.choices:
            raise Error(unknown(self._what, word, self.choices))
        return self.choices[word]


class Option(NamedTuple):
    """How a field of `Options` is typed. If the field is a tuple, the option can be repeated."""

    flag: str
    help: str
    commands: Iterable[Command] = _ALL  # any other command refuses it
    value: str = ""  # the name of its value in the help; a switch has none
    read: Callable[[str], Any] = str  # turns the text into the field's type, or returns None if it is malformed
    key: str = ""  # its key in the config file
    adds_to_file: bool = False  # whether typed values add to the file's list, and do not replace it
    short: str = ""
    opposite: str = ""  # the flag that turns a switch off
    changes_manifests: bool = False  # a suggested command repeats such options, so that it sees the same manifests
    is_helms: bool = False  # Helm has a flag of this name, which a command with a RELEASE passes on

    @property
    def flags(self) -> list[str]:
        return [flag for flag in (self.short, self.flag, self.opposite) if flag]


def _strategy(text: str) -> StrategyOption | None:
    label, _, strategy = text.rpartition("=")
    pattern = ObjectPattern.parse(label)
    return pattern and StrategyOption(pattern, OneOf("strategy", Strategy)(strategy))


# fmt: off
class Options(NamedTuple):
    """The options of one run. They never change; `_replace` makes a copy with other values."""

    # What to compare with
    release: Annotated[str | None, Option(
        "--release", "the release (default: the one that the calling Helm upgrades)", value="NAME",
    )] = None
    previous: Annotated[str | None, Option(
        "--previous", "compare with the output of `helm get manifest`; no cluster is contacted", _THAT_WORK_OFFLINE,
        value="FILE",
    )] = None
    offline: Annotated[bool, Option(
        "--offline", "compare with nothing; no cluster is contacted", _THAT_WORK_OFFLINE,
    )] = False

    # Helm and the cluster
    helm: Annotated[str | None, Option(
        "--helm", "Helm, or a wrapper such as 'helm secrets' (default: $HELM_BIN, or else helm)",
        _ALL - {Command.FILTER}, value="PROGRAM",
    )] = None
    namespace: Annotated[str, Option("--namespace", "as for Helm", value="NAME", short="-n", is_helms=True)] = ""
    kube_context: Annotated[str, Option("--kube-context", "as for Helm", value="NAME", is_helms=True)] = ""
    kubeconfig: Annotated[str, Option("--kubeconfig", "as for Helm", value="FILE", is_helms=True)] = ""
    server_side: Annotated[ServerSide | None, Option(
        "--server-side", "as for the Helm upgrade: true, false or auto", _THAT_PRECEDE_HELM,
        value="MODE", read=OneOf("--server-side value", ServerSide), is_helms=True,
    )] = None
    force_conflicts: Annotated[bool, Option(
        "--force-conflicts", "as for the Helm upgrade", _THAT_PRECEDE_HELM, is_helms=True,
    )] = False
    take_ownership: Annotated[bool, Option(
        "--take-ownership", "as for the Helm upgrade", _THAT_PRECEDE_HELM, is_helms=True,
    )] = False

    # What is done to the manifests
    config: Annotated[str | None, Option(
        "--config", "rules, patches and options (default: $POSTRENDER_CONFIG)", value="FILE", changes_manifests=True,
    )] = None
    before: Annotated[tuple[str, ...], Option(
        "--before", "another post-renderer, which runs first", _THAT_EDIT,
        value="PROGRAM", key="before", changes_manifests=True,
    )] = ()
    skip: Annotated[tuple[Skippable, ...], Option(
        "--skip", "leave out checksums, hostpaths or rehearsal",
        value="JOB", read=OneOf("--skip value", Skippable), key="skip", adds_to_file=True, changes_manifests=True,
    )] = ()
    adopt: Annotated[bool, Option(
        "--adopt", "running pods have the deployed config: add no checksum that would restart them", _THAT_EDIT,
        key="adopt", changes_manifests=True,
    )] = False
    live_config: Annotated[bool | None, Option(  # None leaves it as the release has it
        "--live-config", "also hash the config that pods read from outside the chart, or stop doing so", _THAT_EDIT,
        opposite="--no-live-config", key="liveConfig", changes_manifests=True,
    )] = None
    no_checksum: Annotated[tuple[ObjectPattern, ...], Option(
        "--no-checksum", "roll no pod for this ConfigMap or Secret",
        value="Kind/name", read=ObjectPattern.parse, key="noChecksum", adds_to_file=True, changes_manifests=True,
    )] = ()
    profile: Annotated[tuple[str, ...], Option(  # `Config` joins these with the file's profiles
        "--profile", "a platform's host paths, auto, or none", value="NAME", changes_manifests=True,
    )] = ()
    strategies: Annotated[tuple[StrategyOption, ...], Option(
        "--strategy", "rename, recreate, hold or ignore; the name may be a glob", _THAT_REVIEW,
        value="Kind/name=STRATEGY", read=_strategy, key="strategies", adds_to_file=True, changes_manifests=True,
    )] = ()
    allow_delete: Annotated[tuple[ObjectPattern, ...], Option(
        "--allow-delete", "let Helm delete this object although it holds data", _THAT_REVIEW,
        value="Kind/name", read=ObjectPattern.parse, key="allowDelete", adds_to_file=True, changes_manifests=True,
    )] = ()
    always_rename: Annotated[bool, Option(
        "--always-rename", "suffix Jobs, bindings and immutable config that are not yet deployed", _THAT_EDIT,
        key="alwaysRename", changes_manifests=True,
    )] = False

    # Changes to the cluster ahead of Helm
    recreate: Annotated[bool, Option(
        "--recreate", "whether postrender may replace objects under their name, ahead of Helm", _THAT_REVIEW,
        opposite="--no-recreate", key="recreate",
    )] = False
    grow_claims: Annotated[bool, Option(
        "--grow-claims", "with --recreate, grow a StatefulSet's claims to the size of their template", _THAT_REVIEW,
        key="growClaims", changes_manifests=True,
    )] = False
    upgrade_crds: Annotated[bool, Option(
        "--upgrade-crds", "first apply the chart's crds/ folder, unless that would drop stored data",
        [Command.UPGRADE, Command.PLAN], key="upgradeCrds",
    )] = False
    yes: Annotated[bool, Option(
        "--yes", "answer yes, and do not ask", [Command.UPGRADE, Command.ROLLBACK, Command.RECREATE],
    )] = False
    ask: Annotated[bool, Option(
        "--ask", "with --recreate, still show the plan and ask first", [Command.UPGRADE],
    )] = False
    timeout: Annotated[float, Option(
        "--timeout", "how long to wait for pods and deletions (default: 5m)",
        value="DURATION", read=lambda text: seconds(text, "--timeout"), key="timeout",
    )] = 300.0

    # The output and the exit code
    fail_on: Annotated[tuple[str, ...], Option(
        "--fail-on", "exit 1 on a finding of this type, such as delete or warning", _THAT_REVIEW,
        value="TYPE", read=OneOf("finding type", (each.value for each in FindingType)), key="failOn", adds_to_file=True,
    )] = ()
    exit_code: Annotated[bool, Option(
        "--exit-code", "exit 0 for no changes, 3 for changes, 1 if blocked", [Command.PLAN],
    )] = False
    report: Annotated[str | None, Option("--report", "write the findings as JSON", _THAT_REVIEW, value="FILE")] = None
    output: Annotated[Output, Option(
        "--output", "text or json; for plan also markdown", [Command.PLAN, Command.VERIFY],
        value="FORMAT", read=OneOf("--output value", Output), short="-o",
    )] = Output.TEXT
    diff: Annotated[bool, Option(
        "--diff", "add a diff of postrender's edits, with Secret values hidden", [Command.PLAN],
    )] = False
    quiet: Annotated[bool, Option("--quiet", "print only errors and blocks")] = False
    verbose: Annotated[bool, Option(
        "--verbose", "print every note", [Command.PLAN, Command.VERIFY, Command.UPGRADE, Command.ROLLBACK],
    )] = False
    verify_options: Annotated[str, Option(
        "--verify-options", "options for the final verify alone, as in --verify-options='--timeout 10m'",
        [Command.UPGRADE, Command.ROLLBACK], value="OPTIONS",
    )] = ""

    # About the command line itself
    ignore_unused: Annotated[bool, Option(
        "--ignore-unused", "skip the options that only other commands take, so that one list can serve them all",
    )] = False
    makefile: Annotated[bool, Option("--makefile", "print the path of postrender.mk")] = False
    completion: Annotated[Shell | None, Option(
        "--completion", "print the completion script for bash, zsh or fish", value="SHELL", read=OneOf("shell", Shell),
    )] = None
    version: Annotated[bool, Option("--version", "print the version", is_helms=True)] = False
    help: Annotated[bool, Option("--help", "print this help", short="-h")] = False
    # fmt: on

    # These have no flag of their own.
    command: Command = Command.FILTER
    revision: int | None = None  # the REVISION of a rollback
    post_renderer: tuple[str, ...] = ()  # Helm's --post-renderer with its arguments, if it is not postrender
    for_verify: tuple[str, ...] = ()  # the words of --verify-options, as `adding` takes them
    hmac_key: bytes = b""  # $POSTRENDER_HMAC_KEY
    is_one_of_many: bool = False  # whether the plan is printed among those of other releases
    typed: tuple[str, ...] = ()  # the words that `adding` was given
    given: frozenset[str] = frozenset()  # the fields that were typed or are in the config file

    @property
    def is_plan(self) -> bool:
        """A plan also runs the checks that cost requests and change nothing in the output."""
        return self.command is Command.PLAN

    @property
    def has_before(self) -> bool:
        """Whether another post-renderer runs first."""
        return bool(self.before or self.post_renderer)

    @property
    def forbids_recreate(self) -> bool:
        """Whether --no-recreate is given, or `recreate: false` in the config."""
        return "recreate" in self.given and not self.recreate

    @property
    def manifest_options(self) -> list[str]:
        """The typed options that change the manifests."""
        return [word for word in self.typed if option_of(word).changes_manifests]

    def adding(self, words: Iterable[str]) -> "Options":
        """A copy with more options, each written as `--flag` or `--flag=value`."""
        values = self._asdict()
        for word in words:
            flag, _, text = word.partition("=")
            name, option = FIELDS[flag], option_of(flag)
            value = option.read(text) if option.value else flag != option.opposite
            if value is None:
                raise Error(f'{flag} takes {option.value}, not "{text}"')
            values[name] = (*values[name], value) if is_repeatable(name) else value
            values["typed"] += (word,)
            values["given"] |= {name}
        return Options(**values)

    def with_file(self, settings: dict[str, Any], path: str) -> "Options":
        """A copy with the options of the config file that the command takes. What is typed wins."""
        if self.command is Command.ROLLBACK:  # a team's rule for upgrades must not stop a rollback
            settings = settings | {"failOn": None}
        try:
            file = Options().adding(_words_of_file(settings, os.path.dirname(path)))
        except Error as error:
            raise Error(f"{path}: {error}") from None
        # Elsewhere a name counts before a glob. But a typed glob wins over a name in the file.
        typed = [each.pattern for each in self.strategies]
        strategies = (each for each in file.strategies if not any(one.covers(*each.pattern) for one in typed))
        file = file._replace(strategies=tuple(strategies))

        values = self._asdict()
        for name in file.given:
            if self.command not in OPTIONS[name].commands:
                continue
            if name not in self.given:
                values[name] = getattr(file, name)
            elif OPTIONS[name].adds_to_file:
                values[name] = getattr(file, name) + values[name]
            values["given"] |= {name}
        return Options(**values)


# Each option by the name of its field, and the name of the field by each of its flags.
OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in Options.__annotations__.items() if hasattr(hint, "__metadata__")
}
FIELDS = {flag: name for name, option in OPTIONS.items() for flag in option.flags}


def option_of(word: str) -> Option:
    """The option of a word such as `--flag` or `--flag=value`."""
    return OPTIONS[FIELDS[word.partition("=")[0]]]


def is_repeatable(name: str) -> bool:
    return isinstance(Options._field_defaults[name], tuple)


def _words_of_file(settings: dict[str, Any], folder: str) -> Iterator[str]:
    """The config's options, as they would be typed."""
    for option in OPTIONS.values():
        value = settings.get(option.key)
        if isinstance(value, dict):
            value = [f"{name}={item}" for name, item in value.items()]
        if value is True:
            yield option.flag
        elif value is False and option.opposite:
            yield option.opposite
        elif value:
            for item in value if isinstance(value, list) else [str(value)]:
                yield f"{option.flag}={_from_folder(item, folder) if option.value == 'PROGRAM' else item}"


def _from_folder(program: str, folder: str) -> str:
    """Starts a program's relative path at the config file's folder, so that the file works from anywhere."""
    if not (folder and program.startswith(("./", "../"))):
        return program
    path = os.path.join(folder, program)
    return path if os.path.isfile(path) else f"{shlex.quote(folder)}/{program}"
