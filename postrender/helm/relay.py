"""The post-renderer that postrender gives to a Helm that it runs itself. rendering.py is the other end.

It passes the manifests to that postrender, and prints its answer. It runs as a script, with the standard library alone.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress


def relay(path: str) -> int:
    manifests = sys.stdin.buffer.read().decode(errors="surrogateescape")
    request = {"manifests": manifests, "helm": os.getppid(), "environment": dict(os.environ)}
    answer = b""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:  # postrender may have been interrupted
        connection.connect(path)
        connection.sendall(json.dumps(request).encode() + b"\n")
        answer = connection.makefile("rb").readline()
    if not answer.endswith(b"\n"):  # Helm would delete whatever a partial answer leaves out
        return 1
    sys.stdout.buffer.write(json.loads(answer).encode())
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # postrender gets Ctrl-C too, and then closes the connection
    sys.exit(relay(sys.argv[1]))
