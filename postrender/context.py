"""All that a transform may know besides the stream."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.load import Config
from postrender.config.settings import Settings
from postrender.findings import Finding
from postrender.helm.baseline import Baseline
from postrender.helm.command_line import CommandLine
from postrender.helm.revisions import Revisions
from postrender.kube.connection import Connection
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

if TYPE_CHECKING:
    from postrender.helm.rehearsal import Rehearsal
    from postrender.kube.cluster import Cluster


class Context(NamedTuple):
    config: Config
    settings: Settings
    baseline: Baseline
    revisions: Revisions
    cluster: "Cluster | None" = None  # None with no cluster in view; it connects at the first request
    rehearsal: "Rehearsal | None" = None  # None with no release in view, no kubectl, or --skip rehearsal
    earlier: tuple[Finding, ...] = ()  # what the transforms before this one found
    connection: Connection = Connection()  # for the commands that findings suggest
    helm_line: CommandLine | None = None  # None unless Helm runs us
    recreate_command: str = "helm template RELEASE CHART | postrender recreate --release=RELEASE"

    @property
    def namespace(self) -> str:
        return self.baseline.namespace

    def delete_command(self, resource: Resource) -> str:
        namespace = resource.namespace or self.namespace
        return self.connection.suggest_kubectl(namespace, "delete", "--ignore-not-found", resource.kubectl_name)


Transform = Callable[[Stream, Context], list[Finding]]
