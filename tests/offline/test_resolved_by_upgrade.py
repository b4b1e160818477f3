"""Which other objects of an upgrade may remove the cause of a refusal."""

from types import SimpleNamespace

import pytest
from support.deciding import error, scene
from support.objects import binding, configmap, container, crd, hook, job, obj, pod_spec, secret, service, workload

from postrender.kube.errors import Reason
from postrender.upgrade.answers import Immutable, Refused, Unconfirmed
from postrender.upgrade.resolved_by_upgrade import ResolvedByUpgrade


def priority(name, value=1):
    return obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def webhooks(name):
    return obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "all", webhooks=[{"name": name}])


def on_port(name, port):
    return service(name, type="NodePort", ports=[{"port": 80, "nodePort": port}])


def quota(most):
    return obj("v1", "ResourceQuota", "limits", spec={"hard": {"services": most}})


WIDGET, POD = obj("example.com/v1", "Widget", "web"), obj("v1", "Pod", "web")
DENIED = error(Reason.WEBHOOK_DENIED, 'admission webhook "check.example.com" denied the request: web is wrong')
NO_SECRET = error(Reason.WEBHOOK_DENIED, 'admission webhook "check.example.com" denied the request: no secret "login"')
NO_CLASS = error(Reason.LACKS_DEPENDENCY, 'pods "web" is forbidden: no PriorityClass with name high was found')
NO_NAMESPACE = error(Reason.NOT_FOUND, 'namespaces "new" not found')
TAKEN, FULL = error(Reason.TAKEN), error(Reason.OVER_QUOTA)
CASES = {
    # The refused object and its error, the other objects before and after, and whether they may resolve it.
    "any change and a webhook": (workload(), DENIED, [configmap()], [configmap(data={"a": "2"})], False),
    "a namesake and a webhook": (workload(), DENIED, [], [configmap("web")], False),
    "an ordinary hook and a webhook": (workload(), DENIED, [], [job(annotations=hook("pre-upgrade"))], False),
    "what the webhook names": (workload(), NO_SECRET, [], [secret()], True),
    "what it names is unchanged": (workload(), NO_SECRET, [secret()], [secret()], False),
    "the webhook goes": (WIDGET, DENIED, [webhooks("check.example.com")], [webhooks("new.example.com")], True),
    "it goes too late": (workload(), DENIED, [webhooks("check.example.com")], [webhooks("new.example.com")], False),
    "another webhook": (WIDGET, DENIED, [], [webhooks("other.example.com")], False),
    "the missing class": (POD, NO_CLASS, [], [priority("high")], True),
    "another class": (POD, NO_CLASS, [], [priority("higher")], False),
    "a recreate of something else": (POD, NO_CLASS, [service()], [service(clusterIP="None")], False),
    "the missing namespace": (binding(namespace="new"), NO_NAMESPACE, [], [obj("v1", "Namespace", "new")], True),
    "another namespace": (binding(namespace="new"), NO_NAMESPACE, [], [obj("v1", "Namespace", "other")], False),
    "its definition": (WIDGET, error(Reason.NO_SUCH_KIND), [], [crd("example.com", "Widget")], True),
    "another group's": (WIDGET, error(Reason.NO_SUCH_KIND), [], [crd("example.org", "Widget")], False),
    "the port is given up": (on_port("b", 30001), TAKEN, [on_port("a", 30001)], [on_port("a", 30002)], True),
    "another port is": (on_port("b", 30001), TAKEN, [on_port("a", 30003)], [on_port("a", 30002)], False),
    "its holder is deleted last": (on_port("b", 30001), TAKEN, [on_port("a", 30001)], [], False),
    "the quota grows": (service(), FULL, [quota(1)], [quota(2)], True),
    "one more of the kind": (service(), FULL, [], [service("a")], False),
}


@pytest.mark.parametrize(("refused", "cause", "before", "after", "expected"), CASES.values(), ids=CASES)
def test_only_an_earlier_object_that_is_linked_to_the_cause_counts(refused, cause, before, after, expected):
    stream, context = scene(before, [*after, refused], is_live=True)
    assert bool(ResolvedByUpgrade(stream, context).may_resolve(stream.everything()[-1], Refused(cause))) is expected


@pytest.mark.parametrize("is_deployed", [True, False])
def test_a_hook_finds_its_script_in_an_ordinary_configmap_only_if_that_is_deployed(is_deployed):
    script = configmap("scripts", {"run.sh": "kubectl delete deployment web"})
    pod = pod_spec(container(command=["/s/run.sh"]), volumes=[{"name": "s", "configMap": {"name": "scripts"}}])
    new = [workload(), script, job(pod=pod, annotations=hook("pre-upgrade"))]
    stream, context = scene([workload(), *[script] * is_deployed], new, is_live=True)
    upgrade, web = ResolvedByUpgrade(stream, context), stream.everything()[0]
    upgrade._rights = SimpleNamespace(allow=lambda *_: True)
    assert bool(upgrade.may_resolve(web, Immutable(web, [], [], Unconfirmed.NO_SERVER))) is is_deployed
