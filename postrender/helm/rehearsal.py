"""The rehearsal: sends each object as Helm will, but as a dry run."""

from collections.abc import Iterable
from functools import partial
from itertools import count, islice
from typing import NamedTuple

from postrender.config.kinds import is_built_in
from postrender.config.settings import ServerSide
from postrender.errors import Error
from postrender.helm.caller import Caller
from postrender.helm.command_line import CommandLine, Flag, Verb
from postrender.helm.ownership import Owner
from postrender.helm.program import Helm
from postrender.helm.revisions import Baseline, Revision, Revisions, Status
from postrender.helm.three_way import patched
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.kube.managed_fields import HELM, managers_of_spec
from postrender.kube.mutations import DryRun
from postrender.manifest.as_stored import missing_fields
from postrender.manifest.differences import merge_patch
from postrender.manifest.pointer import Object, get_text
from postrender.manifest.resource import ObjectRef, Resource

# After one of these, the other objects would only wait for the same answer.
_NO_CONNECTION = (Reason.UNREACHABLE, Reason.NOT_LOGGED_IN)

# A Status names the other manager only in its message.
_CONFLICT_WITH_HELM = 'conflict with "helm"'
_ATTEMPTS_TO_REPLACE = 20


class HelmFlags(NamedTuple):
    """The flags that decide what Helm sends."""

    applies_server_side: bool
    force_conflicts: bool
    force_replace: bool
    take_ownership: bool
    converts: bool = False  # whether the upgrade takes the release from client-side to server-side apply

    @classmethod
    def of(cls, line: CommandLine, latest: Revision) -> "HelmFlags":
        # For `helm template`, --server-side is another flag.
        mode = line.value(Flag.SERVER_SIDE) if line.verb is Verb.UPGRADE and latest.read_by_helm_4 else None
        follows_latest = latest.applied_server_side and mode != ServerSide.FALSE.value
        return cls(
            applies_server_side=follows_latest or mode == ServerSide.TRUE.value,
            force_conflicts=line.is_on(Flag.FORCE_CONFLICTS),
            force_replace=line.is_on(Flag.FORCE) or line.is_on(Flag.FORCE_REPLACE),
            take_ownership=line.is_on(Flag.TAKE_OWNERSHIP),
        )

    def upgrading_from(self, baseline: Baseline) -> "HelmFlags":
        """Sets `converts`. For that Helm looks at the deployed revision, and not at a failed one after it."""
        if not (self.applies_server_side and baseline.latest):
            return self
        in_view = islice(baseline.history(), len(baseline.streams))
        deployed = next((revision for revision in in_view if revision.status is Status.DEPLOYED), baseline.latest)
        return self._replace(converts=not deployed.applied_server_side)

    @property
    def server_side(self) -> bool:
        """Whether a dry run of server-side apply shows the result.

        In a conversion Helm first takes over its own fields, which a dry run cannot do. A patch comes closer then.
        """
        return self.applies_server_side and not self.converts

    @property
    def patches(self) -> bool:
        """Whether the upgrade is rehearsed with the patch that Helm works out on the client."""
        return not (self.server_side or self.force_replace)


class Response(NamedTuple):
    """What the server says to the dry run of one object."""

    result: Object | None = None  # the object as the server would store it
    error: ApiError | None = None  # the refusal that remains once any conflict is forced
    conflict: ApiError | None = None  # what --force-conflicts would get past
    foreign: Resource | None = None  # the live object, if it is outside the release and Helm has no --take-ownership
    strict_error: ApiError | None = None  # names the fields that the server drops from a custom resource


class _Update(NamedTuple):
    old: Object | None  # None if the object is new to the release
    new: Object


