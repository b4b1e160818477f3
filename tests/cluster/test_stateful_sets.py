"""What `--recreate` does for a StatefulSet's pods and claims, which its controller would leave as they are."""

import shlex

import pytest
from support.commands import eventually, ok, run
from support.history import recording
from support.objects import claim_template, container, hook, job, obj, pod_spec, service, statefulset
from support.recreating import RECREATE, admission_policy, assert_tidy, budget, set_ready, settle, uids

TWO_CLAIMS = [claim_template(), claim_template("logs")]


def database(claims=None, version="1", partition=0, **fields):
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": partition}}
    pod = pod_spec(container(image=f"db:{version}"))
    return [statefulset(claims, **{"replicas": 3, "pod": pod, "updateStrategy": strategy} | fields)]


def install(release, chart):
    ok(release.upgrade(chart))
    return uids(release.await_pods(chart[0]["spec"]["replicas"]))


def images(release):
    return [pod["spec"]["containers"][0]["image"] for pod in release.pods()]


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_pods_get_a_new_claim_one_at_a_time(release, policy):
    install(release, database(podManagementPolicy=policy))
    with recording(release) as history:
        said = ok(release.upgrade(database(TWO_CLAIMS, "2", podManagementPolicy=policy), args=RECREATE)).stderr
        settle(release)
    assert "replacing pod db-2 (3 of 3)" in said
    assert history.fewest_ready("db-") == 2
    assert (len(release.names("pvc")), images(release)) == (6, ["db:2"] * 3)


def test_pods_get_a_claim_that_takes_the_place_of_another_volume(release):
    old = statefulset(replicas=2, pod=pod_spec(volumes=[{"name": "data", "emptyDir": {}}]), volumeClaimTemplates=[])
    install(release, [old])
    ok(release.upgrade([statefulset(replicas=2)], args=RECREATE))
    settle(release)
    claims = [pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] for pod in release.pods()]
    assert claims == ["data-db-0", "data-db-1"]


def test_a_claim_template_that_a_failed_upgrade_added_is_not_removed_with_no_stop(release):
    old = statefulset(replicas=0)
    del old["spec"]["volumeClaimTemplates"]
    ok(release.upgrade([old]))
    refused_hook = job(pod=pod_spec(container(name="Not a name")), annotations=hook("pre-upgrade"))
    assert release.upgrade([statefulset(replicas=0), refused_hook], args=RECREATE).returncode
    assert "the claim template data is renamed or removed" in release.upgrade([old], args=RECREATE).stderr
    assert (release.revisions(), len(release.get("statefulset/db")["spec"]["volumeClaimTemplates"])) == (2, 1)


def test_the_only_pod_is_named_as_a_gap(release):
    install(release, database(replicas=1))
    assert "so there is a gap" in ok(release.postrender("plan", database(TWO_CLAIMS, replicas=1), *RECREATE)).stdout


def test_no_pod_comes_back_on_a_failing_template_and_the_ways_that_are_offered_lead_through(release):
    pods = install(release, database())
    ok(release.upgrade(database(version="never-ready")))
    eventually(lambda: images(release) == ["db:1", "db:1", "db:never-ready"])
    uid, chart = release.uid("statefulset/db"), database(TWO_CLAIMS, "2")
    said = release.upgrade(chart, args=RECREATE).stderr
    assert "no pod is ready on the template" in said
    assert "> --strategy=StatefulSet/db=hold" in said and "delete pod db-2" in said
    assert (release.uid("statefulset/db"), release.uid("pod/db-0")) == (uid, pods["db-0"])

    with recording(release) as history:
        ok(release.upgrade(chart, args=[*RECREATE, "--strategy=StatefulSet/db=hold"]))
        ok(release.kubectl("delete", "pod", "db-2"))
        settle(release)
        ok(release.upgrade(chart, args=RECREATE))
    assert (history.fewest_ready("db-"), images(release), len(release.names("pvc"))) == (2, ["db:2"] * 3, 6)


