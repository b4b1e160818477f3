"""Keeps the deployed values of an object's immutable fields."""

from postrender.manifest.pointer import Object, find, get, get_map, join, steps
from postrender.manifest.resource import Resource
from postrender.manifest.selector import selects
from postrender.upgrade.changes import Change, comparable


def hold(old: Resource, new: Resource, changes: list[Change]) -> None:
    if new.is_core("Secret") and any(change.field == "/data" for change in changes):
        new.put("/data", comparable(new)["data"])
        new.put("/stringData", None)
    for change in changes:
        _restore_list_items(old, new, change.pointer)
        new.put(change.pointer, change.old)


def can_hold(old: Resource, new: Resource, changes: list[Change]) -> bool:
    """Held claim templates must still supply the new mounts, and a held selector must still match the new pods."""
    if any(change.field == "/spec/volumeClaimTemplates" for change in changes):
        volumes = {name for _, name in find(new.data, "/spec/template/spec/volumes/*/name")}
        mounted = {name for _, name in find(new.data, "/spec/template/spec/*/*/volumeMounts/*/name")}
        if (mounted & claim_templates(new.data)) - volumes - claim_templates(old.data):
            return False
    if not any(change.field == "/spec/selector" for change in changes) or not get(new.data, "/spec/template"):
        return True
    selector, labels = get_map(old.data, "/spec/selector"), get_map(new.data, "/spec/template/metadata/labels")
    return selects(selector, labels)


def claim_templates(data: Object) -> set[str]:
    return {str(name) for _, name in find(data, "/spec/volumeClaimTemplates/*/metadata/name")}


def _restore_list_items(old: Resource, new: Resource, pointer: str) -> None:
    """An index has a place only after the items before it, so those that the chart dropped come back too."""
    above = ""
    for step in steps(pointer):
        was, now = get(old.data, above), get(new.data, above) or []
        if isinstance(was, list) and isinstance(now, list) and step.isdecimal() and len(now) <= int(step) < len(was):
            new.put(above, now + was[len(now) : int(step) + 1])
        above = join(above, step)
