"""An installed release, with a cluster that can be asked about it."""

from typing import NamedTuple

from postrender.helm.baseline import Revision
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine
from postrender.helm.hooks import PreUpgradeHooks
from postrender.helm.ownership import Owner
from postrender.helm.program import Helm
from postrender.helm.rehearsal import Rehearsal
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
