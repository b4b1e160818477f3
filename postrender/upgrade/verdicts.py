"""Whether an update would be refused: the table finds suspects, and the server, if there is one, judges them."""

import re
from copy import deepcopy
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from postrender.config.rules import ImmutableRule
from postrender.context import Context
from postrender.errors import Error, MissingProgram
from postrender.findings import Recreation
from postrender.kube.errors import REFUSALS, ApiError, Reason
from postrender.manifest.merge import merge_patch
from postrender.manifest.pointer import Object, find, get_map, is_within, steps
from postrender.manifest.resource import Resource
from postrender.upgrade.changes import Change, suspects

if TYPE_CHECKING:
    from postrender.helm.rehearsal import Rehearsal
    from postrender.kube.cluster import Cluster

# What the create of a valid object trips over while the old one is still there.
_CAUSED_BY_THE_OLD_ONE = (Reason.ALREADY_EXISTS, Reason.TAKEN, Reason.OVER_QUOTA)
_GOES_WITH = {
    "/spec/selector": ["/spec/template/metadata/labels"],
    "/spec/volumeClaimTemplates": ["/spec/template/spec"],
    "/data": ["/stringData"],
    "/type": ["/data", "/stringData"],
}


class Verdict(Enum):
    ACCEPTED = "the server accepts the update, or the object is gone"
    REFUSED = "the server refuses the update, but would create the new object"
    INVALID = "the new object is invalid in itself"
    NO_KUBECTL = "kubectl is not on the PATH"
    NOT_PERMITTED = "you may not patch it, so the server could not be asked"
    NO_DRY_RUN = "an admission webhook does not support dry runs"
    WEBHOOK_DOWN = "an admission webhook did not answer"
    LACKS_DEPENDENCY = "it refers to an object that does not exist yet"
    NO_SERVER = "--previous asks no server"

    @property
    def is_from_server(self) -> bool:
        return self in (Verdict.ACCEPTED, Verdict.REFUSED, Verdict.INVALID)


_UNJUDGED = {
    Reason.NO_SUCH_KIND: Verdict.ACCEPTED,
    Reason.NOT_PERMITTED: Verdict.NOT_PERMITTED,
    Reason.NO_DRY_RUN: Verdict.NO_DRY_RUN,
    Reason.WEBHOOK_DOWN: Verdict.WEBHOOK_DOWN,
}


class Assessment(NamedTuple):
    old: Resource
    rules: list[ImmutableRule]
    changes: list[Change]  # those that stand in the way; none if the update can be left to Helm
    verdict: Verdict
    is_of_live_state: bool = False  # the stored manifests would not have shown it

    def recreation_of(self, new: Resource) -> Recreation:
        """Whole fields, as live lists need not line up with the chart's. Where the table names none, just the changes.

        Beside the fields that stand in the way, a default that is now spelled out does no harm to take.
        """
        changes = self.changes if self.is_of_live_state else suspects(self.old, new, self.rules) + self.changes
        fields = [change.field for change in changes if change.field]
        unconfirmed = None if self.verdict is Verdict.REFUSED else self.verdict.value
        return Recreation(self.rules, list(dict.fromkeys(fields or [c.pointer for c in self.changes])), unconfirmed)


def assess(versions: list[Resource], new: Resource, rules: list[ImmutableRule], context: Context) -> Assessment:
    found = _against_revisions(versions, new, rules, context.cluster)
    if found.verdict is Verdict.ACCEPTED and rules and context.rehearsal and context.cluster:
        return _against_live_object(new, rules, context.rehearsal, context.cluster) or found
    if found.verdict is Verdict.REFUSED and context.rehearsal:
        return found._replace(changes=found.changes + _other_live_changes(found, new, context.rehearsal))
    return found


def _other_live_changes(found: Assessment, new: Resource, rehearsal: "Rehearsal") -> list[Change]:
    """In fields on which the manifests agree, as after a recreate that no upgrade has followed."""
    known = {change.field for change in suspects(found.old, new, found.rules)}
    live = rehearsal.live(new.ref)
    changes = suspects(Resource(live), Resource(rehearsal.result_of(new, live)), found.rules) if live else []
    return [change for change in changes if change.refused and change.field not in known]


