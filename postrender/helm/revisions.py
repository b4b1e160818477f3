"""A release's stored revisions, and how to find an object's earlier versions in them."""

import os
import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cached_property, lru_cache
from typing import NamedTuple

from postrender.helm.ownership import Owner
from postrender.manifest.resource import HELM_FILENAME, ObjectRef, Resource, Source, in_namespace
from postrender.manifest.stream import Document, Stream

# A label of the Helm release that says whether a revision ran, such as `7.complete`. It is a stored format.
ROLLOUT_LABEL = "postrender/rollout-v1"
_COMPLETE = "complete"
# The kind in which each of Helm's storage drivers keeps a revision. The SQL driver has none.
_STORAGE_KINDS = {
    "": "Secret",
    "secret": "Secret",
    "secrets": "Secret",
    "configmap": "ConfigMap",
    "configmaps": "ConfigMap",
}

# Helm adds the comment, and Helm 4 drops the annotation, between our input and the stored release.
_HEADER = re.compile(r"\s*(?:---\s*\n)?(?:# Source: .*\n)*")
_FILENAME_LINE = re.compile(rf"\n +{re.escape(HELM_FILENAME)}: '.*'")
_EMPTY_ANNOTATIONS = re.compile(r"\n  annotations:(?=\n ? ?\S|\n?\Z)")

_Place = tuple[Document, int]
_Places = dict[tuple[str, str, str], list[tuple[str, _Place]]]  # by group, kind and the chart's name, with namespaces


class Status(Enum):
    UNKNOWN = "unknown"
    DEPLOYED = "deployed"
    UNINSTALLED = "uninstalled"
    SUPERSEDED = "superseded"
    FAILED = "failed"
    UNINSTALLING = "uninstalling"
    PENDING_INSTALL = "pending-install"
    PENDING_UPGRADE = "pending-upgrade"
    PENDING_ROLLBACK = "pending-rollback"

    @property
    def is_pending(self) -> bool:
        return self in (Status.PENDING_INSTALL, Status.PENDING_UPGRADE, Status.PENDING_ROLLBACK)


class Revision(NamedTuple):
    """One revision of a release, as Helm has stored it."""

    number: int
    status: Status
    namespace: str
    manifest: Stream
    hooks: Stream
    read_by_helm_4: bool
    applied_server_side: bool
    # Nanoseconds since 1970, by the clock of the machine that ran Helm.
    started_at: int = 0
    installed_at: int = 0  # when the release's first revision started
    rollout: str = ""  # the value of its label ROLLOUT_LABEL
    description: str = ""  # Helm's own; after a failure it may quote a Secret

    @property
    def rolled_back_to(self) -> int | None:
        """The revision that this one repeats, if a rollback has made it. Helm forgets that if the rollback fails."""
        match = re.fullmatch(r"Rollback to (\d+)", self.description)
        return int(match[1]) if match else None

    @property
    def ran(self) -> bool | None:
        """Whether postrender saw the revision's rollout complete. None if nothing is stored."""
        number, _, rest = self.rollout.partition(".")
        # Helm copies labels to later revisions, so the label counts only on the revision whose number it has.
        return rest == _COMPLETE if number == str(self.number) else None

    @property
    def is_good(self) -> bool:
        """Whether the revision ran, as far as anyone knows."""
        by_helm = self.status in (Status.DEPLOYED, Status.SUPERSEDED, Status.UNINSTALLED)
        return by_helm if self.ran is None else self.ran

    @property
    def has_failed_while_waiting(self) -> bool:
        """For a rollback: whether Helm has applied all of it, and has then waited for the pods in vain."""
        return self.status is Status.FAILED and self.description.startswith('Release "')

    def has_failed_on(self, resource: Resource) -> bool:
        """For a rollback: whether Helm's error names the object. Helm keeps that only as text."""
        error = self.description.partition(" failed: ")[2]
        is_named = re.search(rf"(?<![\w.-]){re.escape(resource.name)}(?![\w.-])", error)
        return bool(is_named) and self.status is Status.FAILED and self.description.startswith('Rollback "')


def rollout_label(number: int, ran: bool) -> str:
    """Returns the value of ROLLOUT_LABEL."""
    return f"{number}.{_COMPLETE if ran else 'unfinished'}"


def storage_kind() -> str | None:
    """Returns the kind of the objects in which Helm stores revisions. None if they are outside the cluster."""
    return _STORAGE_KINDS.get(os.environ.get("HELM_DRIVER", ""))


def storage_ref(owner: Owner, number: int) -> ObjectRef | None:
    kind = storage_kind()
    return ObjectRef("v1", kind, owner.namespace, f"sh.helm.release.v1.{owner.release}.v{number}") if kind else None


class Baseline(NamedTuple):
    """The stored manifests that the input is compared with: those of a release, or the file of --previous."""

    namespace: str  # empty if it is unknown
    description: str | None = None  # or, with nothing deployed, why not
    deployed: Stream | None = None  # the last manifest that Helm applied whole
    # Only a release in a cluster has these.
    release: str | None = None
    latest: Revision | None = None
    failed: tuple[Stream, ...] = ()  # the revisions that failed since the deployed one, newest first
    history: Callable[[], Iterable[Revision]] = tuple  # newest first; each older revision costs a call of Helm
    # False if no revision has the status `deployed`, as after a failed install or a failed rollback.
    has_deployed_status: bool = True

    @property
    def owner(self) -> Owner:
        return Owner(self.release or "", self.namespace)

    @property
    def streams(self) -> list[Stream]:
        """The deployed manifest, and then the failed ones."""
        return [self.deployed, *self.failed] if self.deployed else []