def test_a_member_that_is_down_goes_first(release):
    install(release, [*database(), budget({"app": "db"})])
    set_ready(release, "db-2", False)
    with recording(release) as history:
        said = ok(release.upgrade([*database(serviceName="peers"), budget({"app": "db"})], args=RECREATE)).stderr
    assert "replacing pod db-2 (1 of 3)" in said
    assert history.fewest_ready("db-") == 2
    assert [pod["spec"]["subdomain"] for pod in release.pods()] == ["peers"] * 3


def test_nothing_changes_if_a_budget_a_policy_or_a_quota_would_keep_a_pod_from_being_replaced(release):
    pods = install(release, database())
    uid = release.uid("statefulset/db")

    def assert_stops(why):
        assert why in release.recreate(database(TWO_CLAIMS)).stderr
        assert (release.uid("statefulset/db"), uids(release.ready_pods())) == (uid, pods)

    with admission_policy(release, "pods", "CREATE", "object.spec.containers[0].image != 'db:1'"):
        assert_stops(f"would not create Pod/db-0: the admission policy {release.namespace} denied it")
    ok(release.kubectl("create", "pdb", "all", "--selector=app=db", "--min-available=3"))
    eventually(lambda: release.get("pdb/all")["status"]["expectedPods"])
    assert_stops("PodDisruptionBudget/all does not let db-0 go")
    ok(release.kubectl("delete", "pdb", "all"))
    ok(release.postrender("plan", database(TWO_CLAIMS), *RECREATE))
    ok(release.kubectl("create", "quota", "few", "--hard=persistentvolumeclaims=5"))
    eventually(lambda: release.get("quota/few")["status"].get("used"))
    assert_stops("the new claims would not fit the namespace's quota")


def test_pods_get_a_new_dns_name_and_its_service_comes_first(release):
    install(release, database())
    with recording(release) as history:
        ok(release.upgrade([*database(serviceName="peers"), service("peers", clusterIP="None")], args=RECREATE))
        settle(release)
    assert history.fewest_ready("db-") == 2
    assert [pod["spec"]["subdomain"] for pod in release.pods()] == ["peers"] * 3
    for state in history.states():
        assert "peers" in state["services"] or all(pod["spec"]["subdomain"] == "db" for pod in state["pods"].values())


def test_pods_that_helm_rolls_anyway_restart_once(release):
    install(release, database())
    assert "replacing pod" not in ok(release.upgrade(database(version="2", serviceName="peers"), args=RECREATE)).stderr
    settle(release)
    assert [pod["spec"]["subdomain"] for pod in release.pods()] == ["peers"] * 3


def test_a_partition_and_on_delete_keep_their_pods(release):
    pods = install(release, database(partition=2))
    said = ok(release.upgrade(database(partition=2, serviceName="peers"), args=RECREATE)).stderr
    assert "keep their old claims or DNS name: db-0, db-1;" in said
    now = uids(release.await_pods(3))
    assert [name for name in pods if now[name] == pods[name]] == ["db-0", "db-1"]
    on_delete = {"type": "OnDelete", "rollingUpdate": None}
    said = ok(release.upgrade(database(serviceName="third", updateStrategy=on_delete), args=RECREATE)).stderr
    assert "db-0, db-1, db-2;" in said
    assert uids(release.pods()) == now


@pytest.mark.parametrize("change", [{"labels": {"app": "other"}}, {"claims": TWO_CLAIMS}], ids=["selector", "claim"])
def test_a_canary_stays_a_canary(release, change):
    install(release, database())
    ok(release.upgrade(database(version="2", partition=2)))
    settle(release)
    ok(release.upgrade(database(version="2", partition=2, **change), args=RECREATE))
    ok(release.kubectl("delete", "pod", "db-0"))
    release.await_pods(3)
    assert images(release) == ["db:1", "db:1", "db:2"]
    assert_tidy(release)


