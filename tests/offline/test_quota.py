"""Whether an object fits the namespace's quotas once its old form has been deleted."""

import pytest
from support.objects import binding, obj, pod_spec, service, workload

from postrender.kube.cluster import Cluster
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import Resource
from postrender.recreate.quota import fits_in_place_of, fits_quota

KINDS = {
    "/api/v1": ("PersistentVolumeClaim", "Pod", "ResourceQuota", "Service"),
    "/apis/apps/v1": ("Deployment",),
    "/apis/rbac.authorization.k8s.io/v1": ("ClusterRoleBinding",),
}
CLAIM = obj(
    "v1", "PersistentVolumeClaim", "c", spec={"storageClassName": "ssd", "resources": {"requests": {"storage": "1Gi"}}}
)
POD = obj("v1", "Pod", "p", spec=pod_spec())


class FakeApi:
    """Answers discovery, the list of quotas and a dry run. `listing` and `dry_run` are reasons to refuse those."""

    def __init__(self, *quotas, listing=None, dry_run=None):
        self.quotas, self.listing, self.dry_run = quotas, listing, dry_run

    def send(self, request):
        if request.path in KINDS:
            return {"resources": [resource_entry(kind) for kind in KINDS[request.path]]}
        if request.is_dry_run:
            refusal, answer = self.dry_run, request.body
        else:
            assert (request.verb, request.path) == ("GET", "/api/v1/namespaces/demo/resourcequotas")
            refusal, answer = self.listing, {"items": list(self.quotas)}
        if refusal:
            raise ApiError(request.doing, refusal)
        return answer


def resource_entry(kind):
    return {"kind": kind, "name": f"{kind.lower()}s", "namespaced": not kind.startswith("Cluster")}


def quota(name, used, hard):
    return {"spec": {"hard": {name: hard}}, "status": {"used": {name: used}}}


def exposed(form, ports=1):
    return service(type=form, ports=[{"port": 80 + number} for number in range(ports)])


def fits(api, live, new):
    return fits_in_place_of(Cluster(api, "demo"), Resource(new), Resource(live))


CASES = {
    "the old object frees its place": (quota("services", "1", "1"), service(), service(), True),
    "the limit was lowered": (quota("services", "1", "0"), service(), service(), False),
    "a core kind by count": (quota("count/services", "2", "1"), service(), service(), False),
    "a kind with a group, full": (quota("count/deployments.apps", "2", "2"), workload(), workload(), True),
    "a kind with a group, exceeded": (quota("count/deployments.apps", "3", "2"), workload(), workload(), False),
    "another kind is over its limit": (quota("secrets", "9", "1"), service(), service(), True),
    "a limit with a unit, full": (quota("services", "1k", "1000"), service(), service(), True),
    "a limit with a unit, exceeded": (quota("services", "1001", "1k"), service(), service(), False),
    "a first node port": (quota("services.nodeports", "0", "0"), service(), exposed("NodePort"), False),
    "the same node ports": (
        quota("services.nodeports", "2", "2"),
        exposed("NodePort", 2),
        exposed("NodePort", 2),
        True,
    ),
    "one more node port": (quota("services.nodeports", "1", "1"), exposed("NodePort"), exposed("NodePort", 2), False),
    "no more node ports": (quota("services.nodeports", "5", "0"), exposed("NodePort"), service(), True),
    "a load balancer's node port": (quota("services.nodeports", "0", "0"), service(), exposed("LoadBalancer"), False),
    "a first load balancer": (quota("services.loadbalancers", "1", "1"), service(), exposed("LoadBalancer"), False),
    "the same load balancer": (
        quota("services.loadbalancers", "1", "1"),
        exposed("LoadBalancer"),
        exposed("LoadBalancer"),
        True,
    ),
    "a quota with no status yet": ({"spec": {"hard": {"services": "1"}}}, service(), service(), True),
}


@pytest.mark.parametrize(("limits", "live", "new", "expected"), CASES.values(), ids=CASES)
def test_the_new_object_may_use_what_the_old_one_frees(limits, live, new, expected):
    assert fits(FakeApi(limits), live, new) is expected


def test_every_quota_must_have_room():
    assert fits(FakeApi(), service(), service())
    assert not fits(FakeApi(quota("services", "2", "9"), quota("services", "2", "1")), service(), service())


@pytest.mark.parametrize(
    ("limits", "new", "replaced", "expected"),
    [
        (quota("persistentvolumeclaims", "3", "5"), [CLAIM, CLAIM], [], True),
        (quota("persistentvolumeclaims", "4", "5"), [CLAIM, CLAIM], [], False),
        (quota("ssd.storageclass.storage.k8s.io/requests.storage", "1Gi", "2Gi"), [CLAIM, CLAIM], [], False),
        (quota("hdd.storageclass.storage.k8s.io/requests.storage", "1Gi", "2Gi"), [CLAIM, CLAIM], [], True),
        (quota("requests.cpu", "2", "2"), [POD], [POD], True),
        (quota("requests.cpu", "3", "2"), [POD], [POD], False),
        (quota("pods", "3", "2"), [POD], [POD], False),
    ],
)
def test_the_claims_and_pods_of_a_stateful_set_are_counted_together(limits, new, replaced, expected):
    cluster = Cluster(FakeApi(limits), "demo")
    assert fits_quota(cluster, list(map(Resource, new)), list(map(Resource, replaced))) is expected


def test_no_quota_applies_to_a_cluster_scoped_object():
    access = binding(kind="ClusterRoleBinding")
    assert fits(FakeApi(listing=Reason.SERVER_ERROR), access, access)


@pytest.mark.parametrize(("dry_run", "expected"), [(Reason.ALREADY_EXISTS, True), (Reason.OVER_QUOTA, False)])
def test_a_dry_run_decides_for_a_pod_and_where_quotas_may_not_be_read(dry_run, expected):
    assert fits(FakeApi(quota("requests.cpu", "1", "1"), dry_run=dry_run), POD, POD) is expected
    assert fits(FakeApi(listing=Reason.NOT_PERMITTED, dry_run=dry_run), service(), service()) is expected


def test_a_failure_to_list_the_quotas_is_not_taken_for_room():
    with pytest.raises(ApiError, match="the server failed"):
        fits(FakeApi(listing=Reason.SERVER_ERROR), service(), service())