def _against_live_object(
    new: Resource, rules: list[ImmutableRule], rehearsal: "Rehearsal", cluster: "Cluster"
) -> Assessment | None:
    """For what the server filled in, what was changed by hand, and objects that Helm takes over."""
    outcome = rehearsal.of(new)
    error = outcome.error
    if outcome.is_foreign or not error or error.reason is not Reason.INVALID or not (live := rehearsal.live(new.ref)):
        return None
    named = ["/" + "/".join(re.findall(r"[^.\[\]]+", cause.field)) for cause in error.causes]

    def is_named(change: Change) -> bool:
        return any(is_within(pointer, change.field) or is_within(change.field, pointer) for pointer in named)

    def named_suspects(data: Object) -> list[Change]:
        return list(filter(is_named, suspects(Resource(live), Resource(data), rules)))

    changes = named_suspects(rehearsal.result_of(new, live))
    # A Service that stays headless by itself is refused for a field that the update does not even change.
    changes = changes or [change for change in named_suspects(new.data) if change.field == change.pointer in named]
    if not changes or _is_invalid_in_itself(cluster, new):
        return None
    by_table = [change for change in changes if change.refused]
    return Assessment(Resource(live), rules, by_table or changes, Verdict.REFUSED, is_of_live_state=True)


def _against_revisions(
    versions: list[Resource], new: Resource, rules: list[ImmutableRule], cluster: "Cluster | None"
) -> Assessment:
    """A failed upgrade may have applied any of the versions, so a difference from any is worth a dry run."""
    asked: list[Object] = []
    for old in versions:
        changes = suspects(old, new, rules) if old is not new and old.data not in asked else []
        if not changes:
            continue
        asked.append(old.data)
        verdict = _judge(cluster, old, new, [change.field for change in changes]) if cluster else Verdict.NO_SERVER
        by_table = [change for change in changes if change.refused]
        if verdict is Verdict.REFUSED:
            return Assessment(old, rules, by_table or changes, verdict)
        if verdict is not Verdict.ACCEPTED:
            decides = verdict is not Verdict.INVALID and old is versions[0]
            return Assessment(old, rules, by_table if decides else [], verdict)
    return Assessment(new, rules, [], Verdict.ACCEPTED)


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


def _judge(cluster: "Cluster", old: Resource, new: Resource, fields: list[str]) -> Verdict:
    patch = merge_patch(_without_identity(old.data), _without_identity(new.data))
    try:
        verdict = _try(cluster, patch, old, new)
    except MissingProgram:
        return Verdict.NO_KUBECTL
    # The refusal may be for something else, which neither a rename nor a recreate would mend.
    if verdict is Verdict.REFUSED and (narrow := _narrowed(patch, fields)) != patch:
        verdict = _try(cluster, narrow, old, new)
    if verdict is not Verdict.REFUSED:
        return verdict
    return Verdict.INVALID if _is_invalid_in_itself(cluster, new) else Verdict.REFUSED


def _is_invalid_in_itself(cluster: "Cluster", new: Resource) -> bool:
    objection = objection_to_creating(cluster, new)
    return bool(objection and objection.reason in REFUSALS - {Reason.LACKS_DEPENDENCY})


def _try(cluster: "Cluster", patch: Object, old: Resource, new: Resource) -> Verdict:
    ref = new.ref._replace(name=old.name)
    try:
        cluster.dry_run.patch(ref, patch)
    except ApiError as error:
        if error.reason is Reason.NOT_FOUND:
            # A binding to a role that this upgrade creates is "not found" too, for a user who may not bind any role.
            return Verdict.LACKS_DEPENDENCY if cluster.get(ref) else Verdict.ACCEPTED
        if error.reason in _UNJUDGED:
            return _UNJUDGED[error.reason]
        if error.reason not in REFUSALS:
            raise Error(f"{new.label}: cannot ask the server about the update: {error.why}") from None
        return Verdict.REFUSED
    return Verdict.ACCEPTED


def _narrowed(patch: Object, fields: list[str]) -> Object:
    """The part of the patch that touches the fields, and what they cannot be valid without."""
    paths = [steps(pointer) for field in fields for pointer in (field, *_GOES_WITH.get(field, ()))]

    def within(value: Any, paths: list[tuple[str, ...]]) -> Any:
        if () in paths or not isinstance(value, dict):
            return value
        tails = {key: [path[1:] for path in paths if path[0] == key] for key in value}
        return {key: within(child, tails[key]) for key, child in value.items() if tails[key]}

    return dict(within(patch, paths))


def _without_identity(data: Object) -> Object:
    metadata = {key: value for key, value in get_map(data, "/metadata").items() if key in ("labels", "annotations")}
    return {key: value for key, value in data.items() if key not in ("apiVersion", "kind")} | {"metadata": metadata}
