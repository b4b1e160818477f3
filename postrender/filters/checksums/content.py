"""What a workload gets from a source, and whether a stored version of the source has the same content."""

from collections.abc import Callable
from typing import Any

from postrender.digests import CHECKSUM_PREFIX, canonical_json
from postrender.filters.checksums.records import removed_keys
from postrender.manifest.differences import differences
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import Resource

# Given a resource, a stored text and the resource's own text, says whether the two texts count as the same.
SameText = Callable[[Resource, str, str], bool]
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


def only_equal_text(_resource: Resource, stored: str, text: str) -> bool:
    return stored == text


def config_files(config: Resource, keys: frozenset[str] | None, as_pinned: bool = False) -> dict[str, bytes]:
    """These keys of a ConfigMap or Secret, or all of them for None."""
    files = config.content(as_pinned).items()
    removed = removed_keys(config)
    return {name: data for name, data in files if (keys is None or name in keys) and (data or name not in removed)}


def other_files(resource: Resource) -> dict[str, bytes]:
    """The top-level fields of any other kind, as JSON."""
    fields = _fields(resource).items()
    return {name: canonical_json(value) for name, value in fields}


def has_same_files(stored: Resource, new: Resource, keys: frozenset[str] | None, same_text: SameText) -> bool:
    before = config_files(stored, keys)
    after = config_files(new, keys, as_pinned=True)
    if before.keys() != after.keys():
        return False
    texts = get_map(new.data, "/stringData" if new.kind == "Secret" else "/data")
    changed = (name for name in after if before[name] != after[name])
    return all(
        name in texts and same_text(new, before[name].decode(errors="replace"), after[name].decode())
        for name in changed
    )


def has_same_fields(stored: Resource, new: Resource, same_text: SameText) -> bool:
    changes = differences(_fields(stored), _fields(new))
    return all(isinstance(was, str) and isinstance(now, str) and same_text(new, was, now) for _, was, now in changes)


def _fields(resource: Resource) -> Object:
    return {name: _as_rendered(value) for name, value in resource.data.items() if name not in _NOT_CONTENT}


def _as_rendered(value: Any) -> Any:
    """Without the checksums that the deployed version of a workload has, or the maps that were made to hold them."""
    if not isinstance(value, dict):
        return value
    kept = {key: _as_rendered(child) for key, child in value.items() if not key.startswith(CHECKSUM_PREFIX)}
    return {key: child for key, child in kept.items() if child or key not in ("metadata", "annotations")}
