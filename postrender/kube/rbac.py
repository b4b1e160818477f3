"""Works out what a ServiceAccount may do. The server cannot say that if its Roles are yet to be created."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from postrender.errors import Error
from postrender.manifest.pointer import Object, get_list, get_text
from postrender.manifest.resource import Index, ObjectRef, Resource

if TYPE_CHECKING:
    from postrender.kube.cluster import Cluster

_RBAC = "rbac.authorization.k8s.io/v1"
_BINDINGS = ("RoleBinding", "ClusterRoleBinding")


class Rights:
    def __init__(self, cluster: "Cluster", created: list[Resource], deployed: list[Resource], namespace: str) -> None:
        """`created` are in force beside the cluster's objects. `deployed` stand in for those that cannot be read."""
        self._cluster = cluster
        self._namespace = namespace
        self._created = created
        self._deployed = deployed
        self._known = Index([*deployed, *created], namespace)

    def allow(self, account: ObjectRef, verbs: tuple[str, ...], target: ObjectRef) -> bool:
        """Whether the account may use one of the verbs on an object, or on any of a kind if the target has no name.

        If its bindings cannot be read, an account from outside the chart gets the benefit of the doubt.
        """
        try:
            plural = self._cluster.discovery.endpoint(target).plural
            namespace = self._cluster.discovery.namespace_of(target)
        except Error:
            return False
        is_complete = True
        for kind in _BINDINGS if namespace else _BINDINGS[1:]:
            live = self._list(ObjectRef(_RBAC, kind, namespace))
            is_complete &= live is not None
            for binding in (*self._created, *(self._deployed if live is None else live)):
                is_in_reach = kind == "ClusterRoleBinding" or (binding.namespace or self._namespace) == namespace
                if not (binding.kind == kind and is_in_reach and self._binds(binding, account)):
                    continue
                if any(_rule_allows(rule, verbs, target, plural) for rule in self._rules(binding)):
                    return True
        return not (is_complete or self._known.find("ServiceAccount", account.name, account.namespace))

    def _list(self, kind: ObjectRef) -> list[Resource] | None:
        try:
            return self._cluster.list_of(kind)
        except Error:
            return None

    def _binds(self, binding: Resource, account: ObjectRef) -> bool:
        namespace = account.namespace or self._namespace
        names = {
            ("ServiceAccount", f"{namespace}:{account.name}"),
            ("User", f"system:serviceaccount:{namespace}:{account.name}"),
            ("Group", f"system:serviceaccounts:{namespace}"),
            ("Group", "system:serviceaccounts"),
            ("Group", "system:authenticated"),
        }
        for subject in get_list(binding.data, "/subjects"):
            kind, name = get_text(subject, "/kind"), get_text(subject, "/name")
            if kind == "ServiceAccount":
                name = f"{get_text(subject, '/namespace') or binding.namespace or self._namespace}:{name}"
            if (kind, name) in names:
                return True
        return False

    def _rules(self, binding: Resource) -> Iterator[Object]:
        """A role that cannot be read is taken to allow everything."""
        kind, name = get_text(binding.data, "/roleRef/kind"), get_text(binding.data, "/roleRef/name")
        known = self._known.find(kind, name, binding.namespace)
        yield from get_list(known.data, "/rules") if known else ()
        try:
            yield from get_list(self._cluster.get(ObjectRef(_RBAC, kind, binding.namespace, name)), "/rules")
        except Error:
            if not (known or name.startswith("system:")):  # every account has some of Kubernetes' own roles
                yield {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}


def _rule_allows(rule: Object, verbs: tuple[str, ...], target: ObjectRef, plural: str) -> bool:
    def covers(field: str, *values: str) -> bool:
        return any(each in ("*", *values) for each in get_list(rule, field))

    names = get_list(rule, "/resourceNames")
    is_named = not (names and target.name) or target.name in names
    return is_named and covers("/verbs", *verbs) and covers("/apiGroups", target.group) and covers("/resources", plural)
