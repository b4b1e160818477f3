"""The annotations in which a release remembers its digests."""

from postrender.config.load import Workload
from postrender.digests import CHECKSUM_PREFIX
from postrender.manifest.pointer import Object, get_map, get_text, join
from postrender.manifest.resource import Resource

# These three are on the workload itself, where a change restarts nothing.
ADOPTED_PREFIX = "adopted.postrender/"
LIVE_CONFIG = "postrender/live-config"  # its value is the id of the HMAC key
LIVE_DIGESTS = "postrender/live-digests"
REMOVED_KEYS = "postrender/removed-keys"  # on a Secret: keys that are in its manifest only so that Helm removes them


def checksums_of(template: Object) -> Object:
    annotations = get_map(template, "/metadata/annotations")
    return {key: value for key, value in annotations.items() if key.startswith(CHECKSUM_PREFIX)}


def without_checksums(template: Object) -> Object:
    annotations = get_map(template, "/metadata/annotations")
    kept = {key: value for key, value in annotations.items() if not key.startswith(CHECKSUM_PREFIX)}
    return template | {"metadata": get_map(template, "/metadata") | {"annotations": kept}}


def adopted_key(checksum_key: str) -> str:
    return ADOPTED_PREFIX + checksum_key.removeprefix(CHECKSUM_PREFIX)


def adopted_digests(resource: Resource) -> Object:
    """The digests that an adopted workload has, under the keys that they will have in the pod template."""
    adopted = {key: value for key, value in resource.annotations.items() if key.startswith(ADOPTED_PREFIX)}
    return {CHECKSUM_PREFIX + key.removeprefix(ADOPTED_PREFIX): value for key, value in adopted.items()}


def recorded_digests(pod: Workload) -> Object:
    """The digests of the config that the workload's pods were started with."""
    return adopted_digests(pod.resource) | checksums_of(pod.template)


def live_digests(resource: Resource) -> dict[str, str]:
    """The digests of outside Secrets, keyed by their UIDs, for checksums that cannot be recomputed that way."""
    entries = (entry.partition("=") for entry in _words(resource, LIVE_DIGESTS))
    return {CHECKSUM_PREFIX + name: digest for name, _, digest in entries}


def put_live_digests(resource: Resource, digests: dict[str, str]) -> None:
    entries = (f"{key.removeprefix(CHECKSUM_PREFIX)}={digest}" for key, digest in digests.items())
    resource.put(annotation_pointer(LIVE_DIGESTS), ",".join(entries) or None)


def removed_keys(secret: Resource) -> set[str]:
    return set(_words(secret, REMOVED_KEYS))


def annotation_pointer(key: str, holder: str = "") -> str:
    return join(f"{holder}/metadata/annotations", key)


def _words(resource: Resource, annotation: str) -> list[str]:
    return [word for word in get_text(resource.data, annotation_pointer(annotation)).split(",") if word]
