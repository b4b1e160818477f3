"""postrender's own command line, read by argparse into types."""

import os
from argparse import ArgumentError, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterable, Sequence
from functools import partial

from postrender.cli.options import COMMANDS, OPTIONS, Command, Option, Output, Shell
from postrender.config.settings import ObjectPattern, ServerSide, Settings, Skippable, StrategyOption
from postrender.errors import Error, unknown
from postrender.findings import FindingType

_EXAMPLE = "Under Helm: helm upgrade RELEASE CHART --post-renderer postrender --post-renderer-args=--profile=containerd"
_EXIT_CODES = (
    "Exit codes: 0 done; 1 blocked, or verify not met; 2 bad usage, config or input, or an unreadable release."
)


class Arguments:
    """An attribute for each entry of OPTIONS, with its default."""

    release: str | None = None
    previous: str | None = None
    offline = False
    namespace = ""
    kube_context = ""
    kubeconfig = ""

    before: Sequence[str] = ()
    config: str | None = None
    skip: Sequence[Skippable] = ()
    adopt = False
    live_config = False
    no_live_config = False

    profile: Sequence[str] = ()

    strategy: Sequence[StrategyOption] = ()
    allow_delete: Sequence[ObjectPattern] = ()
    always_rename = False
    recreate = False
    grow_claims = False
    server_side: ServerSide | None = None
    force_conflicts = False
    take_ownership = False
    yes = False
    revision: int | None = None
    timeout = 300.0

    fail_on: Sequence[FindingType] = ()
    report: str | None = None
    quiet = False
    capture: str | None = None
    diff = False
    output = Output.TEXT
    makefile = False
    completion: Shell | None = None
    version = False
    help = False

    def __init__(self, words: list[str]) -> None:
        given, rest = _read(words)
        self.command = _command(rest)
        self.shaping_words: list[str] = []  # for a suggested command that must see the same manifests
        for option, values in given.items():
            self._set(option, values)
        sources = {"--previous": self.previous, "--release": self.release, "--offline": self.offline}
        if len(chosen := [flag for flag, value in sources.items() if value]) > 1:
            raise Error(f"{' and '.join(chosen)} exclude each other")
        if self.command in (Command.RECREATE, Command.VERIFY) and not (self.release or self.help):
            raise Error(f"{self.command.value} needs --release NAME")
        self.config = self.config or os.environ.get("POSTRENDER_CONFIG")

    def settings(self) -> Settings:
        return Settings(
            skip=frozenset(self.skip),
            hmac_key=os.fsencode(os.environ.get("POSTRENDER_HMAC_KEY", "")),
            adopt=self.adopt,
            live_config=False if self.no_live_config else self.live_config or None,
            is_plan=self.command is Command.PLAN,
            strategies=tuple(self.strategy),
            allow_delete=tuple(self.allow_delete),
            always_rename=self.always_rename,
            recreate=self.recreate or self.command is Command.RECREATE,
            grow_claims=self.grow_claims,
        )

    def _set(self, option: Option, values: list[str]) -> None:
        if option.value and not all(value and not value.startswith("--") for value in values):
            raise Error(f"{option.flag} needs a value")
        parsed = [option.parse(value) if option.value else True for value in values]
        if self.command not in option.only_for:
            raise Error(f"{option.flag} is only for {' and '.join(command.value for command in option.only_for)}")
        setattr(self, option.flag[2:].replace("-", "_"), parsed if option.repeats else parsed[-1])
        if option.shapes_manifests:
            self.shaping_words += [f"{option.flag}={value}" if option.value else option.flag for value in values]


def help_text(command: Command) -> str:
    usage, summary = COMMANDS[command]
    description = f"{summary[0].upper()}{summary[1:]}."
    if command is Command.FILTER:
        others = "".join(f"\n  {each.value:<10}{text}" for each, (_, text) in COMMANDS.items() if each is not command)
        description += f"\n{_EXAMPLE}\n\ncommands, each with its own --help:{others}"
    parser = _parser(option for option in OPTIONS if command in option.only_for)
    parser.usage, parser.description, parser.epilog = f"postrender {usage}", description, _EXIT_CODES
    return parser.format_help()


def _parser(options: Iterable[Option]) -> ArgumentParser:
    layout = partial(RawDescriptionHelpFormatter, width=110, max_help_position=34)
    parser = ArgumentParser(
        "postrender", add_help=False, allow_abbrev=False, exit_on_error=False, formatter_class=layout
    )
    for option in options:
        flags, text = filter(None, (option.short, option.flag)), option.help + "; repeatable" * option.repeats
        if option.value:
            parser.add_argument(*flags, dest=option.flag, help=text, action="append", metavar=option.value)
        else:
            parser.add_argument(*flags, dest=option.flag, help=text, action="append_const", const="")
    return parser


def _read(words: list[str]) -> tuple[dict[Option, list[str]], list[str]]:
    """Options may stand before the command or after it, so one parser knows them all."""
    by_flag = {option.flag: option for option in OPTIONS}
    try:
        given, rest = _parser(OPTIONS).parse_known_args(words)
    except ArgumentError as error:
        option = by_flag[str(error.argument_name).rpartition("/")[2]]
        raise Error(f"{option.flag} {'needs a value' if option.value else 'takes no value'}") from None
    for flag in (word.partition("=")[0] for word in rest if word.startswith("-") and word.strip("-")):
        if " " in flag:
            raise Error(f"{flag.split()[0]} and what follows came as one word; give each its own --post-renderer-args")
        raise Error(unknown("option", flag, by_flag))
    return {by_flag[flag]: values for flag, values in vars(given).items() if values}, [w for w in rest if w != "--"]


def _command(positional: list[str]) -> Command:
    if not positional:
        return Command.FILTER
    if positional[0] not in (names := [command.value for command in Command if command is not Command.FILTER]):
        raise Error(unknown("command", positional[0], names))
    if len(positional) > 1:
        raise Error(f'unexpected argument "{positional[1]}"; manifests come on stdin')
    return Command(positional[0])
