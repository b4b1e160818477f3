"""The annotations in which a release remembers what postrender did, and the stored manifests that have them.

An upgrade without postrender takes all of these annotations off. So they may have to be read from an older revision.
"""

from itertools import islice

from postrender.config.load import Workload
from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.digests import CHECKSUM_PREFIX
from postrender.helm.revisions import Baseline, Revision, Status
from postrender.manifest.pointer import Object, get_map, get_text, join
from postrender.manifest.resource import KEPT, ORIGINAL_NAME, Resource
from postrender.manifest.stream import Stream

# None of these is in a pod template, so a change to one restarts no pod.
ADOPTED_PREFIX = "adopted.postrender/"
HELD = "postrender/held"
HOST_PATHS = "postrender/host-paths"
LIVE_CONFIG = "postrender/live-config"  # its value is the id of the HMAC key
LIVE_DIGESTS = "postrender/live-digests"
REMEMBERS = "postrender/remembers"  # see `mark_remembered_options`
REMOVED_KEYS = "postrender/removed-keys"  # on a Secret; see dropped_keys.py

SUCCEEDED = (Status.DEPLOYED, Status.SUPERSEDED)
_MARKS = (CHECKSUM_PREFIX, ADOPTED_PREFIX, HELD, HOST_PATHS, KEPT, LIVE_CONFIG, REMEMBERS, ORIGINAL_NAME)
_MOST_REVISIONS = 6  # each one costs a run of Helm


def annotation_pointer(key: str, holder: str = "") -> str:
    return join(f"{holder}/metadata/annotations", key)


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
    """Returns the checksums that wait for the workload's next roll, under their keys for the pod template."""
    adopted = {key: value for key, value in resource.annotations.items() if key.startswith(ADOPTED_PREFIX)}
    return {CHECKSUM_PREFIX + key.removeprefix(ADOPTED_PREFIX): value for key, value in adopted.items()}


def recorded_digests(pod: Workload) -> Object:
    """Returns the checksums of the config that the workload's pods have. One that waits is the newer."""
    return checksums_of(pod.template) | adopted_digests(pod.resource)


def live_digests(resource: Resource) -> dict[str, str]:
    """Returns the digests of outside Secrets that are keyed by their UIDs, where the checksum itself is not."""
    entries = (entry.partition("=") for entry in _words(resource, LIVE_DIGESTS))
    return {CHECKSUM_PREFIX + name: digest for name, _, digest in entries}


def put_live_digests(resource: Resource, digests: dict[str, str]) -> None:
    entries = (f"{key.removeprefix(CHECKSUM_PREFIX)}={digest}" for key, digest in digests.items())
    resource.put(annotation_pointer(LIVE_DIGESTS), ",".join(entries) or None)


def removed_keys(secret: Resource) -> set[str]:
    """Returns the keys that are in a stored Secret although the chart did not render them."""
    return set(_words(secret, REMOVED_KEYS))


def annotated_with(manifest: Stream, annotation: str) -> list[Resource]:
    """Returns the objects of a stored manifest that have the annotation. It parses no other document."""
    documents = (document for document in manifest.documents if annotation in document.text)
    return [each for document in documents for each in document.original() if annotation in each.annotations]


def is_marked(manifest: Stream) -> bool:
    """Whether the manifest has any of postrender's annotations. One that postrender left unchanged has none."""
    return any(mark in document.text for document in manifest.documents for mark in _MARKS)


def last_marked_revision(baseline: Baseline) -> Revision | None:
    """Returns the newest successful revision that has postrender's annotations.

    A rollback takes the release back to its target, so the revisions between the two do not count.
    """
    newest = baseline.latest.number if baseline.latest else 0
    for revision in islice(baseline.history(), _MOST_REVISIONS + len(baseline.failed)):
        if revision.status in SUCCEEDED and revision.number <= newest:
            if is_marked(revision.manifest):
                return revision
            newest = revision.rolled_back_to or revision.number
            if newest == 1:
                break
    return None


def manifests_with_options(baseline: Baseline) -> list[Stream]:
    """Returns the manifests in which to look for the options that the release remembers, newest first.

    A failed revision counts, since Helm may have applied a part of it.
    """
    if not baseline.deployed:
        return []
    earlier = None if is_marked(baseline.deployed) else last_marked_revision(baseline)
    outlasting = [earlier.manifest] if earlier and annotated_with(earlier.manifest, REMEMBERS) else []
    return [*baseline.failed, baseline.deployed, *outlasting]


def mark_remembered_options(stream: Stream, context: Context) -> None:
    """Annotates the workloads that hold a remembered option, or all of them if this upgrade forgets the last one.

    Without that annotation, an upgrade that forgets an option would look like an upgrade without postrender, and the
    next one would bring the option back. Up to 0.3.0 there was none, so what those versions stored is not brought back.
    """
    options = context.options
    workloads = [pod.resource for pod in context.config.workloads_in(stream)]
    marked = [each for each in workloads if {HOST_PATHS, LIVE_CONFIG} & each.annotations.keys()]
    value = "true"
    skips = {Skippable.HOST_PATHS, Skippable.CHECKSUMS}.intersection(options.skip)
    if not marked and (skips or options.live_config is False or context.config.forgets_host_paths):
        had_options = any(annotated_with(each, REMEMBERS) for each in manifests_with_options(context.baseline))
        marked, value = workloads if had_options else [], "false"
    for resource in marked:
        resource.put(annotation_pointer(REMEMBERS), value)


def _words(resource: Resource, annotation: str) -> list[str]:
    return [word for word in get_text(resource.data, annotation_pointer(annotation)).split(",") if word]
