"""The entry point, and the one place where errors become messages and exit codes."""

import gc
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from postrender import __version__
from postrender.errors import Error
from postrender.helm.caller import Caller, find_caller, is_helm_4_command
from postrender.output.streams import debug, tell, write_out

if TYPE_CHECKING:
    from postrender.cli.arguments import Arguments
    from postrender.cli.invocation import Invocation

_OPTIONS_THAT_ONLY_PRINT = ("help", "version", "makefile", "completion")


def run() -> None:
    # Nearly all that a run allocates lives to its end, so collecting it, then or at exit, is wasted time.
    gc.disable()
    os._exit(main(sys.argv[1:]))


def main(words: list[str]) -> int:
    caller = None
    try:
        caller = find_caller()
        with ExitStack() as cleanup:
            return _dispatch(words, caller, cleanup)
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


def _dispatch(words: list[str], caller: Caller | None, cleanup: ExitStack) -> int:
    """Runs the command, and returns its exit code."""
    # Imported here, so that `main` turns a broken installation into a message.
    from postrender.cli.arguments import Arguments
    from postrender.cli.invocation import Invocation
    from postrender.cli.options import Command

    arguments = Arguments(words)
    command = arguments.command
    invocation = Invocation(arguments, caller, cleanup)
    asked = next((f"--{name}" for name in _OPTIONS_THAT_ONLY_PRINT if getattr(arguments, name)), None)
    if _is_helms_post_renderer(caller) and (asked or command is not Command.FILTER):
        word = asked if command is Command.FILTER else command.value
        raise Error(f"{word} cannot run as Helm's post-renderer; run it on its own")
    if asked:
        write_out([_text_asked_for(arguments)])
        return 0
    if is_helm_4_command():
        from postrender.cli.with_helm.signals import terminate_with_parent

        terminate_with_parent()
    if arguments.helm_words:
        return _run_with_helm(invocation)
    if arguments.helm:
        from postrender.cli.with_helm.program import HelmProgram

        HelmProgram(arguments.helm).use_for_reading()
    if command is Command.VERIFY:
        from postrender.cli.verify import verify

        return verify(invocation)
    if command is Command.RECREATE:
        from postrender.cli.recreate import recreate

        return recreate(invocation)
    if command is Command.PLAN:
        from postrender.cli.plan import plan

        return plan(invocation)
    if not arguments.capture:
        invocation.start_reading()  # before the import, so that Helm and kubectl work meanwhile
    from postrender.cli.filter import filter_manifests

    return filter_manifests(invocation)


def _is_helms_post_renderer(caller: Caller | None) -> bool:
    if not (caller and caller.is_helm_binary and caller.pid == os.getppid()):
        return False
    return caller.line.positional[:1] != ["postrender"]  # `helm postrender` runs us as a command


def _run_with_helm(invocation: "Invocation") -> int:
    from postrender.cli.options import Command
    from postrender.cli.with_helm.preview import plan_chart, template
    from postrender.cli.with_helm.rollback import rollback
    from postrender.cli.with_helm.upgrade import upgrade

    commands = {
        Command.UPGRADE: upgrade,
        Command.ROLLBACK: rollback,
        Command.TEMPLATE: template,
        Command.PLAN: plan_chart,
    }
    return commands[invocation.arguments.command](invocation)


def _text_asked_for(arguments: "Arguments") -> str:
    if arguments.help:
        return arguments.help_text()
    if arguments.version:
        return f"postrender {__version__}\n"
    if arguments.completion:
        from postrender.cli.completion import completion_script

        return completion_script(arguments.completion)
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "postrender.mk") + "\n"
