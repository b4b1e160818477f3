"""Ctrl-C, SIGTERM and a hangup during an upgrade."""

import os
import select
import signal
import threading
import time
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_BETWEEN_LOOKS = 0.1


class Interruption:
    """The first signal raises KeyboardInterrupt. Later ones are ignored, since `make` and `timeout` repeat a signal."""

    def __init__(self) -> None:
        self.exit_code = 0  # until there is a signal
        for number in _SIGNALS:
            if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as `nohup` asks
                signal.signal(number, self._on_signal)

    def ignore_signals(self) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.ignore_signals()
        self.exit_code = 128 + number
        raise KeyboardInterrupt


def terminate_with_parent() -> None:
    """SIGTERM to `helm postrender` ends only Helm, which passes no signal to its plugin."""
    parent, main_thread = os.getppid(), threading.get_ident()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def discard_unread_output() -> None:
    """Sends output that has lost its reader nowhere. Ctrl-C also ends a `| tee`, and a hangup closes the terminal."""
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLERR)
    with open(os.devnull, "wb") as nowhere:
        for descriptor, _ in outputs.poll(0):
            os.dup2(nowhere.fileno(), descriptor)
