"""The chart's form of an object, with what others have set on the live one. Its managedFields say what that is."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

from postrender.kube.managed_fields import pointers_of, set_by_others
from postrender.manifest.pointer import Object, get, is_within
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
    managers = set_by_others(live, chart)
    excluded = [*recreate_rules().not_carried_over, *changed_fields]
    values = {
        pointer: get(live.data, pointer)
        for manager in managers
        for pointer in pointers_of(manager)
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
