"""`postrender recreate`, on a real API server with its controllers."""

import json
import stat
from pathlib import Path

import pytest
from support.commands import POSTRENDER, checksums, eventually, ok, on_terminal, text_of
from support.objects import (
    asking,
    claim,
    claim_template,
    configmap,
    container,
    job,
    pod_spec,
    reading,
    secret,
    service,
    statefulset,
    workload,
)
from support.recreating import RECREATE, uids

NEW_LABELS = {"app": "other", "tier": "db"}


def owners(release, kind):
    return {
        owner["uid"] for each in release.get(kind) for owner in each["metadata"].get("ownerReferences", [{"uid": None}])
    }


def await_adoption(release, what, kind="pods"):
    eventually(lambda: owners(release, kind) == {release.uid(what)})


@pytest.mark.both_helms
def test_a_statefulset_with_a_new_selector_keeps_its_claims_pods_image_checksum_and_secrets(release):
    def chart(version, **fields):
        retention = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
        database = statefulset(
            pod=reading(image=f"db:{version}"), updateStrategy={"type": "OnDelete"}, **retention, **fields
        )
        return [configmap(data={"a": version}), secret(data={"password": version}), database]

    ok(release.upgrade(chart("1", replicas=2)))
    pods, claims = uids(release.await_pods(2)), uids(release.get("pvc"))
    before, password = release.get("statefulset/db"), release.get("secret/login")["data"]
    new = chart("2", replicas=2, labels=NEW_LABELS)
    assert "postrender recreate --release=rel" in release.upgrade(new).stderr
    assert release.cluster.address["server"] in ok(release.recreate(new)).stdout

    after = release.get("statefulset/db")
    assert after["spec"]["selector"]["matchLabels"] == NEW_LABELS
    assert after["spec"]["template"]["spec"] == before["spec"]["template"]["spec"]
    assert checksums(after) == checksums(before) != {}
    assert release.get("secret/login")["data"] == password
    await_adoption(release, "statefulset/db")
    await_adoption(release, "statefulset/db", "controllerrevisions")
    assert uids(release.get("pods")) == pods

    ok(release.upgrade(new))
    assert release.get("statefulset/db")["spec"]["template"]["spec"]["containers"][0]["image"] == "db:2"
    assert uids(each for each in release.get("pvc") if "deletionTimestamp" not in each["metadata"]) == claims
    assert "Nothing to recreate" in ok(release.recreate(new)).stdout


@pytest.mark.both_helms
def test_a_secret_gains_only_the_keys_that_its_new_type_requires(release):
    ok(release.upgrade([secret(data={"tls.key": "old"})]))
    release.patch("secret/login", {"stringData": {"filled": "by a controller"}})
    before = release.get("secret/login")["data"]
    new = [secret(data={"tls.key": "new", "tls.crt": "crt", "extra": "x"}, type="kubernetes.io/tls")]
    ok(release.recreate(new))
    assert release.get("secret/login")["data"] == before | {"tls.crt": "Y3J0"}
    (saved,) = Path("state").rglob("*.json")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert json.loads(saved.read_text())["data"] == before
    ok(release.upgrade(new))
    assert release.get("secret/login")["data"] == before | {"tls.key": "bmV3", "tls.crt": "Y3J0", "extra": "eA=="}


@pytest.mark.both_helms
def test_an_immutable_secret_loses_only_the_keys_that_helm_would_remove(release):
    def chart(strings, both, all_gone):
        made = {"strings": {}, "both": {"data": both}, "all-gone": all_gone}
        return [secret(name, strings, immutable=True) | data for name, data in made.items()]

    data = {"kept": "eA==", "dropped": "eA=="}
    ok(release.upgrade(chart({"user": "old", "at-install": "key"}, data, {"data": dict(data)})))
    ok(release.upgrade(chart({"user": "new"}, {"kept": "eA=="}, {}), args=RECREATE))
    assert release.get("secret/strings")["data"] == {"user": "bmV3", "at-install": "a2V5"}
    assert set(release.get("secret/both")["data"]) == {"user", "at-install", "kept"}
    assert set(release.get("secret/all-gone")["data"]) == {"user"}


def test_a_job_takes_its_new_form_whole(release):
    ok(release.upgrade([job()]))
    new = [job(pod=pod_spec(container(image="app:2")), annotations=asking("recreate"))]
    assert "starts again at once" in ok(release.recreate(new)).stdout
    ok(release.upgrade(new))
    assert release.get("job/migrate")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:2"


def test_a_service_is_not_deleted_for_a_node_port_that_another_one_holds(release, helm):
    def on_port(name, port, **spec):
        return service(name, type="LoadBalancer", ports=[{"port": 80, "nodePort": port + helm}], **spec)

    ok(release.upgrade([on_port("a", 30110), on_port("b", 30120)]))
    uid = release.uid("service/a")
    result = release.recreate([on_port("a", 30120, loadBalancerClass="example.com/lb"), on_port("b", 30120)])
    assert (result.returncode, release.uid("service/a")) == (1, uid)
    ok(release.recreate([on_port("a", 30110, loadBalancerClass="example.com/lb"), on_port("b", 30120)]))
    assert release.uid("service/a") != uid


@pytest.mark.parametrize(
    ("new", "why"),
    [
        ([statefulset([claim_template("renamed")]), claim()], "its claims would be left behind"),
        ([statefulset(serviceName="other"), claim(accessModes=["ReadWriteMany"])], "never recreated"),
    ],
)
def test_nothing_is_touched_if_anything_stands_in_the_way(release, new, why):
    ok(release.upgrade([service(), statefulset(), claim()]))
    before = uids(release.get("services,statefulsets"))
    result = release.recreate([service(clusterIP="None"), *new])
    assert result.returncode == 1
    assert why in result.stderr
    assert uids(release.get("services,statefulsets")) == before


