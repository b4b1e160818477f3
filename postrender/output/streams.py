"""Getting text to the user, although Helm discards a post-renderer's stderr."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from postrender.errors import Error
from postrender.files import state_folder, write_private
from postrender.helm.caller import Caller, is_helm_4_plugin


def write_out(texts: Iterable[str]) -> None:
    try:
        _write(1, texts)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write the output: {error.strerror}") from None


def tell(text: str, caller: Caller | None = None, failed: bool = False) -> None:
    """Writes to the first place that the user sees, and so only once."""
    if caller and _append_to_stderr_of(caller.pid, text):
        return
    with suppress(OSError):
        _write(2, [text])
    # Helm 3, alone, shows our stderr when we fail.
    if not caller or (failed and not is_helm_4_plugin()) or _append("/dev/tty", text):
        return
    with suppress(Error):
        write_private(os.path.join(state_folder(), "postrender.log"), f"{time.strftime('%F %T')}\n{text}", "a")


def debug(line: str, caller: Caller | None) -> None:
    if os.environ.get("POSTRENDER_DEBUG", "") not in ("", "0"):
        tell(f"postrender: debug: {line}\n", caller)


def printable(text: str) -> str:
    """Spells out line breaks, escape sequences and invisible characters, so that a chart's text stays text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _append_to_stderr_of(pid: int, text: str) -> bool:
    path = f"/proc/{pid}/fd/2"
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(f"/proc/{pid}/fdinfo/2") as info:
                flags = int(info.read().partition("flags:")[2].split()[0], 8)
            if not flags & os.O_APPEND:  # under `2>file`, Helm's next line would overwrite ours
                return False
    except OSError:
        return False
    return _append(path, text)


def _append(path: str, text: str) -> bool:
    try:
        # Opening a pipe that has lost its reader would otherwise wait for ever.
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        _write(descriptor, [text])
        os.close(descriptor)
    except OSError:
        return False
    return True


def _write(descriptor: int, texts: Iterable[str]) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.writelines(text.encode(errors="replace") for text in texts)
