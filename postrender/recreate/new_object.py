"""Builds the object that takes the place of a live one.

For most kinds it is a copy of the live object with only the immutable fields changed, and Helm does the rest. Otherwise
a new database image would start before the backup hook, and pods would get the new checksum with the old config.
A Service, a class, a Job and a Pod take the chart's form, with the fields that others have set on the live object.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule
from postrender.kube.managed_fields import pointers_of, set_by_others
from postrender.kube.pods import as_controller
from postrender.manifest.pointer import Object, find, get, get_list, get_map, get_text, is_within, join
from postrender.manifest.resource import Resource
from postrender.recreate.batch import PodRevision, Replacement
from postrender.recreate.relabel import POD_LABELS, relabelled
from postrender.upgrade.immutable_fields import comparable
from postrender.upgrade.model import Recreate

_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences", "finalizers")
# The chart's form does not get these from other managers. `_keep_addresses` decides about a Service's addresses.
_NOT_CARRIED_OVER = (
    "/status", "/metadata/finalizers", "/spec/clusterIP", "/spec/clusterIPs", "/spec/healthCheckNodePort",
)  # fmt: skip
_TEMPLATE_HASH = "/spec/selector/matchLabels/pod-template-hash"
_PORTS = "/spec/ports"
_DUAL_STACK = ("PreferDualStack", "RequireDualStack")


def creatable(live: Object, rules: list[ImmutableRule]) -> Resource:
    """Returns a copy of a live object without what the server filled in and would refuse in a create."""
    data = deepcopy({key: value for key, value in live.items() if key != "status"})
    data["metadata"] = {key: value for key, value in data["metadata"].items() if key in _KEPT_METADATA}
    resource = Resource(data)
    if not get(data, "/spec/manualSelector"):  # with it, a Job's selector is the user's
        for pointer in first_set(rule.generated for rule in rules) or ():
            resource.put(pointer, None)
    return resource


def with_new_fields(live: Object, recreate: Recreate, labels: Object) -> Object:
    """Returns a copy of the live object, with the chart's immutable fields and the given changes to its pod labels."""
    result = creatable(live, recreate.rules)
    wanted = comparable(recreate.resource)
    result.put("/apiVersion", wanted.get("apiVersion"))
    for pointer in recreate.fields:
        result.put(pointer, get(wanted, pointer))
    for key in (first_set(rule.required_keys for rule in recreate.rules) or {}).get(get_text(wanted, "/type"), ()):
        if key not in get_map(result.data, "/data"):
            result.put(join("/data", key), get_map(wanted, "/data").get(key))
    if labels:
        result.put(POD_LABELS, relabelled(get_map(result.data, POD_LABELS), labels))
    return result.data


def keep_other_keys(new: Resource, live: Resource, manifest: Resource, stored: list[Resource]) -> None:
    """Gives a new Secret or ConfigMap the live keys that Helm would leave. `stored` are its stored manifests.

    Helm removes a key only if a stored manifest has it in the same field, so never one that came from stringData.
    But if the manifest drops the field itself, Helm removes every key of it.
    """
    in_chart = manifest.content()
    for field in ("/data", "/binaryData"):
        if get(manifest.data, field) is None and any(get(each.data, field) is not None for each in stored):
            continue
        for key, value in get_map(live.data, field).items():
            if key not in in_chart and not any(key in get_map(each.data, field) for each in stored):
                new.put(join(field, key), value)


def first_form(replacement: Replacement) -> Resource:
    """Returns the object as it is created: paused, and with the oldest template that its pods have."""
    result = Resource(deepcopy(replacement.target))
    for pointer, value in replacement.pause_fields.items():
        result.put(pointer, value)
    if replacement.pod_revisions:
        result.put("/spec/template", template_of(replacement.pod_revisions[0], replacement))
    return result


def template_of(revision: PodRevision, replacement: Replacement) -> Object:
    metadata = get_map(revision.template, "/metadata")
    labels = relabelled(get_map(metadata, "/labels"), replacement.label_changes)
    return revision.template | {"metadata": metadata | {"labels": labels}}


def restorable_endpoints(replacement: Replacement) -> Resource:
    result = creatable(replacement.endpoints, [])
    owners = [each for each in get_list(result.data, "/metadata/ownerReferences") if each["uid"] != replacement.uid]
    result.put("/metadata/ownerReferences", owners or None)
    return result


