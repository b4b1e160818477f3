"""Holds that let Services, budgets and policies select the old and the new pods of a rollout alike.

When a workload keeps its deployed selector, its pods carry the old labels beside the chart's, and what selects them
keeps its own deployed selector for as long. Any other selector is held only until the pods have its new labels.
"""

from collections.abc import Iterator
from functools import cached_property

from postrender.config.load import Workload
from postrender.filters.records import HELD
from postrender.findings import changed_field
from postrender.kube.managed_fields import is_helm, managers_of
from postrender.kube.pods import pod_selectors
from postrender.manifest.pods import Term, terms
from postrender.manifest.pointer import Object, get_map, join
from postrender.manifest.resource import Resource
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.invariants.traffic import (
    Place,
    Traffic,
    Values,
    has_new_selectors,
    labels_of,
    selecting_objects,
    without_nulls,
)
from postrender.upgrade.model import SELECTOR, Hold

_UNTIL_THE_PODS_MATCH = (
    "it keeps a selector that the running pods match; it gets the chart's with the next change after their rollout"
)


class HeldSelectors:
    def __init__(self, result: ResultingRelease) -> None:
        self._result = result
        self._context = result.context
        self._settled: set[Place] = set()  # the selectors that a workload's hold has dealt with
        self._impossible: set[Place] = set()  # those for which no hold is right

    @cached_property
    def _traffic(self) -> Traffic:
        """It is first needed for the first hold, so it sees the chart's own values."""
        return Traffic(self._result)

    def hold(self, workload: Workload, old: Resource) -> tuple[Object, tuple[Hold, ...]] | None:
        """Holds a workload's selector. Returns its new labels by pointer, and the holds of other objects.

        Returns None if something would then select other pods than the chart means.
        """
        traffic = self._traffic
        template = labels_of(workload)
        own = Place(workload.resource, SELECTOR)
        deployed_labels = template.value_in(old)
        values = self._relabelled_for(own, own.value_in(old), [template], [deployed_labels], {})
        followers = [each for each in traffic.followers_of(template) if each not in self._settled]
        for follower in followers:
            if values is None or follower in self._impossible:
                return None
            values = self._with_follower(follower, template, deployed_labels, values)
        if values is None:
            return None
        self._settled.update(followers)
        traffic.take_in(values)
        others = (place for place in values if place.resource is not workload.resource)
        holds = tuple(self._hold_beside(workload, place, values[place]) for place in others)
        return {template.pointer: values[template]} if template in values else {}, holds

    def holds_for_rollout(self) -> Iterator[Hold]:
        """Holds each other selector that would lose its running pods. No pod gets a label, so none restarts for it."""
        result = self._result
        changed = {each for each in selecting_objects(result) if has_new_selectors(result, each)}
        if not (changed and self._context.revisions.exist):
            return
        traffic = self._traffic
        for place in traffic.followers:
            if place.resource in changed and place not in self._settled and (held := self._for_rollout(place)):
                traffic.take_in({place: held})
                shown = (changed_field(place.pointer, held, place.value_in()),)
                yield Hold(place.resource, {place.pointer: held}, _UNTIL_THE_PODS_MATCH, shown)

    def _for_rollout(self, place: Place) -> Object | None:
        traffic, result = self._traffic, self._result
        meant = traffic.meant_by(place)
        if not (meant and self._may_be_held(place)) or self._is_as_deployed(place):
            return None
        if any(result.is_replaced(template.resource) for template in meant):
            return None  # a recreate gives the running pods the labels that the chart's selector needs
        if not (earlier := traffic.earlier_selectors(place)):
            return None
        running = self._selected_by(earlier, [labels for template in meant for labels in traffic.running(template)])
        if self._selects_all(place.value_in(), running):
            deployed = self._context.revisions.deployed.find(place.resource)
            if not (deployed and HELD in deployed.annotations and result.is_repeat):
                return None
        candidates = self._candidates(place, earlier, meant, running)
        held = next((each for each in candidates if self._fits(place, {place: each})), None)
        return None if held == place.value_in() else held

    def _with_follower(self, place: Place, template: Place, deployed_labels: Object, values: Values) -> Values | None:
        """Adds the hold of a Service, budget or policy that the chart points at a held workload."""
        traffic = self._traffic
        meant = traffic.meant_by(place)
        earlier = traffic.earlier_selectors(place)
        own_pods = traffic.running(template) or [deployed_labels]
        others = [labels for each in meant if each != template for labels in traffic.running(each)]
        selected = self._selected_by(earlier, [*own_pods, deployed_labels, *others])
        running = selected or own_pods
        has_no_gap = self._selects_all(place.value_in(), running)
        if has_no_gap and (self._is_as_deployed(place) or not selected):
            return values
        candidates = self._candidates(place, earlier, meant, running) if self._may_be_held(place) else []
        for candidate in candidates:
            if candidate == place.value_in():
                return values
            if held := self._relabelled_for(place, candidate, meant, running, values):
                return held
        if has_no_gap or not (selected and traffic.followers[place].carries_traffic):
            return values
        self._impossible.add(place)
        return None

    def _candidates(
        self, place: Place, earlier: list[Object], meant: list[Place], running: list[Object]
    ) -> list[Object]:
        """The selectors that select all the running pods, the best first."""
        traffic = self._traffic
        of_chart = place.value_in()
        at_run_time = traffic.run_time_terms(of_chart)
        candidates = [each for each in earlier if traffic.run_time_terms(each) == at_run_time]
        # If a label that is set at run time changes, no selector can be known to select the running pods.
        if self._selected_by(candidates, running) or not self._selected_by(earlier, running):
            candidates += [of_chart, self._shared_selector(place, meant, running)]
        return [each for each in candidates if terms(each) and self._selects_all(each, running)]

    def _shared_selector(self, place: Place, meant: list[Place], running: list[Object]) -> Object:
        """A selector of the terms that old and new pods all meet, from the chart's selector and the workloads' own."""
        traffic = self._traffic
        of_chart = place.value_in()
        deployed = self._context.revisions.deployed
        of_workloads = [get_map((deployed.find(each.resource) or each.resource).data, SELECTOR) for each in meant]
        all_terms = [term for selector in (of_chart, *of_workloads) for term in terms(selector)]
        # A held workload's pods keep the labels of its selector, though the chart's template may lack them.
        pods = [*running, *(running[0] | each.value_in() for each in meant if running)]
        shared = [term for term in {str(term): term for term in all_terms}.values() if all(map(term.admits, pods))]
        return _selector_of([*shared, *traffic.run_time_terms(of_chart)], is_plain=place.resource.is_core("Service"))

    def _relabelled_for(
        self, place: Place, selector: Object, templates: list[Place], running: list[Object], values: Values
    ) -> Values | None:
        """The values, with the selector held and the templates labelled to match it. None if that cannot be done."""
        traffic = self._traffic
        needed = {term.key: running[0][term.key] for term in terms(selector) if term.key in running[0]}
        values = values | {place: selector}
        relabelled = []
        for template in templates:
            labels = values.get(template, template.value_in())
            if not traffic.selects(selector, labels):
                values[template] = labels | {key: value for key, value in needed.items() if key not in labels}
                relabelled.append(template)
                if not traffic.selects(selector, values[template]):
                    return None
        if any(traffic.has_wrong_selector(each, values) for each in relabelled):
            return None
        return values if self._fits(place, values) else None

    def _fits(self, place: Place, values: Values) -> bool:
        """Whether the held selector selects just the pods that the chart means, among those of other releases too."""
        traffic = self._traffic
        if any(traffic.wrong_pods(place, values)):
            return False
        return place not in traffic.followers or not traffic.wrong_outside_pods(place, values[place])

    def _may_be_held(self, place: Place) -> bool:
        """A policy's peer that looks in other namespaces too may need the chart's labels there."""
        looks_only_here = self._traffic.followers[place].looks_only_in(self._traffic.namespace_of(place))
        return looks_only_here and not self._result.review.record(place.resource).is_ignored

    def _is_as_deployed(self, place: Place) -> bool:
        deployed = self._context.revisions.deployed.find(place.resource)
        return bool(deployed and place.value_in() in self._traffic.selectors_in(deployed, place))

    def _selects_all(self, selector: Object, pods: list[Object]) -> bool:
        return all(self._traffic.selects(selector, labels) for labels in pods)

    def _selected_by(self, selectors: list[Object], pods: list[Object]) -> list[Object]:
        return [labels for labels in pods if any(self._traffic.selects(each, labels) for each in selectors)]

    def _hold_beside(self, workload: Workload, place: Place, value: Object) -> Hold:
        if place in self._traffic.labels:
            message = f"its pods get the labels that are held for {workload.resource.label}, as one object selects both"
        else:
            message = f"it keeps a selector that old and new pods match, as {workload.resource.label} does"
        shown = (changed_field(place.pointer, value, place.value_in()),)
        return Hold(place.resource, {place.pointer: value}, message, shown)


