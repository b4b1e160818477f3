"""One `kubectl proxy` on a private socket. It logs in exactly as Helm does, whatever the kubeconfig asks for."""

import json
import os
import select

from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.files import write_private
from postrender.kube.connection import Connection
from postrender.kube.processes import Child, Children
from postrender.manifest.pointer import Object, get_map, get_text


class Proxy:
    """Starts at once, but logs in only at the first request. Raises MissingProgram if there is no kubectl."""

    def __init__(self, connection: Connection, children: Children) -> None:
        self.socket = os.path.join(children.folder, "api")
        # The filter guards a TCP port against web pages. Here it would only refuse objects with unlucky names.
        options = [f"--unix-socket={self.socket}", "--append-server-path", "--disable-filter"]
        kubeconfigs = connection.kubeconfigs
        if connection.token:
            kubeconfigs = _user_with_token(connection, children) + os.pathsep + kubeconfigs
            options.append("--user=postrender")
        self._child = _start_kubectl(connection, kubeconfigs, children, "proxy", *options)
        self._children = children
        self._target = connection, connection.kubeconfigs
        self._listens = False

    def serves(self, connection: Connection) -> bool:
        """Whether it leads to this cluster, and no signal has ended it."""
        was_killed = (self._child.process.poll() or 0) < 0
        return not was_killed and self._target == (connection, connection.kubeconfigs)

    def close(self) -> None:
        self._children.end(self._child)

    def wait_until_it_listens(self) -> None:
        if self._listens:
            return
        if not select.select([self._child.stdout], [], [], call_timeout())[0]:
            raise Error(no_answer("kubectl"))
        if not self._child.stdout.read(1):
            raise Error(f"cannot connect to the cluster: {self._child.cause_of_failure()}")
        self._listens = True


def server_and_context(connection: Connection, children: Children) -> tuple[str, str]:
    """The server's address and the context's name."""
    view = _kubeconfig_in_use(connection, children)
    server = connection.server or get_text(view, "/clusters/0/cluster/server") or "in-cluster"
    return server, get_text(view, "/contexts/0/name") or "none"


def _kubeconfig_in_use(connection: Connection, children: Children, *flags: str) -> Object:
    """The connection's context, cluster and user. Empty if there is no kubeconfig."""
    arguments = ("config", "view", "--minify", "--output=json", *flags)
    child = _start_kubectl(connection, connection.kubeconfigs, children, *arguments)
    view: Object = json.loads(child.stdout.read() or "{}")
    children.end(child)
    return view


def no_answer(who: str) -> str:
    return (
        f"{who} gave no answer in {call_timeout():g} s; is the cluster reachable? "
        "POSTRENDER_CALL_TIMEOUT sets this limit"
    )


def _user_with_token(connection: Connection, children: Children) -> str:
    """Writes one more kubeconfig, since kubectl takes a token only there or on its public command line."""
    # Helm keeps the rest of the user, and a client certificate or an `as` decides who that is.
    user = get_map(_kubeconfig_in_use(connection, children, "--raw", "--flatten"), "/users/0/user")
    users = [{"name": "postrender", "user": user | {"token": connection.token}}]
    file = os.path.join(children.folder, "token")
    write_private(file, json.dumps({"apiVersion": "v1", "kind": "Config", "users": users}))
    return file


def _start_kubectl(connection: Connection, kubeconfigs: str, children: Children, *arguments: str) -> Child:
    # The kubectl of k3s and of MicroK8s has a default of its own. The flag takes one file, which must exist.
    flags = connection._replace(kubeconfig=kubeconfigs if os.path.isfile(kubeconfigs) else "").kubectl_flags()
    env = {"KUBECONFIG": kubeconfigs, "KUBECTL_KUBERC": "false", "KUBERC": "off"}
    return children.start(["kubectl", *arguments, *flags], env)
