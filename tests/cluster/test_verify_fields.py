"""`postrender verify` compares the fields of the release with the live objects."""

import json
from contextlib import closing
from urllib.parse import urlencode

import pytest
from support.commands import eventually, ok
from support.objects import RBAC, configmap, container, crd, job, obj, pod_spec, secret, service, workload
from support.relay import Response

LEVEL = pod_spec(container(env=[{"name": "LEVEL", "value": "info"}], resources={"requests": {"cpu": 0.5}}))
READER = {"HELM_KUBEASUSER": "reader"}


def messages(release, key="drift", env=None):
    result = release.postrender("verify", "", "--output=json", env=env)
    report = json.loads(result.stdout)
    assert result.returncode == int(bool(report["drift"]))
    return [f"{each['name']}: {each['message']}" for each in report[key]]


def client_side(helm):
    return ["--server-side=false"] if helm == 4 else []


def let_reader_read(release):
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    release.cluster.apply(obj(f"{RBAC}/v1", "Role", "reader", namespace=release.namespace, rules=[rule]))
    ok(release.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader"))


@pytest.mark.both_helms
def test_each_edit_is_named_with_no_value_even_for_a_reader(release):
    ok(release.upgrade([configmap(), secret(), service(), workload(pod=LEVEL, replicas=1)]))
    let_reader_read(release)
    ok(release.kubectl("set", "env", "deployment/web", "LEVEL-"))
    ok(release.kubectl("scale", "deployment/web", "--replicas=0"))
    ok(release.kubectl("delete", "configmap/settings"))
    release.patch("secret/login", {"stringData": {"password": "edited-by-hand"}})
    found = messages(release)
    assert sorted(found) == [
        "login: stringData.password has another value than the release's (set by kubectl-patch)",
        "settings: it is not in the cluster",
        "web: spec.replicas has another value than the release's",
        "web: spec.template.spec.containers[main].env[LEVEL] is missing",
    ]
    assert messages(release, env=READER) == found


@pytest.mark.both_helms
def test_what_others_add_or_fill_in_is_no_drift(release):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = obj("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"maxReplicas": 3, "scaleTargetRef": target})
    expiring = job(ttlSecondsAfterFinished=0)
    ok(release.upgrade([secret(data={"tls.crt": ""}), service(), workload(pod=LEVEL, replicas=1), scaler, expiring]))
    ok(release.kubectl("set", "env", "deployment/web", "INJECTED=1"))
    ok(release.kubectl("scale", "deployment/web", "--replicas=2"))
    ok(release.kubectl("delete", "job/migrate", "--ignore-not-found"))
    release.patch("secret/login", {"stringData": {"tls.crt": "filled"}})
    release.patch("service/web", {"metadata": {"annotations": {"team": "ops"}}})
    assert messages(release) == []
    ok(release.kubectl("scale", "deployment/web", "--replicas=0"))
    assert messages(release) == ["web: spec.replicas has another value than the release's"]


@pytest.mark.parametrize("methods", [("POST", "PATCH"), ("POST",)], ids=["always", "on-create"])
def test_a_webhooks_rewrite_is_no_drift_but_an_edit_under_it_is(release, helm, relay, methods):
    def rewrite(request, forward):
        if request.method not in methods or "/deployments" not in request.path:
            return forward()
        body = request.body.replace(b'"app:', b'"mirror/app:')
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        with closing(release.cluster.connect()) as server:
            server.request(request.method, f"{request.path}?{urlencode(request.query)}", body, headers)
            answer = server.getresponse()
            return Response(answer.status, [("Content-Type", "application/json")], [answer.read()])

    relay.hook = rewrite
    ok(release.upgrade([workload(replicas=0)], *client_side(helm), env=relay.env))
    assert release.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"] == "mirror/app:1"
    assert messages(release, env=relay.env) == messages(release, "unchecked", env=relay.env) == []
    let_reader_read(release)
    assert messages(release, env=READER) == []
    assert "image differs, and the server gave no dry run" in messages(release, "unchecked", env=READER)[0]
    assert len(messages(release)) == 1  # with the webhook gone
    ok(release.kubectl("set", "image", "deployment/web", "main=mirror/app:2"))
    assert len(messages(release, env=relay.env)) == 1


def test_a_field_that_a_crd_prunes_is_drift_and_one_that_no_kind_has_is_not(release, helm):
    release.cluster.apply(crd("pruning.test", "Limit", {"type": "object", "properties": {"team": {"type": "string"}}}))
    eventually(lambda: release.kubectl("explain", "limits.spec.team").returncode == 0)
    limit = obj("pruning.test/v1", "Limit", "main", spec={"team": "ops", "most": 3})
    misplaced = workload(replicas=0, pod=pod_spec(container(securityContext={"fsGroup": 1})))
    ok(release.upgrade([limit, misplaced], *client_side(helm), plain=True))
    assert messages(release) == ["main: spec.most is missing, since its CRD has no such field"]
    assert any("fsGroup has no effect" in message for message in messages(release, "unchecked"))
