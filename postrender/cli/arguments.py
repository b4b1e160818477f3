"""postrender's own command line, read by argparse into types."""

import os
from argparse import Action
from collections.abc import Iterator, Sequence

from postrender.cli.helm_words import HelmWords, bare_words, split_off_helms
from postrender.cli.options import Command, Output, Parsers, Shell, build_parsers, options_of, revision_number
from postrender.config.settings import ObjectPattern, ServerSide, Settings, Skippable, StrategyOption
from postrender.errors import Error, unknown
from postrender.findings import FindingType


class Arguments:
    """The command, and an attribute for each option, with its default. argparse copies a list before it appends."""

    release: str | None = None
    previous: str | None = None
    offline = False
    namespace = ""
    kube_context = ""
    kubeconfig = ""

    before: Sequence[str] = []
    config: str | None = None
    skip: Sequence[Skippable] = []
    adopt = False
    no_checksum: Sequence[ObjectPattern] = []
    live_config_choice: bool | None = None  # the last of --live-config and --no-live-config

    profile: Sequence[str] = []

    strategy: Sequence[StrategyOption] = []
    allow_delete: Sequence[ObjectPattern] = []
    always_rename = False
    recreate = False
    grow_claims = False
    server_side: ServerSide | None = None
    force_conflicts = False
    take_ownership = False
    yes = False
    ask = False
    upgrade_crds = False
    helm: str | None = None
    helm_words: HelmWords | None = None  # None unless the command runs Helm
    verify_options = ""
    revision: int | None = None
    timeout = 300.0

    fail_on: Sequence[FindingType] = []
    report: str | None = None
    quiet = False
    capture: str | None = None
    diff = False
    verbose = False
    exit_code = False
    output = Output.TEXT
    makefile = False
    completion: Shell | None = None
    version = False
    help = False

    def __init__(self, words: list[str]) -> None:
        parsers = _parsers_for(words)
        known = options_of(*parsers.commands.values())
        if command := _command_that_runs_helm(list(bare_words(words, known))):
            words, self.helm_words = split_off_helms(words, options_of(parsers.commands[command]))
        options, positional = _split(words, known)
        self.command = _command(positional)
        _check_options_fit(self.command, options, parsers)
        self._parser = parsers.commands[self.command]
        self._parser.parse_args(options, self)
        shaping = options_of(parsers.shaping)
        # A suggested command repeats these, so that it sees the same manifests.
        self.shaping_words = [option for option in options if option.partition("=")[0] in shaping]

        if self.helm_words and not self.help:
            self._take_release(self.helm_words.names)
        elif self.command is Command.PLAN and self.upgrade_crds:
            raise Error("--upgrade-crds needs the chart: postrender plan RELEASE CHART --upgrade-crds")
        sources = {"--previous": self.previous, "--release": self.release, "--offline": self.offline}
        if len(chosen := [flag for flag, value in sources.items() if value]) > 1:
            raise Error(f"{' and '.join(chosen)} exclude each other")
        if self.command in (Command.RECREATE, Command.VERIFY) and not (self.release or self.help):
            raise Error(f"{self.command.value} needs --release NAME")
        self.config = self.config or os.environ.get("POSTRENDER_CONFIG")

    def _take_release(self, names: list[str]) -> None:
        if self.command is Command.ROLLBACK:
            if not names:
                raise Error("rollback needs RELEASE")
            self.revision = revision_number(names[1], "rollback") if names[1:] else None
        elif len(names) < 2:
            raise Error(f"{self.command.value} needs RELEASE and CHART")
        if self.release not in (None, names[0]):
            raise Error("--release names another release than RELEASE does; leave it out")
        if self.command is not Command.TEMPLATE:  # a render compares with a release only if it is asked to
            self.release = names[0]

    @property
    def chart(self) -> str | None:
        names = self.helm_words.names if self.helm_words and self.command is not Command.ROLLBACK else []
        return names[1] if names[1:] else None

    @property
    def has_timeout(self) -> bool:
        """Whether it was given, on the line or in the config. The defaults are attributes of the class."""
        return "timeout" in vars(self)

    @property
    def live_config(self) -> bool:
        return self.live_config_choice is True

    @property
    def forbids_recreate(self) -> bool:
        """Whether --no-recreate is given, or `recreate: false` in the config. The default is the class's attribute."""
        return vars(self).get("recreate") is False

    def help_text(self) -> str:
        return self._parser.format_help()

    def settings(self) -> Settings:
        return Settings(
            skip=frozenset(self.skip),
            hmac_key=os.fsencode(os.environ.get("POSTRENDER_HMAC_KEY", "")),
            adopt=self.adopt,
            no_checksum=tuple(self.no_checksum),
            live_config=self.live_config_choice,
            fail_on=frozenset(each.value for each in self.fail_on),
            has_before=bool(self.before),
            is_plan=self.command is Command.PLAN,
            strategies=tuple(self.strategy),
            allow_delete=tuple(self.allow_delete),
            always_rename=self.always_rename,
            recreate=self.recreate or self.command in (Command.RECREATE, Command.ROLLBACK),
            grow_claims=self.grow_claims,
        )