def test_it_asks_first_and_with_no_terminal_changes_nothing(release):
    ok(release.upgrade([service()]))
    uid, new = release.uid("service/web"), [service(clusterIP="None")]
    result = release.postrender("recreate", new)
    assert result.returncode == 2
    assert "pass --yes" in result.stderr
    command = (POSTRENDER, "recreate", "--release=rel", "-n", release.namespace)
    assert on_terminal(*command, stdin=text_of(new), typed="\n")[0] == 1
    assert release.uid("service/web") == uid
    assert on_terminal(*command, stdin=text_of(new), typed="y\n")[0] == 0
    assert release.get("service/web")["spec"]["clusterIP"] == "None"


@pytest.mark.both_helms
def test_a_rollback_across_a_recreate_goes_through_where_helms_own_fails(release):
    ok(release.upgrade([statefulset(), workload()]))
    both = asking("recreate")
    new = [statefulset([claim_template(size="2Gi")]), workload(labels=NEW_LABELS, annotations=both)]
    ok(release.recreate(new))
    ok(release.upgrade(new))
    for _ in range(2):  # the second failure marks the first as superseded
        assert release.helm("rollback", "rel", 1).returncode
    ok(release.drive("rollback", None, 1, "--yes"))
    assert release.get("deployment/web")["spec"]["selector"]["matchLabels"] == {"app": "web"}
    assert "no revision 99" in release.drive("rollback", None, 99).stderr


def test_a_release_that_is_not_there_is_an_error(release):
    assert f"release rel in namespace {release.namespace} is not found" in release.recreate([service()]).stderr


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_variable_that_is_listed_twice_does_not_lose_the_object(release):
    pod = pod_spec(container(env=[{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]))
    ok(release.upgrade([statefulset(pod=pod)]))
    new = [statefulset(pod=pod, serviceName="other")]
    ok(release.recreate(new))
    ok(release.upgrade(new))
    assert release.get("statefulset/db")["spec"]["serviceName"] == "other"


def test_the_rights_that_it_needs_are_checked_before_anything_is_deleted(release):
    def grant(name, verbs, resources):
        ok(release.kubectl("create", "role", name, f"--verb={verbs}", f"--resource={resources}"))
        ok(release.kubectl("create", "rolebinding", name, f"--role={name}", "--user=operator"))

    ok(release.upgrade([service(), statefulset()]))
    release.await_pods(1)
    before, env = uids(release.get("services,statefulsets")), {"HELM_KUBEASUSER": "operator"}
    new = [service(clusterIP="None"), statefulset(labels=NEW_LABELS)]
    grant("read", "get,list", "secrets,services,statefulsets,pods,controllerrevisions")
    assert "on the table's word alone" in release.recreate(new, env=env).stderr
    grant("replace", "create,patch,delete", "services,statefulsets")
    assert "cannot patch Pod/db-0: permission was denied" in release.recreate(new, env=env).stderr
    assert uids(release.get("services,statefulsets")) == before
    grant("relabel", "patch", "pods")
    assert "you may not create or update or delete the journal" in release.recreate(new, env=env).stderr
    grant("journal", "create,update,delete", "secrets")
    ok(release.recreate(new, env=env))
    await_adoption(release, "statefulset/db")


def test_a_recreate_can_be_undone_before_any_upgrade(release):
    ok(release.upgrade([statefulset()]))
    ok(release.recreate([statefulset(labels=NEW_LABELS)]))
    ok(release.recreate([statefulset()]))
    assert release.get("statefulset/db")["spec"]["selector"]["matchLabels"] == {"app": "db"}
    assert "Nothing to recreate" in ok(release.recreate([statefulset()])).stdout
    ok(release.upgrade([statefulset()]))


def test_one_recreate_lifts_the_block_whatever_else_changes(release):
    ok(release.upgrade([workload()]))
    new = [workload(labels=NEW_LABELS, strategy={"type": "Recreate"})]
    ok(release.recreate(new))
    ok(release.postrender("plan", new))


def test_a_field_that_only_the_live_object_has_wrong_is_recreated_too(release):
    ok(release.upgrade([statefulset(replicas=0)]))
    ok(release.recreate([statefulset([claim_template(size="2Gi")], replicas=0)]))
    ok(release.upgrade([statefulset(replicas=0, labels=NEW_LABELS)], args=["--recreate"]))
    (template,) = release.get("statefulset/db")["spec"]["volumeClaimTemplates"]
    assert template["spec"]["resources"]["requests"] == {"storage": "1Gi"}


def test_an_operators_finalizer_needs_a_strategy_and_is_waited_for_and_kept(release):
    ok(release.upgrade([secret()]))
    release.patch("secret/login", {"metadata": {"finalizers": ["example.com/in-use"]}})
    new = [secret(type="kubernetes.io/basic-auth")]
    assert "> --strategy=Secret/login=recreate" in release.recreate(new).stderr
    assert "deletionTimestamp" not in release.get("secret/login")["metadata"]
    stuck = release.recreate(new, "--strategy=Secret/login=recreate", "--timeout=1s")
    assert "the finalizers example.com/in-use" in stuck.stdout
    assert "Run the same command again" in stuck.stderr
    release.patch("secret/login", {"metadata": {"finalizers": None}})
    ok(release.recreate(new))
    assert release.get("secret/login")["metadata"]["finalizers"] == ["example.com/in-use"]
