"""Keeps a moved host path moved when its profile or rule is left out of a later upgrade."""

from collections.abc import Iterator
from functools import cache

from postrender.context import Context
from postrender.filters.hostpaths.inference import Inference
from postrender.filters.hostpaths.mounts import host_paths
from postrender.filters.hostpaths.moves import Moves
from postrender.filters.hostpaths.record import RECORD, format_record, parse_record
from postrender.filters.hostpaths.rule_sets import RuleSet
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import PodTemplate
from postrender.manifest.pointer import join
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

_Identity = tuple[str, str, str, str, bool]


class Memory:
    def __init__(self, context: Context) -> None:
        self._context = context
        is_install = context.helm_line and context.helm_line.changes_cluster
        self._is_release = bool(context.revisions.exist or context.baseline.release or is_install)
        self._inference = Inference(context.revisions)
        self._records = {} if context.config.forgets_host_paths else self._newest_records()
        self._distinct = list(dict.fromkeys(self._records.values()))
        self._shared = RuleSet()
        for record in self._distinct:
            shared = record._replace(profiles=tuple(profile for profile in record.profiles if profile.is_shared))
            self._shared = self._shared.with_remembered(shared)
        self._combine = cache(self._combined)
        self._format = cache(lambda moves: format_record(moves.rule_set))
        self._inferred: dict[Resource, Finding] = {}

    def all_moves(self, given: list[Moves]) -> list[Moves]:
        """The given rules, combined with each of the release's records."""
        return [self._combine(moves, record) for moves in given for record in self._distinct or [RuleSet()]]

    def recall(self, pod: PodTemplate, config: list[Resource], given: list[Moves]) -> dict[Moves, Moves]:
        """For each of the given rule sets, the one to apply. `config` is what the pod reads, before any edit."""
        record = self._records.get(self._identity(pod.resource), RuleSet())
        if record.is_empty:
            record = self._shared
        may_predate_records = not (self._records or self._context.config.forgets_host_paths)
        if may_predate_records and (profiles := self._inference.profiles_of(pod, config, given[0])):
            record = RuleSet(profiles=profiles)
            options = " ".join(f"--profile={profile.name}" for profile in profiles)
            message = (
                f"its deployed host paths are kept, since they are what {options} makes of the chart's. "
                "If it is the chart that changes them, give --profile=none"
            )
            self._inferred[pod.resource] = Finding(FindingType.WARNING, pod.resource, message)
        return {moves: self._combine(moves, record) for moves in given}

    def store(self, pod: PodTemplate, config: list[Resource], moves: Moves, has_moved: bool) -> None:
        """Annotates the workload itself, where a change restarts no pod."""
        pointer = join("/metadata/annotations", RECORD)
        if not moves.rule_set.is_empty and (has_moved or (host_paths(pod) and moves.overrides_a_default)):
            pod.resource.put(pointer, self._format(moves))
        elif self._is_release and self._inference.could_be_misled_by(pod, config):
            # An empty record says that these paths are the chart's own. A second pass keeps the first one's record.
            pod.resource.put(pointer, pod.resource.annotations.get(RECORD) or format_record(RuleSet()))

    def explain(self, pod: PodTemplate, given: Moves, applied: Moves) -> Iterator[Finding]:
        """Names what was applied to the workload without being given."""
        names = {profile.name for profile in given.rule_set.profiles}
        kept = [f"the profile {profile.name}" for profile in applied.rule_set.profiles if profile.name not in names]
        if len(applied.rule_set.own) > len(given.rule_set.own):
            kept.append("your hostPaths rules")
        if pod.resource in self._inferred:
            yield self._inferred[pod.resource]
        elif kept:
            message = f"the release remembers {' and '.join(kept)} from an earlier upgrade; --profile=none ends that"
            yield Finding(FindingType.NOTE, pod.resource, message)

    def _combined(self, given: Moves, record: RuleSet) -> Moves:
        if self._context.config.picks_profiles:  # the nodes may have changed, so `auto` replaces its earlier picks
            record = record._replace(profiles=tuple(profile for profile in record.profiles if not profile.is_picked))
        rules = given.rule_set.with_remembered(record)
        return given if rules == given.rule_set else Moves(rules, self._context.config.default_host_paths)

    def _newest_records(self) -> dict[_Identity, RuleSet]:
        """The records of the newest revision that has any. A failed one counts, as it may be applied in part."""
        baseline = self._context.baseline
        revisions = [[stream] for stream in (*baseline.failed, baseline.deployed) if stream]
        if revisions and baseline.latest:
            revisions[0].append(baseline.latest.hooks)
        return next(filter(None, map(self._records_in, revisions)), {})

    def _records_in(self, streams: list[Stream]) -> dict[_Identity, RuleSet]:
        documents = (document for stream in streams for document in stream.documents if RECORD in document.text)
        parsed: dict[str, RuleSet] = {}
        records = {}
        for resource in (resource for document in documents for resource in document.original()):
            if text := str(resource.annotations.get(RECORD) or ""):
                if text not in parsed:
                    parsed[text] = parse_record(text, f"the deployed {resource.label}")
                records[self._identity(resource)] = parsed[text]
        return records

    def _identity(self, resource: Resource) -> _Identity:
        namespace = resource.namespace or self._context.namespace
        return resource.group, resource.kind, namespace, resource.chart_name, bool(resource.hooks)
