"""The changes that postrender makes around a `helm rollback`, and the label that says whether a revision ran."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial

from postrender.config.kinds import is_built_in
from postrender.config.load import Workload
from postrender.config.rules import SPEC_REPLICAS
from postrender.errors import Error
from postrender.helm.ownership import KEEP_POLICY, Owner, is_kept
from postrender.helm.revisions import ROLLOUT_LABEL, rollout_label, storage_ref
from postrender.helm.three_way import patched
from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.pods import is_stuck, once_observed, ordinal, pods_of_stateful_set
from postrender.kube.waiting import poll
from postrender.manifest.as_stored import missing_fields
from postrender.manifest.differences import merge_patch
from postrender.manifest.pointer import Object, get_int, get_map, strings
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.recreate.writer import Writer

# Deleting one of these can delete data with it. So can deleting a custom resource.
_MAY_HOLD_DATA = {
    "CustomResourceDefinition",
    "Namespace",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Secret",
    "StatefulSet",
}
_NEEDED_BY_PODS = {"ConfigMap", "ServiceAccount"}
_RESTARTED_AT = "/metadata/annotations/kubectl.kubernetes.io~1restartedAt"


def store_whether_it_ran(cluster: Cluster, owner: Owner, number: int, ran: bool) -> None:
    """Sets the label on Helm's own record of the revision, so that it goes when the revision goes."""
    if (ref := storage_ref(owner, number)) and (stored := cluster.get(ref)):
        stored["metadata"]["labels"][ROLLOUT_LABEL] = rollout_label(number, ran)
        Writer(cluster.discovery).replace(stored)  # not a patch: Helm itself needs only the right to update


