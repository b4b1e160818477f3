"""`postrender-helm` takes Helm's command line, so that a tool such as helmfile can run it in Helm's place.

`upgrade`, `rollback` and `template` are postrender's commands, and `diff upgrade` is its plan. Helm gets all the rest.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from postrender.cli.arguments import Arguments, parse
from postrender.cli.main import dispatch, reporting_errors
from postrender.errors import Error, MissingProgram
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine, takes_next_word
from postrender.helm.program import WRAPPERS_RUN, find_helm, marked_as_run
from postrender.options import OPTIONS, Command, option_of

_OWN_COMMANDS = (["upgrade"], ["rollback"], ["template"])
# The plan's exit codes as helm-diff has them. To helmfile, 2 means that there are changes, so an error must not be 2.
_DIFF_EXIT_CODES = {2: 1, 3: 2}

# helm-diff's own flags. Each is given as postrender's words, or refused with a reason.
# fmt: off
_DIFF_FLAGS_WITH_VALUE = ("--api-versions", "-a", "--context", "-C", "--find-renames", "-D", "--kube-version",
                          "--output", "--suppress", "--suppress-output-line-regex")
_DIFF_WORDS = {
    "--allow-unreleased": "--install",
    "--detailed-exitcode": "--exit-code",
    "--output=json": "--output=json",
    "--output=markdown": "--output=markdown",
}
_DIFF_NOT_NEEDED = (
    # The plan lists fields, and has no lines of context.
    "--color", "--context", "-C", "--no-color", "--normalize-manifests", "--strip-trailing-cr",
    "--output=diff", "--output=simple", "--output=text",
    # The plan always does these.
    "--dry-run=server", "--include-crds", "--include-tests", "--suppress-secrets", "-q", "--suppress=Secret",
    "--three-way-merge",
    # These tune helm-diff's `helm template`. The plan renders as the upgrade will, with the cluster's real versions.
    "--api-versions", "-a", "--disable-validation", "--kube-version",
)
_DIFF_REFUSED = {
    "--dry-run": "a plan always reads the cluster",
    "--find-renames": "the plan shows the objects that Helm will create and delete",
    "-D": "the plan shows the objects that Helm will create and delete",
    "--output": "the formats are text, json and markdown",
    "--show-secrets": "postrender never prints a Secret's value",
    "--show-secrets-decoded": "postrender never prints a Secret's value",
    "--suppress": "the plan shows every change, and hides only secret values",
    "--suppress-output-line-regex": "the plan shows every change, and hides only secret values",
}
# fmt: on


def run() -> None:
    gc.disable()
    os._exit(main(sys.argv[1:]))


def main(words: list[str]) -> int:
    line = CommandLine(words)
    # With that variable, postrender itself has called us, through a link or a wrapper that it took for Helm.
    is_for_helm = WRAPPERS_RUN in os.environ or not {"-h", "--help"}.isdisjoint(dict(line.flags))
    if line.positional[:2] == ["diff", "upgrade"] and not is_for_helm:
        code = reporting_errors(partial(_diff, words))
        return _DIFF_EXIT_CODES.get(code, code)
    if line.positional[:1] in _OWN_COMMANDS and not is_for_helm:
        return reporting_errors(partial(_own_command, words))
    return reporting_errors(lambda _: _become_helm(words))


def _own_command(words: list[str], caller: Caller | None) -> int:
    options, helm_command = parse(words)
    if options.command is Command.ROLLBACK and not options.yes:
        # `helm rollback` asks nothing, so neither does this. A recreate then needs consent, as in an upgrade.
        options = options._replace(yes=True)
        if OPTIONS["recreate"] not in map(option_of, options.typed):
            options = options._replace(recreate=False, given=options.given - {"recreate"})
    return dispatch(Arguments(options, helm_command), caller)


def _diff(words: list[str], caller: Caller | None) -> int:
    options, helm_command = parse(list(plan_words(words)))
    if not helm_command:
        raise Error("diff upgrade needs RELEASE and CHART")
    return dispatch(Arguments(options._replace(is_one_of_many=True), helm_command), caller)


def plan_words(words: list[str]) -> Iterator[str]:
    """Turns the line of `helm diff upgrade` into that of `postrender plan`."""
    yield Command.PLAN.value
    verbs = ["diff", "upgrade"]
    rest = iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if flag in _DIFF_FLAGS_WITH_VALUE and not equals:
            word = f"{flag}={next(rest, '')}"
        is_off = value == "false" and flag not in _DIFF_FLAGS_WITH_VALUE
        if verbs[:1] == [word]:
            del verbs[0]
        elif own := _DIFF_WORDS.get(word) or _DIFF_WORDS.get(flag):
            yield from [] if is_off else [own]
        elif word in _DIFF_NOT_NEEDED or flag in _DIFF_NOT_NEEDED:
            continue
        elif flag in _DIFF_REFUSED:
            if not is_off:
                raise Error(f"helm-diff's {flag} cannot be used like this, since {_DIFF_REFUSED[flag]}")
        else:
            yield word
            if takes_next_word("upgrade", word) and (following := next(rest, None)) is not None:
                yield following


def _become_helm(words: list[str]) -> NoReturn:
    """Replaces this process with Helm, so that its output, its exit code and its signals are Helm's own."""
    helm = find_helm()
    mark = marked_as_run(helm)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and Helm would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        # Only a wrapper can lead back here. A plugin of the real Helm may call postrender-helm like anyone else.
        os.execvpe(helm, [helm, *words], os.environ | (mark if mark[WRAPPERS_RUN] else {}))
    except OSError as error:
        raise MissingProgram(f"cannot run {helm}: {error.strerror}; is it on the PATH?") from None
