"""Whether postrender's own flags name the release, namespace and cluster that the calling Helm upgrades."""

import os
from contextlib import suppress

from postrender.cli.arguments import Arguments
from postrender.cli.cluster_access import ClusterAccess
from postrender.errors import Error
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine
from postrender.kube.connection import Connection


def require_helms_target(arguments: Arguments, caller: Caller, access: ClusterAccess) -> None:
    """A recreate anywhere else would be followed by no upgrade."""
    helm = access.helm_with(Connection())
    connection = helm.connection
    if arguments.release and arguments.release != _release_of(caller.line, arguments.release):
        _refuse("--release")
    if arguments.kubeconfig and os.path.realpath(arguments.kubeconfig) != os.path.realpath(connection.kubeconfigs):
        _refuse("--kubeconfig")
    if arguments.kube_context and arguments.kube_context != (connection.context or access.view(connection)[1]):
        _refuse("--kube-context")
    if arguments.namespace and arguments.namespace != (caller.line.namespace or helm.default_namespace()):
        _refuse("--namespace")


def _release_of(line: CommandLine, default: str) -> str:
    with suppress(Error):  # --release is how the user explains a line that postrender cannot read
        return line.release() or default
    return default


def _refuse(flag: str) -> None:
    raise Error(
        f"postrender's {flag} differs from Helm's, so nothing is recreated; leave it out, or make the two agree"
    )
