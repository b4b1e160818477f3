"""Reads postrender's command line. A line such as `upgrade RELEASE CHART ...` also holds Helm's flags.

argparse is not used here: it cannot share a line with Helm, and loading it would slow every short run.
"""

import os
import re
import shlex
from collections.abc import Container, Iterator
from typing import NamedTuple

from postrender.errors import Error, unknown
from postrender.helm.command_line import CommandLine, Flag, is_known_switch, takes_next_word
from postrender.options import FIELDS, OPTIONS, Command, Options, Output, option_of

# The Helm command behind each of postrender's commands that take a RELEASE.
_HELM_VERBS = {
    Command.UPGRADE: "upgrade",
    Command.PLAN: "upgrade",
    Command.ROLLBACK: "rollback",
    Command.TEMPLATE: "template",
}
# The final verify is about the release that Helm has just changed, and it must run.
_NOT_IN_VERIFY_OPTIONS = (
    "release", "namespace", "kube_context", "kubeconfig", "helm", "help", "version", "makefile", "completion",
)  # fmt: skip


class Arguments(NamedTuple):
    options: Options
    helm_command: CommandLine | None  # what Helm is to run; None for a command that takes no RELEASE


class _Word(NamedTuple):
    """A flag, with the next word if that is its value; or a bare word, such as a command or a name."""

    text: str
    next_word: str | None = None
    is_bare: bool = False

    @property
    def flag(self) -> str:
        return self.text[:2] if self.text[:2] in FIELDS else self.text.partition("=")[0]

    @property
    def value(self) -> str:
        return self.text.removeprefix(self.flag).removeprefix("=") or self.next_word or ""


def parse(line: list[str]) -> Arguments:
    words = list(_words(line, FIELDS))
    bare = [word.text for word in words if word.is_bare]
    command = next((each for each in _HELM_VERBS if bare[:1] == [each.value]), None)
    if command and (command is not Command.PLAN or len(bare) > 2):  # with no RELEASE and CHART, a plan reads stdin
        options, helm_command = _parse_with_helm(command, line)
    else:
        typed = [_long_form(word) for word in words if not word.is_bare]
        options, helm_command = _options(_command(bare), typed), None
        if options.upgrade_crds:
            raise Error("--upgrade-crds needs the chart: postrender plan RELEASE CHART --upgrade-crds")
    _check(options)
    options = options._replace(
        config=options.config or os.environ.get("POSTRENDER_CONFIG"),
        hmac_key=os.fsencode(os.environ.get("POSTRENDER_HMAC_KEY", "")),
        for_verify=_verify_options(options.verify_options),
    )
    return Arguments(options, helm_command)


def _words(line: list[str], own_flags: Container[str], helm_verb: str = "upgrade") -> Iterator[_Word]:
    """Joins each flag with its value. A flag that is not among `own_flags` is read as Helm reads it."""
    rest = iter(line)
    for text in rest:
        if text == "--":
            yield from (_Word(each, is_bare=True) for each in rest)
        elif text == "-" or not text.startswith("-"):
            yield _Word(text, is_bare=True)
        else:
            flag = _Word(text).flag
            has_value = (
                text == flag and option_of(flag).value if flag in own_flags else takes_next_word(helm_verb, text)
            )
            yield _Word(text, next(rest, None) if has_value else None)


def _long_form(word: _Word) -> str:
    """Writes one of postrender's options as `--flag` or `--flag=value`."""
    if " " in word.flag:
        raise Error(f"{word.flag.split()[0]} and what follows came as one word; give each its own --post-renderer-args")
    if word.flag not in FIELDS:
        raise Error(unknown("option", word.flag, (flag for flag in FIELDS if flag.startswith("--"))))
    option = option_of(word.flag)
    flag = option.flag if word.flag == option.short else word.flag
    if not option.value:
        if word.text != word.flag:
            raise Error(f"{flag} takes no value")
        return flag
    is_another_option = word.value.startswith("--") or (word.next_word or "")[:2] in FIELDS
    if not word.value or (is_another_option and option.value != "OPTIONS"):
        raise Error(f"{flag} needs a value")
    return f"{flag}={word.value}"


def _command(bare: list[str]) -> Command:
    if not bare:
        return Command.FILTER
    names = [command.value for command in Command if command is not Command.FILTER]
    if bare[0] not in names:
        raise Error(unknown("command", bare[0], names))
    if bare[1:]:
        other_form = ", unless you give both RELEASE and CHART" if bare[0] == Command.PLAN.value else ""
        raise Error(f'unexpected argument "{bare[1]}"; manifests come on stdin{other_form}')
    return Command(bare[0])


def _options(command: Command, typed: list[str]) -> Options:
    """Refuses an option that the command would not act on."""
    unused = [word for word in typed if command not in option_of(word).commands]
    if unused and OPTIONS["ignore_unused"].flag not in typed:
        *others, last = sorted(each.value for each in option_of(unused[0]).commands)
        takers = f"{', '.join(others)} and {last}" if others else last
        raise Error(f"{unused[0].partition('=')[0]} is only for {takers}")
    options = Options(command=command)
    if command in (Command.RECREATE, Command.ROLLBACK):  # they ask first, so the config's `recreate` does not count
        options = options._replace(recreate=True, given=frozenset({"recreate"}))
    return options.adding(word for word in typed if word not in unused)


