"""What kube/ knows without a cluster: the namespaces of a selector, and the answers that it remembers."""

import pytest
from support.objects import obj

from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.kube.pods import pod_selectors
from postrender.manifest.resource import ObjectRef, Resource

NAME = "kubernetes.io/metadata.name"
REF = ObjectRef("v1", "ConfigMap", name="settings")


@pytest.mark.parametrize(
    ("namespaces", "labels", "looks_in", "only"),
    [
        (None, None, True, True),
        ({}, None, True, False),
        ({"matchLabels": {NAME: "shop"}}, None, True, True),
        ({"matchLabels": {NAME: "other"}}, None, False, False),
        ({"matchExpressions": [{"key": NAME, "operator": "NotIn", "values": ["shop"]}]}, None, False, False),
        ({"matchLabels": {"team": "a"}}, None, None, False),
        ({"matchLabels": {"team": "a"}}, {"team": "a"}, True, False),
        ({"matchLabels": {"team": "a"}}, {}, False, False),
    ],
)
def test_a_peer_looks_in_the_namespaces_that_it_selects(namespaces, labels, looks_in, only):
    peer = {"podSelector": {}, "namespaceSelector": namespaces}
    policy = obj("networking.k8s.io/v1", "NetworkPolicy", "allow", spec={"ingress": [{"from": [peer]}]})
    (found,) = pod_selectors(Resource(policy), "shop")
    assert (found.looks_in("shop", labels), found.looks_only_in("shop")) == (looks_in, only)


class CountingApi:
    """Each read gives the next number, and each dry run is refused as out of date."""

    reads = 0

    def send(self, request):
        if request.path == "/api/v1":
            return {"resources": [{"kind": "ConfigMap", "name": "configmaps", "namespaced": True}]}
        if request.is_dry_run:
            raise ApiError(request.doing, Reason.CHANGED_MEANWHILE)
        self.reads += 1
        return {"read": self.reads}


def test_an_answer_is_remembered_until_it_is_known_to_be_out_of_date():
    cluster = Cluster(CountingApi(), "shop")
    with cluster.remembering():
        cluster.get(REF).clear()
        assert cluster.get(REF) == {"read": 1}
        with pytest.raises(ApiError):
            cluster.dry_run.patch(REF, {})
        assert cluster.get(REF) == cluster.get(REF) == {"read": 2}
    assert cluster.get(REF) == {"read": 3}