def _parsers_for(words: list[str]) -> Parsers:
    """The commands' parsers take a twentieth of a short run to build, and Helm's usual call needs none of them."""
    parsers = build_parsers(only_filter=True)
    flags = options_of(parsers.commands[Command.FILTER]).keys() - {"-h", "--help"}
    return parsers if all(word.partition("=")[0] in flags for word in words) else build_parsers()


def _command_that_runs_helm(bare: list[str]) -> Command | None:
    commands = [Command.UPGRADE, Command.ROLLBACK, Command.TEMPLATE]
    if len(bare) > 2:  # with no RELEASE and CHART, it reads stdin
        commands.append(Command.PLAN)
    return next((command for command in commands if bare[:1] == [command.value]), None)


def _split(words: list[str], known: dict[str, Action]) -> tuple[list[str], list[str]]:
    """Returns the options, each as `--flag` or `--flag=value`, and the other words.

    Options may stand before the command, where argparse would not hand them to that command's parser.
    """
    options: list[str] = []
    positional: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            positional += rest
        elif word.startswith("-") and word != "-":
            options.append(_long_form(word, rest, known))
        else:
            positional.append(word)
    return options, positional


def _long_form(word: str, rest: Iterator[str], known: dict[str, Action]) -> str:
    """Writes one option with its long flag and its value, which may be the next word."""
    flag = word[:2] if word[:2] in known else word.partition("=")[0]
    if " " in flag:
        raise Error(f"{flag.split()[0]} and what follows came as one word; give each its own --post-renderer-args")
    if flag not in known:
        raise Error(unknown("option", flag, (each for each in known if each.startswith("--"))))
    long_flag = known[flag].option_strings[-1]
    attached = word.removeprefix(flag)
    if known[flag].nargs == 0:
        if attached:
            raise Error(f"{long_flag} takes no value")
        return long_flag
    value = attached.removeprefix("=") if attached else next(rest, "")
    is_another_option = value.startswith("--") or (not attached and value[:2] in known)
    if not value or (is_another_option and long_flag != "--verify-options"):
        raise Error(f"{long_flag} needs a value")
    return f"{long_flag}={value}"


def _check_options_fit(command: Command, options: list[str], parsers: Parsers) -> None:
    accepted = options_of(parsers.commands[command])
    for flag in (option.partition("=")[0] for option in options):
        if flag not in accepted:
            takers = (each.value for each, parser in parsers.commands.items() if flag in options_of(parser))
            *others, last = sorted(takers)
            raise Error(f"{flag} is only for {', '.join(others)}{' and ' if others else ''}{last}")


def _command(positional: list[str]) -> Command:
    if not positional:
        return Command.FILTER
    if positional[0] not in (names := [command.value for command in Command if command is not Command.FILTER]):
        raise Error(unknown("command", positional[0], names))
    if len(positional) > 1:
        other_form = ", unless you give both RELEASE and CHART" if positional[0] == Command.PLAN.value else ""
        raise Error(f'unexpected argument "{positional[1]}"; manifests come on stdin{other_form}')
    return Command(positional[0])
