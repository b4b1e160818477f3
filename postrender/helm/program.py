"""Runs Helm.

Helm's stdout can hold more than the answer: Helm 3 prints warnings about plugins there, and a wrapper may print
anything. So each reader looks for its answer within the output. HELM_NO_PLUGINS would stop the warnings, but also a
wrapper that runs `helm secrets`.
"""

import json
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine, Flag
from postrender.kube.connection import Connection
from postrender.kube.processes import Children
from postrender.kube.proxy import no_answer

Json = TypeVar("Json", list[Any], dict[str, Any])


class HelmFailed(Error):
    """Helm exited with an error."""


class UnexpectedOutput(Error):
    """Helm succeeded, but its output lacks the answer. The output is not shown, since it may hold a Secret."""

    def __init__(self, doing: str) -> None:
        super().__init__(
            f"cannot {doing}: Helm printed something unexpected; "
            "check that $HELM_BIN, or else `helm`, is Helm 3 or 4, or a wrapper that passes its output on unchanged"
        )


class Helm:
    """The calling Helm's binary, or else $HELM_BIN or `helm`.

    For the connection, postrender's flags win over those on Helm's line, and those over the environment.
    """

    def __init__(
        self,
        caller: Caller | None,
        line: CommandLine | None,
        own: Connection,
        children: Children,
        debug: Callable[[str], None],
    ) -> None:
        self._children = children
        self._debug = debug
        self._program, folder = (caller and caller.program_and_folder()) or (os.environ.get("HELM_BIN") or "helm", "")
        self.connection = _connection(own, line or CommandLine([]), folder)

    def start(self, doing: str, namespace: str, *arguments: str) -> Callable[[], str]:
        """Starts Helm, and returns a function that waits for its output."""
        connection = self.connection
        started = time.monotonic()
        limit = call_timeout()
        env = connection.helm_variables() | {"HELM_KUBETOKEN": connection.token, "HELM_KUBECONTEXT": connection.context}
        env |= {"HELM_NAMESPACE": namespace, "HELM_DEBUG": "false"}
        flags = [f"--kube-as-group={group}" for group in connection.as_groups]  # the variable splits at commas
        if connection.kubeconfig:
            flags.append(f"--kubeconfig={connection.kubeconfig}")
        child = self._children.start([self._program, *flags, *arguments], env)
        outputs: list[bytes] = []

        def read() -> None:
            outputs.append(child.stdout.read())
            child.process.wait()

        reader = threading.Thread(target=read, daemon=True)
        reader.start()

        def finish() -> str:
            reader.join(limit)
            timed_out = reader.is_alive()
            code = self._children.end(child)
            self._debug(f"helm {arguments[0]} exit {code} {(time.monotonic() - started) * 1000:.0f} ms")
            if timed_out:
                raise Error(no_answer(os.path.basename(self._program)))
            if code:
                raise HelmFailed(f"cannot {doing}: {child.cause_of_failure()}")
            return outputs[0].decode(errors="replace")

        return finish

    def run(self, doing: str, namespace: str, *arguments: str) -> str:
        return self.start(doing, namespace, *arguments)()

    def run_for_json(self, doing: str, namespace: str, *arguments: str, shape: type[Json]) -> Json:
        """Runs a command that has `--output=json`. Helm prints the list or mapping on one line."""
        for line in reversed(self.run(doing, namespace, *arguments).split("\n")):
            with suppress(ValueError):
                if isinstance(value := json.loads(line), shape):
                    return value
        raise UnexpectedOutput(doing)

    def default_namespace(self) -> str:
        doing = "read the kubeconfig"
        if line := re.search(r'(?m)^HELM_NAMESPACE="(.+)"', self.run(doing, "", "env")):
            return line[1]
        raise UnexpectedOutput(doing)


def _connection(own: Connection, line: CommandLine, folder: str) -> Connection:
    def setting(flag: Flag, variable: str) -> str:
        value = line.value(flag)
        return os.environ.get(variable, "") if value is None else value

    def path(flag: Flag, variable: str) -> str:
        return os.path.join(folder, given) if (given := line.value(flag)) else setting(flag, variable)

    groups = line.values(Flag.AS_GROUP) or os.environ.get("HELM_KUBEASGROUPS", "").split(",")
    return Connection(
        kubeconfig=own.kubeconfig or path(Flag.KUBECONFIG, ""),
        context=own.context or setting(Flag.CONTEXT, "HELM_KUBECONTEXT"),
        server=setting(Flag.SERVER, "HELM_KUBEAPISERVER"),
        ca_file=path(Flag.CA_FILE, "HELM_KUBECAFILE"),
        tls_server_name=setting(Flag.TLS_SERVER_NAME, "HELM_KUBETLS_SERVER_NAME"),
        skip_tls_verify=setting(Flag.SKIP_TLS_VERIFY, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY").lower()
        in ("true", "t", "1"),
        token=setting(Flag.TOKEN, "HELM_KUBETOKEN"),
        as_user=setting(Flag.AS_USER, "HELM_KUBEASUSER"),
        as_groups=tuple(filter(None, groups)),
    )
