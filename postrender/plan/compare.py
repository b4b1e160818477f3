"""Compares an object with its deployed version, and with the live object."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from postrender.config.kinds import is_built_in
from postrender.filters.checksums.sources import DEPENDS_ON, OPT
from postrender.kube.managed_fields import is_helm, managers_of
from postrender.manifest.as_stored import missing_fields
from postrender.manifest.differences import ORDER, FieldChange, changed_fields, merge_key_of
from postrender.manifest.pointer import Object, Path, find, get, get_list, get_map, join, keys_in, path_of, steps
from postrender.manifest.resource import HELM_FILENAME, STRATEGY, VERSION_LABELS, Resource
from postrender.plan.model import Fold
from postrender.upgrade.immutable_fields import comparable

_SET_BY_USERS = (OPT, DEPENDS_ON, STRATEGY)
# The parts of a CRD that are too long to show field by field.
_SCHEMAS = ("/spec/versions/*/schema", "/spec/validation")
# The server keeps all that these hold. Any other field that is absent may be one that it does not know, and drops.
_ALWAYS_STORED = {"labels", "annotations", "data", "stringData", "binaryData", "env"}


class Comparison(NamedTuple):
    changes: list[FieldChange]
    folded: dict[Fold, list[FieldChange]]


def compare(old: Resource | None, new: Resource) -> Comparison:
    """The fields in which two versions differ. With no old version, that is every field of the new one."""
    before = _Parts(old)
    after = _Parts(new)
    folded: dict[Fold, list[FieldChange]] = {}
    if old:
        for fold, path in before.folded | after.folded:
            change = FieldChange(path, before.folded.get((fold, path)), after.folded.get((fold, path)))
            if change.old != change.new:
                folded.setdefault(fold, []).append(change)
    return Comparison(list(changed_fields(before.rest, after.rest)), folded)


def is_record(annotation: str) -> bool:
    """Whether postrender writes this annotation."""
    prefix, slash, _ = annotation.partition("/")
    return bool(slash) and prefix.rpartition(".")[2] == "postrender" and annotation not in _SET_BY_USERS


class _Parts:
    """An object without its identity, split into what is folded and the rest."""

    def __init__(self, resource: Resource | None) -> None:
        self.folded: dict[tuple[Fold, Path], Any] = {}
        self.rest: Object = {}
        if not resource:
            return
        data = {key: value for key, value in _content_of(resource).items() if key != "kind"}
        metadata = get_map(data, "/metadata")
        data["metadata"] = {key: value for key, value in metadata.items() if key not in ("name", "namespace")}
        schemas = _SCHEMAS if resource.kind == "CustomResourceDefinition" else ()
        self._schemas = {steps(pointer) for path in schemas for pointer, _ in find(data, path)}
        self.rest = self._copy(data, ())

    def _copy(self, value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._copy(item, (*path, str(index))) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return str(value) if isinstance(value, str) else value
        copy = {}
        for key, child in value.items():
            if fold := self._fold_of(path, key):
                self.folded[fold, (*path, key)] = child
            elif child is not None and key != HELM_FILENAME:
                copy[key] = self._copy(child, (*path, key))
        # Helm 4 and postrender make and drop these maps as they need them.
        optional = ("labels", "annotations") if path[-1:] == ("metadata",) else ("metadata",)
        return {key: child for key, child in copy.items() if child != {} or key not in optional}

    def _fold_of(self, path: tuple[str, ...], key: str) -> Fold | None:
        if path[-2:] == ("metadata", "labels") and key in VERSION_LABELS:
            return Fold.VERSION_LABELS
        if path[-2:] == ("metadata", "annotations") and is_record(key):
            return Fold.RECORDS
        return Fold.SCHEMA if (*path, key) in self._schemas else None


def _content_of(resource: Resource) -> Object:
    """The object, with all the keys of a Secret under `data`. A null there only makes Helm remove the key."""
    if not resource.is_core("Secret"):
        return resource.data
    nulls = {key for key, value in get_map(resource.data, "/data").items() if value is None}
    nulls -= get_map(resource.data, "/stringData").keys()
    data = comparable(resource)
    return data | {"data": {key: value for key, value in data["data"].items() if key not in nulls} or None}


class HandEdits(NamedTuple):
    changes: list[FieldChange]  # the chart's changes, each from the live value if that was edited by hand
    undone: list[FieldChange]  # the edited fields that the chart does not change, and Helm puts back


def hand_edits(
    changes: list[FieldChange],
    deployed: Resource,
    new: Resource,
    live: Resource,
    follows_failure: bool,
    has_merge_patch: bool,
) -> HandEdits:
    """Finds the live values that the upgrade overwrites, where they are not those of the deployed revision.

    `has_merge_patch` is for a custom resource that Helm patches client-side. That patch has only the fields that the
    chart changes, and each list in which it changes something.
    """
    from_deployed = _drifted_fields(deployed, live, follows_failure)
    from_new = _drifted_fields(new, live, follows_failure)
    for drift in _grown_lists(deployed, new, live, follows_failure):
        from_deployed[drift.path] = from_new[drift.path] = drift
    by_path = {change.path: change for change in changes}
    undone = []
    for path, drift in (from_deployed | from_new).items():
        above = next((by_path[path[:end]] for end in range(len(path), 0, -1) if path[:end] in by_path), None)
        if not above:
            if path in from_deployed and path in from_new:
                undone.append(drift)
        elif path in from_deployed or (above.old is None and drift.old is not None):
            if path in from_new:
                by_path[path] = drift
            elif above.new is None and drift.old is not None:  # the chart removes the field
                by_path[path] = drift._replace(new=None)
    if has_merge_patch:
        replaced = {_outermost_list(change.path) for change in changes}
        undone = [drift for drift in undone if _outermost_list(drift.path) in replaced]
    return HandEdits(list(by_path.values()), undone)


def _drifted_fields(manifest: Resource, live: Resource, follows_failure: bool) -> dict[Path, FieldChange]:
    """Each field of the manifest that someone has changed or removed, from its live value to the manifest's."""
    data = _content_of(manifest)
    found = {}
    for field in missing_fields(data, live.data):
        if field.found is None:
            is_drift = field.live_pointer.endswith("/-") or not _ALWAYS_STORED.isdisjoint(keys_in(field.path)[-2:])
        else:
            is_drift = follows_failure or _is_set_by_others(live, field.live_pointer)
        if is_drift:
            values = get(live.data, field.live_pointer), get(data, field.pointer)
            found[field.path] = FieldChange(field.path, *values, is_drift=True)
    return found


