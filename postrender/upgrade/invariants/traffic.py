"""Each Service, budget and policy keeps its ready pods during the rollout, and gains none that the chart does not mean.

The chart *means* the pods that its own selector selects among its own pod templates, before any hold.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from postrender.config.kinds import POD_SELECTORS
from postrender.config.load import Workload
from postrender.config.rules import Strategy
from postrender.findings import changed_field
from postrender.helm.ownership import is_kept
from postrender.kube.pods import PodSelector, controller_of, is_ready, pod_selectors
from postrender.manifest.pods import Term, selects, terms
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import ObjectRef, Resource
from postrender.problems import Problem, warning
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.model import SELECTOR
from postrender.words import listed

T = TypeVar("T")
_INDEX = re.compile(r"/\d+(?=/)")


class Place(NamedTuple):
    """Where an object has the labels of its pods, or a selector of pods."""

    resource: Resource
    pointer: str

    def value_in(self, version: Resource | None = None) -> Object:
        """A copy without nulls, from the object itself or from another version of it."""
        return without_nulls(get_map((version or self.resource).data, self.pointer))

    @property
    def is_merged(self) -> bool:
        """Whether a client-side patch merges the selector key by key. It replaces a list, and a budget's selector."""
        return self.resource.kind != "PodDisruptionBudget" and not _INDEX.search(self.pointer)


Values = dict[Place, Object]  # to be used in place of those that the objects have


def labels_of(workload: Workload) -> Place:
    return Place(workload.resource, workload.pointer + "/metadata/labels")


def without_nulls(value: Object) -> Object:
    kept = ((key, child) for key, child in value.items() if child is not None)
    return {key: without_nulls(child) if isinstance(child, dict) else child for key, child in kept}


def selecting_objects(result: ResultingRelease) -> list[Resource]:
    """The Services, budgets and policies that Helm sends."""
    found = result.stream.select({rule.kind.kind for rule in POD_SELECTORS})
    return [each for each in found if each.name and not (each.hooks or result.context.config.workload_of(each))]


def has_new_selectors(result: ResultingRelease, resource: Resource) -> bool:
    """Whether a Service, budget or policy is new, or a stored version of it has other selectors."""

    def selectors(version: Resource) -> list[Object]:
        return [each.selector for each in pod_selectors(version, "")]

    versions = result.context.revisions.versions(resource)
    return any(old is not resource and selectors(old) != selectors(resource) for old in versions) or not versions


class _ByLabel(Generic[T]):
    """Finds the items that a selector may select, without a look at all the others."""

    def __init__(self) -> None:
        self._all: dict[T, None] = {}
        self._with: dict[tuple[str, str], dict[T, None]] = {}

    def add(self, item: T, labels: Object) -> None:
        self._all[item] = None
        for key, value in labels.items():
            self._with.setdefault((key, str(value)), {})[item] = None

    def rarest(self, selector: list[Term]) -> Term | None:
        """Of the terms that ask for a label, the one that the fewest items meet."""
        asking = (term for term in selector if term.operator == "In")
        return min(asking, key=self._count, default=None)

    def _count(self, term: Term) -> int:
        return sum(len(self._with.get((term.key, value), ())) for value in term.values)

    def candidates(self, selector: list[Term]) -> Iterable[T]:
        if not (term := self.rarest(selector)):
            return self._all if selector else ()
        return [item for value in term.values for item in self._with.get((term.key, value), ())]


