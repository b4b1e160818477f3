"""The one Helm and the one API client of a run that needs the cluster."""

import json
from contextlib import ExitStack
from functools import cache, cached_property, partial

from postrender.cli.arguments import Arguments
from postrender.cli.output.streams import debug
from postrender.context import Context
from postrender.errors import Error, MissingProgram
from postrender.helm.baseline import Baseline, Revision
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.flags import HelmFlags
from postrender.helm.hooks import PreUpgradeHooks, render_hooks
from postrender.helm.live_release import LiveRelease
from postrender.helm.program import Helm
from postrender.helm.rehearsal import Rehearsal
from postrender.helm.release import Release
from postrender.kube.api import Api
from postrender.kube.cluster import Cluster
from postrender.kube.connection import Connection
from postrender.kube.processes import Children
from postrender.kube.proxy import NO_KUBERC
from postrender.manifest.pointer import get_text
from postrender.manifest.stream import Stream


class ClusterAccess:
    def __init__(
        self, arguments: Arguments, caller: Caller | None, release: str | None, namespace: str, cleanup: ExitStack
    ) -> None:
        self._arguments, self._caller, self._release_name, self._namespace = arguments, caller, release, namespace
        self._children, log = Children(), partial(debug, caller=caller)
        cleanup.callback(self._children.close)
        self.helm = Helm(caller, Connection(arguments.kubeconfig, arguments.kube_context), self._children, log)
        self._api = Api(self.helm.connection, self._children, log)
        self._render_hooks = cache(lambda line: render_hooks(self.helm, line, self.namespace))

    @cached_property
    def release(self) -> Release:
        if not self._release_name:
            raise Error("this needs --release NAME")
        return Release(self._release_name, self._namespace, self.helm)

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self._api, self.namespace)

    @cached_property
    def namespace(self) -> str:
        return self.release.namespace if self._release_name else self._namespace or self.helm.default_namespace()

    def start_reading(self) -> None:
        """Helm and kubectl start meanwhile. The first request waits for Helm, so that a login asks only once."""
        _ = self.release
        self._has_kubectl()

    def extend(self, context: Context, stream: Stream, added_flags: list[str]) -> Context:
        """`added_flags` are Helm's, for a way forward that is being tried."""
        context = context._replace(cluster=self.cluster, connection=self.helm.connection)
        if not self._release_name:
            return context._replace(baseline=Baseline(self.namespace))
        name, suggest = self.release.name, partial(self.helm.connection.suggest, self.release.namespace)
        render = suggest("helm", "template", name, "CHART", "--is-upgrade", "--dry-run=server")
        recreate = suggest("postrender", "recreate", f"--release={name}", *self._arguments.shaping_words)
        context = context._replace(recreate_command=f"{render} | {recreate}")
        latest, owner = context.baseline.latest, context.baseline.owner
        if not (latest and self._has_kubectl()):
            return context
        line = self._helm_line().with_flags(added_flags)
        release = LiveRelease(
            cluster=self.cluster,
            owner=owner,
            latest=latest,
            helm=self.helm,
            line=line,
            rehearsal=Rehearsal(self.cluster, owner, context.revisions, HelmFlags.of(line, latest)),
            hooks=PreUpgradeHooks(partial(self._stream_with_hooks, stream, latest)),
            caller=self._caller,
        )
        return context._replace(live=release)

    def _helm_line(self) -> CommandLine:
        if self._caller:
            return self._caller.line
        arguments = self._arguments
        flags = {
            Flag.SERVER_SIDE: arguments.server_side and arguments.server_side.value,
            Flag.FORCE_CONFLICTS: arguments.force_conflicts,
            Flag.TAKE_OWNERSHIP: arguments.take_ownership,
        }
        words = (f"{flag.value}={str(value).lower()}" for flag, value in flags.items() if value)
        return CommandLine([Verb.UPGRADE.value, *words])

    def _stream_with_hooks(self, stream: Stream, latest: Revision) -> Stream | None:
        line = self._caller.line if self._caller else None
        if line and line.is_on(Flag.NO_HOOKS):
            return Stream("")
        if latest.read_by_helm_4 or any(resource.hooks for resource in stream.mentioning("helm.sh/hook")):
            return stream
        return self._render_hooks(line) if line and line.verb is Verb.UPGRADE else latest.hooks

    def _has_kubectl(self) -> bool:
        try:
            self._api.start()
        except MissingProgram:
            return False
        return True

    @cached_property
    def server_and_context(self) -> tuple[str, str]:
        connection = self.helm.connection
        command = ["kubectl", *connection.kubectl_flags(), "config", "view", "--minify", "--output=json"]
        child = self._children.start(command, NO_KUBERC)
        view = json.loads(child.stdout.read() or "{}")
        self._children.end(child)
        server = connection.server or get_text(view, "/clusters/0/cluster/server") or "in-cluster"
        return server, get_text(view, "/contexts/0/name") or "none"
