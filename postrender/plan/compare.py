"""Compares two versions of an object, and puts each difference in a form that is safe to show."""

import json
from typing import Any, NamedTuple

from postrender.config.plans import plan_rules
from postrender.filters.checksums.dependencies import DEPENDS_ON, OPT
from postrender.findings import HIDDEN
from postrender.manifest.fields import Difference, Path, changed_fields, field_name
from postrender.manifest.pointer import Object, find, get_map, steps
from postrender.manifest.resource import HELM_FILENAME, STRATEGY, Resource
from postrender.manifest.splice import block_lines
from postrender.manifest.stored_fields import MERGE_KEYS
from postrender.plan.line_diff import Lines, unified_diff
from postrender.plan.model import FieldChange, Fold
from postrender.plan.privacy import Privacy
from postrender.upgrade.immutable_fields import comparable

_SET_BY_USERS = (OPT, DEPENDS_ON, STRATEGY)
_LONGEST_ON_ONE_LINE = 60  # of a list or a map, as JSON


class Comparison(NamedTuple):
    differences: list[Difference]
    folded: dict[Fold, list[Difference]]


def compare(old: Resource | None, new: Resource) -> Comparison:
    """With no old version, every field of the new one differs."""
    before = _Parts(old)
    after = _Parts(new)
    merge_keys = MERGE_KEYS
    folded: dict[Fold, list[Difference]] = {}
    for fold, path in (before.folded | after.folded) if old else ():
        difference = Difference(path, before.folded.get((fold, path)), after.folded.get((fold, path)))
        if difference.old != difference.new:
            folded.setdefault(fold, []).append(difference)
    return Comparison(list(changed_fields(before.rest, after.rest, merge_keys)), folded)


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
        data = {key: value for key, value in comparable(resource).items() if key != "kind"}
        if resource.is_core("Secret"):  # a null only makes Helm remove the key
            nulls = {key for key, value in get_map(resource.data, "/data").items() if value is None}
            nulls -= get_map(resource.data, "/stringData").keys()
            data["data"] = {key: value for key, value in data["data"].items() if key not in nulls} or None
        metadata = get_map(data, "/metadata")
        data["metadata"] = {key: value for key, value in metadata.items() if key not in ("name", "namespace")}
        schemas = (path for scope, paths in plan_rules().schemas if scope.has_kind_of(resource) for path in paths)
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
        if path[-2:] == ("metadata", "labels") and key in plan_rules().version_labels:
            return Fold.VERSION_LABELS
        if path[-2:] == ("metadata", "annotations") and is_record(key):
            return Fold.RECORDS
        return Fold.SCHEMA if (*path, key) in self._schemas else None


def shown(difference: Difference, resource: Resource, privacy: Privacy) -> FieldChange:
    path, old, new = difference
    field = privacy.name(field_name(path))
    safe_old = privacy.value(resource, path, old)
    safe_new = privacy.value(resource, path, new)
    if HIDDEN in (safe_old, safe_new) or not (_needs_lines(old) or _needs_lines(new)):
        return FieldChange(field, _summary(safe_old), _summary(safe_new))
    diff = unified_diff(Lines(_lines(old), _lines(safe_old)), Lines(_lines(new), _lines(safe_new)))
    return FieldChange(field, _summary(safe_old), _summary(safe_new), tuple(diff))


def _needs_lines(value: Any) -> bool:
    if isinstance(value, dict | list):
        return len(json.dumps(value)) > _LONGEST_ON_ONE_LINE
    return isinstance(value, str) and "\n" in value


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str):
        return value.split("\n")
    return block_lines(value) if value and isinstance(value, dict | list) else [json.dumps(value)]


def _summary(value: Any) -> Any:
    """The lines of a file that do not change are nobody's business."""
    return f"({len(value.splitlines())} lines)" if isinstance(value, str) and "\n" in value.strip() else value