class RevisionIndex:
    """Finds the objects of the new stream in one stored manifest.

    It parses only the documents that differ from the new stream's, and keeps few of them in memory.
    """

    def __init__(self, stream: Stream, new: Stream, namespace: str) -> None:
        self._namespace, self._new, self.is_empty = namespace, new, not stream.has_objects()
        by_text = {_fingerprint(document): document for document in stream.documents}
        candidates = () if self.is_empty else new.documents
        self._twins: dict[Source, Document] = {
            document: twin for document in candidates if (twin := by_text.get(_fingerprint(document)))
        }
        unchanged = set(self._twins.values())
        self._changed = [document for document in stream.documents if document not in unchanged]
        self._dropped: dict[tuple[bool, int, int], list[Resource]] = {}  # for each state of the new stream
        self._open = lru_cache(maxsize=256)(Document.original)
        self._places_in_twin = lru_cache(maxsize=256)(lambda twin: self._locate([twin]))

    def find(self, resource: Resource) -> Resource | None:
        """This revision's version of the object; the object itself, if its text is the same and it has no edits."""
        twin = self._twins.get(resource.document) if resource.document else None
        if twin and resource.document and not resource.document.edited:
            return resource
        for key in _keys(resource):
            candidates = self._places.get(key, []) + (self._places_in_twin(twin).get(key, []) if twin else [])
            if place := in_namespace(candidates, resource.namespace, self._namespace):
                old = self._open(place[0])[place[1]]
                return None if resource.is_kept_for_pods and old.name != resource.name else old
        return None

    def dropped(self, after_patches: bool = False) -> list[Resource]:
        """The objects that the new stream has under no name. Only a patch can make unchanged text another object."""
        edits = sum(each.edits for document in self._new.documents if document.edited for each in document.resources)
        state = after_patches, len(self._new.documents), edits
        if state not in self._dropped:
            self._dropped[state] = self._find_dropped(after_patches)
        return list(self._dropped[state])

    def _find_dropped(self, after_patches: bool) -> list[Resource]:
        documents = [d for d in self._new.documents if d not in self._twins or (after_patches and d.edited)]
        kept: dict[tuple[str, str, str], list[tuple[str, Resource]]] = {}
        for new in (new for document in documents for new in document.resources if not new.hooks):
            for key in _keys(new):
                kept.setdefault(key, []).append((new.namespace, new))
        twins = self._locate([self._twins[document] for document in documents if document in self._twins])
        return [
            self._open(document)[position]
            for key, places in (*self._places.items(), *twins.items())
            for namespace, (document, position) in places
            if not in_namespace(kept.get(key, []), namespace, self._namespace)
        ]

    @cached_property
    def _places(self) -> _Places:
        return self._locate(self._changed)

    def _locate(self, documents: list[Document]) -> _Places:
        places: _Places = {}
        for document in documents:
            for position, resource in enumerate(self._open(document)):
                if resource.name and not resource.hooks:
                    key = _keys(resource)[0]
                    places.setdefault(key, []).append((resource.namespace, (document, position)))
        return places


class Revisions:
    """Finds the objects of the new stream in each manifest of a baseline."""

    def __init__(self, baseline: Baseline, new: Stream, is_rollback: bool = False) -> None:
        self.exist = bool(baseline.streams)
        streams = baseline.streams or [Stream("")]
        self.deployed, *self._failed = (RevisionIndex(stream, new, baseline.namespace) for stream in streams)
        # Helm patches and deletes from this revision. A rollback always starts from the latest, even a failed one.
        starts_from_latest = is_rollback or not baseline.has_deployed_status
        self.upgraded_from = self._failed[0] if starts_from_latest and self._failed else self.deployed

    def versions(self, resource: Resource) -> list[Resource]:
        """Returns the object's stored versions. The live object may look like any of them, most likely the first."""
        return [old for revision in (self.deployed, *self._failed) if (old := revision.find(resource))]

    def helms_original(self, resource: Resource) -> Resource | None:
        """Returns the version that Helm's patch starts from. To Helm, an object with another name is a new one."""
        old = self.upgraded_from.find(resource)
        return old if old and old.name == resource.name else None


def _keys(resource: Resource) -> list[tuple[str, str, str]]:
    """The key that an object is stored under, and then the other one that an earlier version of it may have.

    An object that is kept for pods goes by its own name, since its renamed successor has the same name in the chart.
    """
    by_chart = (resource.group, resource.kind, resource.chart_name)
    as_kept = (resource.group, resource.kind, f"kept/{resource.name}")
    return [as_kept, by_chart] if resource.is_kept_for_pods else [by_chart, as_kept]


def _fingerprint(document: Document) -> int:
    header = _HEADER.match(document.text)
    text = document.text[header.end() if header else 0 :]
    if HELM_FILENAME in text:
        text = _EMPTY_ANNOTATIONS.sub("", _FILENAME_LINE.sub("", text))
    return hash(text)