class Traffic:
    """Which selectors of the release select which pods. It takes the values that it first sees for the chart's."""

    def __init__(self, result: ResultingRelease) -> None:
        self._result = result
        context = self._context = result.context
        # Only a release shows whether a hook's pods were selected before.
        workloads = [each for each in result.workloads if context.baseline.latest or not each.resource.hooks]
        self.labels = {place: place.value_in() for place in map(labels_of, workloads)}
        long_running = [each.resource for each in workloads if each.rule.owns is not None and not each.resource.hooks]
        self._long_running = set(long_running)
        # The selectors of Services, budgets and policies.
        self.followers = {
            Place(resource, found.pointer): found._replace(selector=without_nulls(found.selector))
            for resource in selecting_objects(result)
            for found in pod_selectors(resource, context.namespace)
        }
        self._selectors = dict(self.followers)
        for resource in long_running:
            own = Place(resource, SELECTOR)
            self._selectors[own] = PodSelector(SELECTOR, own.value_in(), False, [self.namespace_of(own)], None)
        dropped = [labels_of(each) for each in result.dropped_workloads if each.rule.owns is not None]
        templates = [*self.labels, *dropped]
        self._stored_labels = {place: [place.value_in(each) for each in self._versions(place)] for place in templates}
        all_labels = [*self.labels.values(), *(each for found in self._stored_labels.values() for each in found)]
        self._template_labels = {(key, str(value)) for labels in all_labels for key, value in labels.items()}
        self._templates: _ByLabel[Place] = _ByLabel()
        self._selectors_by_label: dict[tuple[str, str] | None, dict[Place, None]] = {}
        self._outside: dict[str, _ByLabel[Resource]] = {}
        for place, versions in self._stored_labels.items():
            for labels in versions:
                self._templates.add(place, labels)
        self.take_in(self.labels)
        self.take_in({place: found.selector for place, found in self._selectors.items()})

    def take_in(self, values: Values) -> None:
        """Call this with each hold, so that later searches find the held labels and selectors."""
        for place, value in values.items():
            if place in self.labels:
                self._templates.add(place, value)
                continue
            term = self._templates.rarest(self._template_terms(value))
            for label in [(term.key, each) for each in term.values] if term else [None]:
                self._selectors_by_label.setdefault(label, {})[place] = None

    # Which selector selects which pods.

    def selects(self, selector: Object, labels: Object) -> bool:
        """Whether it selects the pods of a template, or those of them that get a label at run time."""
        later = [term for term in self.run_time_terms(selector) if term.key not in labels]
        known = [term for term in terms(selector) if term not in later]
        return bool(known) and all(term.admits(labels) for term in known)

    def run_time_terms(self, selector: Object) -> list[Term]:
        """The terms that ask for a label which no template has, such as a pod's name or a database's leader."""
        known = self._template_terms(selector)
        return sorted(term for term in terms(selector) if term not in known)

    def _template_terms(self, selector: Object) -> list[Term]:
        def is_known(term: Term) -> bool:
            return any(not value or (term.key, value) in self._template_labels for value in term.values)

        return [term for term in terms(selector) if term.operator != "In" or is_known(term)]

    def namespace_of(self, place: Place) -> str:
        return place.resource.namespace or self._context.namespace

    def meant_by(self, selector: Place) -> list[Place]:
        """The templates of long-running workloads that the chart's selector selects."""
        candidates = self._templates.candidates(self._template_terms(self._selectors[selector].selector))
        return [each for each in candidates if each.resource in self._long_running and self._means(selector, each)]

    def followers_of(self, template: Place) -> list[Place]:
        """The selectors of Services, budgets and policies that mean the template's pods."""
        candidates = self._selectors_for(self.labels[template])
        return [each for each in candidates if each in self.followers and self._means(each, template)]

    def _selectors_for(self, labels: Object) -> list[Place]:
        keys = [None, *((key, str(value)) for key, value in labels.items())]
        return list(dict.fromkeys(place for key in keys for place in self._selectors_by_label.get(key, ())))

    def _means(self, selector: Place, template: Place) -> bool:
        of_chart = self._selectors[selector].selector
        return self.selects(of_chart, self.labels[template]) and self._reaches(selector, template)

    def _reaches(self, selector: Place, template: Place) -> bool:
        """If that depends on labels of the namespace that cannot be read, it is taken to."""
        namespace, found = self.namespace_of(template), self._selectors[selector]
        if (is_certain := found.looks_in(namespace)) is not None:
            return is_certain
        live = self._result.live(ObjectRef("v1", "Namespace", name=namespace))
        return not live or bool(found.looks_in(namespace, live.labels))

    # The pods that run now, and what has selected them.

    def running(self, template: Place) -> list[Object]:
        """Each set of template labels that a ready pod of the workload has. With no pods in view, the deployed set."""
        stored = self._stored_labels[template]
        if (pods := self._result.pods(self.namespace_of(template))) is None:
            return stored[:1]
        keys = {key for labels in (self.labels.get(template, {}), *stored) for key in labels}
        ready = filter(is_ready, pods.get(template.resource, ()))
        found = ({key: value for key, value in pod.labels.items() if key in keys} for pod in ready)
        return list({repr(labels): labels for labels in found}.values())

    def selected_before(self, place: Place) -> list[Place]:
        """The templates of long-running workloads whose pods the deployed object has selected in this role.

        A new object may be an old one under another name, so there its own selector counts.
        """
        old = self._context.revisions.upgraded_from.find(place.resource)
        return [
            template
            for selector in (self.selectors_in(old, place) if old else [place.value_in()])
            for template in self._templates.candidates(self._template_terms(selector))
            if (template.resource in self._long_running or template not in self.labels)
            and any(self.selects(selector, labels) for labels in self._stored_labels[template])
            and self._reaches(place, template)
        ]

    def earlier_selectors(self, place: Place) -> list[Object]:
        """What the object has had in this role, the deployed value first. A policy's rules may have moved."""
        versions = self._versions(place)
        if not versions:  # it may take the place of an object that the chart drops
            labels = (each for template in self.meant_by(place) for each in self._stored_labels[template])
            kind = (place.resource.kind, self.namespace_of(place))
            found = (self._dropped.get((*kind, key, str(value)), ()) for each in labels for key, value in each.items())
            versions = list(dict.fromkeys(chain(*found)))
        elif live := self._context.live_version(place.resource):
            versions.append(live)
        return [selector for version in versions for selector in self.selectors_in(version, place)]

    def selectors_in(self, version: Resource, place: Place) -> list[Object]:
        """The selectors of one version of an object that have the role of this place, the one at the place first."""
        role = _INDEX.sub("", place.pointer)
        found = [each for each in pod_selectors(version, "") if _INDEX.sub("", each.pointer) == role]
        return [without_nulls(each.selector) for each in sorted(found, key=lambda each: each.pointer != place.pointer)]

    def _versions(self, place: Place) -> list[Resource]:
        if place.resource.hooks:
            return [old] if (old := self._stored_hooks.get(place.resource.label)) else []
        return self._context.revisions.versions(place.resource)

    @cached_property
    def _stored_hooks(self) -> dict[str, Resource]:
        latest = self._context.baseline.latest
        return {hook.label: hook for hook in latest.hooks.everything()} if latest else {}

    @cached_property
    def _dropped(self) -> dict[tuple[str, str, str, str], list[Resource]]:
        """The objects that the chart drops, by kind, namespace and a label that one of their selectors asks for."""
        found: dict[tuple[str, str, str, str], list[Resource]] = {}
        for old in self._result.dropped():
            for selector in pod_selectors(old, ""):
                if term := self._templates.rarest(self._template_terms(selector.selector)):
                    for value in term.values:
                        key = (old.kind, old.namespace or self._context.namespace, term.key, value)
                        found.setdefault(key, []).append(old)
        return found

    # Where these values would select other pods than the chart means.

    def wrong_pods(self, selector: Place, values: Values) -> Iterator[str]:
        """Names the pods that the selector would gain or lose."""
        value = values.get(selector, selector.value_in())
        of_chart = self._selectors[selector].selector
        candidates = [
            each for one in (value, of_chart) for each in self._templates.candidates(self._template_terms(one))
        ]
        for template in dict.fromkeys([*candidates, *(each for each in values if each in self.labels)]):
            if template in self.labels and self._is_wrong(selector, template, values):
                yield f"the pods of {template.resource.label}"

    def wrong_outside_pods(self, selector: Place, value: Object) -> list[Resource]:
        """The ready pods of other releases that the selector would gain or lose."""
        of_chart = self._selectors[selector].selector
        pods = self._outside_pods(self.namespace_of(selector))
        candidates = [*pods.candidates(terms(value)), *pods.candidates(terms(of_chart))]
        return [pod for pod in candidates if selects(value, pod.labels) != selects(of_chart, pod.labels)]

    def has_wrong_selector(self, template: Place, values: Values) -> bool:
        """Whether any selector would gain or lose the template's pods."""
        candidates = [*self._selectors_for(values[template]), *(each for each in values if each in self._selectors)]
        return any(self._is_wrong(selector, template, values) for selector in candidates)

    def _is_wrong(self, selector: Place, template: Place, values: Values) -> bool:
        value = values.get(selector, selector.value_in())
        is_selected = self.selects(value, values.get(template, template.value_in()))
        if is_selected == self._means(selector, template) or not self._reaches(selector, template):
            return False
        if selector in self.followers and template.resource in self._long_running:
            return True
        # Controllers go by ownership, and no Service is meant for a Job's pods. So here only a new overlap counts.
        return is_selected and not any(self.selects(value, labels) for labels in self._stored_labels[template][:1])

    def _outside_pods(self, namespace: str) -> _ByLabel[Resource]:
        if namespace not in self._outside:
            self._outside[namespace] = _ByLabel()
            for pod in filter(is_ready, (self._result.pods(namespace) or {}).get(None, ())):
                if controller_of(pod).get("kind") != "Job":  # it may be a hook, and will soon be gone
                    self._outside[namespace].add(pod, pod.labels)
        return self._outside[namespace]