class Rehearsal:
    """Remembers each answer, so an object is sent again only after an edit."""

    def __init__(self, cluster: Cluster, owner: Owner, revisions: Revisions, flags: HelmFlags) -> None:
        self.flags = flags
        # Such an upgrade cannot fail half applied, so an object that is in effect needs no dry run.
        self.changes_nothing = False
        self._cluster = cluster
        self._owner = owner
        self._revisions = revisions
        self._live: dict[ObjectRef, Resource | None] = {}
        self._responses: dict[tuple[Resource, int], Response] = {}
        self._lost_connection: ApiError | None = None

    @property
    def sends_patches(self) -> bool:
        """Whether Helm itself sends client-side patches. A conversion is only rehearsed with them."""
        return self.flags.patches and not self.flags.applies_server_side

    def live(self, ref: ObjectRef) -> Resource | None:
        """The object as it was when it was first asked for. None if it does not exist."""
        if ref not in self._live:
            data = self._cluster.get(ref)
            self._live[ref] = Resource(data) if data else None
        return self._live[ref]

    def live_if_readable(self, ref: ObjectRef) -> Resource | None:
        try:
            return self.live(ref)
        except ApiError as error:
            if error.reason in (Reason.NOT_PERMITTED, Reason.NO_SUCH_KIND):
                return None
            raise

    def of(self, resource: Resource) -> Response:
        return self.of_all([resource])[0]

    def of_all(self, resources: Iterable[Resource]) -> list[Response]:
        keys = [(resource, resource.edits) for resource in resources]
        updates = {key: self._update(key[0]) for key in keys if key not in self._responses}
        if updates:
            self._responses.update(zip(updates, in_parallel(self._try, updates.values()), strict=True))
        return [self._responses[key] for key in keys]

    def result_of(self, resource: Resource, live: Object) -> Object:
        """Works out the object that Helm asks the server to store, for when the server returns none."""
        old, new = self._update(resource)
        if self.flags.force_replace:
            return new
        if is_built_in(resource) or self.flags.applies_server_side:
            return patched(live, old or new, new, is_built_in(resource))
        return patched(live, {}, merge_patch(old or new, new), is_strategic=False)

    def original_of(self, resource: Resource) -> Object:
        """What Helm's patch starts from. For an object that it takes over, that is the new manifest itself."""
        return (self._revisions.helms_original(resource) or resource).data

    def _update(self, resource: Resource) -> _Update:
        old = self._revisions.helms_original(resource)
        return _Update(old.data if old else None, self._owner.marked(resource.data))

    def _try(self, update: _Update) -> Response:
        if self._lost_connection:
            return Response(error=self._lost_connection)
        response = Response()
        try:
            live = None if update.old or self.flags.take_ownership else self.live(Resource(update.new).ref)
            response = response._replace(foreign=live if live and not self._owner.owns(live) else None)
            if self.flags.converts:
                response = response._replace(conflict=self._try_conversion(update))
            try:
                result, strict_error = self._send(update, self.flags.force_conflicts)
            except ApiError as error:
                if error.reason is not Reason.FIELD_CONFLICT:
                    raise
                response = response._replace(conflict=error)
                result, strict_error = self._send(update, force_conflicts=True)
        except ApiError as error:
            if error.reason in _NO_CONNECTION:
                self._lost_connection = error
            return response._replace(error=error)
        except Error as error:
            self._lost_connection = ApiError("rehearse the upgrade", Reason.UNREACHABLE, why=str(error))
            return Response(error=self._lost_connection)
        return response._replace(result=result, strict_error=strict_error)

    def _try_conversion(self, update: _Update) -> ApiError | None:
        """Finds what only server-side apply objects to. Returns a conflict with others, and raises a schema error.

        Any other refusal may come from a field that Helm removes once it has taken over its own fields.
        """
        try:
            self._cluster.dry_run.apply(update.new, self.flags.force_conflicts)
        except ApiError as error:
            if error.reason is Reason.MALFORMED:
                raise
            others = [cause for cause in error.causes if not cause.message.startswith(_CONFLICT_WITH_HELM)]
            if error.reason is Reason.FIELD_CONFLICT and others:
                error.causes = others
                return error
        return None

    def _send(self, update: _Update, force_conflicts: bool) -> tuple[Object, ApiError | None]:
        """Returns the result, and the error that names the fields which the server drops silently. Raises a refusal."""
        dry_run = self._cluster.dry_run
        if self.flags.server_side:
            live = self._live_if_in_effect(update) if self.changes_nothing else None
            return live or dry_run.apply(update.new, force_conflicts), None
        if is_built_in(Resource(update.new)):
            return self._send_client_side(update, dry_run), None
        return dry_run.strictly(partial(self._send_client_side, update))

    def _send_client_side(self, update: _Update, dry_run: DryRun) -> Object:
        ref = Resource(update.new).ref
        if not (live := self.live(ref)):
            return dry_run.create(update.new)
        if self.flags.force_replace:
            return self._replace(update.new, live.data, dry_run)
        if self.changes_nothing and ref.kind == "CustomResourceDefinition":  # the server is slow to check a schema
            return live.data
        patch = self._client_side_patch(update, live.data)
        return dry_run.patch(ref, patch) if patch else live.data

    def _replace(self, new: Object, live: Object, dry_run: DryRun) -> Object:
        """As Helm does, it takes the live resourceVersion just before it sends the object."""
        for attempt in count(1):
            version = {"resourceVersion": get_text(live, "/metadata/resourceVersion")}
            try:
                return dry_run.replace(new | {"metadata": new["metadata"] | version})
            except ApiError as error:
                if error.reason is not Reason.CHANGED_MEANWHILE or attempt == _ATTEMPTS_TO_REPLACE:
                    raise
            if not (live := self._cluster.get(Resource(new).ref) or {}):
                break
        return dry_run.create(new)

    def _live_if_in_effect(self, update: _Update) -> Object | None:
        """The live object, if it is as the manifest says, and no manager but Helm has set any of it."""
        resource = Resource(update.new)
        if not (update.old and (live := self.live_if_readable(resource.ref))):
            return None
        is_helms = managers_of_spec(live) <= {HELM}
        return live.data if is_helms and not missing_fields(update.new, live.data) else None

    def _client_side_patch(self, update: _Update, live: Object) -> Object:
        old = update.old or update.new
        if is_built_in(Resource(update.new)):
            return merge_patch(live, patched(live, old, update.new, is_strategic=True))
        return merge_patch(old, update.new)  # for a custom resource, Helm does not look at the live object


class LiveRelease(NamedTuple):
    """An installed release, with a cluster that can be asked about it."""

    cluster: Cluster
    owner: Owner
    latest: Revision
    helm: Helm
    line: CommandLine  # the calling Helm's, or else one with only the flags that postrender was told of
    rehearsal: Rehearsal
    caller: Caller | None

    def with_flags(self, flags: list[str], baseline: Baseline, revisions: Revisions) -> "LiveRelease":
        line = self.line.with_flags(flags)
        helm_flags = HelmFlags.of(line, self.latest).upgrading_from(baseline)
        return self._replace(line=line, rehearsal=Rehearsal(self.cluster, self.owner, revisions, helm_flags))
