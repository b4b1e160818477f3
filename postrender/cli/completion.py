"""`--completion`: shtab writes the script from the argparse tree."""

from argparse import ArgumentParser

import shtab

from postrender.cli.options import Command, OneOf, Shell, build_parsers, options_of
from postrender.config.load import built_in

_UPGRADE_SWITCHES = ("--atomic", "--rollback-on-failure", "--install", "--dry-run", "--reuse-values", "--wait")
_ANY_NAME = {"zsh": "_guard '^-*' name"}  # with no action at all, zsh would offer no options in its place


def completion_script(shell: Shell) -> str:
    parsers = build_parsers().commands
    _add_helms_words(parsers[Command.UPGRADE], _UPGRADE_SWITCHES)
    _add_helms_words(parsers[Command.PLAN], _UPGRADE_SWITCHES)
    _add_helms_words(parsers[Command.TEMPLATE], ())
    # Only the shell needs the values on offer, so other runs import no shtab and read no profiles for them.
    for flag, option in (each for parser in parsers.values() for each in options_of(parser).items()):
        if isinstance(option.type, OneOf):
            option.choices = option.type.words
        elif flag == "--profile":
            option.choices = ["auto", "none", *built_in("profiles")]
        elif option.metavar in ("FILE", "PROGRAM"):
            vars(option)["complete"] = shtab.FILE
    return shtab.complete(parsers[Command.FILTER], shell.value)


def _add_helms_words(parser: ArgumentParser, switches: tuple[str, ...]) -> None:
    """The release, the chart, and the commonest of Helm's flags."""
    vars(parser.add_argument("release_name", metavar="RELEASE", nargs="?"))["complete"] = _ANY_NAME
    vars(parser.add_argument("chart", metavar="CHART", nargs="?"))["complete"] = shtab.FILE
    parser.add_argument("-f", "--values", metavar="FILE", action="append", help="as for Helm")
    parser.add_argument("--set", action="append", help="as for Helm")
    for switch in switches:
        parser.add_argument(switch, action="store_true", help="as for Helm")
