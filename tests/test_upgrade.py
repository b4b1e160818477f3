"""`helm upgrade --post-renderer postrender`, under both Helms, on a real API server."""

import json
import os
import shutil
from pathlib import Path

import pytest
from controlplane import control_plane, free_ports, wrap_program, write_kubeconfig
from objects import (
    RBAC,
    asking,
    binding,
    claim,
    claim_template,
    configmap,
    container,
    crd,
    hook,
    job,
    obj,
    pod_spec,
    reading,
    secret,
    service,
    statefulset,
    workload,
)
from support import POSTRENDER, ROOT, eventually, load, ok, run


def demo(release, *values, plain=False):
    renderer = [] if plain else ["--post-renderer", "postrender"]
    return release.helm(
        "upgrade", "--install", "rel", ROOT / "testdata/demo", *(f"--set={v}" for v in values), *renderer
    )


def replica_sets(release):
    def seen():
        deployment = release.get("deployment/login")
        return deployment["status"].get("observedGeneration") == deployment["metadata"]["generation"]

    eventually(seen)
    return len(release.get("replicasets"))


def roles(release):
    return {each["metadata"]["name"]: each["roleRef"]["name"] for each in release.get("rolebindings")}


def test_pods_roll_when_their_config_changes_and_only_then(release):
    ok(demo(release))
    assert replica_sets(release) == 1
    assert "ConfigMap/login changed" in ok(demo(release, "tokenLifetime=60s")).stderr
    assert replica_sets(release) == 2
    ok(demo(release, "tokenLifetime=60s"))
    assert "roll" not in ok(demo(release, "tokenLifetime=60s", "chartVersion=2.0.0")).stderr
    assert replica_sets(release) == 2


def test_a_changed_role_ref_goes_through_right_after_plain_helm_failed(release):
    ok(demo(release, "role=view", plain=True))
    uid = release.uid(f"namespace/{release.namespace}")
    assert "cannot change roleRef" in demo(release, "role=edit", plain=True).stderr
    result = ok(demo(release, "role=edit"))
    ((name, role),) = roles(release).items()
    assert (name[:6], role) == ("login-", "edit")
    assert result.stderr.count(f"renamed to {name}") == 1
    assert release.uid(f"namespace/{release.namespace}") == uid


def test_the_moved_host_path_arrives(release):
    ok(demo(release))
    volumes = release.get("deployment/login")["spec"]["template"]["spec"]["volumes"]
    assert volumes[1]["hostPath"]["path"] == "/etc/origin/master/htpasswd"


def test_two_renames_in_a_row_and_a_rollback_to_each_earlier_revision(release):
    states = []
    for role in ("view", "edit", "admin"):
        ok(release.upgrade([binding(role)]))
        states.append(roles(release))
    assert [list(state.values()) for state in states] == [["view"], ["edit"], ["admin"]]
    for revision in (2, 1, 3):
        ok(release.helm("rollback", "rel", revision))
        assert roles(release) == states[revision - 1]
    ok(release.upgrade([binding("admin", subjects=["bob"])]))
    assert roles(release) == states[2]


def test_a_retry_after_a_timeout_keeps_the_new_name_and_orphans_nothing(release):
    ok(release.upgrade([workload()]))
    new = [workload(labels={"app": "new"})]
    assert release.upgrade(new, "--wait", "--timeout=2s").returncode
    (name,) = release.names("deployments")
    assert name != "web"
    assert "left" not in ok(release.upgrade(new)).stderr
    assert release.names("deployments") == [name] == [release.manifest()[0]["metadata"]["name"]]


def test_what_a_failed_revision_left_is_reported_with_a_command_that_deletes_it(release):
    ok(release.upgrade([workload()]))
    assert release.upgrade([workload(labels={"app": "new"})], "--wait", "--timeout=2s").returncode
    notices = ok(release.upgrade([workload()])).stderr
    assert len(release.names("deployments")) == 2
    ok(run("sh", "-c", next(line.strip("> ") for line in notices.splitlines() if "> kubectl" in line)))
    assert release.names("deployments") == ["web"]


