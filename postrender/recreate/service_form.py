"""What a recreated Service keeps of the live one."""

from copy import deepcopy

from postrender.manifest.pointer import find, get, get_list, get_text, is_within
from postrender.manifest.resource import Resource

_PORTS = "/spec/ports"
_DUAL_STACK = ("PreferDualStack", "RequireDualStack")


def keep_selector_and_ports(form: Resource, live: Resource, changed_fields: list[str]) -> None:
    """The running pods may not fit the chart's values yet, so these are left for Helm to change."""
    if _type(live) == "ExternalName":
        return
    form.put("/spec/selector", get(live.data, "/spec/selector"))
    ports = deepcopy(get_list(live.data, _PORTS))
    # Helm's client-side patch cannot tell two ports with one number apart.
    helm_can_patch = all(map(_has_distinct_ports, (form, live)))
    if ports and helm_can_patch and not any(is_within(field, _PORTS) for field in changed_fields):
        form.put(_PORTS, [{key: value for key, value in port.items() if key != "nodePort"} for port in ports])


def keep_addresses(form: Resource, live: Resource) -> None:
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
