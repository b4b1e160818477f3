"""`postrender verify`: waits until only pods with the release's config are running. It only reads."""

import time
from collections.abc import Iterable

from postrender.cluster.connection import Connection, address_of, type_of
from postrender.cluster.release import Release
from postrender.config import Config
from postrender.errors import Error
from postrender.manifest.pods import Pod, pods_in
from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.options import Options, seconds
from postrender.output.plan import Style
from postrender.output.progress import Progress, verdict_json, verdict_text
from postrender.output.streams import write_out
from postrender.passes.standing import BINDINGS, Drift, Standing, drift_of, middle_kinds, standing_of

_PAUSE = 0.5


def verify(options: Options) -> int:
    deadline = time.monotonic() + seconds(options.get("--timeout") or "5m", "--timeout")
    config = Config.load(options.config, options.all("--profile"))
    release = Release(str(options.get("--release")), Connection(options, None))
    stored, connection = release.installed(), release.connection
    pods = pods_in(stored.manifest, config.workloads)
    workloads = [pod for pod in pods if pod.checksums == "always" and pod.resource.name]
    drifts = _drifts(stored.manifest, connection)
    standings, progress = _standings(workloads, connection), Progress()
    hopeless = bool(drifts) or stored.status != "deployed"  # waiting mends neither
    while True:
        if not options.has("--quiet"):
            progress.show(standings)
        met = not hopeless and all(standing.met for standing in standings)
        if met or hopeless or time.monotonic() >= deadline:
            break
        time.sleep(_PAUSE)
        try:
            standings = _standings(workloads, connection)
        except Error:  # a server that restarts meanwhile is no reason to give up
            if time.monotonic() >= deadline:
                raise
    if options.get("--output") == "json":
        write_out([verdict_json(release.name, stored.number, stored.status, met, standings, drifts)])
    elif not (met and options.has("--quiet")):
        status = "" if stored.status == "deployed" else f" ({stored.status})"
        name = f"revision {stored.number}{status} of release {release.where}"
        write_out([verdict_text(name, met, standings, drifts, Style.of_terminal(1))])
    return int(not met)


def _standings(workloads: list[Pod], connection: Connection) -> list[Standing]:
    """One call for each namespace, however many workloads it has."""
    standings, pods = [], {workload.resource: workload for workload in workloads}
    for namespace, here in _by_namespace(pods, connection).items():
        types = {kind for resource in here for kind in (type_of(resource), *middle_kinds(pods[resource]))}
        live = _by_kind(connection.get(",".join([*sorted(types), "pods"]), namespace=namespace))
        standings += [standing_of(pods[resource], namespace, live) for resource in here]
    return standings


def _drifts(manifest: Stream, connection: Connection) -> list[Drift]:
    bindings = [b for b in manifest.select(BINDINGS) if b.group == "rbac.authorization.k8s.io" and b.name]
    drifts = []
    for namespace, here in _by_namespace(bindings, connection).items():
        live = _by_kind(connection.get(*map(address_of, here), namespace=namespace))
        drifts += [drift for binding in here for drift in drift_of(binding, namespace, live)]
    return drifts


def _by_namespace(resources: Iterable[Resource], connection: Connection) -> dict[str, list[Resource]]:
    groups: dict[str, list[Resource]] = {}
    for resource in resources:
        groups.setdefault(resource.namespace or connection.namespace, []).append(resource)
    return groups


def _by_kind(objects: list[Object]) -> dict[str, list[Object]]:
    kinds: dict[str, list[Object]] = {}
    for data in objects:
        kinds.setdefault(data["kind"], []).append(data)
    return kinds