def _check(options: Options) -> None:
    sources = {"--previous": options.previous, "--release": options.release, "--offline": options.offline}
    if len(chosen := [flag for flag, value in sources.items() if value]) > 1:
        raise Error(f"{' and '.join(chosen)} exclude each other")
    if options.command in (Command.RECREATE, Command.VERIFY) and not (options.release or options.help):
        raise Error(f"{options.command.value} needs --release NAME")
    if options.command is Command.VERIFY and options.output is Output.MARKDOWN:
        raise Error("--output markdown is only for plan; verify takes text or json")


def _verify_options(text: str) -> tuple[str, ...]:
    try:
        words = list(_words(shlex.split(text), FIELDS))
    except ValueError:
        raise Error("--verify-options has a quote that is not closed, or ends in a backslash") from None
    try:
        typed = [_long_form(word) for word in words if not word.is_bare]
        if len(typed) < len(words):
            raise Error("only options are allowed")
        options = _options(Command.VERIFY, typed)
        if name := next((name for name in _NOT_IN_VERIFY_OPTIONS if name in options.given), None):
            raise Error(f"{OPTIONS[name].flag} cannot be for the final verify alone")
        _check(options._replace(release="any"))
    except Error as error:
        raise Error(f"in --verify-options, {error}") from None
    return options.typed


def _parse_with_helm(command: Command, line: list[str]) -> Arguments:
    """Reads a line such as `upgrade RELEASE CHART ...`. What is not postrender's goes to Helm."""
    verb = _HELM_VERBS[command]
    own_flags = {flag for option in OPTIONS.values() if not option.is_helms for flag in option.flags}
    if command is not Command.PLAN:  # `helm upgrade` has an --output too
        own_flags -= set(OPTIONS["output"].flags)
    words = list(_words(line, own_flags, verb))
    typed = [_long_form(word) for word in words if not word.is_bare and word.flag in own_flags]
    helm = _helm_command(verb, words, own_flags)

    # Helm takes only one post-renderer, which has to be postrender. So postrender runs the user's.
    program, arguments = helm.value(Flag.POST_RENDERER), helm.values(Flag.POST_RENDERER_ARGS)
    if program and os.path.basename(program) != "postrender":
        if command is Command.ROLLBACK:
            raise Error("a rollback renders nothing, so it takes no --post-renderer")
        options = _options(command, typed)._replace(post_renderer=(program, *arguments))
    else:
        options = _options(command, [*map(_long_form, _words(arguments, FIELDS)), *typed])
    helm = helm.without(Flag.POST_RENDERER, Flag.POST_RENDERER_ARGS)
    return Arguments(options if options.help else _with_names(options, helm.names), helm)


def _helm_command(verb: str, words: list[_Word], own_flags: Container[str]) -> CommandLine:
    """The names and Helm's flags. A word after the names is the value of a flag that postrender does not know."""
    bare: list[str] = []
    flags: list[str] = []
    follows_unknown_flag = has_doubtful_name = False
    for word in words:
        is_helms_flag = not word.is_bare and word.flag not in own_flags
        if is_helms_flag:
            if word.next_word is None and takes_next_word(verb, word.text):
                raise Error(f"{word.text} needs a value")
            flags += [word.text] if word.next_word is None else [word.text, word.next_word]
        elif word.is_bare and len(bare) < 3:
            bare.append(word.text)
            has_doubtful_name |= follows_unknown_flag
        elif word.is_bare:
            if has_doubtful_name or not follows_unknown_flag:
                raise Error("there are too many arguments; give a flag its value as --flag=value")
            flags[-1] += f"={word.text}"
        follows_unknown_flag = is_helms_flag and not (word.value or word.next_word == "" or is_known_switch(word.text))
    if any(name.startswith("-") for name in bare):
        raise Error("the name of a release or a chart cannot start with a dash")
    return CommandLine([verb, *bare[1:], *flags])


def _with_names(options: Options, names: list[str]) -> Options:
    """Takes the release and the revision from RELEASE CHART or RELEASE REVISION."""
    command = options.command
    if command is Command.TEMPLATE and len(names) == 1:  # Helm makes up a release's name
        return options
    if command is Command.ROLLBACK:
        if not names:
            raise Error("rollback needs RELEASE")
        if names[1:] and not re.fullmatch(r"0|[1-9][0-9]{0,8}", names[1]):
            raise Error("rollback takes a revision's number")
        options = options._replace(revision=int(names[1]) if names[1:] else None)
    elif len(names) < 2:
        raise Error(f"{command.value} needs RELEASE and CHART")
    if options.release not in (None, names[0]):
        raise Error("--release names another release than RELEASE does; leave it out")
    # A template is compared with a release only if --release asks for that.
    return options if command is Command.TEMPLATE else options._replace(release=names[0])
