"""The flags of an upgrade that decide what Helm sends."""

from typing import NamedTuple

from postrender.config.settings import ServerSide
from postrender.helm.baseline import Revision
from postrender.helm.command_line import CommandLine, Flag, Verb


class HelmFlags(NamedTuple):
    server_side: bool
    force_conflicts: bool
    force_replace: bool
    take_ownership: bool

    @classmethod
    def of(cls, line: CommandLine, latest: Revision) -> "HelmFlags":
        # For `helm template`, --server-side is another flag.
        is_off = line.verb is Verb.UPGRADE and line.value(Flag.SERVER_SIDE) == ServerSide.FALSE.value
        return cls(
            # When --server-side=true converts a release, Helm first takes over its own fields, which a dry run cannot.
            server_side=latest.applied_server_side and not is_off,
            force_conflicts=line.is_on(Flag.FORCE_CONFLICTS),
            force_replace=line.is_on(Flag.FORCE) or line.is_on(Flag.FORCE_REPLACE),
            take_ownership=line.is_on(Flag.TAKE_OWNERSHIP),
        )

    @property
    def patches(self) -> bool:
        """Whether Helm works out a patch on the client."""
        return not (self.server_side or self.force_replace)