def test_an_object_that_only_a_failed_install_holds_is_compared_too(release):
    assert release.upgrade([workload(), binding()], "--wait", "--timeout=2s", plain=True).returncode
    ok(release.upgrade([workload(), binding("edit")]))
    assert list(roles(release).values()) == ["edit"]


def test_an_object_that_was_deleted_by_hand_is_not_blocked(release):
    ok(release.upgrade([service()]))
    assert "Service/web" in release.upgrade([service(clusterIP="None")]).stderr
    assert release.revisions() == 1
    ok(release.kubectl("delete", "service/web"))
    ok(release.upgrade([service(clusterIP="None")]))
    assert release.get("service/web")["spec"]["clusterIP"] == "None"


def test_the_server_spares_what_the_table_would_not(release):
    ok(release.upgrade([job(suspend=True)]))
    ok(release.upgrade([job(pod=pod_spec(nodeSelector={"disk": "ssd"}), suspend=True)]))
    assert release.names("jobs") == ["migrate"]


def test_an_object_that_is_invalid_in_itself_is_left_to_helm(release):
    ok(release.upgrade([workload()]))
    invalid = workload()
    invalid["spec"]["selector"]["matchLabels"] = {"app": "matches-no-pod"}
    result = release.upgrade([invalid])
    assert "invalid in itself" in result.stderr
    assert (result.returncode, release.names("deployments")) == (1, ["web"])


def test_claim_labels_are_held(release):
    ok(release.upgrade([statefulset([claim_template(labels={"chart": "1"})])]))
    uid = release.uid("statefulset/db")
    assert "hold" in ok(release.upgrade([statefulset([claim_template(labels={"chart": "2"})], replicas=2)])).stderr
    assert (release.uid("statefulset/db"), release.get("statefulset/db")["spec"]["replicas"]) == (uid, 2)


def test_a_job_with_a_folded_script_does_not_run_again(release):
    chart = """
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec:
      containers:
      - name: main
        image: app:1
        args:
        - >
          migrate
            --all
          done
      restartPolicy: Never
"""
    for _ in range(2):
        ok(release.upgrade(chart))
        assert release.names("jobs") == ["migrate"]


def test_a_rename_that_would_break_a_hook_is_blocked(release):
    def chart(value):
        return [configmap(data={"a": value}, immutable=True), job(pod=reading(), annotations=hook("pre-upgrade"))]

    ok(release.upgrade(chart("1")))
    assert "the hook Job/migrate refers to it" in release.upgrade(chart("2")).stderr
    assert release.revisions() == 1


def test_the_server_judges_a_custom_resource_once_it_has_a_strategy(release):
    engine = {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    schema = {"type": "object", "properties": {"engine": engine, "size": {"type": "integer"}}}
    release.cluster.apply(crd("example.com", "Database", schema))
    names = []
    for spec in ({"engine": "a", "size": 1}, {"engine": "a", "size": 2}, {"engine": "b", "size": 2}):
        ok(release.upgrade([obj("example.com/v1", "Database", "db", asking("rename"), spec=spec)]))
        names += release.names("databases")
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize("argument", ["--offline", "--capture=captured.yaml"])
def test_what_would_undo_renames_is_refused_under_a_real_upgrade(release, argument):
    ok(release.upgrade([binding()]))
    result = release.upgrade([binding()], args=[argument])
    assert (result.returncode, release.revisions()) == (1, 1)
    assert "postrender: error: --" in result.stderr
    ok(release.upgrade([binding()], "--dry-run", args=[argument]))


def test_helm_diffs_command_sees_the_rename_and_a_plain_template_does_not(release):
    ok(release.upgrade([binding()]))
    release.write([binding("edit")])
    command = ("helm", "template", "rel", release.chart, "--post-renderer", "postrender")
    env = {"HELM_NAMESPACE": release.namespace}
    assert load(ok(run(*command, "--is-upgrade", env=env)).stdout)[0]["metadata"]["name"] != "access"
    assert load(ok(run(*command, env=env)).stdout)[0]["metadata"]["name"] == "access"


def test_an_upgrade_with_no_suspect_makes_no_kubectl_call(release, tmp_path):
    ok(release.upgrade([binding(), workload()]))
    env = {"PATH": wrap_program(tmp_path, "kubectl", "touch called")}
    ok(release.upgrade([binding(subjects=["bob"]), workload(replicas=2)], env=env))
    assert not Path("called").exists()
    ok(release.upgrade([binding("edit")], env=env))
    assert Path("called").exists()


@pytest.fixture(scope="module")
def other_cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("other"), controllers=False) as running:
        yield running


