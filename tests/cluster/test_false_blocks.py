"""Upgrades that the server refuses in a dry run, and that plain Helm passes all the same."""

import pytest
from support.commands import eventually, ok, run, text_of
from support.objects import (
    RBAC,
    binding,
    claim,
    configmap,
    container,
    crd,
    hook,
    job,
    obj,
    pod_spec,
    service,
    statefulset,
    workload,
)
from support.relay import refusal
from support.storage import bind, size, storage_class
from support.ways import blocked, passes_like_plain_helm

ADMISSION = "admissionregistration.k8s.io/v1"
# Helm sends these after a CRD and before a custom resource, which gives the server time to notice a change.
FILLERS = [service(f"filler-{number}") for number in range(8)]


def installing(release, manifests, *flags, env=None):
    return lambda: ok(release.upgrade(manifests, *flags, plain=True, env=env))


def allow(release, resources):
    verbs = "--verb=get,list,create,update,patch,delete"
    ok(release.kubectl("create", "role", "ci", verbs, f"--resource=secrets,{resources}"))
    ok(release.kubectl("create", "rolebinding", "ci", "--role=ci", "--user=ci"))


def role(name, resource="configmaps"):
    rules = [{"apiGroups": [""], "resources": [resource], "verbs": ["get", "create", "patch"]}]
    access = binding(name, name, subjects=["ci"])
    access["roleRef"]["kind"] = "Role"
    return [obj(f"{RBAC}/v1", "Role", name, rules=rules), access]


def test_the_upgrade_creates_the_namespace(release):
    ok(release.upgrade([configmap()]))
    assert '"missing" not found' in blocked(release, [configmap(namespace="missing")])
    for plain in (True, False):
        name = f"{release.namespace}-{plain}".lower()
        chart = [obj("v1", "Namespace", name), configmap(namespace=name)]
        result = ok(release.upgrade(chart, plain=plain, args=["--allow-delete=Namespace/*"]))
    assert "first changes Namespace/" in result.stderr


def test_the_upgrade_brings_the_crd_that_the_object_needs(release):
    group = f"{release.namespace}.example.com"

    def chart(most):
        schema = {"type": "object", "properties": {"size": {"type": "integer", "maximum": most}}}
        return [crd(group, "Widget", schema), *FILLERS]

    def prepare():
        ok(release.upgrade(chart(1), plain=True))
        eventually(lambda: "less than" in release.kubectl("create", "--dry-run=server", "-f-", stdin=text).stderr)

    widget = obj(f"{group}/v1", "Widget", "w", spec={"size": 5})
    text = text_of([widget])
    assert "first changes CustomResourceDefinition/" in passes_like_plain_helm(release, prepare, [*chart(9), widget])


def test_a_plan_does_not_block_a_kind_that_the_upgrade_defines(release):
    group = f"{release.namespace}.example.com"
    ok(release.upgrade([configmap()]))
    ok(release.postrender("plan", [crd(group, "Widget"), obj(f"{group}/v1", "Widget", "w")]))


def test_the_upgrade_creates_the_role_that_a_binding_names(release):
    allow(release, "configmaps,roles,rolebindings")
    prepare = installing(release, [configmap()])
    notices = passes_like_plain_helm(release, prepare, [configmap(), *role("reader")], "--kube-as-user=ci")
    assert "first changes Role/reader" in notices


@pytest.mark.both_helms
def test_the_upgrade_frees_the_port(release, helm):
    def on_port(name, port):
        return service(name, type="NodePort", ports=[{"port": 80, "nodePort": port + helm}])

    def prepare():
        ok(release.upgrade([configmap()], plain=True))
        ok(release.upgrade([on_port("a", 30010), service("b")], plain=True))

    # Helm 4 creates objects of one kind side by side, but updates them in order.
    notices = passes_like_plain_helm(release, prepare, [on_port("a", 30020), on_port("b", 30010)])
    assert "first changes Service/a" in notices
    assert "already allocated" in blocked(release, [on_port("a", 30020), on_port("b", 30010), on_port("c", 30010)])


def test_the_upgrade_frees_the_quota(release):
    def quota(most):
        return obj("v1", "ResourceQuota", "limits", spec={"hard": {"services.nodeports": str(most)}})

    def prepare():
        ok(release.upgrade([quota(9), service("a"), service("b")], plain=True))
        eventually(lambda: release.get("quota/limits")["status"].get("used") == {"services.nodeports": "0"})
        ok(release.upgrade([quota(0), service("a"), service("b")], plain=True))
        eventually(lambda: release.get("quota/limits")["status"]["hard"] == {"services.nodeports": "0"})

    # The quota's controller needs a moment, which the other objects give it.
    fillers = [obj(f"{RBAC}/v1", "Role", f"filler-{number}") for number in range(30)]
    new = [service("a"), service("b", type="NodePort")]
    assert "first changes ResourceQuota/" in passes_like_plain_helm(release, prepare, [quota(5), *fillers, *new])
    prepare()
    assert "a quota is full" in blocked(release, [quota(0), *new])


