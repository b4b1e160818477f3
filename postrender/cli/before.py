"""`--before`: the user's own post-renderer, which runs first since Helm takes only one."""

import errno
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO

from postrender.errors import Error
from postrender.files import read_text
from postrender.manifest.stream import Stream

_LINES_OF_STDERR = 10


def run_before(value: str, manifests: str) -> str:
    command = program_words(value, "--before")
    name = f"--before {shlex.quote(command[0])}"  # an argument could be a token
    origin = f"the output of {name}"
    with _start(command, name) as process, ThreadPoolExecutor() as threads:
        assert process.stdin and process.stdout and process.stderr
        threads.submit(_feed, process.stdin, manifests)
        stderr = threads.submit(process.stderr.read)
        try:
            output = read_text(process.stdout.fileno(), origin)
            code = process.wait()
        finally:
            process.kill()
            process.stdout.close()  # its own children may still be writing
    if code:
        ending = f"exit code {code}" if code > 0 else f"signal {-code}"
        raise Error(f"{name} failed with {ending}{_explanation(stderr.result(), manifests)}")
    stream = Stream(output, origin)
    stream.check()
    if not stream.has_objects() and Stream(manifests).has_objects():
        raise Error(f"{name} printed no Kubernetes objects, and Helm would delete every object that is left out")
    return output


def program_words(value: str, option: str) -> list[str]:
    """A file's path is taken whole, spaces and all. Anything else is a program with its arguments."""
    try:
        words = [value] if os.path.isfile(value) else shlex.split(value)
    except ValueError:
        raise Error(f"{option} has a quote that is not closed, or ends in a backslash") from None
    if "\0" in value:
        raise Error(f"{option} has a NUL character")
    if not words:
        raise Error(f"{option} needs a value")
    # In `--before=~/bin/mine`, the user's shell leaves the tilde alone.
    return [os.path.expanduser(words[0]), *words[1:]]


def _start(command: list[str], name: str) -> "subprocess.Popen[bytes]":
    program = command[0]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    except OSError as error:
        if error.errno == errno.EACCES:
            advice = "it must be an executable file"
        elif shutil.which(program):
            advice = "its first line must be #! and an interpreter that exists, with a Unix line end"
        elif os.path.isfile(program):
            advice = f"write ./{program} for a file in this folder"
        else:
            advice = "give its path, or put it on the PATH"
        raise Error(f"cannot run {name}: {error.strerror}; {advice}") from None


def _feed(stdin: IO[bytes], manifests: str) -> None:
    with suppress(BrokenPipeError), stdin:  # its exit code tells whether it was wrong to stop reading
        stdin.write(manifests.encode())


def _explanation(stderr: bytes, manifests: str) -> str:
    """The program's last lines on stderr, unless the manifests hold a Secret."""
    lines = stderr.decode(errors="replace").strip().splitlines()[-_LINES_OF_STDERR:]
    if not lines:
        return ""
    if Stream(manifests).select({"Secret"}):
        # Tools quote their input in errors, often cut short or escaped, so masking could miss a value.
        return "; its message could quote a Secret, so to see it, pipe `helm template` into the program"
    return ":" + "".join(f"\n    {line}" for line in lines)
