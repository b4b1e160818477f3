"""What else has to stay when a workload keeps its deployed selector.

Its pods carry the old labels beside the chart's. Its Services, budgets and network policies keep their deployed
selectors, so they match old and new pods alike, in the rollout and in a rollback.
"""

from copy import deepcopy
from functools import cached_property
from typing import NamedTuple

from postrender.config.kinds import POD_SELECTORS
from postrender.config.load import Workload
from postrender.context import Context
from postrender.filters.records import HELD
from postrender.findings import changed_field
from postrender.manifest.pods import Term, terms
from postrender.manifest.pointer import Object, find, get_map, join
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.model import SELECTOR, Hold


class _Place(NamedTuple):
    """Where an object has pod labels, or a selector of pods."""

    resource: Resource
    pointer: str

    def value_in(self, version: Resource | None = None) -> Object:
        return _without_nulls(get_map((version or self.resource).data, self.pointer))


class _Chart(NamedTuple):
    """The values that the chart gives, before any hold."""

    labels: dict[_Place, Object]
    selectors: dict[_Place, Object]
    long_running: set[Resource]
    carry_traffic: set[Resource]
    template_labels: set[tuple[str, str]]  # of all pod templates, also the deployed ones


_Edits = dict[_Place, Object]


class HeldSelectors:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream, self._context = stream, context

    def hold(self, workload: Workload, old: Resource) -> tuple[Object, tuple[Hold, ...]] | None:
        """The workload's labels by pointer, and the holds of other objects. None if something would select wrongly."""
        chart = self._chart
        own_labels = _labels_of(workload)
        own_selector = _Place(workload.resource, SELECTOR)
        running = own_labels.value_in(old)
        edits = self._keeping(own_selector, own_selector.value_in(old), [own_labels], running, {})
        for selector, of_chart in chart.selectors.items():
            if edits is None:
                break
            is_workload = selector.resource in chart.long_running
            if (
                not is_workload
                and self._selects(of_chart, chart.labels[own_labels])
                and self._meet(selector, own_labels)
            ):
                edits = self._with_follower(selector, own_labels, running, edits)
        if edits is None:
            return None
        others = (place for place in edits if place.resource is not workload.resource)
        holds = tuple(self._hold_of(place, edits[place], workload) for place in others)
        return {own_labels.pointer: edits[own_labels]} if own_labels in edits else {}, holds

    def _with_follower(self, selector: _Place, own_labels: _Place, running: Object, edits: _Edits) -> _Edits | None:
        """Adds the hold of a Service, budget or policy that the chart points at the workload."""
        chart = self._chart
        of_chart = chart.selectors[selector]
        deployed = next((each for each in self._earlier_values(selector) if self._selects(each, running)), None)
        if deployed is None or deployed == selector.value_in():
            return edits
        selected = [
            place
            for place, labels in chart.labels.items()
            if place.resource in chart.long_running and self._selects(of_chart, labels) and self._meet(selector, place)
        ]
        is_same_at_run_time = self._run_time_terms(deployed) == self._run_time_terms(of_chart)
        if is_same_at_run_time and (with_hold := self._keeping(selector, deployed, selected, running, edits)):
            return with_hold
        has_no_gap = self._selects(of_chart, running) and self._selects(
            deployed, edits.get(own_labels, own_labels.value_in())
        )
        return edits if has_no_gap or selector.resource not in chart.carry_traffic else None

    def _keeping(
        self, selector: _Place, deployed: Object, pods: list[_Place], running: Object, edits: _Edits
    ) -> _Edits | None:
        """The edits, with the selector held and the `pods` labelled to match it. None if that cannot be done."""
        needed = {term.key: running[term.key] for term in terms(deployed) if term.key in running}
        edits = edits | {selector: deployed}
        relabelled = []
        for place in pods:
            labels = edits.get(place, place.value_in())
            if not self._selects(deployed, labels):
                edits[place] = labels | {key: value for key, value in needed.items() if key not in labels}
                relabelled.append(place)
                if not self._selects(deployed, edits[place]):
                    return None
        pairs = [(selector, place) for place in self._chart.labels]
        pairs += [(other, place) for other in self._chart.selectors for place in relabelled]
        return None if any(self._selects_wrongly(*pair, edits) for pair in pairs) else edits

    def _selects_wrongly(self, selector: _Place, pods: _Place, edits: _Edits) -> bool:
        chart = self._chart
        now = edits.get(selector) or get_map(selector.resource.data, selector.pointer)
        is_selected = self._selects(now, edits.get(pods) or get_map(pods.resource.data, pods.pointer))
        if is_selected == self._selects(chart.selectors[selector], chart.labels[pods]) or not self._meet(
            selector, pods
        ):
            return False
        if selector.resource not in chart.long_running and pods.resource in chart.long_running:
            return True
        # Controllers go by ownership, and no Service is meant for a Job's pods. So here only a new overlap counts.
        deployed = self._deployed_version(pods.resource)
        return is_selected and not (deployed and self._selects(now, pods.value_in(deployed)))

    def _selects(self, selector: Object, labels: Object) -> bool:
        """Whether it selects the pods of a template, or those of them that get a label at run time."""
        later = self._run_time_terms(selector)
        known = [term for term in terms(selector) if term not in later]
        return bool(known) and all(term.admits(labels) for term in known)

    def _run_time_terms(self, selector: Object) -> list[Term]:
        """Those that ask for a label which no template has, such as a pod's name or a database's leader."""
        known = self._chart.template_labels
        asking = (term for term in terms(selector) if term.operator == "In")
        return [term for term in asking if not any((term.key, value) in known for value in term.values)]

    def _deployed_version(self, resource: Resource) -> Resource | None:
        latest = self._context.baseline.latest
        if resource.hooks and latest:
            return next((hook for hook in latest.hooks.everything() if hook.label == resource.label), None)
        return self._context.revisions.deployed.find(resource)

    def _meet(self, one: _Place, other: _Place) -> bool:
        default = self._context.namespace
        return (one.resource.namespace or default) == (other.resource.namespace or default)

    def _earlier_values(self, place: _Place) -> list[Object]:
        revisions = self._context.revisions
        versions = [*revisions.versions(place.resource), self._context.live_version(place.resource)]
        if not any(versions):  # it may take the place of one that the chart drops
            dropped = (old for old in revisions.deployed.dropped() if old.kind == place.resource.kind)
            versions = [old for old in dropped if self._meet(place, place._replace(resource=old))]
        return [place.value_in(version) for version in versions if version]

    def _hold_of(self, place: _Place, value: Object, workload: Workload) -> Hold:
        shown = (changed_field(place.pointer, value, place.value_in()),)
        if place in self._chart.labels:
            message = f"its pods get the labels that are held for {workload.resource.label}, as one object selects both"
            return Hold(place.resource, {place.pointer: value}, message, shown)
        message = f"its deployed selector stays, as that of {workload.resource.label} does"
        return Hold(place.resource, {place.pointer: self._undoing_failed_upgrades(place, value)}, message, shown)

    def _undoing_failed_upgrades(self, place: _Place, value: Object) -> Object:
        """Helm's client-side patch leaves a key that a failed upgrade has added, unless the manifest has a null."""
        release = self._context.live
        if not (release and release.rehearsal.flags.patches and (live := self._context.live_version(place.resource))):
            return value
        if self._context.baseline.failed:
            return _with_nulls(value, place.value_in(live))
        return self._as_deployed(place, value) if release.rehearsal.sends_patches else value

    def _as_deployed(self, place: _Place, value: Object) -> Object:
        """The nulls stay until the object changes, so that the same upgrade again gives the same manifest."""
        old = self._context.revisions.deployed.find(place.resource)
        held = Resource(deepcopy(place.resource.data))
        held.put(place.pointer, value)
        held.put(join("/metadata/annotations", HELD), old and old.annotations.get(HELD))
        marked = self._context.baseline.owner.marked
        is_same = old and _without_nulls(marked(old.data)) == _without_nulls(marked(held.data))
        return get_map(old.data, place.pointer) if old and is_same else value

    @cached_property
    def _chart(self) -> _Chart:
        """Read at the first hold, so it sees none."""
        context = self._context
        # Only a release shows whether a hook's pods were selected before.
        workloads = [
            each
            for each in context.config.workloads_in(self._stream)
            if context.baseline.latest or not each.resource.hooks
        ]
        long_running = {each.resource for each in workloads if each.rule.owns is not None and not each.resource.hooks}
        selectors = [_Place(each.resource, SELECTOR) for each in workloads if each.resource in long_running]
        carry_traffic = set()
        for rule in POD_SELECTORS:
            for resource in self._stream.select({rule.kind.kind}):
                if resource.group == rule.kind.group and not (resource.hooks or context.config.workload_of(resource)):
                    selectors += [_Place(resource, at) for path in rule.paths for at, _ in find(resource.data, path)]
                    carry_traffic.update([resource] if rule.carries_traffic else [])
        places = list(map(_labels_of, workloads))
        templates = [
            *(place.value_in() for place in places),
            *(old for place in places for old in self._earlier_values(place)),
        ]
        return _Chart(
            labels={place: place.value_in() for place in places},
            selectors={place: place.value_in() for place in selectors},
            long_running=long_running,
            carry_traffic=carry_traffic,
            template_labels={(key, str(value)) for labels in templates for key, value in labels.items()},
        )


def _labels_of(workload: Workload) -> _Place:
    return _Place(workload.resource, workload.pointer + "/metadata/labels")


def _without_nulls(value: Object) -> Object:
    """A copy."""
    kept = ((key, child) for key, child in value.items() if child is not None)
    return {key: _without_nulls(child) if isinstance(child, dict) else child for key, child in kept}


def _with_nulls(value: Object, live: Object) -> Object:
    """The value, with a null for each key that only the live one has."""
    nested = {key: _with_nulls(child, get_map(live, f"/{key}")) for key, child in value.items() if type(child) is dict}
    return value | nested | {key: None for key in live if key not in value}
