"""The marks by which Helm knows the objects of a release."""

from typing import NamedTuple

from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import HELM_FILENAME, Resource

MANAGED_BY = "app.kubernetes.io/managed-by"
KEEP_POLICY = "helm.sh/resource-policy"
RELEASE_NAME = "meta.helm.sh/release-name"
_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"


class Owner(NamedTuple):
    release: str
    namespace: str

    def owns(self, live: Resource) -> bool:
        return live.labels.get(MANAGED_BY) == "Helm" and self._annotations.items() <= live.annotations.items()

    def marked(self, data: Object) -> Object:
        """A copy of the object, as Helm sends it."""
        resource = Resource(data)
        annotations = {key: value for key, value in resource.annotations.items() if key != HELM_FILENAME}
        marks = {"labels": resource.labels | {MANAGED_BY: "Helm"}, "annotations": annotations | self._annotations}
        return data | {"metadata": get_map(data, "/metadata") | marks}

    @property
    def _annotations(self) -> Object:
        return {RELEASE_NAME: self.release, _RELEASE_NAMESPACE: self.namespace}


def is_kept(resource: Resource) -> bool:
    """Whether Helm leaves it in the cluster when the chart drops it. An upgrade takes no other spelling."""
    return resource.annotations.get(KEEP_POLICY) == "keep"
