"""Running helm and kubectl: never through a shell, and so that they never outlive us."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO

from postrender.errors import MissingProgram
from postrender.kube.errors import describe_failure

_OWN_MESSAGE = re.compile(rb"[Ee]rror\b|[IWEF]\d{4} |level=|WARNING: Kubernetes")
_LONGEST_SOCKET_FOLDER = 60
# Helm and kubectl start a fifth sooner if they collect garbage less often.
_GO_TUNING = {"GOGC": "800"}


class Child:
    """A running program. Its stdin is the terminal, if there is one, since a login plugin may ask there."""

    def __init__(self, command: list[str], env: dict[str, str], terminal: int | None, is_detached: bool) -> None:
        stdin, pipe = subprocess.DEVNULL if terminal is None else terminal, subprocess.PIPE
        env = {**_GO_TUNING, **os.environ, **env}
        try:
            self.process = subprocess.Popen(
                command, stdin=stdin, stdout=pipe, stderr=pipe, env=env, start_new_session=is_detached
            )
        except OSError as error:
            raise MissingProgram(f"cannot run {command[0]}: {error.strerror}; is it on the PATH?") from None
        assert self.process.stdout and self.process.stderr
        self.stdout, self._stderr = self.process.stdout, b""
        self._reader = threading.Thread(target=self._read_stderr, args=(self.process.stderr, terminal), daemon=True)
        self._reader.start()

    def cause_of_failure(self) -> str:
        self._reader.join(1)
        return describe_failure(self._stderr.decode(errors="replace"))

    def _read_stderr(self, pipe: IO[bytes], terminal: int | None) -> None:
        while chunk := os.read(pipe.fileno(), 1 << 16):
            self._stderr = self._stderr[-(1 << 16) :] + chunk
            if terminal is not None and not _OWN_MESSAGE.match(chunk):  # a login plugin's prompt
                with suppress(OSError):
                    os.write(terminal, chunk)


class Children:
    """Our child processes, and a folder that only we can enter.

    A watchdog process ends them and removes the folder when its pipe closes, which happens even after `kill -9`.
    """

    def __init__(self) -> None:
        # A socket's path may have about 100 characters.
        place = tempfile.gettempdir() if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
        self.folder = tempfile.mkdtemp(prefix="postrender-", dir=place)
        self.are_detached = False  # whether new ones get a session of their own, which our signals do not reach
        self._running: list[Child] = []
        reading, self._pipe = os.pipe()
        self._watchdog = os.fork()
        if not self._watchdog:
            _watch(reading, self.folder)
        os.close(reading)
        self._terminal: int | None = None
        with suppress(OSError):
            self._terminal = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)

    def start(self, command: list[str], env: dict[str, str]) -> Child:
        child = Child(command, env, self._terminal, self.are_detached)
        self._running.append(child)
        os.write(self._pipe, b"%d\n" % child.process.pid)
        return child

    def end(self, child: Child) -> int:
        """Returns its exit code. The watchdog forgets it, since its id may now go to another process."""
        child.process.kill()
        os.write(self._pipe, b"%d\n" % child.process.pid)
        self._running.remove(child)
        return child.process.wait()

    def close(self) -> None:
        for child in list(self._running):
            self.end(child)
        os.close(self._pipe)
        os.waitpid(self._watchdog, 0)


def _watch(pipe: int, folder: str) -> None:
    """Each id comes through the pipe twice: when the process starts, and when it has ended."""
    try:
        os.setsid()  # out of reach of Ctrl-C
        os.dup2(pipe, 0)
        os.closerange(1, 1024)  # Helm waits until nobody holds our output open
        running: set[int] = set()
        with open(0, "rb") as lines:
            for line in lines:
                running ^= {int(line)}
        for pid in running:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        os._exit(0)
