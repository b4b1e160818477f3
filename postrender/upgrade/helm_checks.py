"""Finds what Helm itself refuses after the post-renderer has run. Nothing may be written to the cluster before that."""

import json
import os
import time
import zlib
from collections.abc import Iterable, Iterator

from postrender.config.kinds import is_built_in
from postrender.config.settings import ServerSide
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.command_line import Flag, Verb
from postrender.helm.ownership import Owner
from postrender.helm.program import HelmFailed
from postrender.helm.rehearsal import LiveRelease
from postrender.helm.revisions import Revision, Status, storage_kind, storage_ref
from postrender.kube.connection import Connection
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.parse import body_start, parse
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Document, Stream
from postrender.problems import CLIENT_SIDE, Cause, Fix, Problem, Severity
from postrender.upgrade.model import Review
from postrender.words import counted

_RESERVED_LABELS = {"createdAt", "modifiedAt", "name", "owner", "status", "version"}
_SERVER_SIDE = Fix("Helm's own flag: convert the release to server-side apply", helm_flags=("--server-side=true",))
_UNITS_OF_TIME = ((86400, "day"), (3600, "hour"), (60, "minute"))
_SOURCE = "# Source: "
_MOST_STORED_BYTES = 1024 * 1024
_SIZE_ERROR = 0.02  # Go's gzip and Python's differ a little


def quick_helm_checks(review: Review, release: LiveRelease) -> Iterator[Problem]:
    """These cost an ordinary upgrade next to nothing."""
    context = review.context
    yield from _refused_flags(release)
    if context.rehearsal:
        yield from _removed_kinds(_stored_objects(review.stream, context), release)
    if context.is_rollback:  # Helm has stored the target before, and a rollback is how a pending revision ends
        return
    yield from _incomplete_documents(review.stream)
    if release.latest.status.is_pending:
        yield pending_revision(release.latest, release.owner, release.helm.connection)


def pending_revision(latest: Revision, owner: Owner, connection: Connection, has_good_revision: bool = True) -> Problem:
    """Helm leaves its revision pending if it is killed, and then refuses every upgrade."""
    seconds = max(int(time.time() - latest.started_at / 10**9), 0)
    size, unit = next((each for each in _UNITS_OF_TIME if seconds >= 2 * each[0]), (1, "second"))
    message = (
        f"revision {latest.number} has been {latest.status.value} for {counted(seconds // size, unit)}, so Helm "
        "refuses to upgrade. If a Helm is still at work on it, wait for that. If it was killed, clear the revision"
    )
    record = storage_ref(owner, latest.number)
    if has_good_revision and latest.status is not Status.PENDING_INSTALL:
        command = connection.suggest(owner.namespace, "postrender", "rollback", owner.release, "--yes")
        fix = Fix("go back to the last good revision", command=command)
    elif record:
        command = connection.suggest_kubectl(owner.namespace, "delete", record.kind.lower(), record.name)
        fix = Fix("the objects stay, and `upgrade --install` takes them over", command=command)
    else:
        command = connection.suggest(owner.namespace, "helm", "rollback", owner.release, str(latest.number))
        fix = Fix("apply it again", command=command)
    return Problem(None, message, fixes=(fix,), severity=Severity.MAY_FAIL, cause=Cause.PENDING_REVISION)


def slow_helm_checks(review: Review, release: LiveRelease, is_ahead_of_write: bool) -> Iterator[Problem]:
    """These run Helm once more, so they are only for a plan, and ahead of a write."""
    context = review.context
    if not context.is_rollback:
        has_users_edits = bool(context.config.patches or context.options.has_before)
        yield from _refused_by_dry_run(review.stream, release, has_users_edits, is_ahead_of_write)


def _refused_flags(release: LiveRelease) -> Iterator[Problem]:
    if release.line.verb is not Verb.UPGRADE:
        return
    yield from _refused_labels(release)
    if not release.latest.read_by_helm_4:
        return
    line = release.line
    flags = release.rehearsal.flags
    if line.value(Flag.SERVER_SIDE) not in (None, *(mode.value for mode in ServerSide)):
        yield Problem(None, "Helm refuses this value of --server-side; give true, false or auto")
    elif flags.force_conflicts and not flags.applies_server_side:
        message = "Helm refuses --force-conflicts, since this upgrade uses client-side apply"
        yield Problem(None, message, fixes=(_without([Flag.FORCE_CONFLICTS]), _SERVER_SIDE))
    elif flags.force_replace and flags.applies_server_side:
        given = [flag for flag in (Flag.FORCE, Flag.FORCE_REPLACE) if line.is_on(flag)]
        message = f"Helm refuses {given[0].value}, since this upgrade uses server-side apply"
        yield Problem(None, message, fixes=(_without(given), CLIENT_SIDE))