@pytest.mark.parametrize("way", ["flag", "variable", "kubeconfig", "server and token"])
def test_helm_and_kubectl_reach_the_same_one_of_two_clusters(release, other_cluster, tmp_path, way):
    """In the wrong cluster, helm would find no release and kubectl no binding, and nothing would be renamed."""
    ok(release.upgrade([binding()]))
    cluster = release.cluster
    both = write_kubeconfig(tmp_path / "both", {"other": other_cluster, "target": cluster})
    address = [
        f"--kube-apiserver={cluster.address['server']}",
        f"--kube-ca-file={cluster.address['certificate-authority']}",
    ]
    flags, env = {
        "flag": (["--kube-context", "target"], {}),
        "variable": ([], {"HELM_KUBECONTEXT": "target"}),
        "kubeconfig": (["--kubeconfig", os.path.relpath(cluster.kubeconfig)], {}),
        "server and token": (address, {"HELM_KUBETOKEN": cluster.token}),
    }[way]
    env |= {"KUBECONFIG": both, "PATH": wrap_program(tmp_path, "kubectl", 'echo "$@" >>argv')}
    notices = ok(release.upgrade([binding("edit")], *flags, env=env)).stderr
    assert "renamed" in notices
    assert "table alone" not in notices
    assert list(roles(release).values()) == ["edit"]
    assert cluster.token not in Path("argv").read_text()


def test_with_the_server_down_the_run_stops(release, tmp_path):
    config = json.loads(release.cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_ports(1)[0]}"
    (tmp_path / "down").write_text(json.dumps(config))
    ok(release.upgrade([binding()]))
    only_for_kubectl = wrap_program(tmp_path, "kubectl", f"export KUBECONFIG={tmp_path}/down")
    for env in ({"KUBECONFIG": tmp_path / "down"}, {"PATH": only_for_kubectl}):
        result = release.postrender("plan", [binding("edit")], env=env)
        assert (result.returncode, result.stdout) == (2, "")
        assert "the cluster is unreachable" in result.stderr


