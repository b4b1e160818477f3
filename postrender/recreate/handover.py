"""Creating an object in the place of a deleted one, and giving it the pods so that it restarts none."""

import time
from contextlib import suppress

from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.pods import REVISION_LABEL, as_controller, controller_of, once_observed, selected_by
from postrender.kube.waiting import poll
from postrender.manifest.merge import merge_patch, patch_of
from postrender.manifest.pointer import Object, get, get_int, get_list, get_map, get_text
from postrender.manifest.resource import Resource
from postrender.recreate.batch import Dependent, Replacement
from postrender.recreate.metadata import edit_list
from postrender.recreate.new_object import first_form, new_replica_set, restorable_endpoints, template_of
from postrender.recreate.removal import PLACEHOLDER, set_controller
from postrender.recreate.writer import Writer

_SECONDS_TO_COUNT_PODS = 5
_SECONDS_TO_FREE_AN_ADDRESS = 5
_SECONDS_TO_WATCH_ENDPOINTS = 1
# A ReplicaSet starts pods of its own until it is given the old ones, and then has too many.
_FIRST_TO_GO = {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1000000"}}}


class Handover:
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
            managers = get_list(self._cluster.get(replacement.ref), "/metadata/managedFields")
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
                managers = get_list(self._replacement.endpoints, "/metadata/managedFields")
                self._writer.restore_managers(endpoints.ref, managers)
                return
        raise Error(f"{endpoints.ref} keeps being deleted")

    def _adopt(self, dependent: Dependent, owner: Resource) -> None:
        def with_owner(references: list[Object]) -> list[Object]:
            if any(each["uid"] == owner.uid for each in references):
                return references
            return [*references, dependent.owner_reference | {"uid": owner.uid}]

        edit_list(self._cluster, self._writer, dependent.ref, "ownerReferences", with_owner)

    def _create_if_missing(self, new: Resource, as_helm: bool) -> None:
        create = self._writer.create_as_helm if as_helm else self._writer.create
        # A quota counts the deleted object for a moment longer, and so may the server with its address.
        patience = {Reason.OVER_QUOTA: call_timeout(), Reason.TAKEN: _SECONDS_TO_FREE_AN_ADDRESS}
        started = time.monotonic()
        while not self._cluster.get(new.ref):
            try:
                create(new.data)
            except ApiError as error:
                is_final = time.monotonic() - started >= patience.get(error.reason, 0)
                if is_final and not self._cluster.get(new.ref):  # or else it worked, and only its answer was lost
                    raise
                time.sleep(0.2)
            else:
                return

    def _claim_parked_pods(self, owner: Resource) -> None:
        pods = selected_by(self._cluster, owner, "Pod") if self._replacement.has_rival else []
        holders = {pod: controller_of(pod) for pod in pods}
        placeholder = PLACEHOLDER["kind"], owner.name
        parked = [pod for pod, holder in holders.items() if (holder.get("kind"), holder.get("name")) == placeholder]
        for pod in pods if parked and owner.kind == "ReplicaSet" else ():
            if holders[pod].get("uid") == owner.uid and pod.ref not in self._replacement.old_labels:
                self._writer.patch_if_there(pod.ref, _FIRST_TO_GO)
        for pod in parked:
            set_controller(self._writer, pod, as_controller(owner))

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
        for at in range(reached[0], len(revisions)) if reached else ():
            if at > reached[0]:
                self._writer.patch(live.ref, {"spec": {"template": merge_patch(templates[at - 1], templates[at])}})
            name = get_text(once_observed(self._cluster, live.ref).data, "/status/updateRevision")
            pods = selected_by(self._cluster, live, "Pod")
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
