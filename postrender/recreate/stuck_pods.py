"""A StatefulSet's pods that never got ready. After a rollback its controller waits for them for ever.

Kubernetes calls the way out a "forced rollback": the pods are deleted, and come back with the old template.
"""

from collections.abc import Callable

from postrender.errors import Error
from postrender.kube.cluster import Cluster
from postrender.kube.pods import once_observed, pods_of_stateful_set
from postrender.manifest.pointer import get_int, get_list, get_text
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.recreate.writer import Writer


class StuckPods:
    def __init__(self, target: Stream, cluster: Cluster, say: Callable[[str], None]) -> None:
        """Create it before Helm starts."""
        self._cluster = cluster
        self._say = say
        refs = [each.ref for each in target.select({"StatefulSet"}) if each.group == "apps" and not each.hooks]
        self._generations = {ref: self._generation(ref) for ref in refs}

    def replace(self, has_helm_finished: bool) -> None:
        for ref, before in self._generations.items():
            try:
                generation = self._generation(ref)
                # Until Helm has put the old template back, a pod would come back as it is.
                if generation and (has_helm_finished or generation != before):
                    self._replace_in(once_observed(self._cluster, ref))
            except Error as error:  # verify then tells whether that matters
                self._say(f"{ref}: its pods were not checked: {error}")

    def _generation(self, ref: ObjectRef) -> int:
        return get_int(self._cluster.get(ref), "/metadata/generation")

    def _replace_in(self, live: Resource) -> None:
        if get_text(live.data, "/spec/updateStrategy/type") == "OnDelete":
            return
        partition = get_int(live.data, "/spec/updateStrategy/rollingUpdate/partition")
        first = get_int(live.data, "/spec/ordinals/start") + partition
        wanted = get_text(live.data, "/status/updateRevision")
        for pod in pods_of_stateful_set(self._cluster, live):
            is_outdated = pod.labels.get("controller-revision-hash") != wanted
            is_in_rollout = int(pod.name.rpartition("-")[2]) >= first
            if is_outdated and is_in_rollout and not (_is_ready(pod) or pod.is_being_deleted):
                Writer(self._cluster.discovery).delete(pod.ref, pod.uid)
                self._say(f"{live.label}: replacing pod {pod.name}, which is not ready and would stop the rollback")


def _is_ready(pod: Resource) -> bool:
    conditions = get_list(pod.data, "/status/conditions")
    return any(get_text(each, "/type") == "Ready" and get_text(each, "/status") == "True" for each in conditions)
