"""Sends each object as Helm will, but as a dry run."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from postrender.config.kinds import is_built_in
from postrender.errors import Error
from postrender.helm.flags import HelmFlags
from postrender.helm.ownership import Owner
from postrender.helm.revisions import Revisions
from postrender.helm.three_way import patched
from postrender.kube.cluster import Cluster, in_parallel
from postrender.kube.errors import ApiError, Reason
from postrender.kube.mutations import DryRun
from postrender.manifest.merge import merge_patch
from postrender.manifest.missing_fields import missing_fields
from postrender.manifest.pointer import Object, find, get_text
from postrender.manifest.resource import ObjectRef, Resource

# After one of these, the other objects would only wait for the same answer.
_NO_CONNECTION = (Reason.UNREACHABLE, Reason.NOT_LOGGED_IN)


class Outcome(NamedTuple):
    error: ApiError | None = None  # what the server says once the next two are out of the way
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
        self._outcomes: dict[tuple[Resource, int], Outcome] = {}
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

    def of(self, resource: Resource) -> Outcome:
        return self.of_all([resource])[0]

    def of_all(self, resources: Iterable[Resource]) -> list[Outcome]:
        keys = [(resource, resource.edits) for resource in resources]
        updates = {key: self._update(key[0]) for key in keys if key not in self._outcomes}
        if updates:
            self._outcomes.update(zip(updates, in_parallel(self._try, updates.values()), strict=True))
        return [self._outcomes[key] for key in keys]

    def result_of(self, resource: Resource, live: Object) -> Object:
        """About what the server is asked to store."""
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

    def _try(self, update: _Update) -> Outcome:
        if self._lost_connection:
            return Outcome(self._lost_connection)
        conflict = None
        strict_error = None
        try:
            live = None if update.old or self.flags.take_ownership else self.live(Resource(update.new).ref)
            if live and not self._owner.owns(live):
                return Outcome(foreign=live)
            try:
                strict_error = self._send(update, self.flags.force_conflicts)
            except ApiError as error:
                if error.reason is not Reason.FIELD_CONFLICT:
                    raise
                conflict = error
                self._send(update, force_conflicts=True)
        except ApiError as error:
            if error.reason in _NO_CONNECTION:
                self._lost_connection = error
            return Outcome(error, conflict)
        except Error as error:
            self._lost_connection = ApiError("rehearse the upgrade", Reason.UNREACHABLE, why=str(error))
            return Outcome(self._lost_connection)
        return Outcome(None, conflict, strict_error=strict_error)

    def _send(self, update: _Update, force_conflicts: bool) -> ApiError | None:
        """Raises the server's refusal. Returns the error that names the fields which it drops silently."""
        dry_run = self._cluster.dry_run
        if self.flags.server_side:
            if not (self.changes_nothing and self._is_in_effect(update)):
                dry_run.apply(update.new, force_conflicts)
        elif is_built_in(Resource(update.new)):
            self._send_client_side(update, dry_run)
        else:
            return dry_run.strictly(partial(self._send_client_side, update))[1]
        return None

    def _send_client_side(self, update: _Update, dry_run: DryRun) -> Object:
        ref = Resource(update.new).ref
        if not (live := self.live(ref)):
            return dry_run.create(update.new)
        if self.flags.force_replace:
            version = {"resourceVersion": get_text(live.data, "/metadata/resourceVersion")}
            return dry_run.replace(update.new | {"metadata": update.new["metadata"] | version})
        if self.changes_nothing and ref.kind == "CustomResourceDefinition":  # the server is slow to check a schema
            return live.data
        patch = self._client_side_patch(update, live.data)
        return dry_run.patch(ref, patch) if patch else live.data

    def _is_in_effect(self, update: _Update) -> bool:
        """Whether the live object is as the manifest says, and no manager but Helm has set any of it."""
        resource = Resource(update.new)
        if not (update.old and (live := self.live_if_readable(resource.ref))):
            return False
        entries = [
            entry for _, entry in find(live.data, "/metadata/managedFields/*") if entry.get("subresource") != "status"
        ]
        is_helms = all(entry.get("manager") == "helm" for entry in entries)
        return is_helms and not missing_fields(update.new, live.data)

    def _client_side_patch(self, update: _Update, live: Object) -> Object:
        old = update.old or update.new
        if is_built_in(Resource(update.new)):
            return merge_patch(live, patched(live, old, update.new, is_strategic=True))
        return merge_patch(old, update.new)  # for a custom resource, Helm does not look at the live object
