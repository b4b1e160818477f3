"""Gives options their values from the config file. What is typed wins."""

import os
import shlex
from collections.abc import Iterator

from postrender.cli.arguments import Arguments
from postrender.cli.options import Command
from postrender.config.settings import StrategyOption
from postrender.errors import Error
from postrender.manifest.pointer import Object

# The option that each key of the config stands for.
_OPTIONS = {
    "adopt": "--adopt",
    "allowDelete": "--allow-delete",
    "alwaysRename": "--always-rename",
    "before": "--before",
    "failOn": "--fail-on",
    "growClaims": "--grow-claims",
    "liveConfig": "--live-config",
    "noChecksum": "--no-checksum",
    "recreate": "--recreate",
    "skip": "--skip",
    "strategies": "--strategy",
    "timeout": "--timeout",
}
_WHEN_FALSE = {"liveConfig": "--no-live-config", "recreate": "--no-recreate"}
# What is typed for these adds to the file's list. For any other option it takes the place of the file's value.
_ADDED_TO = ("allow_delete", "fail_on", "no_checksum", "skip")


def apply_file_options(arguments: Arguments, settings: Object, path: str) -> None:
    if arguments.command is Command.ROLLBACK:  # a team's rule for upgrades must not bar the way back
        settings = settings | {"failOn": None}
    if not (words := list(_words(settings, os.path.dirname(path)))):
        return
    try:
        from_file = Arguments(words)
    except Error as error:
        raise Error(f"{path}: {error}") from None
    typed = set(vars(arguments))  # the defaults are attributes of the class
    for name, value in vars(from_file).items():
        if name not in typed:
            setattr(arguments, name, value)
        elif name in _ADDED_TO:
            setattr(arguments, name, [*value, *getattr(arguments, name)])
        elif name == "strategy":
            arguments.strategy = [*(each for each in value if not _is_covered(each, arguments)), *arguments.strategy]


def _words(settings: Object, folder: str) -> Iterator[str]:
    for key, flag in _OPTIONS.items():
        value = settings.get(key)
        if isinstance(value, dict):
            value = [f"{name}={strategy}" for name, strategy in value.items()]
        if value is True:
            yield flag
        elif value is False and key in _WHEN_FALSE:
            yield _WHEN_FALSE[key]
        elif value:
            for item in value if isinstance(value, list) else [str(value)]:
                yield f"{flag}={_from_folder(item, folder) if key == 'before' else item}"


def _from_folder(command: str, folder: str) -> str:
    """A program's relative path starts at the config file, so that the file works from any folder."""
    if not (folder and command.startswith(("./", "../"))):
        return command
    return (
        os.path.join(folder, command)
        if os.path.isfile(os.path.join(folder, command))
        else f"{shlex.quote(folder)}/{command}"
    )


def _is_covered(of_file: StrategyOption, arguments: Arguments) -> bool:
    """Elsewhere a name counts before a glob. But a typed glob wins over a name in the file."""
    return any(typed.pattern.covers(of_file.kind, of_file.name) for typed in arguments.strategy)
