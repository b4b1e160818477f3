"""Asking the user at the terminal."""

import os

from postrender.errors import Error


def has_someone_to_ask() -> bool:
    """For a question that the user has not asked for. A script that has redirected both streams gets none."""
    try:
        with open("/dev/tty", "rb"):
            return os.isatty(0) or os.isatty(2)
    except OSError:
        return False


def confirmed(question: str) -> bool:
    try:
        with open("/dev/tty", "r+b", buffering=0) as terminal:  # stdin may hold manifests or values
            terminal.write(f"{question} [y/N] ".encode())
            return terminal.readline().strip().lower() in (b"y", b"yes")
    except OSError:
        raise Error("there is no terminal to ask at, so nothing was changed; pass --yes") from None
