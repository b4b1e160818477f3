"""Ctrl-C and SIGTERM during an upgrade."""

import signal
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interruption:
    """The first signal raises KeyboardInterrupt. Later ones are ignored, since `make` and `timeout` repeat a signal."""

    def __init__(self) -> None:
        self.exit_code = 0  # until there is a signal
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)

    def ignore_signals(self) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.ignore_signals()
        self.exit_code = 128 + number
        raise KeyboardInterrupt
