"""Makes Helm remove the keys that a chart drops from a Secret's stringData.

The API server has moved them to `data`. No manifest had them there, so Helm would leave them.
"""

import json
from collections.abc import Container, Iterator
from contextlib import suppress

from postrender.config.settings import ServerSide
from postrender.context import Context
from postrender.errors import Error
from postrender.filters.checksums.records import REMOVED_KEYS, annotation_pointer, removed_keys
from postrender.findings import Finding, FindingType
from postrender.helm.command_line import Flag
from postrender.manifest.pods import config_sources, env_reads
from postrender.manifest.pointer import Object, get, get_map, join
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.scalars import inline
from postrender.manifest.stream import Document, Stream

_HOOK = {
    "helm.sh/hook": "pre-upgrade",
    "helm.sh/hook-weight": "1000000",  # after the chart's own hooks
    # With no policy, Helm deletes the object before it runs a hook. It ignores a policy that it does not know.
    "helm.sh/hook-delete-policy": "never",
}


def remove_dropped_keys(stream: Stream, context: Context, recreated: Container[Resource]) -> list[Finding]:
    """Call this after the checksums and renames, which must see the Secret as the chart renders it."""
    findings: list[Finding] = []
    for secret in (each for each in config_sources(stream) if each.kind == "Secret" and not each.hooks):
        if secret in recreated and get(secret.data, "/immutable"):  # the new Secret has only the chart's keys
            continue
        versions = [old for old in context.revisions.versions(secret) if old is not secret and old.name == secret.name]
        dropped = {key for old in versions for key in get_map(old.data, "/stringData")} - secret.content().keys()
        if needed := dropped and dropped & _keys_that_pods_need(secret, stream, context):
            message = f"{_listed(needed)} left stringData, but stays in the live Secret, since pods still need it"
            findings.append(Finding(FindingType.WARNING, secret, message))
            dropped -= needed
        if dropped or any(REMOVED_KEYS in old.annotations for old in versions):
            findings += _Removal(secret, versions, stream, context).of(dropped)
    return findings


def _keys_that_pods_need(secret: Resource, stream: Stream, context: Context) -> set[str]:
    """A chart may render a generated password only at install."""
    keys: set[str] = set()
    for pod in context.config.workloads_in(stream):
        if (pod.resource.namespace or context.namespace) == (secret.namespace or context.namespace):
            reads = [*pod.volume_reads(), *(read for _, each in pod.containers() for read in env_reads(each))]
            needed = (
                read for read in reads if (read.kind, read.name) == ("Secret", secret.name) and not read.is_optional
            )
            keys.update(*(read.keys or () for read in needed))
    return keys


