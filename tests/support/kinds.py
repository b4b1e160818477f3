"""Where the API server keeps the kinds that the tests read most, so that reading them needs no kubectl."""

from typing import NamedTuple


class Kind(NamedTuple):
    api_version: str
    name: str

    def path(self, namespace):
        root = "apis" if "/" in self.api_version else "api"
        return f"/{root}/{self.api_version}/namespaces/{namespace}/{self.name.lower()}s"


_KINDS = {
    "v1": ("ConfigMap", "PersistentVolumeClaim", "Pod", "ResourceQuota", "Secret", "Service"),
    "apps/v1": ("ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"),
    "batch/v1": ("CronJob", "Job"),
    "rbac.authorization.k8s.io/v1": ("RoleBinding",),
}
_BY_SINGULAR = {name.lower(): Kind(version, name) for version, names in _KINDS.items() for name in names}
_SHORT_NAMES = {"pvc": "persistentvolumeclaim", "quota": "resourcequota"}


def kind_named(word):
    """The kind that kubectl understands by a word such as `pods`, `Deployment` or `pvc`, or None."""
    singular = word.lower().removesuffix("s")
    return _BY_SINGULAR.get(_SHORT_NAMES.get(singular, singular))