def test_a_call_that_hangs_is_given_up(helm, tmp_path):
    env = {"PATH": wrap_program(tmp_path, "helm", "exec sleep 100"), "POSTRENDER_CALL_TIMEOUT": "1s"}
    result = run(POSTRENDER, "--release=rel", stdin="kind: A\n", env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert "helm gave no answer in 1 s" in result.stderr


def test_with_no_kubectl_the_table_decides_and_says_so(release):
    ok(release.upgrade([binding()]))
    path = os.pathsep.join([os.path.dirname(shutil.which("helm")), os.path.dirname(POSTRENDER)])
    notices = ok(release.upgrade([binding("edit")], env={"PATH": path})).stderr
    assert "table alone judged its immutable fields: kubectl is not on the PATH" in notices
    assert list(roles(release).values()) == ["edit"]


def test_with_no_right_to_patch_the_table_decides_and_says_so(release):
    ok(release.upgrade([job()]))
    ok(release.kubectl("create", "role", "reader", "--verb=get,list", "--resource=secrets,jobs"))
    ok(release.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader"))
    new, env = [job(pod=pod_spec(container(image="app:2")))], {"HELM_KUBEASUSER": "reader"}
    plan = ok(release.postrender("plan", new, env=env)).stdout
    assert "renamed to" in plan
    assert "you may not patch it" in plan
    assert "permission was denied" in release.postrender("plan", new, env={"HELM_KUBEASUSER": "nobody"}).stderr


def test_no_secret_value_appears_in_any_output_of_a_blocked_or_failed_run(release, tmp_path):
    def chart(password, secret_type):
        runner = job(pod=pod_spec(container(env=[{"name": "P", "value": password}])), annotations=asking("recreate"))
        return [
            secret(data={"password": password}, type=secret_type),
            runner,
            claim(storageClassName=secret_type[:2].lower() + "x"),
        ]

    ok(release.upgrade(chart("old-hunter2", "Opaque")))
    new = chart("new-hunter2", "kubernetes.io/basic-auth")
    env = {"PATH": wrap_program(tmp_path, "kubectl", 'echo "$@" >>argv')}
    results = [
        release.upgrade(new, args=["--report=report.json"], env=env),
        release.postrender("plan", new, "--diff", env=env),
        release.recreate(new, env=env),
    ]
    assert [result.returncode for result in results] == [1, 1, 1]
    assert all(f"{kind}/" in results[0].stderr for kind in ("Secret", "Job", "PersistentVolumeClaim"))
    broken = {"PATH": wrap_program(tmp_path, "kubectl", "cat >&2; exit 1")}
    results.append(release.upgrade(new, env=broken))
    assert "withheld" in results[-1].stderr
    texts = [result.stdout + result.stderr for result in results] + [
        Path(f).read_text() for f in ("report.json", "argv")
    ]
    for value in ("hunter2", "b2xkLWh1bnRlcjI", "bmV3LWh1bnRlcjI"):
        assert value not in "".join(texts)


def test_a_binding_to_a_role_that_the_upgrade_creates_is_renamed_for_a_namespace_admin(release):
    def chart(name):
        rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
        access = binding(name)
        access["roleRef"]["kind"] = "Role"
        return [obj(f"{RBAC}/v1", "Role", name, rules=rules), access]

    resources = "--resource=secrets,configmaps,roles,rolebindings"
    ok(release.kubectl("create", "role", "ci", "--verb=get,list,create,update,patch,delete", resources))
    ok(release.kubectl("create", "rolebinding", "ci", "--role=ci", "--user=ci"))
    ok(release.upgrade(chart("one"), "--kube-as-user=ci"))
    ok(release.upgrade(chart("two"), "--kube-as-user=ci"))
    assert sorted(roles(release).values()) == ["ci", "two"]


def test_a_pod_that_needs_a_class_which_the_upgrade_creates_is_renamed(release):
    ok(release.upgrade([obj("v1", "Pod", "p", spec=pod_spec())]))
    priority = obj("scheduling.k8s.io/v1", "PriorityClass", release.namespace, value=5)
    pod = obj("v1", "Pod", "p", spec=pod_spec(priorityClassName=release.namespace))
    assert "renamed to p-" in ok(release.postrender("plan", [priority, pod])).stdout


def test_a_refusal_for_another_field_is_not_blamed_on_a_harmless_suspect(release):
    ok(release.upgrade([statefulset()]))
    new = statefulset(podManagementPolicy="OrderedReady", updateStrategy={"type": "OnDelete"})
    assert "block" not in ok(release.postrender("plan", [new])).stdout


def test_a_rename_warns_where_cleanup_on_fail_could_delete_both_objects(release):
    ok(release.upgrade([binding()]))
    assert "--cleanup-on-fail deletes" in ok(release.upgrade([binding("edit")], "--cleanup-on-fail", "--wait")).stderr
    assert "--cleanup-on-fail deletes" not in ok(release.upgrade([binding("admin")], "--cleanup-on-fail")).stderr
