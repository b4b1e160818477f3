"""Replaces one object while its pods keep running. `Removal` deletes the old one, and `Handover` creates the new one.

Each step looks at the cluster first, so it can run again after an interruption.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.managed_fields import entries_of
from postrender.kube.mutations import Cascade
from postrender.kube.pods import REVISION_LABEL, as_controller, controller_of, once_observed, owned_by, selected_by
from postrender.kube.waiting import poll, wait_for
from postrender.manifest.differences import merge_patch, patch_of
from postrender.manifest.pointer import Object, get, get_int, get_list, get_map, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.recreate.batch import Dependent, Replacement
from postrender.recreate.new_object import first_form, new_replica_set, restorable_endpoints, template_of
from postrender.recreate.writer import Writer

FINALIZER = "postrender/recreate"
# No controller adopts a pod that has this owner. The garbage collector leaves it too, as it does not know the kind.
PLACEHOLDER = {"apiVersion": "recreate.postrender/v1", "kind": "Handover", "controller": True}
_ORPHAN = "orphan"  # the garbage collector's finalizer
_SECONDS_FOR_THE_COLLECTOR = 5
_SHORTEST_PREFIX = 57  # of an owner's name, in the names of what it makes
_SECONDS_TO_COUNT_PODS = 5
_SECONDS_TO_FREE_AN_ADDRESS = 5
_SECONDS_TO_WATCH_ENDPOINTS = 1
# A ReplicaSet starts pods of its own until it is given the old ones, and then has too many.
_FIRST_TO_GO = {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1000000"}}}


class Removal:
    """Deletes an object, and leaves its pods running."""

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
        for owner in map(Resource, owners):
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
        is_guarded = holds_pods and replacement.parks_pods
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

        _edit_list(self._cluster, self._writer, ref, "ownerReferences", without_owner)

    def _park_pods(self, owner: Resource) -> None:
        """Gives the owner's pods a placeholder as their owner."""
        # An owner that is being deleted makes no new pods, and our finalizer keeps its pods from being collected.
        if not owner.is_being_deleted:
            self._edit_finalizers(owner, lambda names: list(dict.fromkeys([*names, FINALIZER])))
            self._send_delete(owner, Cascade.BACKGROUND)
        for pod in owned_by(self._cluster, owner):
            _set_controller(self._writer, pod, placeholder_for(owner))

    def _edit_finalizers(self, owner: Resource, edit: Callable[[list[str]], list[str]]) -> None:
        _edit_list(self._cluster, self._writer, owner.ref, "finalizers", edit, owner.uid)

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


def _set_controller(writer: Writer, pod: Resource, controller: Object) -> None:
    others = [each for each in pod.data["metadata"]["ownerReferences"] if not each.get("controller")]
    writer.patch_if_there(pod.ref, {"metadata": {"ownerReferences": [*others, controller]}})


