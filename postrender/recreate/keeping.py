"""Keeps Helm from deleting some objects, for the time of one rollback."""

from collections.abc import Iterator
from contextlib import contextmanager

from postrender.helm.ownership import KEEP_POLICY
from postrender.kube.cluster import Cluster
from postrender.manifest.resource import Resource
from postrender.recreate.writer import Writer


@contextmanager
def kept_from_helm(resources: list[Resource], cluster: Cluster) -> Iterator[None]:
    """Afterwards the objects are as they were, so the next upgrade that has them takes them back."""
    writer = Writer(cluster.discovery)
    for resource in resources:
        writer.patch_if_there(resource.ref, {"metadata": {"annotations": {KEEP_POLICY: "keep"}}})
    yield  # after an error Helm may still be at work, so the annotation stays
    for resource in resources:
        writer.patch_if_there(resource.ref, {"metadata": {"annotations": {KEEP_POLICY: None}}})
