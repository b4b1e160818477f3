"""The annotations in which a release remembers its digests."""

from postrender.config.load import Workload
from postrender.digests import CHECKSUM_PREFIX
from postrender.manifest.pointer import Object, get_map
from postrender.manifest.resource import Resource

# These two are on the workload itself, where a change restarts nothing.
ADOPTED_PREFIX = "adopted.postrender/"
LIVE_CONFIG = "postrender/live-config"  # its value is the id of the HMAC key


def checksums_of(template: Object) -> Object:
    annotations = get_map(template, "/metadata/annotations")
    return {key: value for key, value in annotations.items() if key.startswith(CHECKSUM_PREFIX)}


def without_checksums(template: Object) -> Object:
    annotations, ours = get_map(template, "/metadata/annotations"), checksums_of(template)
    kept = {key: value for key, value in annotations.items() if key not in ours}
    return template | {"metadata": get_map(template, "/metadata") | {"annotations": kept}}


def adopted_key(checksum_key: str) -> str:
    return ADOPTED_PREFIX + checksum_key.removeprefix(CHECKSUM_PREFIX)


def adopted_digests(resource: Resource) -> Object:
    """By the keys that they will have in the pod template."""
    adopted = {key: value for key, value in resource.annotations.items() if key.startswith(ADOPTED_PREFIX)}
    return {CHECKSUM_PREFIX + key.removeprefix(ADOPTED_PREFIX): value for key, value in adopted.items()}


def recorded_digests(pod: Workload) -> Object:
    """Of the config that its pods were started with."""
    return adopted_digests(pod.resource) | checksums_of(pod.template)
