"""Splits a line such as `postrender upgrade RELEASE CHART ...` into postrender's options and Helm's words."""

import os
from argparse import Action
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from postrender.errors import Error
from postrender.helm.command_line import CommandLine, Flag, Verb

POST_RENDERER_ARGS = "--post-renderer-args"
# Both programs have these. Helm gets them as they were typed, and postrender reads them from Helm's line.
_LEFT_TO_HELM = frozenset({
    "-n", "--namespace", "--kube-context", "--kubeconfig", "--version", "--server-side", "--force-conflicts",
    "--take-ownership",
})  # fmt: skip
_LIKE_A_TYPO = 0.85  # Helm's --recreate-pods is 0.8 alike to --recreate


class HelmWords(NamedTuple):
    names: list[str]  # RELEASE, and then CHART or REVISION
    flags: list[list[str]]  # each flag as it was typed, with its value
    likely_typos: dict[str, str]  # those of the flags that are nearly one of postrender's options, and that option


def bare_words(words: list[str], own: dict[str, Action]) -> Iterator[str]:
    """The words that are neither a flag nor a flag's value. The first is the command."""
    return (group[0] for group, is_flag in _groups(words, own) if not is_flag)


def split_off_helms(words: list[str], options: dict[str, Action]) -> tuple[list[str], HelmWords]:
    """Returns the command with postrender's options, and the rest. `options` are those of the command."""
    own = {flag: action for flag, action in options.items() if flag not in _LEFT_TO_HELM}
    ours: list[str] = []
    bare: list[str] = []
    flags: list[list[str]] = []
    open_flag: list[str] | None = None  # the word before, if it is a flag of Helm's that may take a value after all
    has_doubtful_name = False
    for group, is_flag in _groups(words, own):
        name, equals, attached = group[0].partition("=")
        if not is_flag and len(bare) < 3:
            has_doubtful_name |= open_flag is not None
            bare += group
        elif not is_flag:
            if open_flag is None or has_doubtful_name:
                raise Error("there are too many arguments; give a flag its value as --flag=value")
            open_flag += group
        elif _own_option(group[0], own):
            ours += group
        elif name == POST_RENDERER_ARGS:
            ours += [attached] if equals else group[1:]
        elif name == Flag.POST_RENDERER.value:
            _refuse_another_post_renderer(attached if equals else "".join(group[1:]))
        else:
            flags.append(group)
        open_flag = group if flags and flags[-1] is group and len(group) == 1 and not equals else None
    if any(word.startswith("-") for word in bare):
        raise Error("the name of a release or a chart cannot start with a dash")
    return [bare[0], *ours], HelmWords(bare[1:], flags, _likely_typos(flags, own))


def _likely_typos(flags: list[list[str]], own: dict[str, Action]) -> dict[str, str]:
    names = (flag[0].partition("=")[0] for flag in flags)
    return {name: close[0] for name in names if (close := get_close_matches(name, own, 1, _LIKE_A_TYPO))}


def _groups(words: list[str], own: dict[str, Action]) -> Iterator[tuple[list[str], bool]]:
    """Each bare word, and each flag with its value, and whether it is a flag."""
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from (([each], False) for each in rest)
        elif not word.startswith("-") or word == "-":
            yield [word], False
        elif _takes_next_word(word, own):
            if (value := next(rest, None)) is None:  # or Helm would take the next flag that we add for its value
                raise Error(f"{word} needs a value")
            yield [word, value], True
        else:
            yield [word], True


def _own_option(word: str, own: dict[str, Action]) -> Action | None:
    return own.get(word[:2]) or own.get(word.partition("=")[0])


def _takes_next_word(word: str, own: dict[str, Action]) -> bool:
    if option := _own_option(word, own):
        return word in own and option.nargs != 0
    return "value" not in CommandLine([Verb.UPGRADE.value, word, "value"]).positional


def _refuse_another_post_renderer(program: str) -> None:
    if program and os.path.basename(program) != "postrender":
        raise Error("--post-renderer adds a second one, and Helm takes only one; run yours with --before=PROGRAM")