def check_traffic(result: ResultingRelease) -> Iterator[Problem]:
    if not result.context.revisions.exist:
        return
    changed = {each for each in selecting_objects(result) if has_new_selectors(result, each)}
    if not (changed or result.dropped_workloads or any(_has_new_labels(result, each) for each in result.workloads)):
        return
    traffic = Traffic(result)
    for place in traffic.followers:
        if result.review.record(place.resource).is_ignored:
            continue
        has_changed = place.resource in changed
        problem = _not_stored_as_meant(result, traffic, place) if has_changed else None
        if problem := problem or _loses_ready_pods(result, traffic, place, has_changed):
            yield problem


def _has_new_labels(result: ResultingRelease, workload: Workload) -> bool:
    place = labels_of(workload)
    return any(place.value_in(old) != place.value_in() for old in result.context.revisions.versions(place.resource))


def _not_stored_as_meant(result: ResultingRelease, traffic: Traffic, place: Place) -> Problem | None:
    """Finds a selector that the server stores with other keys than the manifest has, such as a null as ""."""
    stored = _stored_selector(result, place)
    if terms(stored) == terms(place.value_in()):
        return None
    values = {place: stored}
    for template in traffic.meant_by(place):
        values[template] = get_map(result.stored(template.resource), template.pointer) or template.value_in()
    if not (wrong := list(traffic.wrong_pods(place, values))):
        return None
    message = f"its selector would not be stored as the chart means it, so it would lose {listed(wrong)}"
    change = (changed_field(place.pointer, place.value_in(), stored),)
    if get_map(place.resource.data, place.pointer) == place.value_in():
        return warning(place.resource, f"{message}; Helm leaves a key that it has not set")._replace(changes=change)
    fixes = result.review.record(place.resource).fixes(Strategy.IGNORE)
    message += '; the server stores a null as "", so leave that key out'
    return Problem(place.resource, message, change, fixes=fixes)


