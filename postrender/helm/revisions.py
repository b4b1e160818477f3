"""Finding an object's earlier versions."""

import re
from functools import cached_property, lru_cache

from postrender.manifest.index import in_namespace
from postrender.manifest.resource import HELM_FILENAME, Resource, Source
from postrender.manifest.stream import Document, Stream

# Helm adds the comment, and Helm 4 drops the annotation, between our input and the stored release.
_HEADER = re.compile(r"\s*(?:---\s*\n)?(?:# Source: .*\n)*")
_FILENAME_LINE = re.compile(rf"\n +{re.escape(HELM_FILENAME)}: '.*'")
_EMPTY_ANNOTATIONS = re.compile(r"\n  annotations:(?=\n ? ?\S|\n?\Z)")

_Place = tuple[Document, int]
_Places = dict[tuple[str, str, str], list[tuple[str, _Place]]]  # by group, kind and the chart's name, with namespaces


class RevisionIndex:
    """Parses only the documents that differ from the new stream's, and keeps few of them in memory."""

    def __init__(self, stream: Stream, new: Stream, namespace: str) -> None:
        self._namespace, self._new, self.is_empty = namespace, new, not stream.has_objects()
        by_text = {_fingerprint(document): document for document in stream.documents}
        candidates = () if self.is_empty else new.documents
        self._twins: dict[Source, Document] = {
            document: twin for document in candidates if (twin := by_text.get(_fingerprint(document)))
        }
        unchanged = set(self._twins.values())
        self._changed = [document for document in stream.documents if document not in unchanged]
        self._open = lru_cache(maxsize=256)(Document.original)
        self._places_in_twin = lru_cache(maxsize=256)(lambda twin: self._locate([twin]))

    def find(self, resource: Resource) -> Resource | None:
        """This revision's version of the object; the object itself, if its text is the same and it has no edits."""
        key = (resource.group, resource.kind, resource.chart_name)
        candidates = self._places.get(key, [])
        if resource.document and resource.document in self._twins:
            if not resource.document.edited:
                return resource
            candidates = candidates + self._places_in_twin(self._twins[resource.document]).get(key, [])
        place = in_namespace(candidates, resource.namespace, self._namespace)
        return self._open(place[0])[place[1]] if place else None

    def dropped(self, after_patches: bool = False) -> list[Resource]:
        """The objects that the new stream has under no name. Only a patch can make unchanged text another object."""
        documents = [d for d in self._new.documents if d not in self._twins or (after_patches and d.edited)]
        kept: dict[tuple[str, str, str], list[tuple[str, Resource]]] = {}
        for new in (new for document in documents for new in document.resources if not new.hooks):
            kept.setdefault((new.group, new.kind, new.chart_name), []).append((new.namespace, new))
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
                    key = (resource.group, resource.kind, resource.chart_name)
                    places.setdefault(key, []).append((resource.namespace, (document, position)))
        return places


class Revisions:
    def __init__(self, streams: list[Stream], new: Stream, namespace: str) -> None:
        """`streams` are the deployed revision, and then those that failed since, newest first."""
        self.exist = bool(streams)
        self.deployed, *self._failed = (RevisionIndex(stream, new, namespace) for stream in streams or [Stream("")])

    def versions(self, resource: Resource) -> list[Resource]:
        """What the live object may look like, the likeliest first."""
        return [old for revision in (self.deployed, *self._failed) if (old := revision.find(resource))]

    @property
    def upgraded_from(self) -> RevisionIndex:
        """What Helm patches from, and deletes from. With nothing deployed, it takes the last revision."""
        return self._failed[0] if self.deployed.is_empty and self._failed else self.deployed

    def helms_original(self, resource: Resource) -> Resource | None:
        old = self.upgraded_from.find(resource)
        return old if old and old.name == resource.name else None


def _fingerprint(document: Document) -> int:
    header = _HEADER.match(document.text)
    text = document.text[header.end() if header else 0 :]
    if HELM_FILENAME in text:
        text = _EMPTY_ANNOTATIONS.sub("", _FILENAME_LINE.sub("", text))
    return hash(text)
