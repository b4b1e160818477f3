"""Reads ConfigMaps and Secrets from the cluster, and compares them with recorded checksums."""

from collections.abc import Iterable

from postrender.digests import NO_KEY, content_digest, key_id
from postrender.filters.checksums.dependencies import Dependency
from postrender.filters.checksums.history import Recorded
from postrender.filters.checksums.records import LIVE_CONFIG, live_digests
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import ObjectRef, Resource


def read_live(cluster: Cluster, refs: Iterable[ObjectRef]) -> dict[ObjectRef, Resource | None]:
    """An object that does not exist is None. One that the user may not read is left out."""

    def read(ref: ObjectRef) -> dict[ObjectRef, Resource | None]:
        try:
            data = cluster.get(ref)
        except ApiError as error:
            if error.reason is Reason.NOT_PERMITTED:
                return {}
            raise
        return {ref: Resource(data | {"kind": ref.kind}) if data else None}

    return {ref: found for answer in in_parallel(read, set(refs)) for ref, found in answer.items()}


def is_checksum_of(recorded: Recorded, dependency: Dependency, live: Resource | None, hmac_key: bytes) -> bool:
    """Whether the checksum is known to stand for the content of the live object."""
    files = dependency.files_in(live)
    if recorded.source and dependency.files_in(recorded.source) == files:
        return True
    by_uid = digest_by_uid(dependency, live)
    if live_digests(recorded.workload).get(dependency.key) == by_uid:
        return True
    return recorded.digest in (by_uid, content_digest(files), content_digest(files, hmac_key))


def needs_other_key(recorded: Recorded, dependency: Dependency, hmac_key: bytes) -> bool:
    """Whether only another HMAC key could tell what content the checksum stands for."""
    if not dependency.is_confidential or recorded.source or dependency.key in live_digests(recorded.workload):
        return False
    return recorded.workload.annotations.get(LIVE_CONFIG, NO_KEY) not in (NO_KEY, key_id(hmac_key))


def digest_by_uid(dependency: Dependency, live: Resource | None) -> str:
    """Those who cannot read a Secret do not know its UID, so they cannot test guesses against this."""
    files = dependency.files_in(live)
    return content_digest(files, live.uid.encode() if live and files else b"")
