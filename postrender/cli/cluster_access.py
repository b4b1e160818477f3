"""The one Helm and the one API client of a run that needs the cluster.

The client's modules are imported late, so that Helm and kubectl can start first.
"""

from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING

from postrender.cli.arguments import Arguments
from postrender.context import Context
from postrender.errors import Error, MissingProgram
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.hooks import PreUpgradeHooks, render_hooks
from postrender.helm.program import Helm
from postrender.helm.rehearsal import HelmFlags
from postrender.helm.release import Release
from postrender.helm.revisions import Baseline, Revision
from postrender.kube.connection import Connection
from postrender.kube.processes import Children
from postrender.kube.proxy import Proxy, kubeconfig_in_use
from postrender.manifest.pointer import get_text
from postrender.manifest.stream import Stream
from postrender.output.streams import debug

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster


class ClusterAccess:
    def __init__(
        self,
        arguments: Arguments,
        caller: Caller | None,
        line: CommandLine | None,
        release: str | None,
        namespace: str,
        cleanup: ExitStack,
    ) -> None:
        self._arguments = arguments
        self._caller = caller
        self.line = line
        self._release_name = release
        self._namespace = namespace
        self._debug = partial(debug, caller=caller)
        self._children = Children()
        cleanup.callback(self._children.close)
        self.private_folder = self._children.folder
        self.helm = self.helm_with(Connection(arguments.kubeconfig, arguments.kube_context))

    def helm_with(self, own: Connection) -> Helm:
        return Helm(self._caller, self.line, own, self._children, self._debug)

    @cached_property
    def release(self) -> Release:
        if not self._release_name:
            raise Error("this needs --release NAME")
        return Release(self._release_name, self._namespace, self.helm)

    @cached_property
    def cluster(self) -> "Cluster":
        from postrender.kube.api import Api
        from postrender.kube.cluster import Cluster

        return Cluster(Api(lambda: self._proxy, self._debug), self.namespace)

    @cached_property
    def namespace(self) -> str:
        return self.release.namespace if self._release_name else self._namespace or self.helm.default_namespace()

    @cached_property
    def server_and_context(self) -> tuple[str, str]:
        return self.view(self.helm.connection)

    def view(self, connection: Connection) -> tuple[str, str]:
        """The server's address and the context's name."""
        view = kubeconfig_in_use(connection, self._children)
        server = connection.server or get_text(view, "/clusters/0/cluster/server") or "in-cluster"
        return server, get_text(view, "/contexts/0/name") or "none"

    def start_reading(self) -> None:
        """Helm and kubectl start meanwhile. The first request waits for Helm, so that a login asks only once."""
        _ = self.release, self._has_kubectl

    def extend(self, context: Context, stream: Stream) -> Context:
        from postrender.helm.rehearsal import LiveRelease, Rehearsal

        context = context._replace(cluster=self.cluster, connection=self.helm.connection)
        if not self._release_name:
            return context._replace(baseline=Baseline(self.namespace))
        name, suggest = self.release.name, partial(self.helm.connection.suggest, self.release.namespace)
        render = suggest("helm", "template", name, "CHART", "--is-upgrade", "--dry-run=server")
        recreate = suggest("postrender", "recreate", f"--release={name}", *self._arguments.shaping_words)
        context = context._replace(recreate_command=f"{render} | {recreate}")
        latest, owner = context.baseline.latest, context.baseline.owner
        if not (latest and self._has_kubectl):
            return context
        line = self._helm_line()
        flags = HelmFlags.of(line, latest).upgrading_from(context.baseline)
        release = LiveRelease(
            cluster=self.cluster,
            owner=owner,
            latest=latest,
            helm=self.helm,
            line=line,
            rehearsal=Rehearsal(self.cluster, owner, context.revisions, flags),
            hooks=PreUpgradeHooks(partial(self._stream_with_hooks, stream, latest, line)),
            caller=self._caller,
        )
        return context._replace(live=release)

    def _helm_line(self) -> CommandLine:
        if self.line:
            return self.line
        arguments = self._arguments
        flags = {
            Flag.SERVER_SIDE: arguments.server_side and arguments.server_side.value,
            Flag.FORCE_CONFLICTS: arguments.force_conflicts,
            Flag.TAKE_OWNERSHIP: arguments.take_ownership,
        }
        words = (f"{flag.value}={str(value).lower()}" for flag, value in flags.items() if value)
        return CommandLine([Verb.UPGRADE.value, *words])

    def _stream_with_hooks(self, stream: Stream, latest: Revision, line: CommandLine) -> Stream | None:
        if line.is_on(Flag.NO_HOOKS):
            return Stream("")
        if latest.read_by_helm_4 or any(resource.hooks for resource in stream.mentioning("helm.sh/hook")):
            return stream
        upgrades_to_a_chart = line.verb is Verb.UPGRADE and line.positional[1:]
        return render_hooks(self.helm, line, self.namespace) if upgrades_to_a_chart else latest.hooks

    @cached_property
    def _proxy(self) -> Proxy:
        return Proxy(self.helm.connection, self._children)

    @cached_property
    def _has_kubectl(self) -> bool:
        try:
            return bool(self._proxy)
        except MissingProgram:
            return False
