"""Asks the API server what it would do, changing nothing."""

from copy import deepcopy
from typing import Any

from postrender.cluster.connection import Connection, type_of
from postrender.cluster.process import LACKS_ANOTHER, NOT_FOUND, MissingProgram, Reply
from postrender.errors import Error
from postrender.manifest.pointer import Object, find, get_map, steps
from postrender.manifest.resource import Resource
from postrender.passes.verdicts import Verdict

_NO_SUCH_KIND = r"^error: the server doesn't have a resource type"
_NOT_PERMITTED = r"^Error from server \(Forbidden\).* is forbidden: User .* cannot "
_NO_DRY_RUN = r"^Error from server \(BadRequest\).* does not support dry run"
_REFUSED = r"^The .* is invalid|^Error from server \((Invalid|Forbidden|BadRequest)\)|admission webhook .* denied"
# What the create of a valid object trips over while the old one is still there.
_OWN_SHADOW = r"^Error from server \(AlreadyExists\)|already allocated|exceeded quota|is already marked as default"

_GOES_WITH = {
    "/spec/selector": ["/spec/template/metadata/labels"],
    "/spec/volumeClaimTemplates": ["/spec/template/spec"],
    "/data": ["/stringData"],
    "/type": ["/data", "/stringData"],
}


class DryRun:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def judge(self, old: Resource, new: Resource, fields: list[str]) -> Verdict:
        patch = merge_patch(_without_identity(old.data), _without_identity(new.data))
        try:
            verdict = self._try(patch, old, new)
        except MissingProgram:
            return Verdict.NO_KUBECTL
        # The refusal may be for something else, which neither a rename nor a recreate would mend.
        if verdict is Verdict.REFUSED and (narrow := _narrowed(patch, fields)) != patch:
            verdict = self._try(narrow, old, new)
        if verdict is not Verdict.REFUSED:
            return verdict
        objection = self.objection_to(new)
        invalid = objection and objection.says(_REFUSED) and not objection.says(f"{_NOT_PERMITTED}|{LACKS_ANOTHER}")
        return Verdict.INVALID if invalid else Verdict.REFUSED

    def _try(self, patch: Object, old: Resource, new: Resource) -> Verdict:
        address = f"{type_of(new)}/{old.name}"
        reply = self._connection.patch(address, patch or {"metadata": {}}, "--dry-run=server", namespace=new.namespace)
        if reply.ok or reply.says(_NO_SUCH_KIND):
            return Verdict.ACCEPTED
        if reply.says(NOT_FOUND):
            # A binding to a role that this upgrade creates is "not found" too, for a user who may not bind any role.
            exists = self._connection.get(address, namespace=new.namespace)
            return Verdict.LACKS_ANOTHER if exists else Verdict.ACCEPTED
        if reply.says(_NOT_PERMITTED):
            return Verdict.NOT_PERMITTED
        if reply.says(_NO_DRY_RUN):
            return Verdict.NO_DRY_RUN
        if not reply.says(_REFUSED):
            raise Error(f"{new.label}: cannot ask the server about the update: {reply.cause}")
        return Verdict.REFUSED

    def objection_to(self, new: Resource) -> Reply | None:
        """The server's reply, if it would not create the object even with the old one gone."""
        data = deepcopy(new.data)
        if new.is_core("Service"):  # ports are allocated before validation, so the old one's would hide a real fault
            get_map(data, "/spec").pop("healthCheckNodePort", None)
            for pointer, _ in find(data, "/spec/ports/*"):
                get_map(data, pointer).pop("nodePort", None)
        arguments = ("create", "--dry-run=server", "--validate=false", "--filename=-", "--output=name")
        reply = self._connection.kubectl(*arguments, namespace=new.namespace, stdin=data)
        return None if reply.ok or reply.says(_OWN_SHADOW) else reply


def merge_patch(old: Object, new: Object) -> Object:
    """RFC 7386."""
    patch: Object = {}
    for key in old | new:
        was: Any = old.get(key)
        now: Any = new.get(key)
        # The server adds labels of its own, which must not go when the chart's last one does.
        if now is None and key in ("metadata", "labels", "annotations") and isinstance(was, dict):
            now = {}
        if was != now:
            patch[key] = merge_patch(was, now) if isinstance(was, dict) and isinstance(now, dict) else now
    return patch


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
