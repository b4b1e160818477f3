"""A running Helm whose output the user sees."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

from postrender.errors import MissingProgram

_SECONDS_TO_CANCEL = 20


class HelmProcess:
    """It stays in our process group, since a login plugin may ask at the terminal."""

    def __init__(self, command: list[str], env: dict[str, str], shows_stdout: bool = True) -> None:
        self.shows_stderr = True
        reading, writing = os.pipe()
        stdout = None if shows_stdout else subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(command, stdout=stdout, stderr=writing, env=os.environ | env)
        except OSError as error:
            raise MissingProgram(f"cannot run {command[0]}: {error.strerror}; is it on the PATH?") from None
        finally:
            os.close(writing)
        self.helm_pid = self._process.pid  # with a wrapper, the real Helm is another process
        self._copier = threading.Thread(target=self._copy_stderr, args=[reading], daemon=True)
        self._copier.start()

    def has_ended(self, within_seconds: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(within_seconds)
        return self._process.returncode is not None

    def succeeds(self) -> bool:
        """Waits for it."""
        code = self._process.wait()
        self._copier.join(1)  # an agent that it has started may keep the pipe open
        return code == 0

    @property
    def was_killed(self) -> bool:
        return not 0 <= (self._process.returncode or 0) < 128  # a shell reports a signal as 128 and its number

    def cancel(self) -> None:
        """On SIGTERM, Helm marks its revision as failed and exits."""
        deadline = time.monotonic() + _SECONDS_TO_CANCEL
        if self._is_running():
            self._signal_helm(signal.SIGTERM)
        while self._is_running():
            if time.monotonic() > deadline:
                self._signal_helm(signal.SIGKILL)
                self._process.kill()
                break
            time.sleep(0.05)
        self.succeeds()

    def _is_running(self) -> bool:
        # A signal may have ended the wrapper alone. Helm then still holds its stderr open.
        return not self.has_ended() or (self.was_killed and self._copier.is_alive())

    def _signal_helm(self, number: signal.Signals) -> None:
        with suppress(OSError):
            os.kill(self.helm_pid, number)

    def _copy_stderr(self, pipe: int) -> None:
        with open(pipe, "rb", buffering=0) as source:
            while chunk := source.read(1 << 16):
                with suppress(OSError), open(2, "wb", closefd=False) as stderr:
                    stderr.write(chunk if self.shows_stderr else b"")
