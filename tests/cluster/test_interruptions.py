"""A recreate that is killed, that meets another, or whose answers are lost."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.commands import eventually, ok, run, text_of
from support.history import recording
from support.objects import hook, job, never_ready, obj, service, workload
from support.recreating import JOURNAL, RECREATE, app, assert_tidy, deletes, killed_recreate, settle, uids
from support.relay import DROP

OLD, NEW = {"app": "db"}, {"app": "other"}
PLURALS = {"Deployment": "deployments", "StatefulSet": "statefulsets"}
STRIDES = [pytest.param(5, id="every fifth write"), pytest.param(1, id="every write", marks=pytest.mark.long)]


def kept(release):
    return uids(release.get("pods")), uids(release.get("pvc")), uids(release.get("services"))


def install(release, chart):
    ok(release.upgrade(chart))
    settle(release)
    return kept(release)


def kill_after_writes(release, relay, chart_for, stride, tmp_path):
    """Kills each recreate `stride` writes later than the last, until one finishes. Returns that write's number."""
    before = install(release, chart_for(0))
    for nth in itertools.count(1 + stride // 2, stride):
        chart = chart_for(nth)
        with recording(release) as history:
            was_killed = killed_recreate(release, relay, chart, nth)
            ok(release.upgrade(chart, args=RECREATE, env={"XDG_STATE_HOME": tmp_path / f"machine-{nth}"}))
            settle(release)
        assert history.fewest_endpoints("db") == 2, nth
        assert_tidy(release)
        assert {name: uid for name, uid in kept(release)[0].items() if name in before[0]} == before[0], nth
        assert kept(release)[1:] == before[1:], nth
        if not was_killed:
            break
    return nth


@pytest.mark.parametrize("kind", PLURALS)
@pytest.mark.parametrize("stride", STRIDES)
def test_killed_after_a_write_and_finished_on_another_machine(release, relay, kind, stride, tmp_path):
    assert kill_after_writes(release, relay, lambda nth: app(kind, {"app": f"db-{nth}"}), stride, tmp_path) > 15


@pytest.mark.parametrize("helm", [4], indirect=True)
@pytest.mark.parametrize("stride", STRIDES)
def test_killed_after_a_write_beside_a_sibling_that_would_adopt_the_pods(release, relay, stride, tmp_path):
    greedy = workload("DaemonSet", "front", labels={"app": "db"})
    greedy["spec"]["template"]["metadata"]["labels"]["part"] = "front"

    def chart_for(nth):
        return [greedy, *app("Deployment", {"app": "db", "part": f"back-{nth}"})]

    assert kill_after_writes(release, relay, chart_for, stride, tmp_path) > 20


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_pods_that_started_while_the_old_ones_had_no_owner_are_the_ones_to_go(release, relay):
    greedy = workload("DaemonSet", "front", labels={"app": "db"})
    greedy["spec"]["template"]["metadata"]["labels"]["part"] = "front"
    old, new = ([greedy, *app("Deployment", {"app": "db", "part": part}, replicas=5)] for part in ("back", "rear"))
    pods, *_ = install(release, old)
    assert killed_recreate(release, relay, new, matches=lambda request: request.path.endswith("/replicasets"))
    for name in uids(release.await_pods(len(pods) + 5)).keys() - pods.keys():
        since = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        release.patch(f"pod/{name}", {"status": {"conditions": [since]}}, "--subresource=status")  # so it would stay
    ok(release.upgrade(new, args=RECREATE))
    assert uids(release.await_pods(len(pods))) == pods


def test_a_second_run_stops_while_the_first_is_at_work(release, relay):
    before, chart = install(release, app("Deployment", OLD)), app("Deployment", NEW)
    reached, go_on = threading.Event(), threading.Event()

    def hold_the_delete(request, forward):
        if request.is_write and deletes("deployments")(request):
            reached.set()
            go_on.wait(50)
        return forward()

    relay.hook = hold_the_delete
    with ThreadPoolExecutor() as pool:
        first = pool.submit(release.recreate, chart, env=relay.env)
        assert reached.wait(50)
        second = release.upgrade(chart, args=RECREATE)
        go_on.set()
    ok(first.result())
    assert "another run is at work on this release" in second.stderr
    assert release.revisions() == 1
    ok(release.upgrade(chart))
    assert_tidy(release)
    assert kept(release) == before


def test_two_runs_that_start_together_recreate_once(release):
    before, chart = install(release, app("StatefulSet", OLD)), app("StatefulSet", NEW)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: release.recreate(chart), range(2)))
    assert sum(result.stdout.count("StatefulSet/db: recreated") for result in results) == 1
    ok(release.upgrade(chart))
    assert_tidy(release)
    assert kept(release) == before


def test_a_run_that_has_lost_its_lock_writes_no_more(release, relay):
    install(release, app("StatefulSet", OLD))

    def take_the_lock(request, forward):
        if request.is_write and deletes("statefulsets")(request):
            release.patch(f"secret/{JOURNAL}", {"metadata": {"annotations": {"postrender/holder": "another"}}})
        return forward()

    relay.hook = take_the_lock
    assert "another run is at work" in release.recreate(app("StatefulSet", NEW), env=relay.env).stderr
    assert {pod["metadata"]["labels"]["app"] for pod in release.pods()} == {"db"}
    assert JOURNAL in release.names("secrets")


