"""The entry point, and the one place where errors become messages and exit codes."""

import gc
import os
import sys

from postrender import __version__
from postrender.cluster.caller import Caller, find_caller
from postrender.errors import Error
from postrender.options import HELP, Options
from postrender.output.streams import tell, write_out


def run() -> None:
    # Nearly all that a short run allocates lives to its end, so collecting it, then or at exit, is wasted time.
    gc.disable()
    os._exit(main(sys.argv[1:]))


def main(words: list[str]) -> int:
    caller = None
    try:
        caller = find_caller()
        return _dispatch(Options(words), caller)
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

        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"this is a bug: {type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}"
    tell(f"postrender: error: {message}\n", caller, failed=True)
    return 2


def _dispatch(options: Options, caller: Caller | None) -> int:
    texts = {
        "--help": HELP,
        "--version": f"postrender {__version__}\n",
        "--makefile": os.path.join(os.path.dirname(os.path.abspath(__file__)), "postrender.mk\n"),
    }
    asked = [name for name in texts if options.has(name)]
    if caller and caller.pid == os.getppid() and (asked or options.command):
        raise Error(f"{options.command or asked[0]} cannot run as Helm's post-renderer; run it on its own")
    if asked:
        write_out([texts[asked[0]]])
        return 0
    if options.command == "verify":
        from postrender.commands.verify import verify

        return verify(options)
    if options.command == "recreate":
        from postrender.commands.recreate import recreate

        return recreate(options)
    from postrender.commands.render import filter_manifests, plan

    return plan(options) if options.command == "plan" else filter_manifests(options, caller)
