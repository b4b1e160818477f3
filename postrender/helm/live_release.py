"""An installed release, with a cluster that can be asked about it."""

from typing import NamedTuple

from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine
from postrender.helm.flags import HelmFlags
from postrender.helm.hooks import PreUpgradeHooks
from postrender.helm.ownership import Owner
from postrender.helm.program import Helm
from postrender.helm.rehearsal import Rehearsal
from postrender.helm.revisions import Baseline, Revision, Revisions
from postrender.kube.cluster import Cluster


class LiveRelease(NamedTuple):
    cluster: Cluster
    owner: Owner
    latest: Revision
    helm: Helm
    line: CommandLine  # the calling Helm's, or else one with only the flags that postrender was told of
    rehearsal: Rehearsal
    hooks: PreUpgradeHooks
    caller: Caller | None

    def with_flags(self, flags: list[str], baseline: Baseline, revisions: Revisions) -> "LiveRelease":
        line = self.line.with_flags(flags)
        helm_flags = HelmFlags.of(line, self.latest).upgrading_from(baseline)
        return self._replace(line=line, rehearsal=Rehearsal(self.cluster, self.owner, revisions, helm_flags))
