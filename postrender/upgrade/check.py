"""Gets the answer for one object. The server's dry run gives it, and the table only where no server can."""

from collections.abc import Iterable
from copy import deepcopy
from typing import TYPE_CHECKING

from postrender.config.kinds import ALLOCATED, is_built_in
from postrender.config.rules import ImmutableRule, Strategy
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.three_way import patched
from postrender.kube.errors import REFUSALS, ApiError, Reason, pointer_of
from postrender.manifest.differences import merge_patch
from postrender.manifest.pointer import find, get, get_map, is_within
from postrender.manifest.resource import Resource
from postrender.upgrade.answers import (
    Accepted,
    Answer,
    Conflict,
    Foreign,
    Immutable,
    Refused,
    Unconfirmed,
    Unknown,
    Update,
)
from postrender.upgrade.immutable_fields import Change, Weight, heaviest, immutable_changes
from postrender.upgrade.mismatches import find_mismatch, wrong_merge
from postrender.upgrade.model import Record

if TYPE_CHECKING:
    from postrender.helm.rehearsal import LiveRelease
    from postrender.kube.cluster import Cluster

_NOT_JUDGED = {
    Reason.NOT_PERMITTED: Unconfirmed.NOT_PERMITTED,
    Reason.NO_DRY_RUN: Unconfirmed.NO_DRY_RUN,
    Reason.WEBHOOK_DOWN: Unconfirmed.WEBHOOK_DOWN,
}
_FAULTS_OF_THE_OBJECT = (Reason.INVALID, Reason.MALFORMED)
# A create of a valid object gets these answers while the old one is still there.
_CAUSED_BY_THE_OLD_ONE = (Reason.ALREADY_EXISTS, Reason.TAKEN, Reason.OVER_QUOTA)


def check(record: Record) -> Answer:
    """The answer for the object as it is now. It is asked for again only after an edit."""
    if record.answer is None or record.answered_at != record.resource.edits:
        record.answer = _answer(record)
        record.answered_at = record.resource.edits
    return record.answer


def rehearse(resources: Iterable[Resource], context: Context) -> None:
    """Sends the dry runs of several objects at a time, so that `check` need not wait for each."""
    if context.rehearsal:
        context.rehearsal.of_all(each for each in resources if each.name and not each.hooks)


def objection_to_creating(cluster: "Cluster", new: Resource) -> ApiError | None:
    """The server's refusal, if it would not create the object even with the old one gone."""
    data = deepcopy(new.data)
    if new.is_core("Service"):  # ports are allocated before validation, so the old one's would hide a real fault
        get_map(data, "/spec").pop("healthCheckNodePort", None)
        for pointer, _ in find(data, "/spec/ports/*"):
            get_map(data, pointer).pop("nodePort", None)
    try:
        cluster.dry_run.create(data)
    except ApiError as error:
        return None if error.reason in _CAUSED_BY_THE_OLD_ONE else error
    return None


def _answer(record: Record) -> Answer:
    context = record.context
    if not (release := context.live):
        return _ask_table(record, Unconfirmed.NO_KUBECTL if context.baseline.latest else Unconfirmed.NO_SERVER)
    if not context.rehearsal:  # with --skip=rehearsal, only immutable fields are checked
        answer = _ask_server(record, release) if _changes_immutable_fields(record) else Accepted()
        return answer if isinstance(answer, Immutable | Unknown) else Accepted()
    match answer := _ask_server(record, release):
        case Accepted():
            return find_mismatch(record, None, release) or answer
        case Refused():
            return find_mismatch(record, answer, release) or answer
        case Immutable():
            return answer._replace(mismatch=wrong_merge(record.resource, release, is_recreated=True))
    return answer


def _ask_table(record: Record, why: Unconfirmed, error: ApiError | None = None) -> Immutable | Unknown:
    if not _changes_immutable_fields(record):
        return Unknown(error)
    record.unconfirmed = why
    old = record.namesakes[0]
    changes = immutable_changes(old, record.resource, record.rules)
    refused = [change for change in changes if change.weight is Weight.REFUSED]
    return Immutable(old, refused, _whole_fields(changes, refused), why) if refused else Unknown(error)


def _changes_immutable_fields(record: Record) -> bool:
    return any(immutable_changes(old, record.resource, record.rules) for old in record.namesakes)


def _ask_server(record: Record, release: "LiveRelease") -> Answer:
    resource = record.resource
    result, error, conflict, foreign, _ = release.rehearsal.of(resource)
    if foreign and not record.context.is_rollback:  # Helm checks who owns an object only in an upgrade
        return Foreign(foreign)
    if not error:
        if conflict:
            return Conflict(conflict, _update(resource, release))
        return _silently_kept(record, Accepted(result)) or Accepted(result)
    if error.reason in _NOT_JUDGED:
        return _ask_table(record, _NOT_JUDGED[error.reason], error)
    if error.reason is Reason.NO_SUCH_KIND:
        return Refused(error)
    if error.reason not in (*REFUSALS, Reason.NOT_FOUND):
        if _changes_immutable_fields(record):
            raise Error(f"{resource.label}: cannot ask the server about the update: {error.why}")
        return Unknown(error)
    return _classify_refusal(record, Refused(error, _update(resource, release), conflict), release.cluster)


def _update(resource: Resource, release: "LiveRelease") -> Update | None:
    live = release.rehearsal.live_if_readable(resource.ref)
    return Update(live, release.rehearsal.result_of(resource, live.data)) if live else None


