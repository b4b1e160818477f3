"""All that a review knows besides the stream."""

from typing import TYPE_CHECKING, NamedTuple

from postrender.config.load import Config
from postrender.config.settings import Skippable
from postrender.helm.command_line import CommandLine, Flag
from postrender.helm.revisions import Baseline, Revisions
from postrender.kube.connection import Connection
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.problems import Fix

if TYPE_CHECKING:
    from postrender.helm.crds import CrdChange
    from postrender.helm.hooks import Hooks
    from postrender.helm.rehearsal import LiveRelease, Rehearsal
    from postrender.kube.cluster import Cluster


class Context(NamedTuple):
    config: Config
    options: Options
    baseline: Baseline  # the stored manifests to compare with: the deployed one, and any failed ones after it
    revisions: Revisions  # finds an object of the stream in those manifests
    cluster: "Cluster | None" = None  # None with no cluster in view; it connects at the first request
    live: "LiveRelease | None" = None  # None with no installed release in view, or no kubectl
    hooks: "Hooks | None" = None  # of the new revision; None unless a release is named
    connection: Connection = Connection()  # for the commands that findings suggest
    helm_line: CommandLine | None = None  # None unless Helm runs us
    recreate_command: str = "helm template RELEASE CHART | postrender recreate --release=RELEASE"
    is_rollback: bool = False  # whether the stream is a stored revision that Helm is to roll back to
    crds: "tuple[CrdChange, ...] | None" = None  # None unless postrender runs Helm, since only then is the chart known
    why_crds_are_unknown: str = ""  # if postrender has tried to compare crds/, and could not
    is_read_only: bool = False  # whether the table answers the dry runs, for a user who may not patch

    @property
    def namespace(self) -> str:
        return self.baseline.namespace

    @property
    def rehearsal(self) -> "Rehearsal | None":
        """None unless every object is to be rehearsed."""
        return self.live.rehearsal if self.live and Skippable.REHEARSAL not in self.options.skip else None

    @property
    def helm_rolls_back(self) -> list[Flag]:
        """The flags by which Helm rolls a failed upgrade back."""
        line = self.helm_line
        return [flag for flag in (Flag.ATOMIC, Flag.ROLLBACK_ON_FAILURE) if line and line.is_on(flag)]

    def for_stream(self, stream: Stream, fixes: tuple[Fix, ...] = ()) -> "Context":
        """For another review of the same release, as if the user had also given the options of these fixes."""
        flags = [flag for fix in fixes for flag in fix.helm_flags]
        revisions = Revisions(self.baseline, stream, self.is_rollback)
        options = self.options._replace(
            recreate=self.options.recreate or any(fix.recreate for fix in fixes),
            strategies=(*self.options.strategies, *(fix.strategy for fix in fixes if fix.strategy)),
        )
        return self._replace(
            options=options,
            revisions=revisions,
            helm_line=self.helm_line and self.helm_line.with_flags(flags),
            live=self.live and self.live.with_flags(flags, self.baseline, revisions),
        )

    def is_as_deployed(self, resource: Resource) -> bool:
        """Whether the object is what every stored revision in view has."""
        versions = self.revisions.versions(resource)
        marked = self.baseline.owner.marked
        is_same = all(old is resource or marked(old.data) == marked(resource.data) for old in versions)
        return is_same and len(versions) == len(self.baseline.streams) > 0

    def live_version(self, resource: Resource) -> Resource | None:
        """None too if it cannot be read."""
        return self.live.rehearsal.live_if_readable(resource.ref) if self.live else None

    def delete_command(self, resource: Resource) -> str:
        namespace = resource.namespace or self.namespace
        return self.connection.suggest_kubectl(namespace, "delete", "--ignore-not-found", resource.kubectl_name)
