"""`--completion`: shtab writes the script from the argparse tree."""

import shtab

from postrender.cli.options import Command, OneOf, Shell, build_parsers, options_of
from postrender.config.load import built_in

_HELMS_SWITCHES = ("--atomic", "--rollback-on-failure", "--install", "--dry-run", "--reuse-values", "--wait")


def completion_script(shell: Shell) -> str:
    parsers = build_parsers().commands
    for command in (Command.UPGRADE, Command.PLAN, Command.TEMPLATE):
        parsers[command].add_argument("release_name", metavar="RELEASE", nargs="?")
        vars(parsers[command].add_argument("chart", metavar="CHART", nargs="?"))["complete"] = shtab.FILE
        parsers[command].add_argument("-f", "--values", metavar="FILE", action="append", help="as for Helm")
        parsers[command].add_argument("--set", action="append", help="as for Helm")
    for switch in _HELMS_SWITCHES:
        for command in (Command.UPGRADE, Command.PLAN):
            parsers[command].add_argument(switch, action="store_true", help="as for Helm")
    # Only the shell needs the values on offer, so other runs import no shtab and read no profiles for them.
    for flag, option in options_of(*parsers.values()).items():
        if isinstance(option.type, OneOf):
            option.choices = option.type.words
        elif flag == "--profile":
            option.choices = ["auto", "none", *built_in("profiles")]
        elif option.metavar in ("FILE", "PROGRAM"):
            vars(option)["complete"] = shtab.FILE
    return shtab.complete(parsers[Command.FILTER], shell.value)