def _silently_kept(record: Record, accepted: Accepted) -> Immutable | None:
    """Finds immutable values that the chart lacks, and that the server accepts the request only by keeping.

    A Service keeps `clusterIP: None` when the chart drops it. And Helm removes only what its deployed manifest has, so
    it leaves a field that a recreate has added ahead of a failed upgrade.
    """
    resource, rules = record.resource, record.rules
    if not rules or not (namesakes := record.namesakes):
        return None
    base, *others = namesakes
    dropped = [each for each in immutable_changes(base, resource, rules) if each.is_silently_kept]
    added = []
    if record.requested_strategy in (None, Strategy.RECREATE) and not record.refusal(Strategy.RECREATE):
        added = [
            each._replace(old=each.new, new=None)
            for failed in others
            for each in immutable_changes(base, failed, rules)
            if each.weight is Weight.REFUSED and each.old is None and get(resource.data, each.pointer) is None
        ]
    if not ((dropped or added) and (live := record.context.live_version(resource))):
        return None
    if not (kept := heaviest([each for each in dropped + added if _has_old_value(live, each)])):
        return None
    is_of_failed = any(each in added for each in kept)
    return Immutable(live if is_of_failed else base, kept, _whole_fields(kept, kept), accepted, is_of_failed)


def _has_old_value(live: Resource, change: Change) -> bool:
    value = get(live.data, change.pointer)
    if isinstance(change.old, dict | list):  # the server adds defaults to these
        return bool(value) and isinstance(value, type(change.old))
    # A chart may have pinned the very address or port that the object already had.
    is_allocated = change.pointer in ALLOCATED.get(live.kind, ()) and value != "None"
    return value == change.old and not is_allocated


def _classify_refusal(record: Record, refused: Refused, cluster: "Cluster") -> Immutable | Refused:
    """Tells a refusal for an immutable field from the others."""
    resource = record.resource
    reason = refused.error.reason
    update = refused.update
    if reason is Reason.NOT_FOUND:
        # For a user who may not bind every role, the server looks up a binding's role before it validates.
        by_table = _ask_table(record, Unconfirmed.LACKS_DEPENDENCY) if update else None
        return by_table if isinstance(by_table, Immutable) else refused
    changes = _refused_changes(resource, record.rules, refused.error, update, cluster) if update else []
    objection = objection_to_creating(cluster, resource) if changes or reason in _FAULTS_OF_THE_OBJECT else None
    if objection and objection.reason in REFUSALS - {Reason.LACKS_DEPENDENCY}:
        if objection.reason in _FAULTS_OF_THE_OBJECT:
            return refused._replace(is_invalid_in_itself=True)
        return refused._replace(denial=objection)
    if not (update and changes):
        return refused
    # A stored version is the better thing to show and to hold: it has no defaults, and its lists match the chart's.
    for old in record.namesakes:
        stored = immutable_changes(old, resource, record.rules)
        covers_all = {each.field for each in changes} <= {each.field for each in stored}
        if covers_all and _has_same_immutable_values(update.live, old, record.rules):
            return Immutable(old, heaviest(stored), _whole_fields(stored, heaviest(stored)), refused)
    return Immutable(update.live, changes, _whole_fields(changes, changes), refused, is_of_live_state=True)


def _refused_changes(
    new: Resource, rules: list[ImmutableRule], error: ApiError, update: Update, cluster: "Cluster"
) -> list[Change]:
    """The changes to immutable fields of the live object, if they are a cause of the error."""
    changes = immutable_changes(update.live, Resource(update.result), rules)
    named = [pointer_of(cause.field) for cause in error.causes if cause.field]
    if error.reason is Reason.INVALID:
        # A Service that stays headless by itself is refused for a field that the update does not even change.
        kept = [each for each in immutable_changes(update.live, new, rules) if each.field == each.pointer in named]
        if blamed := [each for each in changes if _overlaps(each.field, named)] or kept:
            return heaviest(blamed + [each for each in changes if each.weight is Weight.REFUSED])
    # Webhooks name no field, and some kinds name it in a spelling of their own.
    changes = [each for each in heaviest(changes) if each.weight is not Weight.SPELLING]
    return changes if changes and _is_refused_alone(changes, update.live, cluster) else []


def _overlaps(field: str, pointers: list[str]) -> bool:
    return any(is_within(pointer, field) or is_within(field, pointer) for pointer in pointers)


def _is_refused_alone(changes: list[Change], live: Resource, cluster: "Cluster") -> bool:
    trial = Resource(deepcopy(live.data))
    for change in changes:
        trial.put(change.pointer, change.new)
    try:
        cluster.dry_run.patch(live.ref, merge_patch(live.data, trial.data))
    except ApiError as error:
        return error.reason in REFUSALS
    return False


def _has_same_immutable_values(live: Resource, stored: Resource, rules: list[ImmutableRule]) -> bool:
    restored = Resource(patched(live.data, stored.data, stored.data, is_built_in(stored)))
    return all(change.weight is not Weight.REFUSED for change in immutable_changes(live, restored, rules))


def _whole_fields(changes: list[Change], refused: list[Change]) -> list[str]:
    """The table's fields that hold the changes, or else the changes. A live list need not line up with the chart's."""
    fields = [change.field for change in changes if change.field]
    return list(dict.fromkeys(fields or [change.pointer for change in refused]))
