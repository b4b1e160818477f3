"""One `helm upgrade` with `--recreate` changes a selector, and nothing is ever without a ready pod."""

import pytest
from support.commands import eventually, ok
from support.history import recording
from support.objects import container, obj, pod_spec, service, workload
from support.recreating import RECREATE, app, assert_tidy, settle, uids

OLD = {"app": "db"}
CHANGES = {"new value": {"app": "other"}, "new keys": {"name": "db", "tier": "back"}}
KINDS = ["Deployment", "StatefulSet", "DaemonSet"]
NEW_IMAGE = pod_spec(container(image="app:2"))


def install(release, chart):
    ok(release.upgrade(chart))
    settle(release)
    return uids(release.pods())


def upgrade(release, chart):
    with recording(release) as history:
        result = ok(release.upgrade(chart, args=RECREATE))
        settle(release)
    assert_tidy(release)
    return history, result.stderr


@pytest.mark.parametrize("labels", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_there_and_back_again(release, kind, labels):
    install(release, app(kind, OLD))
    address = release.get("service/db")["spec"]["clusterIP"]
    history, said = upgrade(release, app(kind, labels, pod=NEW_IMAGE))
    assert f"{kind}/db: recreated" in said
    assert history.fewest_endpoints("db") >= 1
    assert {pod["spec"]["containers"][0]["image"] for pod in release.pods()} == {"app:2"}

    with recording(release) as history:
        ok(release.recreate("", "--revision=0"))
        ok(release.helm("rollback", "rel"))
        settle(release)
    assert history.fewest_endpoints("db") >= 1
    assert release.get(f"{kind}/db")["spec"]["selector"]["matchLabels"] == OLD
    assert release.get("service/db")["spec"]["clusterIP"] == address
    assert_tidy(release)


@pytest.mark.parametrize("kind", KINDS)
def test_new_labels_alone_restart_no_pod(release, kind):
    pods = install(release, app(kind, OLD))
    upgrade(release, app(kind, {"app": "other", "tier": "back"}))
    assert uids(release.pods()) == pods


@pytest.mark.both_helms
def test_a_service_that_selects_more_than_the_selector(release):
    install(release, app("Deployment", OLD))
    new = workload(name="db", labels={"name": "db"}, replicas=2, pod=NEW_IMAGE)
    new["spec"]["template"]["metadata"]["labels"] |= {"role": "front", "version": "2"}
    chart = [service("db", selector={"name": "db", "role": "front"}), new]
    ok(release.recreate(chart))
    assert not any("version" in pod["metadata"]["labels"] for pod in release.pods())
    assert upgrade(release, chart)[0].fewest_endpoints("db") >= 2


def test_a_service_of_one_pod_never_selects_another(release):
    def chart(name):
        primary = service("primary", selector={"app": name, "statefulset.kubernetes.io/pod-name": "db-0"})
        return [primary, *app("StatefulSet", {"app": name})]

    install(release, chart("db"))
    history, _ = upgrade(release, chart("other"))
    assert history.endpoints("primary") == {frozenset({"db-0"})}
    assert history.endpoints("db") == {frozenset({"db-0", "db-1"})}


def test_two_workloads_behind_one_service(release):
    def chart(name):
        parts = [workload(name=part, labels={"app": name, "part": part}) for part in ("blue", "green")]
        return [service(selector={"app": name}), *parts]

    install(release, chart("old"))
    assert upgrade(release, chart("new"))[0].fewest_endpoints("web") == 2


@pytest.mark.parametrize(
    ("kind", "sibling"),
    [
        ("Deployment", "Deployment"),
        ("Deployment", "DaemonSet"),
        ("DaemonSet", "DaemonSet"),
        ("StatefulSet", "DaemonSet"),
    ],
)
def test_beside_a_sibling_whose_selector_also_matches(release, kind, sibling):
    greedy = workload(sibling, "front", labels={"app": "shop"})
    greedy["spec"]["template"]["metadata"]["labels"]["part"] = "front"
    pods = install(release, [greedy, *app(kind, {"app": "shop", "part": "back"})])
    history, _ = upgrade(release, [greedy, *app(kind, {"app": "shop", "part": "rear"})])
    assert history.fewest_endpoints("db") == 2
    eventually(lambda: uids(release.pods()) == pods)


def test_claims_that_would_go_with_their_statefulset_stay_beside_such_a_sibling(release):
    greedy = workload("DaemonSet", "front", labels={"app": "shop"})
    greedy["spec"]["template"]["metadata"]["labels"]["part"] = "front"

    def chart(part):
        retention = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
        return [greedy, *app("StatefulSet", {"app": "shop", "part": part}, **retention)]

    def owners():
        return {claim["metadata"].get("ownerReferences", [{}])[0].get("uid") for claim in release.get("pvc")}

    install(release, chart("back"))
    eventually(lambda: owners() == {release.uid("statefulset/db")})
    claims = uids(release.get("pvc"))
    upgrade(release, chart("rear"))
    eventually(lambda: owners() == {release.uid("statefulset/db")})
    assert uids(claim for claim in release.get("pvc") if "deletionTimestamp" not in claim["metadata"]) == claims


def test_a_deployment_in_the_middle_of_a_stuck_rollout(release):
    good = install(release, app("Deployment", OLD))
    ok(release.upgrade(app("Deployment", OLD, pod=pod_spec(container(image="app:never-ready")))))
    eventually(lambda: len(release.pods()) == 3)
    chart = app("Deployment", {"app": "other"}, pod=NEW_IMAGE)
    ok(release.recreate(chart))
    assert uids(release.ready_pods()) == good
    assert upgrade(release, chart)[0].fewest_endpoints("db") >= 2


@pytest.mark.both_helms
def test_an_autoscaled_count_survives_and_a_paused_deployment_stays_paused(release):
    install(release, [workload()])
    release.patch("deployment/web", {"spec": {"replicas": 3, "paused": True}})
    pods = uids(release.await_pods(3))
    ok(release.upgrade([workload(labels={"app": "other"})], args=RECREATE))
    spec = release.get("deployment/web")["spec"]
    assert (spec["replicas"], spec["paused"], uids(release.pods())) == (3, True, pods)


def test_a_policy_gets_the_labels_that_can_be_added_and_the_rest_is_said_first(release):
    def policy(**labels):
        return obj("networking.k8s.io/v1", "NetworkPolicy", "allow", spec={"podSelector": {"matchLabels": labels}})

    install(release, [policy(app="db"), *app("Deployment", OLD)])
    ok(release.kubectl("create", "service", "clusterip", "theirs", "--tcp=80"))
    release.patch("service/theirs", {"spec": {"selector": OLD}})
    chart = [policy(zone="a"), *app("Deployment", {"app": "other"})]
    chart[-1]["spec"]["template"]["metadata"]["labels"]["zone"] = "a"
    before, _, _ = ok(release.recreate(chart)).stdout.partition("saved as")
    assert "NetworkPolicy/allow selects its pods by a label that changes; it loses them, until Helm" in before
    assert "Service/theirs selects its pods by a label that changes; it loses them, and it is not part of" in before
    assert [pod["metadata"]["labels"]["zone"] for pod in release.pods()] == ["a", "a"]
    assert release.get("service/theirs")["spec"]["selector"] == OLD


def test_a_gap_that_the_workloads_own_strategy_makes_is_said_first(release):
    install(release, app("StatefulSet", OLD, replicas=1))
    plan = ok(release.postrender("plan", app("StatefulSet", {"app": "other"}, replicas=1), *RECREATE))
    assert "there is a gap" in plan.stdout
