"""Finds the live objects that select a workload's pods, and what a change of labels does to each."""

from functools import cache
from typing import NamedTuple

from postrender.config.kinds import POD_SELECTORS
from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.index import Index
from postrender.manifest.pointer import Object, get_list, get_map
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.selector import terms
from postrender.recreate.batch import SelectorSwitch, ServiceSwitch
from postrender.recreate.labels import loses_pods, narrowed, next_selector, pod_selectors, widened
from postrender.recreate.tables import recreate_rules


class Affected(NamedTuple):
    services: list[ServiceSwitch]
    selectors: list[SelectorSwitch]
    losing_pods: list[Resource]  # those that cannot follow the pods


class Selecting:
    """Lists each kind once."""

    def __init__(self, release: LiveRelease, chart: Index) -> None:
        self._release = release
        self._chart = chart
        self.all_of = cache(self._list)

    def affected(self, workload: Resource, pods: list[Object], now: Object, by_helm: Object) -> Affected:
        """`pods` are the labels of each pod. They get the changes `now` ahead of Helm, and `by_helm` in the rollout."""
        result = Affected([], [], [])
        for other in self._others(workload) if now else ():
            is_ours = self._release.owner.owns(other)
            for pointer, selector in pod_selectors(other):
                if loses_pods(selector, pods, now):
                    if is_ours and self._follow(other, pointer, pods, now, result):
                        continue
                elif is_ours or not loses_pods(selector, pods, by_helm):
                    continue
                if other not in result.losing_pods:
                    result.losing_pods.append(other)
        return result

    def keys_in_use(self, workload: Resource) -> set[str]:
        """The label keys that any object but a Service selects."""
        others = (other for other in self._others(workload) if not other.is_core("Service"))
        return {term.key for other in others for _, selector in pod_selectors(other) for term in terms(selector)}

    def _follow(self, other: Resource, pointer: str, pods: list[Object], changes: Object, result: Affected) -> bool:
        """Adds the switch that takes an object of the release along. Returns whether there is one."""
        old = get_map(other.data, pointer)
        managers = get_list(other.data, "/metadata/managedFields")
        if other.is_core("Service"):
            of_chart = self._chart.find("Service", other.name, other.namespace)
            new = next_selector(old, get_map(of_chart and of_chart.data, pointer), pods, changes)
            result.services.append(ServiceSwitch(other.ref, old, new, managers, []))
            return True
        wide = widened(old, changes)
        if other.kind not in recreate_rules().follow_pods or loses_pods(wide, pods, changes):
            return False
        result.selectors.append(SelectorSwitch(other.ref, pointer, old, wide, narrowed(old, changes), managers, []))
        return True

    def _others(self, workload: Resource) -> list[Resource]:
        kinds = (rule.kind._replace(namespace=workload.namespace) for rule in POD_SELECTORS)
        return [other for kind in kinds for other in self.all_of(kind) if other.uid != workload.uid]

    def _list(self, kind: ObjectRef) -> list[Resource]:
        try:
            return list(map(Resource, self._release.cluster.list_of(kind).items))
        except ApiError as error:
            if error.reason in (Reason.NOT_PERMITTED, Reason.NO_SUCH_KIND) and kind.kind != "Service":
                return []
            raise
