"""Notices that a deployed host path is about to move back, and finds the profile that would keep it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from postrender.config.load import built_in_profiles
from postrender.filters.hostpaths.mounts import host_paths, mount_places
from postrender.filters.hostpaths.moves import Moves, ProfileConflict, below, canonical, folders_of, tidy
from postrender.filters.hostpaths.readers import Reader
from postrender.filters.hostpaths.texts import Text, paths_in, texts_of
from postrender.findings import Finding, FindingType
from postrender.helm.revisions import RevisionIndex
from postrender.manifest.pods import PodTemplate
from postrender.manifest.resource import Resource

Profiles = tuple[str, ...]


class NodePaths(NamedTuple):
    """The two are compared apart, since a text may list the very path that a volume is about to lose."""

    of_volumes: set[str]
    in_texts: set[str]


class ForgottenProfiles:
    """No upgrade stores its profiles. So this looks for those that turn the chart's path into the deployed one."""

    def __init__(self, deployed: RevisionIndex) -> None:
        self._deployed = deployed
        self._trials: dict[Moves, dict[Profiles, Moves]] = {}

    def of_pod(self, pod: PodTemplate, of_chart: NodePaths, moves: Moves) -> Iterator[Finding]:
        """`of_chart` are the pod's paths from before it was edited."""
        deployed = self._deployed.find(pod.resource) if of_chart.of_volumes else None
        if deployed and deployed is not pod.resource:
            old, new = node_paths(PodTemplate(deployed, pod.pointer)), node_paths(pod)
            yield from self._warn(pod.resource, zip(of_chart, old, new, strict=True), moves)

    def of_config(self, source: Resource, of_chart: dict[str, bytes], readers: list[Reader]) -> Iterator[Finding]:
        """A ConfigMap may name a file that moved within a volume, and then the pods show nothing."""
        places = {(mount.path, mount.host) for reader in readers for mount in reader.mounts.all if mount.host}
        deployed = self._deployed.find(source) if places and source.kind == "ConfigMap" else None
        if not deployed or deployed is source:
            return
        old, new = deployed.content(), source.content()
        keys = [key for key in new if old.get(key, new[key]) != new[key]]
        chart_paths, old_paths, new_paths = (
            _on_node((Text("", content[key].decode(errors="replace"), "", key=key) for key in keys), places)
            for content in (of_chart, old, new)
        )
        yield from self._warn(source, [(chart_paths, old_paths, new_paths)], readers[0].moves[0])

    def _warn(
        self, resource: Resource, versions: Iterable[tuple[set[str], set[str], set[str]]], moves: Moves
    ) -> Iterator[Finding]:
        """Each of `versions` holds the paths of the chart, of the deployed object and of the new one."""
        told: dict[str, Moves] = {}  # by the source of a rule: one warning speaks for all the paths below it
        for of_chart, old, new in versions:
            gone = old - new
            for path in sorted(of_chart) if gone else ():
                now = tidy(moves.of(path).path)
                above = (told[folder] for folder in folders_of(canonical(path)) if folder in told)
                is_told = any(tidy(trial.of(path).path) in gone for trial in above)
                if now in old or is_told or not (keeping := self._profiles_that_give(gone, path, moves)):
                    continue
                first, deployed = next(iter(keeping.items()))
                trial = self._trials[moves][first]
                told |= {canonical(rule.source): trial for rule in trial.of(path).rules}
                options = [_as_options(names) for names, result in keeping.items() if result == deployed]
                message = (
                    f"the deployed host path {deployed} moves back to {now}. "
                    f"Is a profile missing? {' or '.join(options)} would keep it"
                )
                yield Finding(FindingType.WARNING, resource, message)

    def _profiles_that_give(self, gone: set[str], path: str, moves: Moves) -> dict[Profiles, str]:
        """The smallest sets of more profiles that take the path to one that is gone, each with that path."""
        if moves not in self._trials:
            self._trials[moves] = dict(_with_more_profiles(moves))
        trials, now = self._trials[moves], moves.of(path).path
        # Most paths are of no profile's concern, and the pairs are many.
        singles = (trial for names, trial in trials.items() if len(names) == 1 and trial.concern(path))
        if all(trial.of(path).path == now for trial in singles):
            return {}
        results = {names: tidy(trial.of(path).path) for names, trial in trials.items()}
        found = [names for names, result in results.items() if result in gone and result != tidy(now)]
        # Pairs that differ in their first profile, the runtime's, would only repeat the advice.
        return {names: results[names] for names in found if names[:-1] == found[0][:-1]}


def node_paths(pod: PodTemplate) -> NodePaths:
    if not (of_volumes := set(map(tidy, host_paths(pod).values()))):
        return NodePaths(set(), set())
    places = {at: (path, host) for at, (path, host) in mount_places(pod).items() if host}
    in_texts: set[str] = set()
    for pointer, container in pod.containers():
        in_texts |= _on_node(texts_of(container), (places[at] for at in places if at.startswith(pointer + "/")))
    return NodePaths(of_volumes | {host for _, host in places.values()}, in_texts)


def _on_node(texts: Iterable[Text], mounts: Iterable[tuple[str, str]]) -> set[str]:
    """The paths in the texts: through the mounts that hold them, or else as they stand."""
    hosts: dict[str, list[str]] = defaultdict(list)
    for at, host in mounts:
        hosts[tidy(at)].append(host)
    result: set[str] = set()
    for path in (match[0] for text in texts for match, _ in paths_in(text)):
        mounted = [host + (below(path, at) or "") for at in folders_of(path) for host in hosts.get(at, ())]
        result.update(map(tidy, mounted or [path]))
    return result


def _with_more_profiles(moves: Moves) -> Iterator[tuple[Profiles, Moves]]:
    for count in (1, 2):
        for names in combinations(built_in_profiles(), count):
            with suppress(ProfileConflict):
                yield names, moves.with_profiles(names)


def _as_options(names: Profiles) -> str:
    return " ".join(f"--profile={name}" for name in names)