def test_unfinished_work_stops_a_plain_upgrade_and_fails_verify(release, relay):
    install(release, app("Deployment", OLD))
    chart = app("Deployment", NEW)
    assert killed_recreate(release, relay, chart, matches=deletes("deployments"))
    for result in (release.upgrade(chart), release.postrender("plan", chart), release.postrender("verify", "")):
        assert result.returncode == 1
        assert "was interrupted" in result.stdout + result.stderr
    ok(release.upgrade(chart, "--dry-run=server", args=RECREATE))
    assert (release.revisions(), release.names("deployments")) == (1, [])


@pytest.mark.parametrize("labels", [OLD, NEW, {"app": "third"}], ids=["old", "new", "third"])
def test_plain_helm_has_made_the_deployment_meanwhile(release, relay, helm, labels):
    install(release, app("Deployment", OLD))
    assert killed_recreate(
        release, relay, app("Deployment", NEW), nth=3, matches=lambda request: "/pods/" in request.path
    )
    chart, flags = app("Deployment", labels), ["--force-conflicts"] if helm == 4 else []
    ok(release.upgrade(chart, *flags, plain=True))
    ok(release.upgrade(chart, *flags, args=RECREATE))
    settle(release)
    assert_tidy(release)
    assert [pod["metadata"]["labels"]["app"] for pod in release.await_pods(2)] == [labels["app"]] * 2
    assert release.get("service/db")["spec"]["selector"] == labels


@pytest.mark.both_helms
def test_a_service_keeps_the_selector_that_plain_helm_gave_it_for_another_workload(release, relay, helm):
    install(release, app("Deployment", OLD))
    assert killed_recreate(release, relay, app("Deployment", NEW), matches=deletes("deployments"))
    chart = [service("db", selector=NEW), workload(name="next", labels=NEW)]
    ok(release.upgrade(chart, plain=True))
    ok(release.recreate(chart))
    assert release.get("service/db")["spec"]["selector"] == NEW


def test_a_password_that_lookup_could_not_find_does_not_replace_the_real_one(release, relay):
    def chart(kind):
        stored = '(lookup "v1" "Secret" .Release.Namespace "login") | dig "data" "password" (randAlpha 9 | b64enc)'
        login = text_of([obj("v1", "Secret", "login", type=kind, data={"password": "STORED"})])
        return login.replace("STORED", "{{ " + stored + " }}")

    ok(release.upgrade(chart("Opaque")))
    data = release.get("secret/login")["data"]
    new = [obj("v1", "Secret", "login", type="example.com/login", data=data)]
    assert killed_recreate(release, relay, new, matches=deletes("secrets"))
    assert "run the same command again" in release.upgrade(chart("example.com/login"), args=RECREATE).stderr
    ok(release.upgrade(chart("example.com/login"), args=RECREATE))
    assert release.get("secret/login")["data"] == data


def test_a_killed_run_is_still_finished_after_an_upgrade_that_failed_early(release, relay):
    pods, *_ = install(release, app("StatefulSet", OLD))
    chart = app("StatefulSet", NEW)
    assert killed_recreate(release, relay, chart, matches=deletes("statefulsets"))
    stuck = job(pod=never_ready(), annotations=hook("pre-upgrade"))
    assert release.upgrade([*chart, stuck], "--timeout=1s", plain=True).returncode
    ok(release.recreate(chart))
    assert release.get("statefulset/db")["spec"]["selector"]["matchLabels"] == NEW
    assert pods.items() <= uids(release.pods()).items()


@pytest.mark.parametrize("kind", PLURALS)
def test_every_write_arrives_but_its_first_answer_is_lost(release, relay, kind):
    before, answered = install(release, app(kind, OLD)), set()

    def lose_it_once(request, forward):
        response, key = forward(), (request.method, request.path, request.method == "PATCH" and request.body)
        is_first = request.is_write and key not in answered
        answered.update([key] if request.is_write else [])
        return DROP if is_first else response

    relay.hook = lose_it_once
    ok(release.recreate(app(kind, NEW), env=relay.env))
    assert_tidy(release)
    assert kept(release) == before


def test_a_journal_does_not_outlive_an_uninstall(release, relay):
    install(release, app("Deployment", OLD))
    chart = app("Deployment", NEW)
    assert killed_recreate(release, relay, chart, matches=deletes("deployments"))
    ok(release.helm("uninstall", "rel"))
    release.delete_workloads()
    ok(release.upgrade(chart))
    replica_sets = eventually(lambda: uids(release.get("replicasets")))
    assert "an earlier installation" in ok(release.upgrade(chart)).stderr
    assert "Dropping the unfinished recreate" in ok(release.upgrade(chart, args=RECREATE)).stderr
    assert uids(release.get("replicasets")) == replica_sets
    assert JOURNAL not in release.names("secrets")


def test_once_helm_has_gone_the_object_in_hand_is_finished_and_no_other_is_begun(release, relay):
    ok(release.upgrade([service("a"), service("b")]))
    release.write([service(name, clusterIP="None") for name in "ab"])
    started = []

    def kill_helm(request, forward):
        if request.is_write and deletes("services")(request):
            started[0].kill()
        return forward()

    relay.hook = kill_helm
    renderer = ("--post-renderer=postrender", "--post-renderer-args=--recreate")
    run(
        "helm",
        "upgrade",
        "rel",
        release.chart,
        "-n",
        release.namespace,
        *renderer,
        env=relay.env,
        on_start=started.append,
    )
    eventually(lambda: JOURNAL not in release.names("secrets"))
    assert [each["spec"]["clusterIP"] == "None" for each in release.get("services")] == [True, False]
