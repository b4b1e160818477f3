"""Reaching the cluster that Helm reaches, and what happens when that fails."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.commands import POSTRENDER, ok, run, wrap_program
from support.controlplane import control_plane, free_ports, write_kubeconfig
from support.objects import (
    asking,
    binding,
    claim,
    container,
    job,
    pod_spec,
    secret,
    service,
    workload,
)
from support.relay import DROP, refusal


def test_with_no_rehearsal_only_a_changed_immutable_field_costs_a_request(release, relay):
    ok(release.upgrade([binding(), workload()]))
    ok(release.upgrade([binding(subjects=["bob"]), workload(replicas=2)], args=["--skip=rehearsal"], env=relay.env))
    assert not any("/rolebindings" in each.path or "/deployments" in each.path for each in relay.from_postrender)
    ok(release.upgrade([binding("edit")], env=relay.env))
    assert any(request.is_dry_run for request in relay.from_postrender)
    assert not any(request.is_write for request in relay.from_postrender)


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
    assert list(release.roles().values()) == ["edit"]
    assert cluster.token not in Path("argv").read_text()


def test_with_the_server_down_the_run_stops(release, relay, tmp_path):
    config = json.loads(release.cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_ports(1)[0]}"
    (tmp_path / "down").write_text(json.dumps(config))
    ok(release.upgrade([binding()]))
    relay.hook = lambda request, forward: DROP if request.from_postrender else forward()
    for env in ({"KUBECONFIG": tmp_path / "down"}, relay.env):
        result = release.postrender("plan", [binding("edit")], env=env)
        assert (result.returncode, result.stdout) == (2, "")
        assert "the cluster is unreachable" in result.stderr


def test_with_no_kubectl_the_table_decides_and_says_so(release):
    ok(release.upgrade([binding()]))
    path = os.pathsep.join([os.path.dirname(shutil.which("helm")), os.path.dirname(POSTRENDER)])
    notices = ok(release.upgrade([binding("edit")], env={"PATH": path})).stderr
    assert "table alone judged its immutable fields: kubectl is not on the PATH" in notices
    assert list(release.roles().values()) == ["edit"]


def test_with_no_right_to_patch_the_table_decides_and_says_so(release):
    ok(release.upgrade([job(suspend=True)]))
    ok(release.kubectl("create", "role", "reader", "--verb=get,list", "--resource=secrets,jobs"))
    ok(release.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader"))
    new, env = [job(pod=pod_spec(container(image="app:2")))], {"HELM_KUBEASUSER": "reader"}
    plan = ok(release.postrender("plan", new, env=env)).stdout
    assert "renamed to" in plan
    assert "you may not patch it" in plan
    assert "permission was denied" in release.postrender("plan", new, env={"HELM_KUBEASUSER": "nobody"}).stderr


def test_no_secret_value_appears_in_any_output_of_a_blocked_or_failed_run(release, relay, tmp_path):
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
    relay.hook = lambda request, forward: refusal(500, 0, request.body.decode()) if request.is_dry_run else forward()
    results.append(release.upgrade(new, env=relay.env))
    assert "the server failed" in results[-1].stderr
    broken = {"PATH": wrap_program(tmp_path, "kubectl", "echo old-hunter2 >&2; exit 1")}
    results.append(release.upgrade(new, env=broken))
    assert "withheld" in results[-1].stderr
    texts = [result.stdout + result.stderr for result in results] + [
        Path(f).read_text() for f in ("report.json", "argv")
    ]
    for value in ("hunter2", "b2xkLWh1bnRlcjI", "bmV3LWh1bnRlcjI"):
        assert value not in "".join(texts)


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_an_unchanged_object_gets_a_dry_run_only_if_the_upgrade_changes_another(release, relay):
    def dry_runs(subject):
        relay.requests.clear()
        ok(release.upgrade([binding(subjects=[subject]), service()], env=relay.env))
        return {request.path.rpartition("/")[2] for request in relay.from_postrender if request.is_dry_run}

    ok(release.upgrade([binding(), service()]))
    assert dry_runs("alice") == set()
    assert dry_runs("bob") == {"access", "web"}


def test_a_kubectl_with_a_default_of_its_own_goes_where_helm_goes(release, other_cluster, tmp_path):
    ok(release.upgrade([binding()]))
    (tmp_path / ".kube").mkdir()
    shutil.copy(release.cluster.kubeconfig, tmp_path / ".kube/config")
    path = wrap_program(tmp_path, "kubectl", f'set -- --kubeconfig="{other_cluster.kubeconfig}" "$@"')
    result = ok(release.upgrade([binding("edit")], env={"KUBECONFIG": None, "HOME": tmp_path, "PATH": path}))
    assert "renamed" in result.stderr


def test_an_empty_namespace_is_the_kubeconfigs(release, tmp_path):
    ok(release.upgrade([binding()]))
    config = json.loads(release.cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = release.namespace
    (tmp_path / "config").write_text(json.dumps(config))
    release.write([binding("edit")])
    command = ("helm", "upgrade", "rel", release.chart, "-n", "", "--post-renderer=postrender")
    assert "renamed" in ok(run(*command, env={"KUBECONFIG": tmp_path / "config", "HELM_NAMESPACE": "other"})).stderr


def test_a_token_keeps_the_rest_of_the_kubeconfigs_user(release, tmp_path):
    ok(release.upgrade([binding()]))
    ok(release.kubectl("create", "role", "reader", "--verb=get,list", "--resource=secrets,rolebindings"))
    ok(release.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader"))
    config = json.loads(release.cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": "expired", "as": "reader"}
    (tmp_path / "config").write_text(json.dumps(config))
    release.write([binding("edit")])
    env = {"KUBECONFIG": tmp_path / "config", "HELM_KUBETOKEN": release.cluster.token}
    command = ("template", "rel", release.chart, "--is-upgrade", "--post-renderer=postrender")
    assert "you may not patch it" in ok(release.helm(*command, env=env)).stderr


def test_nothing_is_recreated_where_our_flags_disagree_with_helms(release, other_cluster, tmp_path):
    ok(release.upgrade([service()]))
    uid, new = release.uid("service/web"), [service(clusterIP="None")]
    env = {"KUBECONFIG": write_kubeconfig(tmp_path / "both", {"target": release.cluster, "other": other_cluster})}
    other_file = f"--kubeconfig={other_cluster.kubeconfig}"
    for flag in ("--release=other", "--namespace=other", "--kube-context=other", other_file):
        result = release.upgrade(new, args=["--recreate", flag], env=env)
        assert f"{flag.partition('=')[0]} differs from Helm's" in result.stderr
    assert (release.uid("service/web"), release.revisions()) == (uid, 1)
    same = ["--release=rel", f"--namespace={release.namespace}", "--kube-context=target"]
    ok(release.upgrade(new, args=["--recreate", *same], env=env))
    assert release.uid("service/web") != uid
