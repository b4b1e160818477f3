"""`postrender verify`: waits until only pods with the release's config are running. It only reads."""

import time

from postrender.cluster.connection import Connection, address_of, type_of
from postrender.cluster.release import Release
from postrender.config import Config
from postrender.errors import Error
from postrender.manifest.pods import Pod, pods_in
from postrender.manifest.pointer import Object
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
    workloads = [pod for pod in pods if pod.rule.get("checksums", "always") == "always" and pod.resource.name]
    drifts = _drifts(stored.manifest, connection)
    standings, progress = _standings(workloads, connection), Progress()
    while True:
        if not options.has("--quiet"):
            progress.show(standings)
        met = not drifts and all(standing.met for standing in standings)
        if met or drifts or time.monotonic() >= deadline:  # waiting mends no drift
            break
        time.sleep(_PAUSE)
        try:
            standings = _standings(workloads, connection)
        except Error:  # a server that restarts meanwhile is no reason to give up
            if time.monotonic() >= deadline:
                raise
    if options.get("--output") == "json":
        write_out([verdict_json(release.name, stored.number, met, standings, drifts)])
    elif not (met and options.has("--quiet")):
        status = "" if stored.status == "deployed" else f" ({stored.status})"
        name = f"revision {stored.number}{status} of release {release.where}"
        write_out([verdict_text(name, standings, drifts, Style.of_terminal(1))])
    return int(not met)


def _standings(workloads: list[Pod], connection: Connection) -> list[Standing]:
    """One call for each namespace, however many workloads it has."""
    standings = []
    for namespace in sorted({workload.resource.namespace or connection.namespace for workload in workloads}):
        here = [
            workload for workload in workloads if (workload.resource.namespace or connection.namespace) == namespace
        ]
        types = {kind for workload in here for kind in (type_of(workload.resource), *middle_kinds(workload))}
        live = _by_kind(connection.get(",".join([*sorted(types), "pods"]), namespace=namespace))
        standings += [standing_of(workload, namespace, live) for workload in here]
    return standings


def _drifts(manifest: Stream, connection: Connection) -> list[Drift]:
    bindings = [b for b in manifest.select(BINDINGS) if b.group == "rbac.authorization.k8s.io" and b.name]
    drifts = []
    for namespace in sorted({binding.namespace or connection.namespace for binding in bindings}):
        here = [binding for binding in bindings if (binding.namespace or connection.namespace) == namespace]
        live = _by_kind(connection.get(*map(address_of, here), namespace=namespace))
        drifts += [drift for binding in here for drift in drift_of(binding, namespace, live)]
    return drifts


def _by_kind(objects: list[Object]) -> dict[str, list[Object]]:
    kinds: dict[str, list[Object]] = {}
    for data in objects:
        kinds.setdefault(data["kind"], []).append(data)
    return kinds
