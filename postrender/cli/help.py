"""The text of --help and the script of --completion. argparse and shtab write them from the declared options."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from functools import partial
from typing import Any

import shtab

from postrender.config.load import AUTO_PROFILE, NO_PROFILE, built_in
from postrender.options import OPTIONS, Command, OneOf, Shell, is_repeatable

_WITH_CHART = "RELEASE CHART [options] [Helm's flags]"
# The usage and the summary of each command.
_COMMANDS = {
    Command.UPGRADE: (_WITH_CHART, "run helm upgrade and verify; with --atomic, roll back if either fails"),
    Command.ROLLBACK: (
        "RELEASE [REVISION] [options] [Helm's flags]",
        "go back to the last good revision, even across a recreate",
    ),
    Command.TEMPLATE: (_WITH_CHART, "run helm template"),
    Command.PLAN: (f"{_WITH_CHART}\n       %(prog)s [options] < manifests", "show what an upgrade would do"),
    Command.RECREATE: ("--release NAME [options] < manifests", "replace objects that must keep their name"),
    Command.VERIFY: ("--release NAME [options]", "wait until the release is in effect"),
}
_FILTER = """With no command, it is the filter that Helm runs.
Under Helm: helm upgrade RELEASE CHART --post-renderer postrender --post-renderer-args=--profile=containerd"""
_HELMS_FLAGS = """
All other flags go to Helm as they are. postrender follows Helm's namespace and connection flags, --server-side and
--dry-run. Here --version is the chart's version, and --timeout is for both programs."""
_EXIT_CODES = (
    "Exit codes: 0 done; 1 blocked, Helm failed, or verify not met; 2 bad usage or input, or an unreadable release."
)
_LAYOUT: dict[str, Any] = {
    "add_help": False,
    "epilog": _EXIT_CODES,
    "formatter_class": partial(RawDescriptionHelpFormatter, width=110, max_help_position=34),
}
_UPGRADE_SWITCHES = ("--atomic", "--rollback-on-failure", "--install", "--dry-run", "--reuse-values", "--wait")
_ANY_NAME = {"zsh": "_guard '^-*' name"}  # with no action at all, zsh would offer no options in its place


def help_text(command: Command) -> str:
    return _parsers()[command].format_help()


def completion_script(shell: Shell) -> str:
    parsers = _parsers()
    _add_helms_words(parsers[Command.UPGRADE], _UPGRADE_SWITCHES)
    _add_helms_words(parsers[Command.PLAN], _UPGRADE_SWITCHES)
    _add_helms_words(parsers[Command.TEMPLATE], ())
    return shtab.complete(parsers[Command.FILTER], shell.value)


def _parsers() -> dict[Command, ArgumentParser]:
    """A parser for each command. The filter's is the root of the others."""
    root = ArgumentParser("postrender", "postrender [options] < manifests", _FILTER, **_LAYOUT)
    subparsers = root.add_subparsers(title="commands, each with its own --help", metavar="COMMAND", prog="postrender")
    parsers = {Command.FILTER: root}
    for command, (usage, summary) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}.{_HELMS_FLAGS if 'RELEASE' in usage else ''}"
        parsers[command] = subparsers.add_parser(
            command.value, usage=f"%(prog)s {usage}", help=summary, description=description, **_LAYOUT
        )
    for command, parser in parsers.items():
        _add_options(parser, command)
    return parsers


def _add_options(parser: ArgumentParser, command: Command) -> None:
    general = parser.add_argument_group("options")
    for_manifests = parser.add_argument_group("options that change the manifests")
    for name, option in OPTIONS.items():
        if command not in option.commands:
            continue
        group = for_manifests if option.changes_manifests else general
        if not option.value:
            group.add_argument(*option.flags, action="store_true", help=option.help)
            continue
        text = f"{option.help}; repeatable" if is_repeatable(name) else option.help
        action = group.add_argument(*option.flags, action="append", metavar=option.value, help=text)
        if isinstance(option.read, OneOf):
            action.choices = list(option.read.choices)
        elif name == "profile":
            action.choices = [AUTO_PROFILE, NO_PROFILE, *built_in("profiles")]
        elif option.value in ("FILE", "PROGRAM"):
            vars(action)["complete"] = shtab.FILE


def _add_helms_words(parser: ArgumentParser, switches: tuple[str, ...]) -> None:
    """Lets the shell complete the release, the chart, and the commonest of Helm's flags."""
    vars(parser.add_argument("release_name", metavar="RELEASE", nargs="?"))["complete"] = _ANY_NAME
    vars(parser.add_argument("chart", metavar="CHART", nargs="?"))["complete"] = shtab.FILE
    values = parser.add_argument("-f", "--values", metavar="FILE", action="append", help="as for Helm")
    vars(values)["complete"] = shtab.FILE
    parser.add_argument("--set", action="append", help="as for Helm")
    for switch in switches:
        parser.add_argument(switch, action="store_true", help="as for Helm")
