"""Warns of keys that a chart drops from stringData. The server has moved them to `data`, where Helm leaves them."""

import json
from collections.abc import Iterator
from contextlib import suppress

from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get, get_map
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream


def leftover_keys(stream: Stream, context: Context) -> Iterator[Finding]:
    for secret in (each for each in config_sources(stream) if each.kind == "Secret" and not each.hooks):
        versions = context.revisions.versions(secret)
        earlier = [old for old in versions if old is not secret and old.name == secret.name]
        keys = {key for old in earlier for key in _dropped_keys(old, secret)}
        if keys and context.cluster:
            with suppress(Error):  # a warning is no reason to stop an upgrade
                keys &= get_map(context.cluster.get(secret.ref), "/data").keys()
        if keys:
            yield _warning(secret, sorted(keys), context)


def _dropped_keys(old: Resource, new: Resource) -> set[str]:
    return get_map(old.data, "/stringData").keys() - get_map(old.data, "/data").keys() - new.content().keys()


def _warning(secret: Resource, keys: list[str], context: Context) -> Finding:
    message = f"Helm does not remove what leaves stringData, so the live Secret keeps {', '.join(keys)}"
    if get(secret.data, "/immutable"):
        return Finding(FindingType.WARNING, secret, f"{message}; it is immutable, so only a new Secret is rid of that")
    patch = json.dumps({"data": dict.fromkeys(keys)})
    words = ("patch", f"secret/{secret.name}", "--type=merge", f"--patch={patch}")
    command = context.connection.suggest_kubectl(secret.namespace or context.namespace, *words)
    message += "; run this, and then restart any pod that has read it"
    return Finding(FindingType.WARNING, secret, message, ways=(command,))
