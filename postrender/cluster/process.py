"""Running helm and kubectl: never through a shell, always with a time limit, and never echoing their stderr."""

import os
import re
import subprocess
from typing import NamedTuple

from postrender.errors import Error
from postrender.options import seconds

NOT_FOUND = r"^Error from server \(NotFound\)"
LACKS_ANOTHER = r"^Error from server \(Forbidden\).*(not found|was found)"
# Their stderr quotes variables and Secret data, so a failure is described in our own words.
_CAUSES = (
    (r"context .* does not exist|context was not found", "the kubeconfig has no such context"),
    (r"error loading config file|no such file or directory", "the kubeconfig, or a file that it names, is unreadable"),
    (
        r"Unauthorized|must be logged in|provide credentials|getting credentials",
        "the cluster did not accept your login",
    ),
    (r"x509:|tls:", "the cluster's certificate was not accepted"),
    (r"unreachable|connection refused|was refused|Unable to connect|dial tcp", "the cluster is unreachable"),
    (r"failed calling webhook", "an admission webhook did not answer"),
    (r"denied the request|denied request", "an admission policy denied it"),
    (LACKS_ANOTHER, "it refers to an object that does not exist yet"),
    (r"already allocated", "its address or port is already allocated"),
    (r"exceeded quota", "a quota is full"),
    (r"[Ff]orbidden: User|\(Forbidden\)", "permission was denied"),
    (r" is invalid|\(BadRequest\)", "the server finds it invalid"),
)


class MissingProgram(Error):
    pass


class Reply(NamedTuple):
    ok: bool
    out: str
    err: str

    def says(self, pattern: str) -> bool:
        return not self.ok and re.search(pattern, self.err, re.MULTILINE) is not None

    @property
    def cause(self) -> str:
        unknown = "it failed, and its message is withheld since it may quote a Secret"
        return next((cause for pattern, cause in _CAUSES if self.says(pattern)), unknown)

    def or_fail(self, doing: str) -> str:
        if not self.ok:
            raise Error(f"cannot {doing}: {self.cause}")
        return self.out


class Call:
    """Starts at once, so that the caller can work until it needs the `reply`."""

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self._program = os.path.basename(command[0])
        self._limit = time_limit()
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | env)
        except OSError as error:
            raise MissingProgram(f"cannot run {command[0]}: {error.strerror}; is it on the PATH?") from None

    def reply(self, stdin: str = "") -> Reply:
        try:
            out, err = self._process.communicate(stdin.encode(), self._limit)
        except subprocess.TimeoutExpired:
            raise Error(
                f"{self._program} gave no answer in {self._limit:g} s; is the cluster reachable? "
                "POSTRENDER_CALL_TIMEOUT sets this limit"
            ) from None
        finally:
            self._process.kill()
        return Reply(self._process.returncode == 0, out.decode(errors="replace"), err.decode(errors="replace"))


def time_limit() -> float:
    return seconds(os.environ.get("POSTRENDER_CALL_TIMEOUT") or "60s", "POSTRENDER_CALL_TIMEOUT")