class _Removal:
    def __init__(self, secret: Resource, versions: list[Resource], stream: Stream, context: Context) -> None:
        self._secret = secret
        self._versions = versions
        self._stream = stream
        self._context = context

    def of(self, dropped: set[str]) -> Iterator[Finding]:
        context = self._context
        if not (context.cluster and context.baseline.latest):
            if dropped:
                yield self._warning(dropped, "only an upgrade of a release can remove it")
            return
        if self._is_on(Flag.FORCE) or self._is_on(Flag.FORCE_REPLACE):  # Helm replaces the whole object
            return
        live = None
        with suppress(Error):  # emptying a value is safe whatever the live Secret holds
            if not (data := context.cluster.get(self._secret.ref)):
                return
            live = Resource(data)
        if live:
            dropped = dropped & get_map(live.data, "/data").keys()
        if dropped and get((live or self._secret).data, "/immutable"):
            message = f"the live Secret keeps {_listed(dropped)}; it is immutable, so only a new Secret is rid of that"
            yield Finding(FindingType.WARNING, self._secret, message)
            return
        if self._is_server_side():
            is_removed = bool(live and dropped and self._remove_by_hook(dropped, live))
        else:
            is_removed = self._remove_by_null(dropped, live)
        if dropped and is_removed:
            message = f"{_listed(dropped)} left stringData, so the upgrade removes that from the live Secret"
            yield Finding(FindingType.NOTE, self._secret, message)
        elif dropped:
            for key in sorted(dropped):
                self._secret.put(join("/stringData", key), "")
            self._record(dropped | removed_keys(self._secret))
            yield self._warning(dropped, "its value is emptied, but Helm cannot safely remove the key itself")

    def _remove_by_null(self, dropped: set[str], live: Resource | None) -> bool:
        """Helm's client-side patch removes a key whose value is null."""
        secret = self._secret
        present = get_map(live.data, "/data").keys() if live else set()
        # Earlier nulls stay, so that the same upgrade gives the same manifest, until someone else writes such a key.
        earlier = {key for old in self._versions for key in removed_keys(old) if key in get_map(old.data, "/data")}
        nulls = earlier - present - secret.content().keys()
        # Once a manifest has `data`, a rollback to one without it deletes all of `data`, with the keys of others.
        has_data = any(isinstance(each.data.get("data"), dict) for each in (secret, *self._versions[:1]))
        rendered = {key for each in (secret, *self._versions) for key in each.content()}
        is_safe = has_data or bool(live and present <= rendered)
        if is_safe:
            nulls |= dropped
        if nulls or any(REMOVED_KEYS in old.annotations and "data" in old.data for old in self._versions):
            secret.apply({"op": "add", "path": "/data", "value": get_map(secret.data, "/data") | _nulls(nulls)})
            self._record(nulls)
        return is_safe

    def _remove_by_hook(self, dropped: set[str], live: Resource) -> bool:
        """Server-side apply removes only fields that Helm has applied. So a hook first applies the live values."""
        line = self._context.helm_line
        if self._context.settings.is_plan or (line and not line.changes_cluster):
            return True  # only the real upgrade gets the hook, which Helm prints even under --hide-secret
        if HELM_FILENAME not in self._secret.annotations or not line or self._is_on(Flag.NO_HOOKS):
            return False
        # The hook also has the other fields that Helm has applied, or applying it would remove them.
        applied = [self._context.baseline.owner.marked(each.data) for each in self._versions]

        def live_values(pointer: str, more: set[str]) -> Object:
            keys = {key for each in applied for key in get_map(each, pointer)} | more
            return {key: value for key, value in get_map(live.data, pointer).items() if key in keys}

        metadata = {
            "name": live.name,
            "namespace": live.namespace,
            "labels": live_values("/metadata/labels", set()),
            "annotations": live_values("/metadata/annotations", set()) | _HOOK,
        }
        for field in ("finalizers", "ownerReferences"):
            if value := get(applied[0], f"/metadata/{field}"):
                metadata[field] = value
        secret_type = self._secret.data.get("type") or "Opaque"  # a recreate may change the live one before the hook
        hook = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret_type}
        fields = (hook | {"data": live_values("/data", dropped)}).items()
        text = "\n---\n" + "".join(f"{name}: {inline(value)}\n" for name, value in fields)
        documents = self._stream.documents
        if documents[-1].text.endswith("\n"):  # another line break could become part of a block scalar
            text = text[1:]
        documents.append(Document(text, len(documents) + 1, self._stream))
        return True

    def _record(self, keys: set[str]) -> None:
        self._secret.put(annotation_pointer(REMOVED_KEYS), ",".join(sorted(keys)))

    def _is_server_side(self) -> bool:
        line = self._context.helm_line
        latest = self._context.baseline.latest
        given = line.value(Flag.SERVER_SIDE) if line else None
        if given in (ServerSide.TRUE.value, ServerSide.FALSE.value):
            return given == ServerSide.TRUE.value
        return bool(latest and latest.applied_server_side)

    def _is_on(self, flag: Flag) -> bool:
        return bool(self._context.helm_line and self._context.helm_line.is_on(flag))

    def _warning(self, keys: set[str], why: str) -> Finding:
        secret = self._secret
        words = ("patch", f"secret/{secret.name}", "--type=merge", f"--patch={json.dumps({'data': _nulls(keys)})}")
        command = self._context.connection.suggest_kubectl(secret.namespace or self._context.namespace, *words)
        message = f"{_listed(keys)} left stringData; {why}. This command removes it"
        return Finding(FindingType.WARNING, secret, message, fixes=(command,))


def _nulls(keys: set[str]) -> Object:
    return dict.fromkeys(sorted(keys))


def _listed(keys: set[str]) -> str:
    return ", ".join(sorted(keys))
