"""The flags of an upgrade that decide what Helm sends."""

from itertools import islice
from typing import NamedTuple

from postrender.config.settings import ServerSide
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.revisions import Baseline, Revision, Status


class HelmFlags(NamedTuple):
    applies_server_side: bool
    force_conflicts: bool
    force_replace: bool
    take_ownership: bool
    converts: bool = False  # whether the upgrade takes the release from client-side to server-side apply

    @classmethod
    def of(cls, line: CommandLine, latest: Revision) -> "HelmFlags":
        # For `helm template`, --server-side is another flag.
        mode = line.value(Flag.SERVER_SIDE) if line.verb is Verb.UPGRADE and latest.read_by_helm_4 else None
        follows_latest = latest.applied_server_side and mode != ServerSide.FALSE.value
        return cls(
            applies_server_side=follows_latest or mode == ServerSide.TRUE.value,
            force_conflicts=line.is_on(Flag.FORCE_CONFLICTS),
            force_replace=line.is_on(Flag.FORCE) or line.is_on(Flag.FORCE_REPLACE),
            take_ownership=line.is_on(Flag.TAKE_OWNERSHIP),
        )

    def upgrading_from(self, baseline: Baseline) -> "HelmFlags":
        """Sets `converts`. For that Helm looks at the deployed revision, and not at a failed one after it."""
        if not (self.applies_server_side and baseline.latest):
            return self
        in_view = islice(baseline.history(), len(baseline.streams))
        deployed = next((revision for revision in in_view if revision.status is Status.DEPLOYED), baseline.latest)
        return self._replace(converts=not deployed.applied_server_side)

    @property
    def server_side(self) -> bool:
        """Whether a dry run of server-side apply shows the result.

        In a conversion Helm first takes over its own fields, which a dry run cannot do. A patch comes closer then.
        """
        return self.applies_server_side and not self.converts

    @property
    def patches(self) -> bool:
        """Whether the upgrade is rehearsed with the patch that Helm works out on the client."""
        return not (self.server_side or self.force_replace)