class Handover:
    """Creates the object that takes the place of a deleted one, and gives it the pods so that it restarts none."""

    def __init__(self, replacement: Replacement, cluster: Cluster, writer: Writer) -> None:
        self._replacement = replacement
        self._cluster = cluster
        self._writer = writer

    def carry_out(self) -> None:
        replacement = self._replacement
        self._create_if_missing(first_form(replacement), as_helm=replacement.goes_forward)
        if not (data := self._cluster.get(replacement.ref)):
            raise Error("someone else has deleted it")
        live = Resource(data)
        if replacement.endpoints:
            self._restore_endpoints()
        self._hand_over_pods(live)
        for dependent in replacement.dependents:
            # It is safe with no owner, so a refusal is no reason to stop.
            with suppress(ApiError):
                self._adopt(dependent, live)
        if replacement.keeps_managers or not replacement.goes_forward:
            self._writer.restore_managers(replacement.ref, replacement.managers)
        elif replacement.other_managers:
            managers = entries_of(Resource(self._cluster.get(replacement.ref) or {}))
            self._writer.restore_managers(replacement.ref, replacement.other_managers + managers)

    def _hand_over_pods(self, live: Resource) -> None:
        replacement = self._replacement
        if replacement.through_replica_sets:
            # The largest first: a paused Deployment scales its only ReplicaSet to the full count.
            for old in sorted(replacement.replica_sets, key=lambda each: -get_int(each, "/spec/replicas")):
                new = Resource(new_replica_set(old, live, replacement.label_changes))
                self._create_if_missing(new, as_helm=False)
                self._claim_parked_pods(Resource(self._cluster.get(new.ref) or {}))
        else:
            self._claim_parked_pods(live)
        if live.uid != replacement.uid:
            self._replay_revisions(live)
        paused = [pointer for pointer, value in replacement.pause_fields.items() if get(live.data, pointer) == value]
        if paused:
            self._writer.patch(live.ref, patch_of({pointer: get(replacement.target, pointer) for pointer in paused}))

    def _restore_endpoints(self) -> None:
        endpoints = restorable_endpoints(self._replacement)
        # Their controller deletes them once more when it learns that the old Service has gone.
        for _ in range(3):
            self._create_if_missing(endpoints, as_helm=False)
            if not poll(lambda: not self._cluster.get(endpoints.ref), _SECONDS_TO_WATCH_ENDPOINTS):
                self._writer.restore_managers(endpoints.ref, entries_of(Resource(self._replacement.endpoints)))
                return
        raise Error(f"{endpoints.ref} keeps being deleted")

    def _adopt(self, dependent: Dependent, owner: Resource) -> None:
        def with_owner(references: list[Object]) -> list[Object]:
            if any(each["uid"] == owner.uid for each in references):
                return references
            return [*references, dependent.owner_reference | {"uid": owner.uid}]

        _edit_list(self._cluster, self._writer, dependent.ref, "ownerReferences", with_owner)

    def _create_if_missing(self, new: Resource, as_helm: bool) -> None:
        create = self._writer.create_as_helm if as_helm else self._writer.create
        # A quota counts the deleted object for a moment longer, and so may the server with its address.
        patience = {Reason.OVER_QUOTA: call_timeout(), Reason.TAKEN: _SECONDS_TO_FREE_AN_ADDRESS}
        started = time.monotonic()

        def exists() -> bool:
            try:
                if not self._cluster.get(new.ref):
                    create(new.data)
            except ApiError as error:
                if time.monotonic() - started < patience.get(error.reason, 0):
                    return False
                if not self._cluster.get(new.ref):  # or else it worked, and only its answer was lost
                    raise
            return True

        poll(exists, math.inf, longest_pause=0.2)

    def _claim_parked_pods(self, owner: Resource) -> None:
        pods = selected_by(self._cluster, owner) if self._replacement.parks_pods else []
        holders = {pod: controller_of(pod) for pod in pods}
        placeholder = PLACEHOLDER["kind"], owner.name
        parked = [pod for pod, holder in holders.items() if (holder.get("kind"), holder.get("name")) == placeholder]
        if parked and owner.kind == "ReplicaSet":
            for pod in pods:
                if holders[pod].get("uid") == owner.uid and pod.ref not in self._replacement.old_labels:
                    self._writer.patch_if_there(pod.ref, _FIRST_TO_GO)
        for pod in parked:
            _set_controller(self._writer, pod, as_controller(owner))

    def _replay_revisions(self, live: Resource) -> None:
        """Replays the old revisions of a StatefulSet, and updates each pod's revision hash.

        So new labels alone restart no pod, and a pod below a canary's partition comes back with the old template.
        """
        revisions = self._replacement.pod_revisions
        templates = [template_of(revision, self._replacement) for revision in revisions]
        # Any other template is Helm's, and then the pods really are out of date.
        reached = [
            at for at, template in enumerate(templates) if _is_same(template, get_map(live.data, "/spec/template"))
        ]
        if not reached:
            return
        for at in range(reached[0], len(revisions)):
            if at > reached[0]:
                self._writer.patch(live.ref, {"spec": {"template": merge_patch(templates[at - 1], templates[at])}})
            name = get_text(once_observed(self._cluster, live.ref).data, "/status/updateRevision")
            pods = selected_by(self._cluster, live)
            stale = [pod for pod in pods if pod.labels.get(REVISION_LABEL) == revisions[at].name != name]
            for pod in stale:
                self._writer.patch_if_there(pod.ref, {"metadata": {"labels": {REVISION_LABEL: name}}})
            self._await_count(live, len(stale))

    def _await_count(self, live: Resource, updated: int) -> None:
        """Waits until the controller has seen the new hashes, as it would roll a pod before that."""
        poll(  # a pod may have gone meanwhile, so the count may never be reached
            lambda: get_int(self._cluster.get(live.ref), "/status/updatedReplicas") >= updated, _SECONDS_TO_COUNT_PODS
        )


def _is_same(one: Object, other: Object) -> bool:
    """Compares two pod templates, but not the empty creation time that some servers write into one."""
    return all(get(one, part) == get(other, part) for part in ("/spec", "/metadata/labels", "/metadata/annotations"))


def _edit_list(
    cluster: Cluster, writer: Writer, ref: ObjectRef, key: str, edit: Callable[[list[Any]], list[Any]], uid: str = ""
) -> None:
    """Edits the list under `key` in the metadata, without undoing what others change at the same time.

    It does nothing if the object is gone, or has another `uid`.
    """

    def is_done() -> bool:
        live = cluster.get(ref)
        if not live or uid not in ("", Resource(live).uid):
            return True
        items = get_list(live, f"/metadata/{key}")
        if (wanted := edit(items)) == items:
            return True
        version = get_text(live, "/metadata/resourceVersion")
        try:
            writer.patch_if_there(ref, {"metadata": {key: wanted, "resourceVersion": version}})
        except ApiError as error:
            if error.reason is not Reason.CHANGED_MEANWHILE:
                raise
            return False
        return True

    wait_for(is_done, f"{ref} keeps changing")
