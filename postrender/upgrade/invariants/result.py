"""The release as Helm will leave it: what Helm sends, deletes and runs as hooks, beside the live pods and claims."""

from functools import cached_property

from postrender.config.load import Workload
from postrender.errors import Error
from postrender.filters.records import HELD
from postrender.helm.command_line import Flag
from postrender.kube.pods import controller_of, is_active
from postrender.manifest.pointer import Object, get_map, get_text
from postrender.manifest.resource import KEPT, ObjectRef, Resource
from postrender.problems import Fix, pattern_of
from postrender.upgrade.answers import Accepted, Immutable
from postrender.upgrade.model import Review

# The name of such an owner is the name of its own owner, and a suffix.
_BETWEEN_WORKLOAD_AND_POD = ("ReplicaSet", "ReplicationController", "Job")


class ResultingRelease:
    """The release after Helm has run. The cluster is asked only when a check needs to know."""

    def __init__(self, review: Review, is_uninstall: bool = False) -> None:
        self.review = review
        self.stream = review.stream
        self.context = review.context
        self.is_uninstall = is_uninstall
        self._listed: dict[ObjectRef, list[Resource] | None] = {}
        self._pods: dict[str, dict[Resource | None, list[Resource]]] = {}

    # What Helm does.

    def stored(self, resource: Resource) -> Object | None:
        """The object as the server will store it. None if no dry run has shown that."""
        answer = self.review.record(resource).answer
        return answer.result if isinstance(answer, Accepted) else None

    def dropped(self) -> list[Resource]:
        """The stored objects that the new manifest no longer has."""
        return self.context.revisions.upgraded_from.dropped(bool(self.context.config.patches))

    def deleted(self) -> list[Resource]:
        """The stored objects whose names leave the manifest: those that are dropped, and those that are renamed."""
        context = self.context
        if context.is_rollback:
            renamed = self.stream.sent_by_helm()
        else:
            edited = (each for document in self.stream.documents if document.edited for each in document.resources)
            renamed = [each for each in edited if each.name != each.chart_name and not each.hooks]
        pairs = ((new, context.revisions.upgraded_from.find(new)) for new in renamed)
        replaced = [old for new, old in pairs if old and old.name != new.name]
        kept = {each.identity(context.namespace) for each in self.stream.mentioning(KEPT) if each.is_kept_for_pods}
        return [*self.dropped(), *(old for old in replaced if old.identity(context.namespace) not in kept)]

    def is_replaced(self, resource: Resource) -> bool:
        """Whether the object cannot be updated in place, so it is recreated or renamed, or it stops the upgrade."""
        old = self.context.revisions.upgraded_from.find(resource)
        return isinstance(self.review.record(resource).answer, Immutable) or bool(old and old.name != resource.name)

    def hooks(self, kinds: set[str]) -> list[Resource]:
        """The hooks of these kinds that Helm runs. Under Helm 3 this may run Helm once more."""
        release = self.context.live
        if not kinds or self.is_uninstall or (release and release.line.is_on(Flag.NO_HOOKS)):
            return []
        hooks = self.context.hooks.rendered if self.context.hooks else self.stream.select(kinds)
        verb = "rollback" if self.context.is_rollback else "upgrade"
        return [each for each in hooks or () if each.kind in kinds and each.runs_at(f"pre-{verb}", f"post-{verb}")]

    def hook_in_place_of(self, old: Resource) -> Resource | None:
        """The hook with the name of a dropped object, if it runs before Helm deletes that object."""
        return self._early_hooks.get(old.identity(self.context.namespace))

    @cached_property
    def _early_hooks(self) -> dict[tuple[str, str, str, str], Resource]:
        event = "pre-rollback" if self.context.is_rollback else "pre-upgrade"
        hooks = self.hooks({old.kind for old in self.dropped()})
        return {hook.identity(self.context.namespace): hook for hook in hooks if hook.runs_at(event)}

    @cached_property
    def is_repeat(self) -> bool:
        """Whether the upgrade is the deployed revision once more. Ask only when the workloads have all their edits.

        A hold that is no longer needed stays then, so that the same upgrade again changes nothing.
        """

        def is_as_deployed(new: Resource) -> bool:
            old = self.context.revisions.deployed.find(new)
            if old and HELD in old.annotations and not self.context.config.workload_of(new):
                return True  # its holds may be still to come
            return bool(old and self._comparable(old) == self._comparable(new))

        drops_nothing = all(old.is_kept_for_pods for old in self.dropped())
        return drops_nothing and all(map(is_as_deployed, self.stream.sent_by_helm()))

    def _comparable(self, resource: Resource) -> Object:
        marked = self.context.baseline.owner.marked(resource.data)
        get_map(marked, "/metadata/annotations").pop(HELD, None)
        return marked

    # What the user allows.

    def may_delete(self, resource: Resource) -> bool:
        return any(pattern.matches(resource) for pattern in self.context.options.allow_delete)

    # What is in the cluster.

    def live(self, ref: ObjectRef) -> Resource | None:
        """None too if it cannot be read."""
        try:
            return self.context.live.rehearsal.live(ref) if self.context.live else None
        except Error:
            return None

    def live_or_stored(self, old: Resource) -> Resource | None:
        """The live object, or the stored one if the cluster cannot be asked. None if it is gone or going."""
        try:
            current = self.context.live.rehearsal.live(old.ref) if self.context.live else old
        except Error:
            return old
        return None if not current or current.is_being_deleted else current

    def listed(self, api_version: str, kind: str, namespace: str) -> list[Resource] | None:
        """The live objects of a kind. None if they cannot be listed."""
        ref = ObjectRef(api_version, kind, namespace or self.context.namespace)
        if ref not in self._listed:
            cluster = self.context.cluster if self.context.live else None
            try:
                self._listed[ref] = cluster.list_of(ref) if cluster else None
            except Error:
                self._listed[ref] = None
        return self._listed[ref]

    def claims(self, namespace: str) -> list[Resource] | None:
        return self.listed("v1", "PersistentVolumeClaim", namespace)

    def pods(self, namespace: str) -> dict[Resource | None, list[Resource]] | None:
        """The active pods of a namespace, by their workload. Those under None are not of this release."""
        namespace = namespace or self.context.namespace
        if (pods := self.listed("v1", "Pod", namespace)) is None:
            return None
        if namespace not in self._pods:
            self._pods[namespace] = {}
            for pod in filter(is_active, pods):
                self._pods[namespace].setdefault(self._workload_of(pod), []).append(pod)
        return self._pods[namespace]

    @cached_property
    def workloads(self) -> list[Workload]:
        return self.context.config.workloads_in(self.stream)

    @cached_property
    def dropped_workloads(self) -> list[Workload]:
        return [workload for old in self.dropped() if (workload := self.context.config.workload_of(old))]

    def _workload_of(self, pod: Resource) -> Resource | None:
        owner = controller_of(pod)
        kind = get_text(owner, "/kind") or "Pod"
        name = get_text(owner, "/name") or pod.name
        by_owner = self._workloads_by_owner
        return by_owner.get((pod.namespace, kind, name)) or by_owner.get(
            (pod.namespace, kind, name.rpartition("-")[0] + "-*")
        )

    @cached_property
    def _workloads_by_owner(self) -> dict[tuple[str, str, str], Resource]:
        """By the namespace, kind and name of a pod's owner. A name that ends in `-*` has any suffix."""
        found = {}
        for workload in (*self.dropped_workloads, *self.workloads):
            resource = workload.resource
            namespace = resource.namespace or self.context.namespace
            owned = ["Job"] if resource.kind == "CronJob" else workload.rule.owns or []
            for name in {each.name for each in (resource, *self.context.revisions.versions(resource))}:
                found[namespace, resource.kind, name] = resource
                found |= {
                    (namespace, kind, f"{name}-*"): resource for kind in owned if kind in _BETWEEN_WORKLOAD_AND_POD
                }
        return found


def consent(resource: Resource, effect: str) -> Fix:
    return Fix(effect, allow_delete=pattern_of(resource))
