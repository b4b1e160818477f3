"""Warns of a roll in which the new pod may wait for a volume that the old pod holds."""

from collections.abc import Iterator
from contextlib import suppress

from postrender.config.load import Workload
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import find
from postrender.manifest.resource import Index, ObjectRef
from postrender.manifest.stream import Stream

_CLAIM = "PersistentVolumeClaim"
_EXCLUSIVE = {"ReadWriteOnce": "may wait, if it is on another node,", "ReadWriteOncePod": "will wait"}


def claim_warnings(rolling: list[Workload], stream: Stream, context: Context) -> Iterator[Finding]:
    surging = [pod for pod in rolling if pod.rule.surges and pod.rule.surges.holds_for(pod.resource)]
    pattern = "/spec/volumes/*/persistentVolumeClaim/claimName"
    mounted = [(pod, str(name)) for pod in surging for _, name in find(pod.template, pattern)]
    rendered = Index(stream.select({_CLAIM}) if mounted else (), context.namespace)
    for pod, name in mounted:
        modes = _access_modes(ObjectRef("v1", _CLAIM, pod.resource.namespace, name), rendered, context)
        if len(modes) == 1 and modes[0] in _EXCLUSIVE:
            message = (
                f"a new pod {_EXCLUSIVE[modes[0]]} for the {modes[0]} claim {name}, which an old pod holds until the "
                "new one is ready; the update strategy Recreate avoids that"
            )
            yield Finding(FindingType.WARNING, pod.resource, message)


def _access_modes(ref: ObjectRef, rendered: Index, context: Context) -> list[str]:
    claim = rendered.find(ref.kind, ref.name, ref.namespace)
    data = claim.data if claim else None
    if context.cluster and not claim:
        with suppress(Error):  # a warning is no reason to stop an upgrade
            data = context.cluster.get(ref)
    return [str(mode) for _, mode in find(data, "/spec/accessModes/*")]
