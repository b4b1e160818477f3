"""Names what the chart changes in a pod template."""

from collections.abc import Container
from typing import Any

from postrender.filters.checksums.records import without_checksums
from postrender.manifest.differences import changed_fields
from postrender.manifest.pointer import Object, Path, field_name
from postrender.manifest.resource import VERSION_LABELS

_IMAGE = "image"
_VERSION_LABELS = "only its version labels"
_MOST_NAMES = 5


def template_changes(old: Object, new: Object, ignored_labels: Container[str]) -> str:
    """Such as "image, annotation checksum/secret". It has no values, and is empty if the templates mean the same."""
    differences = changed_fields(without_checksums(old), without_checksums(new))
    paths = [each.path for each in differences if not (_is_empty(each.old) and _is_empty(each.new))]
    paths = [path for path in paths if not (path[:2] == ("metadata", "labels") and path[-1] in ignored_labels)]
    names = sorted(dict.fromkeys(map(_name, paths)), key=lambda name: name != _IMAGE)
    if len(names) > 1 and _VERSION_LABELS in names:
        names.remove(_VERSION_LABELS)
    # A chart's own checksum is the cause that users least expect, so no annotation is left out.
    shown = [name for at, name in enumerate(names) if at < _MOST_NAMES or name.startswith("annotation ")]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if shown != names else "")


def _name(path: Path) -> str:
    match path:
        case ("metadata", "labels", str(key)):
            return _VERSION_LABELS if key in VERSION_LABELS else "labels"
        case ("metadata", "annotations", str(key)):
            return f"annotation {key}"
        case ("spec", "containers" | "initContainers", _, "image"):
            return _IMAGE
        case _:
            return field_name(path[:4]).removeprefix("spec.")


def _is_empty(value: Any) -> bool:
    return value in (None, "", [], {})