def new_replica_set(old: Object, deployment: Resource, labels: Object) -> Object:
    """Returns a ReplicaSet for the new Deployment. It keeps its name and hash, so the Deployment rolls no pod."""
    result = creatable(old, [])
    result.put("/metadata/ownerReferences", [as_controller(deployment)])
    result.put("/metadata/finalizers", None)
    result.put("/spec/selector", get(deployment.data, "/spec/selector"))
    result.put(_TEMPLATE_HASH, get(old, _TEMPLATE_HASH))
    for pointer in ("/metadata/labels", POD_LABELS):
        result.put(pointer, relabelled(get_map(old, pointer), labels))
    return result.data


class NewForm(NamedTuple):
    data: Object
    other_managers: list[Object]  # managedFields entries for what is carried over
    dropped: list[str]  # the pointers of what others have set, and the new form does not allow


def chart_form(
    live: Resource, chart: Object, changed_fields: list[str], is_valid: Callable[[Resource], bool]
) -> NewForm:
    """Returns the chart's object, with as much of what others have set on the live one as the server accepts."""
    form = Resource(deepcopy(chart))
    if form.is_core("Service"):
        _keep_selector_and_ports(form, live, changed_fields)
    managers = set_by_others(live, chart)
    excluded = [*_NOT_CARRIED_OVER, *changed_fields]
    values = {
        pointer: get(live.data, pointer)
        for manager in managers
        for pointer in pointers_of(manager)
        if get(form.data, pointer) is None and not any(is_within(pointer, each) for each in excluded)
    }
    allowed = _allowed(form, values, is_valid)
    form = _with(form, allowed)
    if form.is_core("Service"):
        _keep_addresses(form, live)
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


def _keep_selector_and_ports(form: Resource, live: Resource, changed_fields: list[str]) -> None:
    """Keeps a Service's live selector and ports for Helm to change, since the pods may not fit the chart's yet."""
    if _type(live) == "ExternalName":
        return
    form.put("/spec/selector", get(live.data, "/spec/selector"))
    ports = deepcopy(get_list(live.data, _PORTS))
    # Helm's client-side patch cannot tell two ports with one number apart.
    helm_can_patch = all(map(_has_distinct_ports, (form, live)))
    if ports and helm_can_patch and not any(is_within(field, _PORTS) for field in changed_fields):
        form.put(_PORTS, [{key: value for key, value in port.items() if key != "nodePort"} for port in ports])


def _keep_addresses(form: Resource, live: Resource) -> None:
    """Gives the form the live address and node ports, where it has room for them and pins no others."""
    _keep_cluster_ip(form, live)
    if _type(form) not in ("NodePort", "LoadBalancer"):
        return
    pinned = node_ports(form)
    had = {(port["port"], port["protocol"]): port.get("nodePort") for port in get_list(live.data, _PORTS)}
    for pointer, port in find(form.data, f"{_PORTS}/*"):
        number = had.get((port.get("port"), port.get("protocol") or "TCP"))
        if number and number not in pinned and not port.get("nodePort"):
            form.put(f"{pointer}/nodePort", number)
    has_health_check = _type(form) == "LoadBalancer" and get(form.data, "/spec/externalTrafficPolicy") == "Local"
    if has_health_check and not get(form.data, "/spec/healthCheckNodePort"):
        form.put("/spec/healthCheckNodePort", get(live.data, "/spec/healthCheckNodePort"))


def node_ports(service: Resource) -> set[int]:
    return {number for _, number in find(service.data, f"{_PORTS}/*/nodePort")}


def _keep_cluster_ip(form: Resource, live: Resource) -> None:
    address = get_text(live.data, "/spec/clusterIP")
    is_pinned = get(form.data, "/spec/clusterIP") or get(form.data, "/spec/clusterIPs")
    keeps_family = get(form.data, "/spec/ipFamilies/0") in (None, get(live.data, "/spec/ipFamilies/0"))
    if address in ("", "None") or is_pinned or not keeps_family or _type(form) == "ExternalName":
        return
    form.put("/spec/clusterIP", address)
    if get(form.data, "/spec/ipFamilyPolicy") in _DUAL_STACK:
        form.put("/spec/clusterIPs", get(live.data, "/spec/clusterIPs"))


def _has_distinct_ports(service: Resource) -> bool:
    numbers = [number for _, number in find(service.data, f"{_PORTS}/*/port")]
    return len(numbers) == len(set(numbers))


def _type(service: Resource) -> str:
    return get_text(service.data, "/spec/type") or "ClusterIP"