def test_a_pod_that_does_not_come_back_stops_the_others_from_going(release):
    pods = install(release, database())
    with admission_policy(release, "pods", "CREATE", "request.dryRun"):
        for _ in range(2):  # the second run must not take the loss of one pod for the normal state
            result = release.upgrade(database(TWO_CLAIMS), args=[*RECREATE, "--timeout=2s"])
            assert "Pod/db-0 is not ready after 2 s" in result.stderr
            assert uids(release.pods()) == {name: pods[name] for name in ("db-1", "db-2")}
        ignored = ok(release.postrender("plan", database(TWO_CLAIMS), *RECREATE, "--strategy=StatefulSet/db=ignore"))
        assert "are replaced" not in ignored.stdout
    ok(release.kubectl("annotate", "pod", "db-1", "wakes=the-controller"))
    ok(release.upgrade(database(TWO_CLAIMS), args=RECREATE))
    settle(release)
    assert (len(release.names("pvc")), release.revisions()) == (6, 2)


@pytest.fixture
def sized(release):
    """Installs a StatefulSet with one bound claim of 2Gi, and returns a function that gives its chart."""
    name = release.namespace

    def chart(size, storage_class=name):
        template = claim_template(size=size)
        template["spec"]["storageClassName"] = storage_class
        return database([template], replicas=1)

    volume = {"storageClassName": name, "capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume |= {"claimRef": {"namespace": name, "name": "data-db-0"}, "csi": {"driver": "a.test", "volumeHandle": name}}
    release.cluster.apply(
        obj("storage.k8s.io/v1", "StorageClass", name, provisioner="a.test", allowVolumeExpansion=True),
        obj("v1", "PersistentVolume", name, spec=volume),
    )
    install(release, chart("2Gi"))
    eventually(lambda: release.get("pvc/data-db-0")["status"]["phase"] == "Bound")
    return chart


def size(release):
    return release.get("pvc/data-db-0")["spec"]["resources"]["requests"]["storage"]


def test_claims_grow_only_when_asked_and_no_pod_restarts(release, sized):
    pods = uids(release.pods())
    assert "smaller than their template's 3Gi: data-db-0" in ok(release.upgrade(sized("3Gi"), args=RECREATE)).stderr
    ok(release.upgrade(sized("3Gi"), args=["--grow-claims"]))
    ok(release.upgrade(sized("3Gi"), "--dry-run=server", args=[*RECREATE, "--grow-claims"]))
    ok(release.upgrade(sized("3Gi"), args=[*RECREATE, "--grow-claims", "--strategy=StatefulSet/db=ignore"]))
    assert size(release) == "2Gi"
    ok(release.upgrade(sized("4Gi"), args=[*RECREATE, "--grow-claims"]))
    assert (size(release), uids(release.pods())) == ("4Gi", pods)


def test_no_claim_grows_while_the_upgrade_may_fail(release, sized):
    ok(release.upgrade(sized("3Gi"), args=RECREATE))
    result = release.upgrade(sized("3Gi"), args=[*RECREATE, "--grow-claims", "--skip=rehearsal"])
    assert "while the upgrade may fail" in result.stderr
    assert (result.returncode, size(release)) == (1, "2Gi")


def test_plan_keeps_naming_smaller_claims_with_a_command_that_works(release, sized):
    ok(release.upgrade(sized("3Gi"), args=RECREATE))
    command = next(line for line in release.postrender("plan", sized("3Gi")).stdout.splitlines() if "kubectl" in line)
    ok(run(*shlex.split(command)[1:]))
    assert size(release) == "3Gi"
    assert "nothing to do" in release.postrender("plan", sized("3Gi")).stdout


def test_claims_that_cannot_follow_are_named(release, sized):
    said = release.postrender("plan", sized("1Gi", "other"), *RECREATE).stdout
    assert "a claim cannot shrink" in said and "a claim cannot change its class" in said
    release.patch(f"storageclass/{release.namespace}", {"allowVolumeExpansion": False})
    eventually(lambda: "its class allows no expansion" in release.postrender("plan", sized("3Gi")).stdout)
    ok(release.upgrade(sized("3Gi"), args=[*RECREATE, "--grow-claims"]))
    assert size(release) == "2Gi"