def test_the_upgrade_changes_what_a_policy_allows(release):
    name, here = release.namespace, {"matchLabels": {"kubernetes.io/metadata.name": release.namespace}}
    rule = {
        "apiGroups": ["apps"],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["deployments"],
    }
    policy = {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "object.spec.replicas <= int(params.data.most)"}],
    }
    parameters = {"name": "limits", "namespace": name, "parameterNotFoundAction": "Allow"}
    applied = {"policyName": name, "validationActions": ["Deny"], "paramRef": parameters}
    release.cluster.apply(
        obj(ADMISSION, "ValidatingAdmissionPolicy", name, spec=policy),
        obj(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=applied),
    )

    def chart(most, replicas):
        return [configmap("limits", {"most": most}), *FILLERS, workload(replicas=replicas)]

    def prepare():
        ok(release.upgrade(chart("0", 0), plain=True))
        probe = text_of([workload(name="probe", replicas=1)])
        eventually(lambda: "denied" in release.kubectl("create", "--dry-run=server", "-f-", stdin=probe).stderr)

    assert "first changes ConfigMap/limits" in passes_like_plain_helm(release, prepare, chart("1", 1))
    assert "an admission policy denied it" in blocked(release, chart("1", 2))


@pytest.mark.parametrize(
    "answer",
    [
        refusal(400, message='admission webhook "check.example.com" denied the request: no'),
        refusal(500, message='Internal error occurred: failed calling webhook "check.example.com"'),
    ],
    ids=["denies", "is down"],
)
def test_the_upgrade_changes_the_webhook(release, relay, answer):
    """The test server calls no webhooks, so the relay answers for one while its configuration is labelled strict."""
    group, name = f"{release.namespace}.example.com", release.namespace
    release.cluster.apply(crd(group, "Widget"))

    check = {"name": "check.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    check["clientConfig"] = {"url": "https://127.0.0.1/never-called"}

    def chart(mode):
        webhook = obj(ADMISSION, "ValidatingWebhookConfiguration", name, {"mode": mode}, webhooks=[check])
        return [
            webhook,
            obj(f"{group}/v1", "Widget", "w", {"postrender/on-immutable-change": "recreate"}, spec={mode: 1}),
        ]

    def webhook(request, forward):
        if request.method == "GET" or "/widgets" not in request.path:
            return forward()
        configuration = release.cluster.request("GET", f"/apis/{ADMISSION}/validatingwebhookconfigurations/{name}")
        return answer if configuration["metadata"]["annotations"]["mode"] == "strict" else forward()

    relay.hook = webhook
    notices = passes_like_plain_helm(release, installing(release, chart("strict")), chart("lax"), env=relay.env)
    assert "admission webhook" in notices


def test_the_upgrade_lets_the_class_expand_before_it_grows_the_claim(release):
    def chart(name, expands, storage):
        return [storage_class(release.namespace, allowVolumeExpansion=expands), *fillers, data(name, storage)]

    def data(name, storage):
        return claim(name, storageClassName=release.namespace, **size(storage))

    fillers = [obj("v1", "PersistentVolumeClaim", f"a{number}", spec=claim()["spec"]) for number in range(4)]
    for name, plain in (("one", True), ("two", False)):
        ok(release.upgrade(chart(name, False, "1Gi"), plain=True))
        bind(release, name)
        if not plain:
            assert "PersistentVolumeClaim/two" in blocked(release, chart(name, False, "2Gi"))
        ok(release.upgrade(chart(name, True, "2Gi"), plain=plain))
        assert release.get(f"pvc/{name}")["spec"]["resources"] == size("2Gi")["resources"]


def doing_the_hooks_work(release, relay, *command):
    """Stand-in nodes run no programs, so the relay runs the hook's command when Helm creates it."""

    def run_hook(request, forward):
        if request.is_write and "/jobs" in request.path and request.method != "DELETE":
            ok(release.kubectl(*command))
        return forward()

    relay.hook = run_hook


def hook_job(*command, may="delete", resources=("services", "statefulsets")):
    """A pre-upgrade Job, with an account and its rights."""
    early = hook("pre-upgrade")
    rules = [{"apiGroups": ["*"], "resources": list(resources), "verbs": [may]}]
    access = binding("mend", "mend", annotations=early) | {"subjects": [{"kind": "ServiceAccount", "name": "mend"}]}
    access["roleRef"]["kind"] = "Role"
    return [
        obj("v1", "ServiceAccount", "mend", early),
        obj(f"{RBAC}/v1", "Role", "mend", early, rules=rules),
        access,
        job("mend", pod_spec(container(command=list(command)), serviceAccountName="mend"), early),
    ]


@pytest.mark.both_helms
def test_a_hook_counts_only_if_it_may_delete_the_object_and_names_it(release, relay):
    ok(release.upgrade([service(clusterIP="None")], plain=True))
    doing_the_hooks_work(release, relay, "delete", "service/web")
    delete, new = ("kubectl", "delete", "service/web"), service(type="NodePort")
    for hooks in (hook_job("/mend"), hook_job(*delete, may="get")):
        assert "> --strategy=Service/web=ignore" in blocked(release, [new, *hooks])
    assert "Service/web" in blocked(release, [new, *hook_job(*delete)], "--no-hooks")
    assert "the hook Job/mend may correct" in ok(release.upgrade([new, *hook_job(*delete)], env=relay.env)).stderr


@pytest.mark.parametrize(
    "script", ["kubectl delete sts db --cascade=orphan", "kubectl delete statefulsets -l heritage!=x"]
)
@pytest.mark.both_helms
def test_a_hook_deletes_the_object_whose_immutable_field_changes(release, relay, script):
    def prepare():
        ok(release.upgrade([configmap()], plain=True))
        ok(release.upgrade([statefulset(replicas=0)], plain=True))

    doing_the_hooks_work(release, relay, "delete", "statefulset/db")
    chart = [statefulset(replicas=0, serviceName="other"), *hook_job("sh", "-c", script)]
    assert "the hook Job/mend may correct" in passes_like_plain_helm(release, prepare, chart, env=relay.env)


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_hook_that_only_piped_values_turn_on_needs_the_option_that_is_offered(release, relay):
    ok(release.upgrade([service(clusterIP="None")]))
    doing_the_hooks_work(release, relay, "delete", "service/web")
    mend = text_of(hook_job("/mend"))
    release.write(text_of([service(type="NodePort")]) + "{{ if .Values.mend }}\n" + mend + "{{ end }}\n")
    command = ("helm", "upgrade", "rel", release.chart, "-n", release.namespace, "--post-renderer=postrender")
    ignore = "--strategy=Service/web=ignore"
    assert f"> {ignore}" in run(*command, "--values=-", stdin="mend: true").stderr
    ok(run(*command, "--values=-", f"--post-renderer-args={ignore}", stdin="mend: true", env=relay.env))


def test_the_user_gains_the_rights_during_the_upgrade(release, relay):
    """The dry run of the Service is refused, and the binding that allows it comes first."""
    allow(release, "services,roles,rolebindings")
    denied = refusal(403, message='services "web" is forbidden: User "ci" cannot create resource "services"')
    relay.hook = lambda request, forward: denied if request.is_dry_run and "/services" in request.path else forward()
    chart = [*role("writer", "services"), service()]
    prepare = installing(release, role("reader", "services"))
    notices = passes_like_plain_helm(release, prepare, chart, "--kube-as-user=ci", env=relay.env)
    assert "Service/web could not be rehearsed: permission was denied" in notices


def test_a_plan_with_the_right_to_read_alone_says_so(release):
    ok(release.upgrade([configmap(), service()]))
    ok(release.kubectl("create", "role", "ci", "--verb=get,list", "--resource=secrets,configmaps,services"))
    ok(release.kubectl("create", "rolebinding", "ci", "--role=ci", "--user=ci"))
    new = [configmap(data={"a": "2"}), service()]
    plan = ok(release.postrender("plan", new, env={"HELM_KUBEASUSER": "ci"})).stdout
    assert "the server did not confirm" in " ".join(plan.split())


@pytest.mark.both_helms
def test_sloppy_manifests_that_helm_accepts_draw_no_notice(release):
    variables = [{"name": "A", "value": "1"}]
    sloppy = workload(pod=pod_spec(container(resources={"limits": {"cpu": 0.5}}, ports=None)), replicas=None)
    sloppy["metadata"] |= {"namespace": "", "annotations": {"a": None}, "labels": None, "creationTimestamp": None}
    both = [{"name": name, "port": 53, "protocol": name.upper()} for name in ("tcp", "udp")]
    chart = [
        sloppy | {"status": {}},
        service(type="NodePort", ports=both, clusterIP=""),
        obj(f"{RBAC}/v1", "ClusterRole", release.namespace, namespace="needless", rules=None),
        {"apiVersion": "v1", "kind": "List", "items": [configmap()]},
        obj("v1", "Pod", "p", spec=pod_spec(container(env=variables))),
    ]
    assert "postrender" not in passes_like_plain_helm(release, installing(release, chart), chart)
