"""Keeps a moved host path moved when its profile or rule is left out of a later upgrade.

Each workload stores the rules that moved its paths in the annotation postrender/host-paths.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from postrender.config.load import NO_PROFILE, built_in_profiles
from postrender.config.rules import HostPathRule
from postrender.config.schema import validated
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.hostpaths.rules import (
    Moves,
    Profile,
    ProfileConflict,
    RuleSet,
    below,
    canonical,
    host_below,
    tidy,
)
from postrender.filters.hostpaths.text import paths_in_string, texts_of
from postrender.filters.hostpaths.volumes import host_paths, mount_places
from postrender.filters.records import HOST_PATHS, annotated_with, annotation_pointer, manifests_with_options
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import Object, get_int, get_list, get_text
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem

_VERSION = 1
_Identity = tuple[str, str, str, str, bool]
_Change = tuple[frozenset[str], frozenset[str]]  # the paths that an upgrade removes, and those that it adds


class Memory:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._context = context
        self._records = {} if context.config.forgets_host_paths else self._newest_records(stream)
        self._distinct = list(dict.fromkeys(self._records.values()))
        self._shared = RuleSet()
        for record in self._distinct:
            shared = record._replace(profiles=tuple(profile for profile in record.profiles if profile.is_shared))
            self._shared = self._shared.with_remembered(shared)
        self._combine = cache(self._combined)
        self._format = cache(lambda moves: _format_record(moves.rule_set))
        self._with_profile = cache(lambda moves, name: moves.with_profiles(Profile.built_in(name)))
        self._change_in_config = cache(self._find_change_in_config)  # many workloads may read one large ConfigMap

    def all_moves(self, given: list[Moves]) -> list[Moves]:
        """Returns the given rules, combined with each of the release's records."""
        return [self._combine(moves, record) for moves in given for record in self._distinct or [RuleSet()]]

    def recall(self, pod: PodTemplate, given: list[Moves]) -> dict[Moves, Moves]:
        """Returns the rules to apply to the workload, for each of the given rule sets."""
        record = self._records.get(self._identity(pod.resource), RuleSet())
        return {moves: self._combine(moves, self._shared if record.is_empty else record) for moves in given}

    def store(self, pod: PodTemplate, moves: Moves, has_moved: bool) -> None:
        """Annotates the workload itself, where a change restarts no pod."""
        if not moves.rule_set.is_empty and (has_moved or (host_paths(pod) and moves.overrides_a_default)):
            pod.resource.put(annotation_pointer(HOST_PATHS), self._format(moves))

    def explain(self, pod: PodTemplate, given: Moves, applied: Moves) -> Iterator[Finding]:
        """Names what was applied to the workload without being given."""
        names = {profile.name for profile in given.rule_set.profiles}
        kept = [f"the profile {profile.name}" for profile in applied.rule_set.profiles if profile.name not in names]
        if len(applied.rule_set.own) > len(given.rule_set.own):
            kept.append("your hostPaths rules")
        if kept:
            message = f"the release remembers {' and '.join(kept)} from an earlier upgrade; --profile=none ends that"
            yield Finding(FindingType.NOTE, pod.resource, message)

    def check_unrecorded_moves(self, pod: PodTemplate, config: list[Resource], moves: Moves) -> Iterator[Problem]:
        """Stops if a deployed path is what a profile makes of the new one, and the release has no record.

        An early postrender may have moved the path, or the chart may change it now. Only the user knows which.
        """
        if self._records or self._context.config.forgets_host_paths or not host_paths(pod):
            return
        if not (deployed := self._context.revisions.deployed.find(pod.resource)):
            return
        old = PodTemplate(deployed, pod.pointer)
        on_node = [("/", "/")]
        in_mounts = [*on_node, *((at, host) for at, host in set(mount_places(pod).values()) if host)]
        changes = [
            (_change(_in_volumes(old), _in_volumes(pod)), on_node),
            (_change(_in_containers(old), _in_containers(pod)), in_mounts),
            *((self._change_in_config(source), in_mounts) for source in config),
        ]
        for (removed, added), mounts in (each for each in changes if all(each[0])):
            for path in sorted(added):
                if profiles := dict(self._profiles_that_move(path, removed, mounts, moves)):
                    yield _unrecorded_move(pod, path, profiles)
                    return

    def _profiles_that_move(
        self, path: str, deployed: frozenset[str], mounts: list[tuple[str, str]], moves: Moves
    ) -> Iterator[tuple[tuple[str, ...], str]]:
        """Yields the profiles that turn the path into a deployed one, as the node or one of the mounts shows both."""
        for at, host in mounts:
            if (rest := below(path, at)) is not None:
                for names, target in self._targets(tidy(f"{host}/{rest}"), moves):
                    if (end := host_below(target, host)) is not None and canonical(f"{at}/{end}") in deployed:
                        yield names, tidy(f"{at}/{end}")

    def _targets(self, path: str, moves: Moves, names: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
        """Yields where each profile moves a path of the node, and where each further profile then takes it."""
        for name in built_in_profiles():
            with suppress(ProfileConflict):
                more = self._with_profile(moves, name)
                if canonical(target := more.of(path).path) != canonical(moves.of(path).path) and more.of(path).matters:
                    yield (*names, name), target
                    yield from self._targets(path, more, (*names, name))

    def _find_change_in_config(self, source: Resource) -> _Change:
        deployed = self._context.revisions.deployed.find(source)
        if source.kind != "ConfigMap" or not deployed or deployed is source:
            return frozenset(), frozenset()
        before, after = (
            (text.decode(errors="replace") for text in each.content().values()) for each in (deployed, source)
        )
        return _change(_paths_in(before), _paths_in(after))

    def _combined(self, given: Moves, record: RuleSet) -> Moves:
        if self._context.config.picks_profiles:  # the nodes may have changed, so `auto` replaces its earlier picks
            record = record._replace(profiles=tuple(profile for profile in record.profiles if not profile.is_picked))
        rules = given.rule_set.with_remembered(record)
        return given if rules == given.rule_set else Moves(rules, self._context.config.default_host_paths)

    def _newest_records(self, stream: Stream) -> dict[_Identity, RuleSet]:
        """Returns the records of the newest revision that has any."""
        baseline = self._context.baseline
        # Older revisions cost a run of Helm each, so they are read only for a chart that has hostPath volumes.
        has_volumes = any(document.may_mention(["hostPath"]) for document in stream.documents)
        manifests = manifests_with_options(baseline) if has_volumes else [*baseline.failed, *baseline.streams[:1]]
        revisions = [[manifest] for manifest in manifests]
        if revisions and baseline.latest:
            revisions[0].append(baseline.latest.hooks)
        return next(filter(None, map(self._records_in, revisions)), {})

    def _records_in(self, manifests: list[Stream]) -> dict[_Identity, RuleSet]:
        parsed: dict[str, RuleSet] = {}
        records = {}
        for resource in (each for manifest in manifests for each in annotated_with(manifest, HOST_PATHS)):
            if text := str(resource.annotations[HOST_PATHS] or ""):
                if text not in parsed:
                    parsed[text] = _parse_record(text, f"the deployed {resource.label}")
                records[self._identity(resource)] = parsed[text]
        return records

    def _identity(self, resource: Resource) -> _Identity:
        namespace = resource.namespace or self._context.namespace
        return resource.group, resource.kind, namespace, resource.chart_name, bool(resource.hooks)


def _unrecorded_move(pod: PodTemplate, path: str, profiles: dict[tuple[str, ...], str]) -> Problem:
    deployed = next(iter(profiles.values()))
    message = (
        f"the host path {deployed} would become {path}. Either a profile moved it in an earlier upgrade, or the chart "
        "changes it now; the release has no record that tells which"
    )
    keeping = (
        Fix(f"keep {old}", options=tuple(f"--profile={name}" for name in names)) for names, old in profiles.items()
    )
    following = Fix(f"take the chart's {path}", options=(f"--profile={NO_PROFILE}",))
    return Problem(pod.resource, message, fixes=(*keeping, following))


def _change(before: set[str], after: set[str]) -> _Change:
    """Only a removed path is made canonical, since an added one may be in a mount at /var/run."""
    return frozenset(map(canonical, before - after)), frozenset(after - before)


def _in_volumes(pod: PodTemplate) -> set[str]:
    """Returns the pod's host paths, with and without each subPath."""
    return {*map(tidy, host_paths(pod).values()), *(host for _, host in mount_places(pod).values() if host)}


def _in_containers(pod: PodTemplate) -> set[str]:
    return _paths_in(text.value for _, container in pod.containers() for text in texts_of(container))


def _paths_in(texts: Iterable[str]) -> set[str]:
    return {tidy(match[0]) for text in texts for match in paths_in_string(text)}


def _format_record(rules: RuleSet) -> str:
    """Returns the annotation's value. It is sorted, so that the order of the options does not change the object."""
    record: Object = {"version": _VERSION}
    if rules.own:
        own = sorted(rules.own, key=lambda rule: (canonical(rule.source), rule.is_exact))
        record["hostPaths"] = list(map(_entry, own))
    if rules.profiles:
        record["profiles"] = [
            {"name": each.name, "auto": each.is_picked, "shared": each.is_shared}
            | {"hostPaths": list(map(_entry, each.rules))}
            for each in sorted(rules.profiles, key=lambda profile: profile.name)
        ]
    return json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def _parse_record(text: str, owner: str) -> RuleSet:
    try:
        record = json.loads(text)
        if get_int(record, "/version") != _VERSION:
            raise ValueError("unknown version")
        return RuleSet(_rules(record), tuple(map(_profile, get_list(record, "/profiles"))))
    except (ValueError, RecursionError, Error):
        raise Error(
            f"{owner}: the annotation {HOST_PATHS} is damaged, or is from a newer postrender. To go on without it, "
            "give --profile=none beside all the profiles and hostPaths rules that the release needs"
        ) from None


def _profile(entry: object) -> Profile:
    if not isinstance(entry, dict):
        raise ValueError("not a profile")
    return Profile(get_text(entry, "/name"), _rules(entry), entry.get("auto") is True, entry.get("shared") is True)


def _rules(holder: Object) -> tuple[HostPathRule, ...]:
    if not (entries := holder.get("hostPaths")):
        return ()
    config = validated(json.dumps({"hostPaths": entries}, ensure_ascii=False), HOST_PATHS)
    return tuple(map(HostPathRule.parse, config["hostPaths"]))


def _entry(rule: HostPathRule) -> Object:
    """Returns the rule as a config file has it, without the keys that have their default value."""
    entry = {
        "from": rule.source,
        "to": rule.target,
        "match": None if rule.is_exact else "prefix",
        "alias": rule.is_alias or None,
        "volumesOnly": rule.is_for_volumes or None,
        "warning": rule.warning,
    }
    return {key: value for key, value in entry.items() if value is not None}
