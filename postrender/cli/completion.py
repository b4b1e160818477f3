"""`--completion`: shtab writes the script from the argparse tree."""

import shtab

from postrender.cli.options import Command, OneOf, Shell, build_parsers, options_of
from postrender.config.load import built_in


def completion_script(shell: Shell) -> str:
    parsers = build_parsers().commands
    # Only the shell needs the values on offer, so other runs import no shtab and read no profiles for them.
    for flag, option in options_of(*parsers.values()).items():
        if isinstance(option.type, OneOf):
            option.choices = option.type.words
        elif flag == "--profile":
            option.choices = ["auto", "none", *built_in("profiles")]
        elif option.metavar in ("FILE", "PROGRAM"):
            vars(option)["complete"] = shtab.FILE
    return shtab.complete(parsers[Command.FILTER], shell.value)
