"""What the patch that Helm works out on the client makes of a live object."""

from typing import Any

from postrender.config.upgrades import upgrade_rules
from postrender.manifest.pointer import Object, get
from postrender.manifest.resource import Resource


def patched(live: Object, old: Object, new: Object, is_strategic: bool) -> Object:
    """The live object with all that the new manifest says, less what only the old one said."""
    return _merged_map(live, old, new, "" if is_strategic else None)


def _merged_map(live: Object, old: Any, new: Object, holder: str | None) -> Object:
    """`holder` is the key under which the map stands, or None if lists are never merged."""
    old = old if isinstance(old, dict) else {}
    result = {key: value for key, value in live.items() if key in new or key not in old}
    for key, value in new.items():
        current = live.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(current, dict):
            result[key] = _merged_map(current, old.get(key), value, None if holder is None else key)
        elif isinstance(value, list) and isinstance(current, list) and holder is not None:
            result[key] = _merged_list(current, old.get(key), value, holder, key)
        else:
            result[key] = value
    if holder in upgrade_rules().retain_keys and result != live:
        return {key: value for key, value in result.items() if key in new}
    return result


def _merged_list(live: list[Any], old: Any, new: list[Any], holder: str, key: str) -> list[Any]:
    merge_keys = upgrade_rules().merge_keys
    if not (field := merge_keys.get(f"{holder}/{key}") or merge_keys.get(key)):
        return new

    def by_identity(items: Any) -> dict[str, Any]:
        return {repr(get(item, f"/{field}")): item for item in items} if isinstance(items, list) else {}

    have, had, want = by_identity(live), by_identity(old), by_identity(new)
    if (len(have), len(want)) != (len(live), len(new)) or "None" in have.keys() | want.keys():
        return new  # such as one port for TCP and UDP
    result = [
        _merged_map(have[name], had.get(name), item, key) if name in have else item for name, item in want.items()
    ]
    for position, (name, item) in enumerate(have.items()):
        if name not in want and name not in had:
            result.insert(position, item)
    return result


def is_built_in(resource: Resource) -> bool:
    """Whether Helm sends a strategic merge patch for the object's kind."""
    return resource.group in upgrade_rules().built_in_groups