def _selector_of(selector: list[Term], is_plain: bool) -> Object:
    """A label selector, or a Service's plain map of labels."""
    labels = {term.key: term.values[0] for term in selector if term.operator == "In" and len(term.values) == 1}
    if is_plain:
        return labels
    expressions = [
        {"key": term.key, "operator": term.operator} | ({"values": term.values} if term.values else {})
        for term in selector
        if not (term.operator == "In" and len(term.values) == 1)
    ]
    return {key: value for key, value in (("matchLabels", labels), ("matchExpressions", expressions)) if value}


def remove_leftover_selector_keys(result: ResultingRelease) -> Iterator[Hold]:
    """Gives a selector a null for each key that a failed upgrade has added to the live object.

    Helm's client-side patch removes only the keys that its deployed manifest has. Every other request removes such a
    key by itself, and would store a null as "".
    """
    context = result.context
    is_checked = context.rehearsal or context.baseline.failed
    if not (is_checked and context.live and context.live.rehearsal.sends_patches):
        return
    for resource in selecting_objects(result):
        deployed = context.revisions.helms_original(resource)
        if not deployed or result.review.record(resource).is_ignored:
            continue
        for place in (Place(resource, each.pointer) for each in pod_selectors(resource, "")):
            live = context.live_version(resource) if place.is_merged and place.value_in() else None
            if live and (hold := _without_leftover_keys(result, place, deployed, live)):
                yield hold


def _without_leftover_keys(result: ResultingRelease, place: Place, deployed: Resource, live: Resource) -> Hold | None:
    pointer = place.pointer if place.resource.is_core("Service") else f"{place.pointer}/matchLabels"
    labels = get_map(place.resource.data, pointer)
    stored = get_map(deployed.data, pointer)
    left = {key: value for key, value in get_map(live.data, pointer).items() if key not in labels | stored}
    # Others, such as Argo Rollouts, add keys of their own.
    managers = managers_of(live, place.pointer) if left else set()
    if not (managers and all(map(is_helm, managers))):
        failed = [get_map(each.data, pointer) for each in result.context.revisions.versions(place.resource)]
        left = {key: value for key, value in left.items() if any(key in each for each in failed)}
    if not left and stored != labels and without_nulls(stored) == labels and result.is_repeat:
        left = {key: None for key in stored if key not in labels}
    if not left:
        return None
    shown = tuple(changed_field(join(pointer, key), value, None) for key, value in left.items() if value is not None)
    message = "its selector loses the keys that an unfinished upgrade has added"
    return Hold(place.resource, {pointer: labels | dict.fromkeys(left)}, message, shown)
