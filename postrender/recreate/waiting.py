"""Waiting for the cluster's controllers."""

import time
from collections.abc import Callable

from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.kube.cluster import Cluster
from postrender.manifest.pointer import Object, get
from postrender.manifest.resource import ObjectRef

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 1.0


def happens_within(check: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE
    while not check():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return True


def wait_for(check: Callable[[], object], failure: str) -> None:
    if not happens_within(check, call_timeout()):
        raise Error(failure)


def once_observed(cluster: Cluster, ref: ObjectRef) -> Object:
    """Returns the live object once its controller has seen its latest spec."""
    live: Object = {}

    def is_observed() -> bool:
        nonlocal live
        live = cluster.get(ref) or {}
        return bool(live) and get(live, "/status/observedGeneration") == get(live, "/metadata/generation")

    wait_for(is_observed, f"the controller of {ref} does not react")
    return live