class RollbackWriter:
    """Makes a rollback whole where Helm alone would lose data, wait for ever, or leave a newer revision's work."""

    def __init__(self, target: Stream, owner: Owner, cluster: Cluster, say: Callable[[str], None]) -> None:
        """Create it before Helm starts."""
        self.refused: list[Resource] = []  # the objects that the server did not let it change back
        self._owner = owner
        self._cluster = cluster
        self._writer = Writer(cluster.discovery)
        self._say = say
        self._target = {each.identity(owner.namespace): each for each in target.sent_by_helm()}
        stateful_sets = (each for each in self._target.values() if (each.group, each.kind) == ("apps", "StatefulSet"))
        self._generations = {each.ref: self._generation(each.ref) for each in stateful_sets}

    @contextmanager
    def keeping(self, resources: list[Resource]) -> Iterator[None]:
        """Keeps Helm from deleting the objects. Afterwards they are as they were, so an upgrade can take them back."""
        for resource in resources:
            self._writer.patch_if_there(resource.ref, {"metadata": {"annotations": {KEEP_POLICY: "keep"}}})
        yield  # after an error Helm may still be at work, so the annotation stays
        for resource in resources:
            self._writer.patch_if_there(resource.ref, {"metadata": {"annotations": {KEEP_POLICY: None}}})

    @contextmanager
    def keeping_secret_keys(self, latest: Stream) -> Iterator[None]:
        """Puts back the keys that others wrote. Helm deletes all keys if only the latest revision has `data`."""
        saved = {}
        for old in latest.select({"Secret"}):
            new = self._target.get(old.identity(self._owner.namespace))
            if new and "data" in old.data and not new.data.get("data") and (live := self._live(old)):
                keys = get_map(live.data, "/data")
                saved[old] = {key: value for key, value in keys.items() if key not in old.content()}
        yield
        for old, keys in saved.items():
            if (live := self._live(old)) and (lost := keys.keys() - live.content().keys()):
                self._writer.patch(old.ref, {"data": {key: keys[key] for key in lost}})

    def scale_down_keeping_claims(self, stateful_set: Resource, seconds: float) -> None:
        """Removes the pods that the target lacks while `whenScaled` is Retain. Their claims then stay for good."""
        first = get_int(stateful_set.data, "/spec/ordinals/start")
        replicas = get_int(stateful_set.data, SPEC_REPLICAS, 1)
        spec = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}, "replicas": replicas}
        self._writer.patch(stateful_set.ref, {"spec": spec | {"ordinals": {"start": first} if first else None}})
        live = once_observed(self._cluster, stateful_set.ref)
        self._generations[stateful_set.ref] = get_int(live.data, "/metadata/generation")
        pods = sorted(pods_of_stateful_set(self._cluster, live), key=ordinal, reverse=True)
        for pod in pods:
            if not first <= ordinal(pod) < first + replicas:
                self._delete(pod)  # the controller would wait until the other pods are ready
                if poll(partial(self._live, pod), seconds, until=lambda left: not left):
                    raise Error(f"pod {pod.name} has not ended, and a rollback now would delete its claims")

    def replace_stuck_pods(self, has_helm_finished: bool) -> None:
        """Deletes a StatefulSet's pods that never got ready, since its controller would wait for them for ever.

        They come back with the old template. Kubernetes calls this a "forced rollback".
        """
        for ref, before in self._generations.items():
            try:
                generation = self._generation(ref)
                # Until Helm has put the old template back, a pod would come back as it is.
                if generation and (has_helm_finished or generation != before):
                    live = once_observed(self._cluster, ref)
                    for pod in pods_of_stateful_set(self._cluster, live):
                        if is_stuck(pod, live):
                            self._delete(pod)
                            self._say(
                                f"{ref}: replacing pod {pod.name}, which is not ready and would stop the rollback"
                            )
            except Error as error:  # verify then tells whether that matters
                self._say(f"{ref}: its pods were not checked: {error}")

    def undo_fields(self, manifests: list[Stream]) -> None:
        """Patches each object as Helm would if it rolled back from these manifests, and not only from the latest.

        Only client-side apply needs this. A Secret is left out, since postrender deletes no key.
        """
        for new, olds in self._earlier_versions(manifests).items():
            if new.is_core("Secret") or not (live := self._live(new)):
                continue
            marked = self._owner.marked(new.data)
            result = live.data
            for old in olds:
                result = _patched_from(self._owner.marked(old.data), marked, result)
            if result != _patched_from(marked, marked, live.data):
                self._patch(new, merge_patch(live.data, result), "undoing what a later revision has set")

    def undo_edits_of_custom_resources(self) -> None:
        """Sets all that the target has. Helm's client-side patch of a custom resource ignores the live object."""
        for new in self._target.values():
            if not is_built_in(new) and (live := self._live(new)) and missing_fields(new.data, live.data):
                result = patched(live.data, {}, self._owner.marked(new.data), is_strategic=False)
                self._patch(new, merge_patch(live.data, result), "putting back what the release sets")

    def delete_additions(self, manifests: list[Stream], reviewed: list[Resource]) -> list[Resource]:
        """Deletes the objects of these manifests that the target lacks. Returns those that are too valuable.

        The deletion of the `reviewed` objects is known to lose no data, or has the user's consent.
        """
        namespace = self._owner.namespace
        allowed = {each.identity(namespace) for each in reviewed}
        staying = []
        for identity, old in {
            each.identity(namespace): each for one in manifests for each in one.sent_by_helm()
        }.items():
            if identity in self._target or not (live := self._live(old)):
                continue
            if is_kept(live) or live.is_being_deleted or not self._owner.owns(live):
                continue
            may_be_needed = old.kind in _NEEDED_BY_PODS and old.name in self._texts_in_specs
            if identity in allowed or (is_built_in(old) and old.kind not in _MAY_HOLD_DATA and not may_be_needed):
                self._say(f"{old.ref}: deleting it, since only a later revision has it")
                self._delete(live)
            else:
                staying.append(old)
        return staying

    def added_secret_keys(self, manifests: list[Stream]) -> dict[Resource, list[str]]:
        """Returns the keys that these manifests have added to the target's Secrets, and that are still there."""
        added = {}
        for new, olds in self._earlier_versions(manifests).items():
            keys = {key for old in olds for key in old.content()} - set(new.content()) if new.is_core("Secret") else ()
            if keys and (live := self._live(new)) and (left := sorted(live.content().keys() & keys)):
                added[new] = left
        return added

    def restart(self, workload: Workload) -> None:
        """Does what `kubectl rollout restart` does."""
        patch = Resource({})
        patch.put(workload.rule.pod_template + _RESTARTED_AT, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
        self._say(f"{workload.resource.ref}: restarting its pods, since their config has changed back")
        # Under Helm's name, a later server-side apply would remove the annotation and restart the pods again.
        _OwnWriter(self._cluster.discovery).patch_if_there(workload.resource.ref, patch.data)

    @cached_property
    def _texts_in_specs(self) -> set[str]:
        return {text for each in self._target.values() for _, text in strings(each.data.get("spec"))}

    def _earlier_versions(self, manifests: list[Stream]) -> dict[Resource, list[Resource]]:
        """Returns each object of the target that differs in one of the manifests, with those versions of it."""
        versions: dict[Resource, list[Resource]] = {}
        for old in (each for manifest in manifests for each in manifest.sent_by_helm()):
            if (new := self._target.get(old.identity(self._owner.namespace))) and new.data != old.data:
                versions.setdefault(new, []).append(old)
        return versions

    def _live(self, resource: Resource) -> Resource | None:
        try:
            return Resource(data) if (data := self._cluster.get(resource.ref)) else None
        except ApiError as error:
            if error.reason is Reason.NO_SUCH_KIND:
                return None
            raise

    def _generation(self, ref: ObjectRef) -> int:
        return get_int(self._cluster.get(ref), "/metadata/generation")

    def _patch(self, resource: Resource, patch: Object, doing: str) -> None:
        try:
            self._writer.patch(resource.ref, patch)
            self._say(f"{resource.ref}: {doing}")
        except ApiError as error:  # one object must not keep the others from going back
            self.refused.append(resource)
            self._say(f"{resource.ref}: the server refuses to change it back ({error.reason.value})")

    def _delete(self, live: Resource) -> None:
        try:
            self._writer.delete(live.ref, live.uid)
        except ApiError as error:
            if error.reason is not Reason.NOT_FOUND:
                raise


class _OwnWriter(Writer):
    manager = "postrender"


def _patched_from(old: Object, new: Object, live: Object) -> Object:
    """Returns what Helm's client-side patch from `old` to `new` makes of the live object."""
    if not is_built_in(Resource(new)):
        return patched(live, {}, merge_patch(old, new), is_strategic=False)
    # A field that has another value by now is no longer the old revision's work. A count may be an autoscaler's.
    still_set = Resource(deepcopy(old))
    for pointer in (*(field.pointer for field in reversed(missing_fields(old, live))), SPEC_REPLICAS):
        still_set.remove(pointer)
    return patched(live, still_set.data, new, is_strategic=True)
