"""Finds the profiles of a release that has no record of them, by comparing its host paths with the chart's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import combinations

from postrender.config.load import built_in, built_in_profiles
from postrender.filters.hostpaths.mounts import host_paths, mount_places
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.paths import below, canonical, folders_of, tidy
from postrender.filters.hostpaths.rule_sets import Profile, ProfileConflict
from postrender.filters.hostpaths.texts import paths_in_string, texts_of
from postrender.helm.revisions import Revisions
from postrender.manifest.pods import PodTemplate
from postrender.manifest.resource import Resource

_MAX_PROFILES = 3  # a runtime's, a platform's and one more


Paths = frozenset[str]
Places = frozenset[tuple[str, str]]  # mounts, each with its path in the container and on the node
PathsByFolder = dict[str, list[str]]


class Inference:
    """Many workloads may read one large ConfigMap, so every step that is about config is cached."""

    def __init__(self, revisions: Revisions) -> None:
        self._revisions = revisions
        self._versions = cache(revisions.versions)
        self._with_profiles = cache(Moves.with_profiles)
        self._best_fit = cache(self._find_best_fit)
        self._has_platform_path = cache(_has_platform_path)
        index = cache(_index_config)
        self._in_config = cache(lambda source, places: _on_node(index(source), places))

    def profiles_of(self, pod: PodTemplate, config: list[Resource], given: Moves) -> tuple[Profile, ...]:
        """The profiles that turn the chart's paths into the deployed ones."""
        found: tuple[Profile, ...] = ()
        for version in self._revisions.versions(pod.resource) if host_paths(pod) else ():
            old = PodTemplate(version, pod.pointer)
            unmoved = _in_volumes(pod) & _in_volumes(old)
            for chart, deployed in self._pairs(pod, old, config):
                found += self._best_fit(chart, deployed, unmoved, self._with_profiles(given, *found))
        return found

    def could_be_misled_by(self, pod: PodTemplate, config: list[Resource]) -> bool:
        """Whether the pod has a path that a later upgrade could take for the work of a profile."""
        if not host_paths(pod):
            return False
        places = _places(pod)
        in_config = (self._in_config(source, places) for source in config)
        return any(map(self._has_platform_path, (_in_volumes(pod), _in_containers(pod), *in_config)))

    def _pairs(self, pod: PodTemplate, old: PodTemplate, config: list[Resource]) -> Iterator[tuple[Paths, Paths]]:
        """The chart's and the deployed paths. Each part is compared alone: a text may list a volume's old path."""
        if old.resource is not pod.resource:
            yield _in_volumes(pod), _in_volumes(old)
            yield _in_containers(pod), _in_containers(old)
        places = _places(pod)
        old_places = _places(old)
        for source in config:
            for version in (version for version in self._versions(source) if version is not source):
                yield self._in_config(source, places), self._in_config(version, old_places)

    def _find_best_fit(self, chart: Paths, deployed: Paths, unmoved: Paths, given: Moves) -> tuple[Profile, ...]:
        """The fewest profiles that keep the most deployed paths which the given rules would lose."""
        lost = deployed - {tidy(given.of(path).path) for path in chart}
        best: tuple[Profile, ...] = ()
        best_count = 0
        for profiles, trial in self._trials(given, chart | lost) if lost else ():
            kept = [trial.of(path) for path in chart if tidy(trial.of(path).path) in lost]
            # A profile that was in force left no volume at a path that it moves, unless the target was taken.
            targets = (tidy(trial.of(path).path) for path in unmoved if trial.of(path).path != given.of(path).path)
            if len(kept) > best_count and any(move.matters for move in kept) and unmoved.issuperset(targets):
                best = profiles
                best_count = len(kept)
        return best

    def _trials(self, given: Moves, paths: Paths) -> Iterator[tuple[tuple[Profile, ...], Moves]]:
        """The given rules with each combination of the profiles that are about these paths."""
        folders = {folder for path in paths for folder in folders_of(canonical(path))}
        candidates = [
            Profile.built_in(name)._replace(is_shared=False)  # only this workload shows them
            for name, rules in built_in_profiles().items()
            if any(rule.target and {canonical(rule.source), canonical(rule.target)} & folders for rule in rules)
        ]
        for count in range(1, _MAX_PROFILES + 1):
            for profiles in combinations(candidates, count):
                with suppress(ProfileConflict):
                    yield profiles, self._with_profiles(given, *profiles)


def _in_volumes(pod: PodTemplate) -> Paths:
    """The pod's host paths, with and without each subPath, as far as a profile is about them."""
    paths = {*map(tidy, host_paths(pod).values()), *(host for _, host in mount_places(pod).values() if host)}
    return frozenset(path for path in paths if not _rule_paths().isdisjoint(folders_of(path)))


def _in_containers(pod: PodTemplate) -> Paths:
    texts = (text.value for _, container in pod.containers() for text in texts_of(container))
    return _on_node(_paths_by_folder(texts), _places(pod))


def _places(pod: PodTemplate) -> Places:
    """The mounts that are wide enough for a path to move within them."""
    places = mount_places(pod).values()
    return frozenset((tidy(at), host) for at, host in places if host and host in _folders_above_rules())


def _on_node(index: PathsByFolder, places: Places) -> Paths:
    """The indexed paths that a profile is about: as they stand, or as a mount shows them on the node."""
    return frozenset(
        tidy(f"{host}/{below(path, at)}")
        for at, host in {("/", "/"), *places}
        for rest in _folders_above_rules()[host]
        for path in index.get(tidy(at + rest), ())
    )


def _has_platform_path(paths: Paths) -> bool:
    return any(not _platform_folders().isdisjoint(folders_of(canonical(path))) for path in paths)


def _index_config(source: Resource) -> PathsByFolder:
    contents = source.content().values() if source.kind == "ConfigMap" else ()
    return _paths_by_folder(content.decode(errors="replace") for content in contents)


def _paths_by_folder(texts: Iterable[str]) -> PathsByFolder:
    index = defaultdict(list)
    for path in {match[0] for text in texts for match in paths_in_string(text)}:
        for folder in folders_of(path):
            index[folder].append(path)
    return index


@cache
def _rule_paths() -> set[str]:
    """The source and the target of every move in a profile, in each spelling."""
    rules = (rule for rules in built_in_profiles().values() for rule in rules)
    paths = {canonical(path) for r in rules if r.target and r.target != r.source for path in (r.source, r.target)}
    return paths | {"/var" + path for path in paths if below(path, "/run") is not None}


@cache
def _folders_above_rules() -> dict[str, list[str]]:
    """For each folder that holds one of `_rule_paths`, what follows the folder in those paths."""
    result = defaultdict(list)
    for path in _rule_paths():
        for folder in folders_of(path):
            result[folder].append(below(path, folder) or "")
    return dict(result)


@cache
def _platform_folders() -> set[str]:
    """The profiles' targets, except those of a deprecated path, to which no chart changes."""
    deprecated = {canonical(entry["from"]) for entry in built_in("hostpaths")["hostPaths"]}
    rules = (rule for rules in built_in_profiles().values() for rule in rules if not rule.is_alias)
    return {
        canonical(rule.target)
        for rule in rules
        if rule.target and rule.target != rule.source and canonical(rule.source) not in deprecated
    }
