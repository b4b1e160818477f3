"""What keeps Helm from reading the new manifest, or the stored one."""

from collections.abc import Iterable, Iterator

from postrender.config.kinds import is_built_in
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.parse import body_start, parse
from postrender.manifest.pointer import get_text
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Document, Stream
from postrender.problems import Fix, Problem

_SOURCE = "# Source: "


def incomplete_documents(stream: Stream) -> Iterator[Problem]:
    """Helm reads a hook only when it runs it, so hooks are left out."""
    for document in stream.documents:
        for resource in document.resources or _object_without_kind(document):
            if resource.hooks or resource.kind.endswith("List"):
                continue
            fields = ("/apiVersion", "/kind", "/metadata/name")
            if lacking := [field[1:].replace("/", ".") for field in fields if not get_text(resource.data, field)]:
                message = f"Helm refuses {_describe(document, resource)}, since it has no {' and no '.join(lacking)}"
                yield Problem(None, f"{message}; correct the chart's template or values")


def _object_without_kind(document: Document) -> list[Resource]:
    value = parse(document.text[body_start(document.text) :]).value
    return [Resource(value)] if value and isinstance(value, dict) else []


def _describe(document: Document, resource: Resource) -> str:
    comments = (line.removeprefix(_SOURCE) for line in document.text.splitlines() if line.startswith(_SOURCE))
    template = next(comments, None) or resource.annotations.get(HELM_FILENAME)
    return f"document {document.number}" + (f" (from {template})" if template else "")


def stored_objects(stream: Stream, context: Context) -> Iterator[Resource]:
    """The objects of the revision that Helm upgrades from."""
    revision = context.revisions.upgraded_from
    yield from filter(None, map(revision.find, stream.sent_by_helm()))
    yield from revision.dropped(bool(context.config.patches))


def removed_kinds(stored: Iterable[Resource], release: LiveRelease) -> Iterator[Problem]:
    """Helm looks up the kind of every stored object, even of one that the new manifest drops."""
    one_of_each = {(resource.ref.api_version, resource.kind): resource for resource in stored}
    for resource in one_of_each.values():
        try:
            release.cluster.discovery.endpoint(resource.ref)
        except Error as error:
            if not (isinstance(error, ApiError) and error.reason is Reason.NO_SUCH_KIND):
                return  # the rehearsal tells of a server that does not answer
            yield _removed_kind(resource, release)


def _removed_kind(resource: Resource, release: LiveRelease) -> Problem:
    api_version = resource.ref.api_version
    message = (
        f"the stored release has {resource.label} of {api_version}, which the cluster no longer serves, "
        "so Helm refuses to change the release"
    )
    connection = release.helm.connection
    rewrite = connection.suggest(release.owner.namespace, "helm", "mapkubeapis", release.owner.release)
    effect = "rewrite the stored release, with Helm's plugin from github.com/helm/helm-mapkubeapis"
    if is_built_in(resource):
        return Problem(None, message, fixes=(Fix(effect, command=rewrite),))
    apply = connection.suggest_kubectl("", "apply", "--server-side", "--filename=CRD.yaml")
    ways = (
        Fix(f"with a CRD that serves {resource.kind} in {api_version}, until the upgrade is done", command=apply),
        Fix(f"{effect}, and a map file that names this kind", command=f"{rewrite} --mapfile=MAP.yaml"),
    )
    return Problem(None, message, fixes=ways)
