"""The two changes that postrender makes around a `helm rollback`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from postrender.errors import Error
from postrender.helm.ownership import KEEP_POLICY
from postrender.kube.cluster import Cluster
from postrender.kube.pods import is_stuck, once_observed, pods_of_stateful_set
from postrender.manifest.pointer import get_int
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.recreate.writer import Writer


@contextmanager
def kept_from_helm(resources: list[Resource], cluster: Cluster) -> Iterator[None]:
    """Keeps Helm from deleting the objects. Afterwards they are as they were, so a later upgrade can take them back."""
    writer = Writer(cluster.discovery)
    for resource in resources:
        writer.patch_if_there(resource.ref, {"metadata": {"annotations": {KEEP_POLICY: "keep"}}})
    yield  # after an error Helm may still be at work, so the annotation stays
    for resource in resources:
        writer.patch_if_there(resource.ref, {"metadata": {"annotations": {KEEP_POLICY: None}}})


class StuckPods:
    """Deletes a StatefulSet's pods that never got ready, since its controller would wait for them for ever.

    They come back with the old template. Kubernetes calls this a "forced rollback".
    """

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
        for pod in pods_of_stateful_set(self._cluster, live):
            if is_stuck(pod, live):
                Writer(self._cluster.discovery).delete(pod.ref, pod.uid)
                self._say(f"{live.label}: replacing pod {pod.name}, which is not ready and would stop the rollback")
