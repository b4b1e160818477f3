"""Keeps the keys that leave a Secret's stringData, and says how to remove them.

The API server has moved such a key to `data`, where Helm leaves it. So does postrender: a chart may render an
encryption key only at install, and that looks the same as a key that the chart has dropped.
"""

import json
from collections.abc import Container, Iterator
from contextlib import suppress

from postrender.context import Context
from postrender.errors import Error
from postrender.filters.records import REMOVED_KEYS, annotation_pointer, removed_keys
from postrender.helm.command_line import Flag
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get, get_map
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Cause, Fix, Problem, pattern_of, warning


def review_dropped_keys(stream: Stream, context: Context, recreated: Container[Resource]) -> Iterator[Problem]:
    """Call this after the checksums and renames, which must see each Secret as the chart renders it."""
    if helm_replaces_objects(context):
        return
    for secret in (each for each in config_sources(stream) if each.kind == "Secret" and not each.hooks):
        versions = [old for old in context.revisions.versions(secret) if old is not secret and old.name == secret.name]
        if not versions or secret in recreated:
            continue
        if context.is_rollback:
            yield from _check_rollback(secret, context)
        else:
            yield from _warn_of_dropped_keys(secret, versions, stream, context)
            _keep_data_field(secret, versions, context)


def helm_replaces_objects(context: Context) -> bool:
    """Whether Helm sends each object whole, so that a Secret keeps only the keys of its manifest."""
    line = context.helm_line
    return bool(line and (line.is_on(Flag.FORCE) or line.is_on(Flag.FORCE_REPLACE)))


def _warn_of_dropped_keys(
    secret: Resource, versions: list[Resource], stream: Stream, context: Context
) -> Iterator[Problem]:
    dropped = {key for old in versions for key in get_map(old.data, "/stringData")} - secret.content().keys()
    if dropped and (live := _live(secret, context)):
        dropped &= live.content().keys()
    if not (dropped and (dropped := dropped - _keys_that_pods_name(secret, stream, context))):
        return
    message = f"{', '.join(sorted(dropped))} left stringData, but stays in the live Secret, as it does with plain Helm"
    if get(secret.data, "/immutable"):
        yield warning(secret, f"{message}; the Secret is immutable, so only a new Secret is rid of it")
        return
    patch = json.dumps({"data": dict.fromkeys(sorted(dropped))})
    words = ("patch", secret.kubectl_name, "--type=merge", f"--patch={patch}")
    command = context.connection.suggest_kubectl(secret.namespace or context.namespace, *words)
    yield warning(secret, message, Fix("removes it; run this only if nothing needs it", command=command))


def _keys_that_pods_name(secret: Resource, stream: Stream, context: Context) -> set[str]:
    keys: set[str] = set()
    for pod in context.config.workloads_in(stream):
        if (pod.resource.namespace or context.namespace) == (secret.namespace or context.namespace):
            keys.update(*(read.keys or () for read in pod.reads() if (read.kind, read.name) == ("Secret", secret.name)))
    return keys


def _has_added_data_field(stored: Resource) -> bool:
    """Version 0.3.0 removed a key by adding `data: {KEY: null}` to a Secret that may have had no `data`."""
    return REMOVED_KEYS in stored.annotations and "data" in stored.data


def _keep_data_field(secret: Resource, versions: list[Resource], context: Context) -> None:
    """Keeps a `data` field that postrender once added. If it left the manifest, Helm would delete every key in it."""
    if not (stored := list(filter(_has_added_data_field, versions))):
        return
    entries = (entry for old in stored for entry in get_map(old.data, "/data").items() if entry[0] in removed_keys(old))
    removed = {key: value for key, value in entries if key not in secret.content()}
    # Someone may have put a removed key back. It too must then stay in the manifest, with its live value.
    live = _live(secret, context) if removed else None
    values = get_map(live.data, "/data") if live else removed
    kept = {key: values[key] for key in sorted(removed) if values.get(key)}
    secret.apply({"op": "add", "path": "/data", "value": get_map(secret.data, "/data") | kept})
    secret.put(annotation_pointer(REMOVED_KEYS), ",".join(kept))


def _check_rollback(target: Resource, context: Context) -> Iterator[Problem]:
    """Stops a rollback that would delete keys only because of a `data` field that postrender once added."""
    current = context.revisions.helms_original(target)
    if not (current and (_has_added_data_field(current) or _has_added_data_field(target))):
        return
    if any(pattern.matches(target) for pattern in context.options.allow_delete):
        return
    live = _live(target, context)
    present = set(live.content()) if live else set()
    lost = {key for key, value in get_map(target.data, "/data").items() if value is None}
    lost |= removed_keys(current) & get_map(current.data, "/data").keys() - target.content().keys()
    latest = context.baseline.latest
    if _has_added_data_field(current) and "data" not in target.data and not (latest and latest.applied_server_side):
        lost |= present - target.content().keys() - get_map(current.data, "/data").keys()
    if lost := lost & present:
        message = (
            f"the rollback would delete {', '.join(sorted(lost))} from the live Secret, because of a `data` field that "
            "postrender 0.3.0 added to its manifest. Upgrade to the old chart and values instead, which keeps every key"
        )
        fix = Fix("lose these keys; copy them first", allow_delete=pattern_of(target))
        yield Problem(target, message, fixes=(fix,), cause=Cause.DATA_LOSS)


def _live(secret: Resource, context: Context) -> Resource | None:
    with suppress(Error):
        if context.cluster and (data := context.cluster.get(secret.ref)):
            return Resource(data)
    return None
