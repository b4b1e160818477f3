"""Gives each object a verdict. The server's dry run decides, and the table only where no server can."""

from copy import deepcopy
from typing import TYPE_CHECKING

from postrender.config.kinds import is_built_in
from postrender.config.rules import ImmutableRule
from postrender.context import Context
from postrender.errors import Error
from postrender.helm.three_way import patched
from postrender.kube.errors import REFUSALS, ApiError, Reason, pointer_of
from postrender.manifest.merge import merge_patch
from postrender.manifest.pointer import find, get, get_map, is_within
from postrender.manifest.resource import Resource
from postrender.upgrade.alterations import alteration_of, wrong_merge
from postrender.upgrade.changes import Change, Weight, heaviest, suspects
from postrender.upgrade.policy import Policy
from postrender.upgrade.verdicts import (
    Accepted,
    Conflict,
    Foreign,
    Immutable,
    Refused,
    Unconfirmed,
    Unknown,
    Update,
    Verdict,
)

if TYPE_CHECKING:
    from postrender.helm.live_release import LiveRelease
    from postrender.kube.cluster import Cluster

_NOT_JUDGED = {
    Reason.NOT_PERMITTED: Unconfirmed.NOT_PERMITTED,
    Reason.NO_DRY_RUN: Unconfirmed.NO_DRY_RUN,
    Reason.WEBHOOK_DOWN: Unconfirmed.WEBHOOK_DOWN,
}
_FAULTS_OF_THE_OBJECT = (Reason.INVALID, Reason.MALFORMED)
# A create of a valid object gets these answers while the old one is still there.
_CAUSED_BY_THE_OLD_ONE = (Reason.ALREADY_EXISTS, Reason.TAKEN, Reason.OVER_QUOTA)


def judge(policy: Policy, context: Context) -> Verdict:
    if not context.live:
        return _by_table(policy, Unconfirmed.NO_KUBECTL if context.baseline.latest else Unconfirmed.NO_SERVER)
    if context.rehearsal:
        return _with_alterations(policy, _by_server(policy, context.live), context.live)
    verdict = _by_server(policy, context.live) if _has_suspects(policy) else Accepted()
    return verdict if isinstance(verdict, Immutable | Unknown) else Accepted()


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


def _with_alterations(policy: Policy, verdict: Verdict, release: "LiveRelease") -> Verdict:
    match verdict:
        case Accepted():
            return alteration_of(policy, None, release) or verdict
        case Refused():
            return alteration_of(policy, verdict, release) or verdict
        case Immutable():
            return verdict._replace(altered=wrong_merge(policy.resource, release, is_recreated=True))
    return verdict


def _by_table(policy: Policy, why: Unconfirmed, error: ApiError | None = None) -> Immutable | Unknown:
    for old in policy.namesakes[:1]:
        changes = suspects(old, policy.resource, policy.rules)
        if refused := [change for change in changes if change.weight is Weight.REFUSED]:
            return Immutable(old, refused, _fields(changes, refused), why)
    return Unknown(error, why if _has_suspects(policy) else None)


def _has_suspects(policy: Policy) -> bool:
    return any(suspects(old, policy.resource, policy.rules) for old in policy.namesakes)


def _by_server(policy: Policy, release: "LiveRelease") -> Verdict:
    resource = policy.resource
    outcome = release.rehearsal.of(resource)
    error = outcome.error
    if outcome.foreign:
        return Foreign(outcome.foreign)
    if not error:
        if outcome.conflict:
            return Conflict(outcome.conflict, _update(resource, release))
        return _keys_that_cannot_leave(policy, release) or Accepted()
    if error.reason in _NOT_JUDGED:
        return _by_table(policy, _NOT_JUDGED[error.reason], error)
    if error.reason is Reason.NO_SUCH_KIND:
        return Refused(error)
    if error.reason not in (*REFUSALS, Reason.NOT_FOUND):
        if _has_suspects(policy):
            raise Error(f"{resource.label}: cannot ask the server about the update: {error.why}")
        return Unknown(error)
    return _explained(policy, Refused(error, _update(resource, release), outcome.conflict), release.cluster)


def _keys_that_cannot_leave(policy: Policy, release: "LiveRelease") -> Immutable | None:
    """The server accepts an immutable Secret that drops a key from stringData, but only because the key stays."""
    resource = policy.resource
    for old in policy.namesakes if resource.is_core("Secret") else ():
        changes = [each for each in suspects(old, resource, policy.rules) if each.field == "/data" and each.new is None]
        update = _update(resource, release) if changes else None
        if update and any(get(update.live.data, each.pointer) for each in changes):
            return Immutable(old, changes, ["/data"], Refused(ApiError("remove the key", Reason.INVALID), update))
    return None


def _update(resource: Resource, release: "LiveRelease") -> Update | None:
    live = release.rehearsal.live_if_readable(resource.ref)
    return Update(live, release.rehearsal.result_of(resource, live.data)) if live else None


def _explained(policy: Policy, refused: Refused, cluster: "Cluster") -> Immutable | Refused:
    """Tells a refusal for an immutable field from the others."""
    resource = policy.resource
    reason = refused.error.reason
    update = refused.update
    if reason is Reason.NOT_FOUND:
        # For a user who may not bind every role, the server looks up a binding's role before it validates.
        by_table = _by_table(policy, Unconfirmed.LACKS_DEPENDENCY) if update else None
        return by_table if isinstance(by_table, Immutable) else refused
    changes = _refused_changes(resource, policy.rules, refused.error, update, cluster) if update else []
    objection = objection_to_creating(cluster, resource) if changes or reason in _FAULTS_OF_THE_OBJECT else None
    if objection and objection.reason in REFUSALS - {Reason.LACKS_DEPENDENCY}:
        if objection.reason in _FAULTS_OF_THE_OBJECT:
            return refused._replace(is_invalid_in_itself=True)
        return refused._replace(denial=objection)
    if not (update and changes):
        return refused
    # A stored version is the better thing to show and to hold: it has no defaults, and its lists match the chart's.
    for old in policy.namesakes:
        stored = suspects(old, resource, policy.rules)
        if {each.field for each in changes} <= {each.field for each in stored} and _agrees(update.live, old, policy):
            return Immutable(old, heaviest(stored), _fields(stored, heaviest(stored)), refused)
    return Immutable(update.live, changes, _fields(changes, changes), refused, is_of_live_state=True)


def _refused_changes(
    new: Resource, rules: list[ImmutableRule], error: ApiError, update: Update, cluster: "Cluster"
) -> list[Change]:
    """The changes to immutable fields of the live object, if they are a cause of the error."""
    changes = suspects(update.live, Resource(update.result), rules)
    named = [pointer_of(cause.field) for cause in error.causes if cause.field]
    if error.reason is Reason.INVALID:
        # A Service that stays headless by itself is refused for a field that the update does not even change.
        kept = [each for each in suspects(update.live, new, rules) if each.field == each.pointer in named]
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


def _agrees(live: Resource, stored: Resource, policy: Policy) -> bool:
    restored = Resource(patched(live.data, stored.data, stored.data, is_built_in(stored)))
    return all(change.weight is not Weight.REFUSED for change in suspects(live, restored, policy.rules))


def _fields(changes: list[Change], refused: list[Change]) -> list[str]:
    """Whole fields, as live lists need not line up with the chart's. Where the table names none, the changes."""
    fields = [change.field for change in changes if change.field]
    return list(dict.fromkeys(fields or [change.pointer for change in refused]))
