"""Running postrender in a fork of the test process, which saves starting Python and importing the package.

The fork calls the command's own entry point. Whatever that caches or changes ends with the fork, so no call can affect
the next one.
"""

import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import traceback
import warnings
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

import postrender
from postrender.cli import main
from postrender.config.load import built_in


def run_in_fork(words, stdin, env, seconds):
    """Returns a CompletedProcess whose output is bytes. The three standard streams are files."""
    _preload()
    with ExitStack() as stack:
        streams = [stack.enter_context(TemporaryFile(buffering=0)) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        # Python warns because the test process has threads. The fork takes none of their locks.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if pid == 0:
            _become_postrender(words, streams, env, seconds)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(words, code, streams[1].read(), streams[2].read())


@cache
def _preload():
    for module in pkgutil.walk_packages(postrender.__path__, "postrender."):
        if module.name != "postrender.__main__":
            importlib.import_module(module.name)
    for rules in Path(postrender.__file__).with_name("rules").glob("*.yaml"):
        built_in(rules.stem)


def _become_postrender(words, streams, env, seconds):
    """Never returns, since the fork must not go on to run tests."""
    try:
        os.setsid()
        signal.alarm(seconds)
        for descriptor, stream in enumerate(streams):
            os.dup2(stream.fileno(), descriptor)
        sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
        sys.argv = words
        os.environ.clear()
        os.environ.update(env)
        main.run()
    except SystemExit as stop:
        sys.stdout.flush()
        os._exit(stop.code or 0)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)
