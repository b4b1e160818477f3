"""One `helm upgrade` with `--recreate` changes a selector, and nothing is ever without a ready pod."""

import pytest
from support.commands import eventually, ok, text_of
from support.history import recording
from support.objects import container, pod_spec, service, workload
from support.recreating import RECREATE, app, assert_tidy, budget, network_policy, settle, uids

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
        ok(release.drive("rollback", None, "--yes"))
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


@pytest.mark.both_helms
def test_the_policies_and_budgets_of_the_release_keep_matching(release):
    def chart(labels, **more):
        made = [network_policy(labels | more), budget(labels), *app("Deployment", labels)]
        made[-1]["spec"]["template"]["metadata"]["labels"] |= more
        return made

    install(release, chart(OLD))
    new = chart({"app": "other"}, zone="a")
    with recording(release, "networkpolicies", "poddisruptionbudgets") as history:
        ok(release.upgrade(new, args=RECREATE))
    assert history.fewest_selected("networkpolicies", "allow", "/spec/podSelector") == 2
    assert history.fewest_selected("networkpolicies", "allow", "/spec/ingress/0/from/0/podSelector") == 2
    assert history.fewest_selected("poddisruptionbudgets", "db", "/spec/selector") == 2
    assert release.get("networkpolicy/allow")["spec"]["podSelector"] == new[0]["spec"]["podSelector"]
    assert release.get("pdb/db")["spec"]["selector"] == new[1]["spec"]["selector"]


def test_a_peer_that_selects_pods_of_other_namespaces_keeps_them(release):
    def peer(labels, namespaces):
        return {"podSelector": {"matchLabels": labels}, "namespaceSelector": {"matchLabels": namespaces}}

    def chart(labels):
        policy = network_policy(labels)
        elsewhere = [peer(OLD, {"kubernetes.io/metadata.name": "other"}), peer(OLD, {"team": "other"})]
        policy["spec"]["ingress"] = [{"from": [*elsewhere, peer(labels, {})]}]
        return [policy, *app("Deployment", labels)]

    install(release, chart(OLD))
    ok(release.recreate(chart({"app": "other"})))
    by_name, by_label, everywhere = release.get("networkpolicy/allow")["spec"]["ingress"][0]["from"]
    assert by_name["podSelector"] == by_label["podSelector"] == {"matchLabels": OLD}
    assert everywhere["podSelector"]["matchExpressions"][0]["values"] == ["db", "other"]
    ok(release.upgrade(chart({"app": "other"})))
    everywhere = release.get("networkpolicy/allow")["spec"]["ingress"][0]["from"][2]
    assert everywhere["podSelector"] == {"matchLabels": {"app": "other"}}


def test_a_service_or_policy_outside_the_release_needs_a_strategy(release):
    install(release, app("Deployment", OLD))
    ok(release.kubectl("create", "-f", "-", stdin=text_of([service("theirs", selector=OLD), network_policy(OLD)])))
    for labels in CHANGES.values():  # with new keys, it is Helm's rollout that would take the pods away
        said = release.recreate(app("Deployment", labels)).stderr
        assert "Service/theirs, which is not part" in said and "NetworkPolicy/allow, which is not part" in said
        assert "> --strategy=Deployment/db=recreate" in said
    assert {pod["metadata"]["labels"]["app"] for pod in release.pods()} == {"db"}
    said = ok(release.recreate(app("Deployment", {"app": "other"}), "--strategy=Deployment/db=recreate")).stdout
    assert "Service/theirs selects its pods by a label that changes; it loses them" in said
    assert release.get("service/theirs")["spec"]["selector"] == OLD