def _grown_lists(deployed: Resource, new: Resource, live: Resource, follows_failure: bool) -> Iterator[FieldChange]:
    """The lists that someone has added to and that Helm replaces whole, such as the subjects of a binding."""
    if not is_built_in(new):
        return  # its CRD may have the server merge a list
    for pointer, items in _lists_without_merge_key(deployed.data, ""):
        found, wanted = get_list(live.data, pointer), get_list(new.data, pointer)
        has_grown = len(found) > len(items) and (follows_failure or _is_set_by_others(live, pointer))
        if has_grown and found != wanted:
            yield FieldChange(path_of(pointer), found, wanted or None, is_drift=True)


def _lists_without_merge_key(value: Object, above: str) -> Iterator[tuple[str, list[Any]]]:
    """The lists of maps that are not themselves within a list."""
    for key, child in value.items():
        pointer = join(above, key)
        if isinstance(child, dict):
            yield from _lists_without_merge_key(child, pointer)
        elif isinstance(child, list) and child and isinstance(child[0], dict) and not merge_key_of(path_of(pointer)):
            yield pointer, child


def _is_set_by_others(live: Resource, pointer: str) -> bool:
    """If only Helm has set a field, it differs because a webhook changes it each time. That is no hand edit."""
    return not all(map(is_helm, managers_of(live, pointer)))


def _outermost_list(path: Path) -> Path:
    """The path up to its first step into a list."""
    return tuple(takewhile(lambda step: isinstance(step, str) and step != ORDER, path))


def fields_only_in(crd: Resource, other: Resource) -> tuple[str, ...]:
    """The fields of a custom resource that one CRD's schemas have and the other's lack, without those below them."""
    ours, theirs = (set(_fields_of_crd(each)) for each in (crd, other))
    return tuple(sorted(".".join(keys) for keys in ours - theirs if len(keys) == 1 or keys[:-1] in theirs))


def _fields_of_crd(crd: Resource) -> Iterator[tuple[str, ...]]:
    for _, schema in find(crd.data, "/spec/versions/*/schema/openAPIV3Schema"):
        yield from _fields_of_schema(schema, ())


def _fields_of_schema(schema: Object, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for key, child in get_map(schema, "/properties").items():
        yield (*above, key)
        yield from _fields_of_schema(child, (*above, key))
    for pointer in ("/items", "/additionalProperties"):
        if inner := get_map(schema, pointer):
            yield from _fields_of_schema(inner, above)
