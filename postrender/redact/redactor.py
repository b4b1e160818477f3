"""The one redactor. Everything that postrender prints about a release passes through it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from postrender.config.kinds import is_built_in
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding
from postrender.manifest.differences import FieldChange
from postrender.manifest.pods import embedded_pod_specs
from postrender.manifest.pointer import Object, steps, strings
from postrender.manifest.resource import Index, ObjectRef, Resource, Source
from postrender.manifest.stream import Stream

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster
    from postrender.redact.mask import Mask, Names

# A message that has only ordinary words, options and `Kind/name` has nothing to hide.
_OWN_WORD = r"[(`]?(?:[A-Z]\w*/[a-z0-9.-]+|--[a-z-]+|[A-Za-z][a-z]{0,9}(?:'s)?|\d{1,3})[)`]?[,.:;]?"


def redactor_for(stream: Stream, context: Context) -> "Redactor":
    return Redactor([stream, *context.baseline.streams], context)


class Redactor:
    """Hides the values of Secrets, and whatever looks like a password. It never hides a name, kind, role or image.

    It knows the Secrets in the streams. With a context, it also knows those of the release's hooks, and reads from
    the cluster those that the release has or uses. It loads and reads nothing until a value has to be shown.
    """

    def __init__(self, streams: list[Stream], context: Context | None = None) -> None:
        self._streams = streams
        self._context = context
        self._originals: dict[Source, Index] = {}

    def finding(self, finding: Finding) -> Finding:
        """Its fixes stay as they are. They hold only names and options, and they have to work."""
        return finding._replace(
            message=self.text(finding.message),
            changes=tuple(self.change(finding.resource, change) for change in finding.changes),
            details=tuple(map(self.text, finding.details)),
        )

    def text(self, text: str) -> str:
        """For a message of postrender's own. It quotes no field's value, but it may name a key or a path."""
        if all(re.fullmatch(_OWN_WORD, word) for word in text.split()):
            return text
        return self._mask_of_streams.secret_values.hidden_in_message(text)

    def change(self, resource: Resource | None, change: FieldChange) -> FieldChange:
        """A changed field as it may be shown. A value of several lines becomes a diff."""
        from postrender.redact.mask import is_never_a_secrets_value

        needs_no_secrets = all(is_never_a_secrets_value(change.path, value) for value in (change.old, change.new))
        mask = self._mask_of_streams if needs_no_secrets else self._mask
        return mask.change(change, self._versions_of(resource) if resource else [])

    def whole(self, resource: Resource) -> Object:
        """A whole object as it may be shown."""
        shown: Object = self._mask.value(resource.data)
        return shown

    def lines(self, lines: list[str]) -> list[str]:
        """The lines of a manifest that is not a Secret."""
        return self._mask.lines(lines)

    def foreign_line(self, line: str) -> str:
        """For text that the server or a webhook wrote, which may quote anything."""
        return self._mask.line(line)

    def _versions_of(self, resource: Resource) -> list[Resource]:
        """The object as it is now, as the chart had it, and as it is stored."""
        versions = [resource, *(self._context.revisions.versions(resource) if self._context else [])]
        if resource.edits and (document := resource.document):
            if document not in self._originals:
                self._originals[document] = Index(document.original(), "")
            versions += self._originals[document].in_any_namespace(resource.kind, resource.chart_name)
        return versions

    @cached_property
    def _mask_of_streams(self) -> "Mask":
        """It costs no request."""
        from postrender.redact.mask import Mask

        return Mask((secret for stream in self._streams for secret in _secrets_in(stream)), self._names)

    @cached_property
    def _mask(self) -> "Mask":
        from postrender.redact.mask import Mask

        if not (context := self._context):
            return self._mask_of_streams
        streams = [*self._streams, *_stored_hooks(self._streams[0], context)]
        new_hooks = (context.hooks and context.hooks.rendered) or []
        secrets = [secret for stream in streams for secret in _secrets_in(stream)]
        secrets += [hook for hook in new_hooks if hook.kind == "Secret"]
        if context.cluster:
            objects = [*(each for stream in streams for each in _objects_in(stream)), *new_hooks]
            secrets += _read_secrets(context.cluster, {ref for each in objects for ref in _secrets_used_by(each)})
        return Mask(secrets, self._names)

    @cached_property
    def _names(self) -> "Names":
        from postrender.redact.mask import Names

        of_release = self._context.baseline.owner if self._context else ()
        return Names((resource for stream in self._streams for resource in _objects_in(stream)), of_release)


def _objects_in(stream: Stream) -> Iterator[Resource]:
    """All but the CRDs, which are slow to read and only describe other objects."""
    for document in stream.documents:
        if document.kind != "CustomResourceDefinition":
            yield from document.resources


def _secrets_in(stream: Stream) -> list[Resource]:
    """The Secrets as they are now, and as they were before any edit."""
    edited = (document for document in stream.documents if document.edited and document.kind in ("Secret", None))
    unedited = (each for document in edited for each in document.original() if each.kind == "Secret")
    return [*stream.select({"Secret"}), *unedited]


def _stored_hooks(stream: Stream, context: Context) -> Iterator[Stream]:
    """The hooks of each revision from the latest back to the deployed one, or to the target of a rollback."""
    wanted = {each.origin for each in context.baseline.streams} | ({stream.origin} if context.is_rollback else set())
    for revision in context.baseline.history():
        yield revision.hooks
        wanted.discard(revision.manifest.origin)
        if not wanted:
            return


def _secrets_used_by(resource: Resource) -> Iterator[ObjectRef]:
    """The object itself if it is a Secret, and the Secrets that its pods or its operator read."""
    if resource.is_core("Secret"):
        names = [resource.name]
    elif embedded_pod_specs(resource) or not is_built_in(resource):
        names = [text for pointer, text in strings(resource.data) if _names_a_secret(pointer)]
    else:
        return
    yield from (ObjectRef("v1", "Secret", resource.namespace, name) for name in names if name)


def _names_a_secret(pointer: str) -> bool:
    """Whether the field is like `secretName`, `secretKeyRef.name` or `imagePullSecrets[0].name`."""
    holder, key = ["", "", *(step.lower() for step in steps(pointer) if not step.isdecimal())][-2:]
    return key.endswith(("secretname", "existingsecret")) or (key == "name" and "secret" in holder)


def _read_secrets(cluster: "Cluster", refs: set[ObjectRef]) -> list[Resource]:
    """Those of the Secrets that exist, and that the user may read."""
    from postrender.kube.cluster import in_parallel
    from postrender.kube.errors import ApiError, Reason

    found = []

    def read(ref: ObjectRef) -> None:
        try:
            if data := _read_once(cluster, ref):
                found.append(Resource(data))
        except ApiError as error:
            if error.reason in (Reason.UNREACHABLE, Reason.NOT_LOGGED_IN):
                raise  # the other requests would only wait for the same answer

    with suppress(Error):  # the review reports a cluster that does not answer
        in_parallel(read, refs)
    return found


@cache
def _read_once(cluster: "Cluster", ref: ObjectRef) -> Any:
    """One run has several redactors: the review tries each fix that it offers."""
    return cluster.get(ref)
