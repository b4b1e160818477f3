"""Deleting an object while its pods keep running."""

from collections.abc import Callable

from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.mutations import Cascade
from postrender.kube.pods import controller_of, once_observed, owned_by, selected_by
from postrender.kube.waiting import poll
from postrender.manifest.merge import patch_of
from postrender.manifest.pointer import Object, get, get_list, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.batch import Replacement
from postrender.recreate.metadata import edit_list
from postrender.recreate.writer import Writer

FINALIZER = "postrender/recreate"
# No controller adopts a pod that has this owner. The garbage collector leaves it too, as it does not know the kind.
PLACEHOLDER = {"apiVersion": "recreate.postrender/v1", "kind": "Handover", "controller": True}
_ORPHAN = "orphan"  # the garbage collector's finalizer
_SECONDS_FOR_THE_COLLECTOR = 5
_SHORTEST_PREFIX = 57  # of an owner's name, in the names of what it makes


class Removal:
    def __init__(
        self,
        replacement: Replacement,
        cluster: Cluster,
        writer: Writer,
        save: Callable[[], None],
        timeout: float,
        say: Callable[[str], None],
    ) -> None:
        """`save` writes the journal. `timeout` is how long finalizers may take."""
        self._replacement = replacement
        self._cluster = cluster
        self._writer = writer
        self._save = save
        self._timeout = timeout
        self._say = say

    def remove(self) -> None:
        replacement = self._replacement
        if not (live := self._still_there(replacement.ref, replacement.uid)):
            return
        if replacement.through_replica_sets and not live.is_being_deleted:
            self._remove_replica_sets(live)
        if replacement.goes_forward and not replacement.orphans:
            for each in replacement.dependents:
                self._disown(each.ref, live)
        self._delete([live], holds_pods=not replacement.through_replica_sets)

    def record_orphans(self, taken: set[ObjectRef]) -> None:
        """Records the labels of what the old object owned, less what is `taken` by another in the batch."""
        replacement = self._replacement
        owners = replacement.replica_sets if replacement.through_replica_sets else [replacement.old]
        for owner in map(Resource, owners if replacement.labels else ()):
            for each in (each for kind in replacement.owned_kinds for each in selected_by(self._cluster, owner, kind)):
                is_orphan = get_text(controller_of(each), "/kind") in ("", PLACEHOLDER["kind"])
                if is_orphan and each.name.startswith(owner.name[:_SHORTEST_PREFIX]) and each.ref not in taken:
                    replacement.old_labels[each.ref] = {key: each.labels.get(key) for key in replacement.labels}

    def _remove_replica_sets(self, deployment: Resource) -> None:
        # They go first: one with no owner would be adopted by a sibling with a wider selector, and scaled to zero.
        replacement = self._replacement
        if replacement.goes_forward:
            self._writer.patch(deployment.ref, patch_of(replacement.pause_fields))
            once_observed(self._cluster, deployment.ref)
        owned = owned_by(self._cluster, deployment, "ReplicaSet")
        active = [each for each in owned if get(each.data, "/spec/replicas")]
        if replacement.goes_forward:
            replacement.replica_sets = [each.data for each in active]
            self._save()
            # A paused Deployment that has only empty ReplicaSets left would start the newest of them.
            for each in (each for each in owned if each not in active):
                self._send_delete(each, Cascade.BACKGROUND)
        self._delete(active, holds_pods=True)

    def _delete(self, objects: list[Resource], holds_pods: bool) -> None:
        """When going back, it only finishes the deletions that have begun."""
        replacement = self._replacement
        is_guarded = holds_pods and replacement.has_rival
        doomed = [each for each in objects if replacement.goes_forward or each.is_being_deleted]
        for each in objects:
            if each in doomed and is_guarded:
                self._park_pods(each)
            if each in doomed:
                self._send_delete(each, Cascade.ORPHAN if replacement.orphans else Cascade.BACKGROUND)
            if is_guarded:
                self._edit_finalizers(each, lambda names: [name for name in names if name != FINALIZER])
        for each in doomed:
            self._await_deletion(each)

    def _await_deletion(self, old: Resource) -> None:
        def finalizers() -> list[str]:
            live = self._still_there(old.ref, old.uid)
            return get_list(live.data, "/metadata/finalizers") if live else []

        def is_gone() -> bool:
            return not self._still_there(old.ref, old.uid)

        if not poll(lambda: _ORPHAN not in finalizers(), _SECONDS_FOR_THE_COLLECTOR):
            self._orphan_by_hand(old)
        is_held_by_others = any(name != _ORPHAN for name in finalizers())
        if poll(is_gone, self._timeout if is_held_by_others else max(self._timeout, call_timeout())):
            return
        held_by = ", ".join(finalizers()) or "its grace period"
        if old.is_core("Service"):  # if this run gave up, the deletion would end later and leave no Service
            self._edit_finalizers(old, lambda _: [])
            if poll(is_gone, call_timeout()):
                self._say(
                    f"{old.label}: removed {held_by}, which had not finished within --timeout; "
                    "check that the old load balancer, or whatever else it was cleaning up, is gone"
                )
                return
        raise Error(f"{old.ref} is still being deleted after --timeout, held by {held_by}")

    def _orphan_by_hand(self, owner: Resource) -> None:
        """Does the garbage collector's work. If a policy refuses that, the error names the policy."""
        replacement = self._replacement
        owned = [each.ref for kind in replacement.owned_kinds for each in owned_by(self._cluster, owner, kind)]
        for ref in [*owned, *(each.ref for each in replacement.dependents)]:
            try:
                self._disown(ref, owner)
            except ApiError as error:
                if error.reason is not Reason.NOT_PERMITTED:  # the garbage collector may only be slow
                    raise

    def _disown(self, ref: ObjectRef, owner: Resource) -> None:
        def without_owner(references: list[Object]) -> list[Object]:
            return [each for each in references if each["uid"] != owner.uid]

        edit_list(self._cluster, self._writer, ref, "ownerReferences", without_owner)

    def _park_pods(self, owner: Resource) -> None:
        """Gives the owner's pods a placeholder as their owner."""
        # An owner that is being deleted makes no new pods, and our finalizer keeps its pods from being collected.
        if not owner.is_being_deleted:
            self._edit_finalizers(owner, lambda names: list(dict.fromkeys([*names, FINALIZER])))
            self._send_delete(owner, Cascade.BACKGROUND)
        for pod in owned_by(self._cluster, owner, "Pod"):
            set_controller(self._writer, pod, placeholder_for(owner))

    def _edit_finalizers(self, owner: Resource, edit: Callable[[list[str]], list[str]]) -> None:
        edit_list(self._cluster, self._writer, owner.ref, "finalizers", edit, owner.uid)

    def _send_delete(self, live: Resource, cascade: Cascade) -> None:
        try:
            self._writer.delete(live.ref, live.uid, cascade)
        except ApiError:
            if self._still_there(live.ref, live.uid):
                raise

    def _still_there(self, ref: ObjectRef, uid: str) -> Resource | None:
        live = Resource(self._cluster.get(ref) or {})
        return live if live.uid == uid else None


def placeholder_for(owner: Resource) -> Object:
    return PLACEHOLDER | {"name": owner.name, "uid": f"was-{owner.uid}"}


def set_controller(writer: Writer, pod: Resource, controller: Object) -> None:
    others = [each for each in pod.data["metadata"]["ownerReferences"] if not each.get("controller")]
    writer.patch_if_there(pod.ref, {"metadata": {"ownerReferences": [*others, controller]}})
