"""The commands and their options, as a tree of argparse parsers.

To add an option, add it here, and give `Arguments` an attribute of its name with its type and default.
"""

import re
from argparse import Action, ArgumentParser, RawDescriptionHelpFormatter
from enum import Enum
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from postrender.config.rules import Strategy
from postrender.config.settings import ObjectPattern, ServerSide, Skippable, StrategyOption, seconds
from postrender.errors import Error, unknown
from postrender.findings import FindingType

E = TypeVar("E", bound=Enum)

_EXAMPLE = "Under Helm: helm upgrade RELEASE CHART --post-renderer postrender --post-renderer-args=--profile=containerd"
_EXIT_CODES = (
    "Exit codes: 0 done; 1 blocked, Helm failed, or verify not met; 2 bad usage or input, or an unreadable release."
)
_HELMS_FLAGS = """
All other flags go to Helm as they are. postrender follows Helm's namespace and connection flags, --server-side and
--dry-run. Here --version is the chart's version, and --timeout is for both programs."""
_LAYOUT = partial(RawDescriptionHelpFormatter, width=110, max_help_position=34)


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


class Parsers(NamedTuple):
    commands: dict[Command, ArgumentParser]  # the filter's parser is the root of the tree
    shaping: ArgumentParser  # the options that change the manifests, which a suggested command must repeat


# fmt: off
def build_parsers(only_filter: bool = False) -> Parsers:
    # Options that several commands take are in a parent parser of those commands.
    common = _parent()
    add = common.add_argument
    add("--release", metavar="NAME", help="the release (default: the one that the calling Helm upgrades)")
    add("-n", "--namespace", metavar="NAME", help="as for Helm")
    add("--kube-context", metavar="NAME", help="as for Helm")
    add("--kubeconfig", metavar="FILE", help="as for Helm")
    add("--recreate", action="store_true", help="let postrender replace objects under their name, ahead of Helm")
    add("--no-recreate", action="store_false", dest="recreate", help="take back `recreate: true` of the config file")
    add("--timeout", metavar="DURATION", type=_timeout, help="how long to wait for pods and deletions (default: 5m)")
    add("--fail-on", metavar="TYPE", type=OneOf(FindingType, "finding type"), action="append",
        help="exit 1 on a finding of this type, such as delete or warning; repeatable")
    add("--report", metavar="FILE", help="write the findings as JSON")
    add("--quiet", action="store_true", help="print only errors and blocks")
    add("--makefile", action="store_true", help="print the path of postrender.mk")
    add("--completion", metavar="SHELL", type=OneOf(Shell, "shell"),
        help="print the completion script for bash, zsh or fish")
    add("--version", action="store_true", help="print the version")
    add("-h", "--help", action="store_true", help="print this help")

    shaping = _parent()
    add = shaping.add_argument_group("options that change the manifests").add_argument
    add("--before", metavar="PROGRAM", action="append", help="another post-renderer, which runs first; repeatable")
    add("--config", metavar="FILE", help="rules and patches (default: $POSTRENDER_CONFIG)")
    add("--skip", metavar="JOB", type=OneOf(Skippable, "--skip value"), action="append",
        help="leave out checksums, hostpaths or rehearsal; repeatable")
    add("--adopt", action="store_true",
        help="running pods have the deployed config: add no checksum that would restart them")
    add("--live-config", action="store_true", dest="live_config_choice",
        help="also hash the config that pods read from outside the chart")
    add("--no-live-config", action="store_false", dest="live_config_choice",
        help="stop following config from outside the chart")
    add("--no-checksum", metavar="Kind/name", type=partial(_pattern, "--no-checksum"), action="append",
        help="roll no pod for this ConfigMap or Secret; repeatable")
    add("--profile", metavar="NAME", action="append", help="a platform's host paths, auto, or none; repeatable")
    add("--strategy", metavar="Kind/name=STRATEGY", type=_strategy, action="append",
        help="rename, recreate, hold or ignore; the name may be a glob; repeatable")
    add("--allow-delete", metavar="Kind/name", type=partial(_pattern, "--allow-delete"), action="append",
        help="let Helm delete this object although it holds data; repeatable")
    add("--always-rename", action="store_true",
        help="suffix Jobs, bindings and immutable config that are not yet deployed")
    add("--grow-claims", action="store_true",
        help="with --recreate, grow a StatefulSet's claims to the size of their template")

    no_cluster = _parent()
    add = no_cluster.add_argument
    add("--previous", metavar="FILE", help="compare with the output of `helm get manifest`; no cluster is contacted")
    add("--offline", action="store_true", help="compare with nothing; no cluster is contacted")

    root = ArgumentParser(
        "postrender", usage="postrender [options] < manifests", parents=[common, shaping, no_cluster], add_help=False,
        description=f"With no command, it is the filter that Helm runs.\n{_EXAMPLE}", epilog=_EXIT_CODES,
        formatter_class=_LAYOUT,
    )
    root.add_argument("--capture", metavar="FILE", help="write the input to FILE and change nothing (dry runs only)")
    if only_filter:
        return Parsers({Command.FILTER: root}, shaping)

    helm_flags = _parent()
    add = helm_flags.add_argument
    add("--server-side", metavar="MODE", type=OneOf(ServerSide, "--server-side value"),
        help="as for the Helm upgrade: true, false or auto")
    add("--force-conflicts", action="store_true", help="as for the Helm upgrade")
    add("--take-ownership", action="store_true", help="as for the Helm upgrade")

    output = _parent()
    output.add_argument("-o", "--output", metavar="FORMAT", type=OneOf(Output, "--output value"),
                        help="text or json; for plan also markdown")
    output.add_argument("--verbose", action="store_true", help="print every note")

    program = _parent()
    program.add_argument("--helm", metavar="PROGRAM",
                         help="Helm, or a wrapper such as 'helm secrets' (default: $HELM_BIN, or else helm)")

    asking = _parent()
    asking.add_argument("--yes", action="store_true", help="answer yes, and do not ask")

    verifying = _parent()
    verifying.add_argument("--verify-options", metavar="OPTIONS",
                           help="options for the final verify alone, as in --verify-options='--timeout 10m'")

    crds = _parent()
    crds.add_argument("--upgrade-crds", action="store_true",
                      help="first apply the chart's crds/ folder, unless that would drop stored data")

    subparsers = root.add_subparsers(title="commands, each with its own --help", metavar="COMMAND", prog="postrender")
    root._action_groups.insert(0, root._action_groups.pop())  # so that the help begins with the commands
    commands = {Command.FILTER: root}

    def add_command(command: Command, usage: str, summary: str, *parents: ArgumentParser) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        if "Helm's flags" in usage:
            description += _HELMS_FLAGS
        commands[command] = subparsers.add_parser(
            command.value, usage=f"%(prog)s {usage}", parents=[common, shaping, *parents], add_help=False,
            help=summary, description=description, epilog=_EXIT_CODES, formatter_class=_LAYOUT,
        )
        return commands[command]

    upgrade = add_command(Command.UPGRADE, "RELEASE CHART [options] [Helm's flags]",
                          "run helm upgrade and verify; with --atomic, roll back if either fails",
                          program, asking, verifying, crds)
    upgrade.add_argument("--ask", action="store_true", help="with --recreate, still show the plan and ask first")

    add_command(Command.ROLLBACK, "RELEASE [REVISION] [options] [Helm's flags]",
                "go back to the last good revision, even across a recreate", program, asking, verifying)

    add_command(Command.TEMPLATE, "RELEASE CHART [options] [Helm's flags]", "run helm template", program, no_cluster)

    plan = add_command(Command.PLAN, "RELEASE CHART [options] [Helm's flags]\n       %(prog)s [options] < manifests",
                       "show what an upgrade would do", program, crds, no_cluster, helm_flags, output)
    plan.add_argument("--diff", action="store_true", help="add a diff of postrender's edits, with Secret values hidden")
    plan.add_argument("--exit-code", action="store_true", help="exit 0 for no changes, 3 for changes, 1 if blocked")

    recreate = add_command(Command.RECREATE, "--release NAME [options] < manifests",
                           "replace objects that must keep their name", asking, helm_flags)
    recreate.add_argument("--revision", metavar="N", type=partial(revision_number, what="--revision"),
                          help="prepare a rollback to revision N (0 is the previous one); reads no input")

    add_command(Command.VERIFY, "--release NAME [options]", "wait until the release is in effect", program, output)
    return Parsers(commands, shaping)
