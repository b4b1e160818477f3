"""What the tests of `--recreate` share."""

import json
from contextlib import contextmanager

from support.commands import eventually, ok
from support.objects import obj, service, statefulset, workload
from support.relay import Killer

RECREATE = ["--recreate"]
# So that a test need not wait long for the lock of a run that it has killed.
SHORT_LOCK = {"POSTRENDER_LOCK_TIMEOUT": "1s"}
JOURNAL = "postrender.journal.rel"


def app(kind, labels, **spec):
    """A workload with two pods, and a Service that selects them. Both are named `db`."""
    spec = ({} if kind == "DaemonSet" else {"replicas": 2}) | spec
    made = statefulset(labels=labels, **spec) if kind == "StatefulSet" else workload(kind, "db", labels=labels, **spec)
    return [service("db", selector=labels), made]


def uids(objects):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in objects}


def settle(release):
    ok(release.postrender("verify", "", "--timeout=60s"))
    eventually(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in release.pods()))


def assert_tidy(release):
    """Every pod and ReplicaSet has an owner that exists, and nothing temporary is left."""

    def has_no_orphans():
        found = release.get("deployments,statefulsets,daemonsets,replicasets,pods")
        owners = {each["metadata"]["uid"] for each in found}
        owned = [each["metadata"] for each in found if each["kind"] in ("Pod", "ReplicaSet")]
        return all(each.get("ownerReferences", [{}])[0].get("uid") in owners for each in owned)

    eventually(has_no_orphans)
    everything = release.get("deployments,statefulsets,daemonsets,replicasets,pods,services,secrets")
    text = json.dumps(everything)
    assert [word for word in (JOURNAL, "recreate.postrender/", "postrender/recreate", '"paused"') if word in text] == []


def killed_recreate(release, relay, manifests, nth=1, matches=None, flags=()):
    """Kills `postrender recreate` after its nth write, and returns whether it got so far. A heartbeat is no write."""
    journals = [None]

    def is_step(request):
        if request.method == "PUT" and request.path.endswith(JOURNAL):
            journals.append(json.loads(request.body)["data"])
            return journals[-1] != journals[-2]
        return request.is_write

    killer = Killer(lambda request: request.is_write and (matches or is_step)(request), nth)
    relay.hook = killer
    result = release.recreate(manifests, *flags, env=relay.env | SHORT_LOCK, on_start=killer.watch)
    relay.hook = None
    assert result.returncode in (0, -9), result.stderr
    return result.returncode == -9


def deletes(plural):
    return lambda request: request.method == "DELETE" and f"/{plural}/" in request.path


def budget(labels, name="db", **spec):
    spec = spec or {"maxUnavailable": 1}
    return obj("policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": labels}, **spec})


def network_policy(labels, name="allow"):
    """It selects the pods both as its own and as its peers."""
    selector = {"podSelector": {"matchLabels": labels}}
    return obj("networking.k8s.io/v1", "NetworkPolicy", name, spec=selector | {"ingress": [{"from": [selector]}]})


def set_ready(release, pod, is_ready):
    conditions = [{"type": "Ready", "status": str(is_ready)}]
    path = f"/api/v1/namespaces/{release.namespace}/pods/{pod}/status"
    release.cluster.request("PATCH", path, {"status": {"conditions": conditions}}, tolerate=(404,))


@contextmanager
def admission_policy(release, resource, operation, allows):
    """A ValidatingAdmissionPolicy with the name of the namespace. `allows` is its expression."""
    name, cluster, version = release.namespace, release.cluster, "admissionregistration.k8s.io/v1"
    probe = {"metadata": {"name": "policy-probe"}}

    def denies_the_probe():
        path = f"/api/v1/namespaces/{name}/podtemplates?dryRun=All"
        template = {"spec": {"containers": [{"name": "main", "image": "app"}]}}
        return cluster.request("POST", path, probe | {"template": template}, tolerate=(422,)).get("code") == 422

    rules = [
        {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [verb], "resources": [plural]}
        for plural, verb in ((resource, operation), ("podtemplates", "CREATE"))
    ]
    expression = f"request.resource.resource != 'podtemplates' && ({allows})"
    scope = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
    specs = {
        "policies": {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression}]},
        "policybindings": {"policyName": name, "validationActions": ["Deny"], "matchResources": scope},
    }
    for plural, spec in specs.items():
        cluster.request(
            "POST", f"/apis/{version}/validatingadmission{plural}", {"metadata": {"name": name}, "spec": spec}
        )
    eventually(denies_the_probe)
    yield
    for plural in specs:
        cluster.request("DELETE", f"/apis/{version}/validatingadmission{plural}/{name}")
    eventually(lambda: not denies_the_probe())
