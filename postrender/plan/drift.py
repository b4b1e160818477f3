"""What Helm puts back: live objects that are missing, and live fields that are not as the manifest says."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from postrender.config.kinds import is_built_in
from postrender.errors import Error
from postrender.helm.rehearsal import LiveRelease
from postrender.kube.cluster import in_parallel
from postrender.kube.errors import ApiError
from postrender.manifest.fields import Difference, Item, Path
from postrender.manifest.missing_fields import missing_fields
from postrender.manifest.pointer import get, get_list, get_map, get_text, join, steps
from postrender.manifest.resource import Resource

# The server keeps all that these hold. Any other field that is absent may be one that it does not know, and drops.
_ALWAYS_STORED = {"labels", "annotations", "data", "stringData", "binaryData", "env"}


def read_live_objects(resources: list[Resource], release: LiveRelease) -> dict[Resource, Resource | None]:
    """None for one that does not exist. One that cannot be read is left out."""
    found: dict[Resource, Resource | None] = {}

    def read(resource: Resource) -> None:
        with suppress(ApiError):
            found[resource] = release.rehearsal.live(resource.ref)

    with suppress(Error):  # the review has reported a cluster that does not answer
        in_parallel(read, resources)
    return found


def drifted_fields(live: Resource, new: Resource, release: LiveRelease, follows_failure: bool) -> Iterator[Difference]:
    """From the live value to the manifest's."""
    if release.rehearsal.flags.patches and not is_built_in(new):
        return  # Helm's patch for a custom resource ignores the live object
    manifest = release.owner.marked(new.data)
    set_by_others = _keys_set_by_others(live)
    for field in missing_fields(manifest, live.data):
        path = _path_in(manifest, field.pointer)
        keys = [step for step in path if isinstance(step, str)]
        if field.found is None:
            is_drift = field.live_pointer.endswith("/-") or not _ALWAYS_STORED.isdisjoint(keys[-2:])
        else:  # a value that only Helm has written differs because a webhook changes it each time
            is_drift = follows_failure or f"f:{keys[-1]}" in set_by_others
        if is_drift:
            yield Difference(path, get(live.data, field.live_pointer), get(manifest, field.pointer))


def _path_in(data: Any, pointer: str) -> Path:
    path: list[str | Item] = []
    for step in steps(pointer):
        is_item = isinstance(data, list)
        data = get(data, join("", step))
        path.append(Item(get_text(data, "/name") or step) if is_item else step)
    return tuple(path)


def _keys_set_by_others(live: Resource) -> set[str]:
    managers = get_list(live.data, "/metadata/managedFields")
    others = [each for each in managers if get(each, "/manager") != "helm" and get(each, "/subresource") != "status"]
    return {key for each in others for key in _keys(get_map(each, "/fieldsV1"))}


def _keys(fields: Any) -> Iterator[str]:
    for key, child in fields.items() if isinstance(fields, dict) else ():
        yield key
        yield from _keys(child)
