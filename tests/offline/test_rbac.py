"""What a hook's ServiceAccount may do."""

from types import SimpleNamespace

import pytest
from support.deciding import error
from support.objects import RBAC, obj

from postrender.kube.errors import Reason
from postrender.kube.rbac import Rights
from postrender.manifest.resource import ObjectRef, Resource

ACCOUNT = obj("v1", "ServiceAccount", "hook")
OWN = {"kind": "ServiceAccount", "name": "hook", "namespace": "shop"}
SERVICE = ObjectRef("v1", "Service", name="web")
CRD = ObjectRef("apiextensions.k8s.io/v1", "CustomResourceDefinition", name="widgets.example.com")


def granting(binding="RoleBinding", subject=OWN, namespace=None, **rule):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]} | rule]
    reference = {"kind": "ClusterRole", "name": "role"}
    return [
        obj(f"{RBAC}/v1", "ClusterRole", "role", rules=rules),
        obj(f"{RBAC}/v1", binding, "access", namespace=namespace, roleRef=reference, subjects=[subject]),
    ]


def cluster_with(objects):
    """With None, no Role or binding may be read."""

    def of_kind(ref):
        if objects is None:
            raise error(Reason.NOT_PERMITTED)
        return [each for each in objects if each["kind"] == ref.kind]

    discovery = SimpleNamespace(
        endpoint=lambda ref: SimpleNamespace(plural=ref.kind.lower() + "s"),
        namespace_of=lambda ref: "shop" if ref == SERVICE else "",
    )
    return SimpleNamespace(
        discovery=discovery,
        list_of=lambda ref: list(map(Resource, of_kind(ref))),
        get=lambda ref: next(iter(of_kind(ref)), None),
    )


def may_patch(target, hooks, live):
    rights = Rights(cluster_with(live), list(map(Resource, hooks)), [], "shop")
    return rights.allow(ObjectRef("v1", "ServiceAccount", name="hook"), ("patch",), target)


GRANTS = {
    "everything in the namespace": (SERVICE, granting(), True),
    "another verb": (SERVICE, granting(verbs=["get"]), False),
    "another kind": (SERVICE, granting(resources=["secrets"]), False),
    "another group": (SERVICE, granting(apiGroups=["apps"]), False),
    "its name": (SERVICE, granting(resourceNames=["web"]), True),
    "another name": (SERVICE, granting(resourceNames=["db"]), False),
    "another namespace": (SERVICE, granting(namespace="other"), False),
    "another account": (SERVICE, granting(subject=OWN | {"name": "other"}), False),
    "the account's group": (SERVICE, granting(subject={"kind": "Group", "name": "system:serviceaccounts:shop"}), True),
    "a CRD through a RoleBinding": (CRD, granting(), False),
    "a CRD through a ClusterRoleBinding": (CRD, granting("ClusterRoleBinding"), True),
}


@pytest.mark.parametrize(("target", "objects", "expected"), GRANTS.values(), ids=GRANTS)
def test_the_rights_come_from_the_hooks_and_from_the_cluster(target, objects, expected):
    assert (may_patch(target, objects, []), may_patch(target, [], objects)) == (expected, expected)


def test_with_no_right_to_read_bindings_only_an_outside_account_gets_the_benefit_of_the_doubt():
    assert (may_patch(SERVICE, [], None), may_patch(SERVICE, [ACCOUNT], None)) == (True, False)
