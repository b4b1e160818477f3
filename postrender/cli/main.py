"""The entry point, and the one place where errors become messages and exit codes."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from postrender import __version__
from postrender.errors import Error
from postrender.helm.caller import Caller, find_caller, is_helm_4_command
from postrender.output.streams import debug, tell, write_out

if TYPE_CHECKING:
    from postrender.cli.arguments import Arguments
    from postrender.options import Options
    from postrender.run import Run

_OPTIONS_THAT_ONLY_PRINT = ("help", "version", "makefile", "completion")


def run() -> None:
    # Nearly all that a run allocates lives to its end, so collecting it, then or at exit, is wasted time.
    gc.disable()
    os._exit(main(sys.argv[1:]))


def main(words: list[str]) -> int:
    return reporting_errors(partial(_parse_and_dispatch, words))


def reporting_errors(action: Callable[[Caller | None], int]) -> int:
    """Runs the action with the Helm that has called us, if there is one, and returns the exit code."""
    caller = None
    try:
        caller = find_caller()
        return action(caller)
    except BrokenPipeError:
        return 141
    except KeyboardInterrupt:
        tell("postrender: interrupted\n", caller)
        return 130
    except Error as error:
        message = str(error)
    except MemoryError:
        message = "out of memory"
    except Exception as error:  # its text could quote a Secret, so only its type and place are shown
        import traceback

        frames = traceback.extract_tb(error.__traceback__)
        for frame in frames:
            debug(f"at {frame.filename}:{frame.lineno} in {frame.name}", caller)
        place = f"{os.path.basename(frames[-1].filename)}:{frames[-1].lineno}"
        message = f"this is a bug: {type(error).__name__} at {place}; POSTRENDER_DEBUG=1 shows the stack"
    tell(f"postrender: error: {message}\n", caller, failed=True)
    return 2


def _parse_and_dispatch(words: list[str], caller: Caller | None) -> int:
    from postrender.cli.arguments import parse  # imported here, so that a broken installation gets a message

    return dispatch(parse(words), caller)


def dispatch(arguments: "Arguments", caller: Caller | None) -> int:
    from postrender.options import Command
    from postrender.run import Run

    options, helm_command = arguments
    is_filter = options.command is Command.FILTER
    asked = next((f"--{name}" for name in _OPTIONS_THAT_ONLY_PRINT if getattr(options, name)), None)
    if caller and caller.runs_us_as_post_renderer and (asked or not is_filter):
        word = asked if is_filter else options.command.value
        raise Error(f"{word} cannot run as Helm's post-renderer; run it on its own")
    if asked:
        write_out([_text_asked_for(options)])
        return 0
    if is_helm_4_command():
        from postrender.commands.signals import terminate_with_parent

        terminate_with_parent()
    with ExitStack() as cleanup:
        return _run_command(Run(options, helm_command, caller if is_filter else None, cleanup))


def _run_command(run: "Run") -> int:
    """Each command is imported only when it runs, since imports are most of a short run."""
    from postrender.options import Command

    if not run.runs_helm:
        run.start_reading()  # Helm and kubectl work during the import
    match run.typed.command:
        case Command.FILTER:
            from postrender.commands.filter import filter_manifests as command
        case Command.UPGRADE:
            from postrender.commands.upgrade import upgrade as command
        case Command.ROLLBACK:
            from postrender.commands.rollback import rollback as command
        case Command.TEMPLATE:
            from postrender.commands.template import template as command
        case Command.PLAN:
            from postrender.commands.plan import plan as command
        case Command.RECREATE:
            from postrender.commands.recreate import recreate as command
        case Command.VERIFY:
            from postrender.commands.verify import verify as command
    return command(run)


def _text_asked_for(options: "Options") -> str:
    from postrender.cli.help import completion_script, help_text

    if options.help:
        return help_text(options.command)
    if options.version:
        return f"postrender {__version__}\n"
    if options.completion:
        return completion_script(options.completion)
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "postrender.mk") + "\n"
