"""Which profiles a Node object proves, by the signs in rules/nodes.yaml."""

import re
from functools import cache
from typing import NamedTuple

from postrender.config.load import built_in, built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.filters.hostpaths.paths import host_below
from postrender.manifest.pointer import Object, get_map, get_text

_FIELDS = {
    "kubelet": "/status/nodeInfo/kubeletVersion",
    "runtime": "/status/nodeInfo/containerRuntimeVersion",
    "OS image": "/status/nodeInfo/osImage",
    "provider": "/spec/providerID",
}


class Sign(NamedTuple):
    profile: str
    patterns: dict[str, str]  # by a key of _FIELDS
    label: str | None
    own_runtime: str
    suggests: str | None
    suggests_if: str

    @classmethod
    def parse(cls, entry: Object) -> "Sign":
        return cls(
            profile=entry["profile"],
            patterns=entry.get("when", {}),
            label=entry.get("label"),
            own_runtime=entry.get("ownRuntime", ""),
            suggests=get_text(entry, "/suggests/profile") or None,
            suggests_if=get_text(entry, "/suggests/if"),
        )

    def evidence(self, node: Object) -> list[str] | None:
        """What the node shows of this sign, for the user; None unless all of it holds."""
        values = {field: get_text(node, _FIELDS[field]) for field in self.patterns}
        if self.label and self.label not in get_map(node, "/metadata/labels"):
            return None
        if not all(re.search(pattern, values[field]) for field, pattern in self.patterns.items()):
            return None
        shown = [f"{field} {value}" for field, value in values.items() if value]
        return [f"label {self.label}", *shown] if self.label else shown


class Pick(NamedTuple):
    sign: Sign
    evidence: list[str]
    has_own_runtime: bool

    @property
    def rules(self) -> list[HostPathRule]:
        """The profile's rules, without those for containerd if the node does not run the platform's own."""
        folders = () if self.has_own_runtime else built_in("nodes")["containerdFolders"]
        rules = built_in_profiles()[self.sign.profile]
        return [rule for rule in rules if all(host_below(rule.source, folder) is None for folder in folders)]


@cache
def signs() -> list[Sign]:
    return list(map(Sign.parse, built_in("nodes")["signs"]))


def reports_runtime(node: Object) -> bool:
    """Whether the node names a container runtime. A virtual node does not, and has no host paths."""
    return bool(get_text(node, _FIELDS["runtime"]))


def picks_for(node: Object) -> list[Pick]:
    picks: dict[str, Pick] = {}
    for sign in signs():
        if (evidence := sign.evidence(node)) is not None:
            has_own_runtime = bool(re.search(sign.own_runtime, get_text(node, _FIELDS["runtime"])))
            picks.setdefault(sign.profile, Pick(sign, evidence, has_own_runtime))
    return list(picks.values())