def _without(flags: list[Flag]) -> Fix:
    return Fix("the same as leaving Helm's flag out", helm_flags=tuple(f"{flag.value}=false" for flag in flags))


def _refused_labels(release: LiveRelease) -> Iterator[Problem]:
    pairs = (pair for name, value in release.line.flags if name == "--labels" and value for pair in value.split(","))
    labels = {key: value for key, _, value in (pair.strip('"').partition("=") for pair in pairs)}
    if reserved := sorted(labels.keys() & _RESERVED_LABELS):
        yield Problem(None, f"Helm keeps the label {' and '.join(reserved)} for itself; take it out of --labels")
    elif labels and _are_invalid(labels, release):
        yield Problem(None, "Helm cannot store the release, since --labels has an invalid label; correct it")


def _are_invalid(labels: dict[str, str], release: LiveRelease) -> bool:
    """Tries the labels on a Secret, since Helm puts them on the Secret that stores the revision."""
    metadata = {"generateName": "postrender-", "labels": labels}
    try:
        release.cluster.dry_run.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    except ApiError as error:
        return error.reason is Reason.INVALID and any(cause.field == "metadata.labels" for cause in error.causes)
    return False


def _incomplete_documents(stream: Stream) -> Iterator[Problem]:
    """Finds the objects that lack a version, a kind or a name. Helm reads a hook only when it runs it."""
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


def _stored_objects(stream: Stream, context: Context) -> Iterator[Resource]:
    """The objects of the revision that Helm upgrades from."""
    revision = context.revisions.upgraded_from
    yield from filter(None, map(revision.find, stream.sent_by_helm()))
    yield from revision.dropped(bool(context.config.patches))


def _removed_kinds(stored: Iterable[Resource], release: LiveRelease) -> Iterator[Problem]:
    """Finds the stored kinds that the cluster no longer serves. Helm looks up the kind of each."""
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
    fixes = (
        Fix(f"with a CRD that serves {resource.kind} in {api_version}, until the upgrade is done", command=apply),
        Fix(f"{effect}, and a map file that names this kind", command=f"{rewrite} --mapfile=MAP.yaml"),
    )
    return Problem(None, message, fixes=fixes)


def _refused_by_dry_run(
    stream: Stream, release: LiveRelease, has_users_edits: bool, is_ahead_of_write: bool
) -> Iterator[Problem]:
    """Runs Helm's dry run. It lacks the user's own edits, so its failure proves nothing if there are any."""
    stored = None
    try:
        if _finds_helms_files(release):
            stored = release.helm.dry_run(release.line, release.owner.namespace)
    except Error as error:
        if isinstance(error, HelmFailed) and not has_users_edits:
            message = "Helm's own dry run of this upgrade fails. Its message may quote a Secret, so it is not shown"
            yield Problem(None, f"{message}; to see it, run the upgrade with --dry-run=server and no post-renderer")
    if not storage_kind():
        return
    # With no chart in view, the manifest alone is the least that Helm stores.
    sent = (document for document in stream.documents if not any(each.hooks for each in document.resources))
    size = _stored_size((stored or {}) | {"manifest": "".join(document.render() for document in sent)})
    is_certain = size > _MOST_STORED_BYTES * (1 + _SIZE_ERROR)
    if is_certain or (is_ahead_of_write and size > _MOST_STORED_BYTES * (1 - _SIZE_ERROR)):
        yield Problem(
            None,
            f"the release {'is' if is_certain else 'may be'} too large for Helm to store: about {size // 1024} KiB, "
            f"of at most {_MOST_STORED_BYTES // 1024}. Helm stores every file of the chart, so list those that it "
            "does not need in .helmignore, or split the chart",
        )


def _finds_helms_files(release: LiveRelease) -> bool:
    """A wrapper script may have left Helm's folder, from which the paths of the chart and the values start."""
    if not release.caller:
        return True
    program_and_folder = release.caller.program_and_folder()
    return bool(program_and_folder and program_and_folder[1] == os.path.realpath(os.curdir))


def _stored_size(release: Object) -> int:
    """Helm stores the release as JSON, compressed and then in base64."""
    text = json.dumps(release, separators=(",", ":"), ensure_ascii=False)
    return len(zlib.compress(text.encode(errors="replace"), zlib.Z_BEST_COMPRESSION)) * 4 // 3