def _stored_selector(result: ResultingRelease, place: Place) -> Object:
    """The dry run of a client-side patch has no nulls, and that of a conversion is not the request that Helm sends."""
    rehearsal = result.context.rehearsal
    given = get_map(place.resource.data, place.pointer)
    if not rehearsal:
        return place.value_in()
    removes_nulls = rehearsal.sends_patches and place.is_merged and result.context.live_version(place.resource)
    if given != place.value_in() and not removes_nulls:
        return _with_empty_values(given)
    stored = None if rehearsal.flags.converts else result.stored(place.resource)
    return get_map(stored, place.pointer) if stored else place.value_in()


def _with_empty_values(selector: Object) -> Object:
    if "matchLabels" in selector or "matchExpressions" in selector:
        return without_nulls(selector) | {"matchLabels": _with_empty_values(get_map(selector, "/matchLabels"))}
    return {key: "" if value is None else value for key, value in selector.items()}


def _loses_ready_pods(result: ResultingRelease, traffic: Traffic, place: Place, has_changed: bool) -> Problem | None:
    """Warns where no hold can keep the pods, since the chart itself has chosen that."""
    meant = traffic.meant_by(place)
    if any(result.is_replaced(template.resource) for template in meant):
        return None  # a recreate gives the running pods their new labels, and a rename has its own warning
    had = traffic.selected_before(place)
    had_meant = [each for each in had if each in meant]
    if not place.resource.is_core("Service"):  # a policy or a budget may well be done with some pods
        had = had_meant
    if (had_meant and not has_changed) or not any(map(traffic.running, had)):
        return None
    if any(traffic.selects(place.value_in(), labels) for template in meant for labels in traffic.running(template)):
        return None
    staying = [each.resource.label for each in had if each in traffic.labels]
    if not meant:
        message = f"it will no longer select the pods of {listed(staying)}, nor any others of the chart"
        return warning(place.resource, message) if staying and not has_changed else None
    gone = [each.resource for each in had if each not in traffic.labels]
    if any(map(is_kept, gone)):
        return None
    message = f"it selects no ready pod until {listed(each.resource.label for each in meant)} has a new one"
    if gone:
        return warning(place.resource, f"{message}, as Helm deletes {listed(each.label for each in gone)} at once")
    return warning(place.resource, f"{message}, as the running pods have other labels")
