"""Waits for something to happen, by looking again and again."""

import time
from collections.abc import Callable
from typing import TypeVar

from postrender.config.settings import call_timeout
from postrender.errors import Error

T = TypeVar("T")
_FIRST_PAUSE = 0.02


def poll(look: Callable[[], T], seconds: float, until: Callable[[T], object] = bool, longest_pause: float = 1.0) -> T:
    """Calls `look` until its result satisfies `until`, or the time is up. Returns the last result in both cases."""
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE
    while not until(result := look()) and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, longest_pause)
    return result


def wait_for(look: Callable[[], T | None], failure: str) -> T:
    """Returns the first true result of `look`. Raises Error(failure) after POSTRENDER_CALL_TIMEOUT."""
    if not (result := poll(look, call_timeout())):
        raise Error(failure)
    return result
