"""The chart's form of an object, with what others have set on the live one. Its managedFields say what that is."""

import json
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from postrender.manifest.pointer import Object, get, get_list, get_map, get_text, is_within, join
from postrender.manifest.resource import Resource
from postrender.recreate.service_form import keep_addresses, keep_selector_and_ports
from postrender.recreate.tables import recreate_rules


class NewForm(NamedTuple):
    data: Object
    other_managers: list[Object]  # managedFields entries for what is carried over
    dropped: list[str]  # the pointers of what others have set, and the new form does not allow


def chart_form(
    live: Resource, chart: Object, changed_fields: list[str], is_valid: Callable[[Resource], bool]
) -> NewForm:
    form = Resource(deepcopy(chart))
    if form.is_core("Service"):
        keep_selector_and_ports(form, live, changed_fields)
    managers = _other_managers(live, chart)
    excluded = [*recreate_rules().not_carried_over, *changed_fields]
    values = {
        pointer: get(live.data, pointer)
        for manager in managers
        for pointer in _pointers(manager["fieldsV1"])
        if get(form.data, pointer) is None and not any(is_within(pointer, each) for each in excluded)
    }
    allowed = _allowed(form, values, is_valid)
    form = _with(form, allowed)
    if form.is_core("Service"):
        keep_addresses(form, live)
    return NewForm(form.data, managers, [pointer for pointer in values if pointer not in allowed])


def _allowed(form: Resource, values: Object, is_valid: Callable[[Resource], bool]) -> Object:
    if not values or is_valid(_with(form, values)):
        return values
    allowed: Object = {}
    for pointer in [*values, *values]:  # twice, since one field may need another that comes after it
        if pointer not in allowed and is_valid(_with(form, allowed | {pointer: values[pointer]})):
            allowed[pointer] = values[pointer]
    return allowed


def _with(form: Resource, values: Object) -> Resource:
    result = Resource(deepcopy(form.data))
    for pointer, value in values.items():
        result.put(pointer, value)
    return result


def _other_managers(live: Resource, chart: Object) -> list[Object]:
    """Every manager but Helm, each with only the fields for which the chart has no value."""
    return [
        entry | {"fieldsV1": fields}
        for entry in get_list(live.data, "/metadata/managedFields")
        if not (get_text(entry, "/manager").startswith("helm") or entry.get("subresource"))
        and (fields := _not_in(get_map(entry, "/fieldsV1"), chart))
    ]


def _not_in(fields: Object, value: Any) -> Object:
    result = {}
    for key, below in fields.items():
        if key == ".":
            continue
        child = _child(value, key)
        if child is None:
            result[key] = below
        elif rest := _not_in(below, child):
            result[key] = rest
    return result


def _child(value: Any, key: str) -> Any:
    """In fieldsV1, `f:` names a field, `k:` a list item by its keys, and `v:` a list item by its value."""
    form, _, name = key.partition(":")
    if form == "f":
        return get(value, join("", name))
    wanted = json.loads(name)
    for item in get_list(value, ""):
        # The chart may leave out a key that has a default, such as a port's protocol.
        has_the_keys = form == "k" and all(get(item, join("", each)) in (None, wanted[each]) for each in wanted)
        if has_the_keys or item == wanted:
            return item
    return None


def _pointers(fields: Object, above: str = "") -> Iterator[str]:
    """A list counts as one field."""
    named = {key.removeprefix("f:"): below for key, below in fields.items() if key.startswith("f:")}
    if not named:
        yield above
    for name, below in named.items():
        yield from _pointers(below, join(above, name))