# fmt: on


def options_of(*parsers: ArgumentParser) -> dict[str, Action]:
    """The options of these parsers, by each of their flags."""
    return {flag: action for parser in parsers for action in parser._actions for flag in action.option_strings}


def _parent() -> ArgumentParser:
    return ArgumentParser("postrender", add_help=False, formatter_class=_LAYOUT)


class OneOf(Generic[E]):
    """An argparse type that reads a member of an enum. Shell completion offers its `words`."""

    def __init__(self, enum: type[E], what: str) -> None:
        self._enum = enum
        self._what = what
        self.words: list[str] = [member.value for member in enum]

    def __call__(self, word: str) -> E:
        if word not in self.words:
            raise Error(unknown(self._what, word, self.words))
        return self._enum(word)


def _strategy(value: str) -> StrategyOption:
    label, _, strategy = value.rpartition("=")
    if not (pattern := ObjectPattern.parse(label)):
        raise Error(f'--strategy takes Kind/name=STRATEGY, not "{value}"')
    return StrategyOption(pattern, OneOf(Strategy, "strategy")(strategy))


def _pattern(flag: str, value: str) -> ObjectPattern:
    if not (pattern := ObjectPattern.parse(value)):
        raise Error(f'{flag} takes Kind/name, not "{value}"')
    return pattern


def revision_number(value: str, what: str) -> int:
    if not re.fullmatch(r"0|[1-9][0-9]{0,8}", value):
        raise Error(f"{what} takes a revision's number")
    return int(value)


def _timeout(value: str) -> float:
    return seconds(value, "--timeout")
