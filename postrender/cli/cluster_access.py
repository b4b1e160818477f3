"""The one Helm and the one API client of a run that needs the cluster."""

import json
from contextlib import ExitStack
from functools import cached_property, partial

from postrender.cli.arguments import Arguments
from postrender.cli.output.streams import debug
from postrender.config.settings import ServerSide, Skippable
from postrender.context import Context
from postrender.errors import MissingProgram
from postrender.helm.baseline import Baseline, Revision
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.hooks import PreUpgradeHooks, render_hooks
from postrender.helm.program import Helm
from postrender.helm.rehearsal import HelmFlags, Rehearsal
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

    @cached_property
    def release(self) -> Release:
        assert self._release_name
        return Release(self._release_name, self._namespace, self.helm)

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self._api, self.namespace)

    @cached_property
    def namespace(self) -> str:
        return self.release.namespace if self._release_name else self._namespace or self.helm.default_namespace()

    def start_reading(self) -> Release:
        """Helm and kubectl start meanwhile. The first request waits for Helm, so that a login asks only once."""
        release = self.release
        if Skippable.REHEARSAL not in self._arguments.skip:
            self._has_kubectl()
        return release

    def extend(self, context: Context, stream: Stream) -> Context:
        context = context._replace(cluster=self.cluster, connection=self.helm.connection)
        if not self._release_name:
            return context._replace(baseline=Baseline(self.namespace))
        name, suggest = self.release.name, partial(self.helm.connection.suggest, self.release.namespace)
        render = suggest("helm", "template", name, "CHART", "--is-upgrade", "--dry-run=server")
        recreate = suggest("postrender", "recreate", f"--release={name}", *self._arguments.shaping_words)
        command = f"{render} | {recreate}  # with your chart and values; or: make recreate"
        return context._replace(recreate_command=command, rehearsal=self._rehearsal(context, stream))

    def _rehearsal(self, context: Context, stream: Stream) -> Rehearsal | None:
        latest = context.baseline.latest
        if not latest or Skippable.REHEARSAL in self._arguments.skip or not self._has_kubectl():
            return None
        hooks = PreUpgradeHooks(partial(self._stream_with_hooks, stream, latest))
        return Rehearsal(self.cluster, context.baseline.owner, context.revisions, self._helm_flags(latest), hooks)

    def _helm_flags(self, latest: Revision) -> HelmFlags:
        line, arguments = self._caller.line if self._caller else CommandLine([]), self._arguments
        given = line.value(Flag.SERVER_SIDE) if line.verb is Verb.UPGRADE else None
        is_off = arguments.server_side is ServerSide.FALSE or given == ServerSide.FALSE.value
        return HelmFlags(
            # When --server-side=true converts a release, Helm first takes over its own fields, which a dry run cannot.
            server_side=latest.applied_server_side and not is_off,
            force_conflicts=arguments.force_conflicts or line.is_on(Flag.FORCE_CONFLICTS),
            force_replace=line.is_on(Flag.FORCE) or line.is_on(Flag.FORCE_REPLACE),
            take_ownership=arguments.take_ownership or line.is_on(Flag.TAKE_OWNERSHIP),
        )

    def _stream_with_hooks(self, stream: Stream, latest: Revision) -> Stream | None:
        line = self._caller.line if self._caller else None
        if line and line.is_on(Flag.NO_HOOKS):
            return Stream("")
        if latest.read_by_helm_4 or any(resource.hooks for resource in stream.mentioning("helm.sh/hook")):
            return stream
        return render_hooks(self.helm, line, self.namespace) if line and line.verb is Verb.UPGRADE else latest.hooks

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
