"""When the filter may change the cluster, and all that must be sure before it deletes."""

from pathlib import Path
from secrets import token_urlsafe

import pytest
from support.commands import POSTRENDER, eventually, ok, on_terminal, run, text_of, write_program
from support.objects import asking, binding, configmap, obj, secret, service, statefulset, workload
from support.recreating import RECREATE, app, assert_tidy, settle, uids

OLD, NEW = app("StatefulSet", {"app": "db"}), app("StatefulSet", {"app": "other"})


def assert_stops(release, result, why):
    assert result.returncode, result.stderr
    assert why in result.stderr
    assert release.get("statefulset/db")["spec"]["selector"]["matchLabels"] == {"app": "db"}


@pytest.mark.both_helms
def test_only_a_real_upgrade_with_the_option_writes(release, relay):
    ok(release.upgrade(OLD))
    assert "> --recreate" in release.upgrade(NEW, env=relay.env).stderr
    renderer = ("--post-renderer=postrender", "--post-renderer-args=--recreate")
    for result in (
        release.upgrade(NEW, "--dry-run=server", args=RECREATE, env=relay.env),
        release.upgrade(NEW, "--dry-run=client", args=RECREATE, env=relay.env),
        release.helm("template", "rel", release.chart, "--is-upgrade", *renderer, env=relay.env),
        release.postrender("plan", NEW, *RECREATE, env=relay.env),
    ):
        assert "deleted and created again" in ok(result).stdout + result.stderr
    piped = run(POSTRENDER, "--release=rel", "-n", release.namespace, *RECREATE, stdin=text_of(NEW), env=relay.env)
    Path("old.yaml").write_text(text_of(OLD))
    for result in (piped, release.upgrade(NEW, args=[*RECREATE, "--previous=old.yaml"], env=relay.env)):
        assert_stops(release, result, "acts only under a `helm upgrade`")
    ok(release.upgrade(OLD, args=RECREATE, env=relay.env))
    assert [request for request in relay.from_postrender if request.is_write] == []


def test_a_yes_covers_only_the_work_that_was_shown(release):
    ok(release.upgrade([service()]))
    # Helm's second read of the release comes after the answer. Someone replaces the Service just before it.
    kubectl = f"kubectl -n {release.namespace}"
    replace = f"{kubectl} get service/web -o json >web.json && {kubectl} replace --force -f web.json >&2"
    script = f'if [ "$1" = get ]; then mkdir read 2>/dev/null || {{ {replace}; }}; fi; exec helm "$@"'
    command = (POSTRENDER, "recreate", "--release=rel", "-n", release.namespace)
    command += (f"--helm={write_program('wrapper', script)}",)
    code, screen = on_terminal(*command, stdin=text_of([service(clusterIP="None")]), typed="y\n")
    assert code == 2 and "no longer what was shown" in screen
    assert release.get("service/web")["spec"]["clusterIP"] != "None"


def test_a_deployment_and_a_secret_keep_their_names_unless_a_strategy_says_otherwise(release):
    def chart(version):
        labels = {"version": version}
        return [
            workload(labels=labels),
            workload(name="api", labels=labels | {"a": "b"}),
            secret(data=labels, immutable=True),
        ]

    ok(release.upgrade(chart("1")))
    ok(release.upgrade(chart("2"), args=[*RECREATE, "--strategy=Deployment/api=rename"]))
    api, web = release.names("deployments")
    assert (api.startswith("api-"), web) == (True, "web")
    assert release.get("secret/login")["data"] == {"version": "Mg=="}


@pytest.mark.both_helms
def test_the_strategy_becomes_recreate_and_goes_back(release):
    ok(release.upgrade([workload()]))
    uid = release.uid("deployment/web")
    ok(release.upgrade([workload(strategy={"type": "Recreate"})], args=RECREATE))
    assert release.get("deployment/web")["spec"]["strategy"] == {"type": "Recreate"}
    ok(release.upgrade([workload(strategy={"type": "RollingUpdate"})]))
    ok(release.upgrade([workload(labels={"app": "new"}, strategy={"type": "Recreate"})], args=RECREATE))
    assert release.uid("deployment/web") != uid


@pytest.mark.both_helms
def test_an_automatic_rollback_blocks_only_when_a_recreate_is_needed(release, helm):
    flag = "--atomic" if helm == 3 else "--rollback-on-failure"
    ok(release.upgrade(OLD))
    assert_stops(release, release.upgrade(NEW, flag, args=RECREATE), "cannot cross a recreate")
    ok(release.upgrade([*OLD, configmap()], flag, args=RECREATE))


def test_the_whole_upgrade_must_have_passed_its_rehearsal(release):
    ok(release.upgrade(OLD))
    assert_stops(release, release.upgrade([*NEW, service("bad", type="Wrong")], args=RECREATE), "Service/bad")
    assert_stops(release, release.upgrade(NEW, args=[*RECREATE, "--skip=rehearsal"]), "leave out --skip=rehearsal")
    assert_stops(release, release.upgrade(NEW, args=[*RECREATE, "--fail-on=recreate"]), "--fail-on=recreate")
    place = f"{release.namespace}-new"
    ok(release.upgrade([*NEW, obj("v1", "Namespace", place), configmap(namespace=place)], args=RECREATE))


def test_nothing_is_deleted_while_the_release_is_pending(release, relay):
    ok(release.upgrade(OLD))
    started = []

    def kill_helm(request, forward):
        response = forward()
        if request.method == "POST" and request.path.endswith("/secrets"):
            started[0].kill()
        return response

    relay.hook = kill_helm
    run("helm", "upgrade", "rel", release.chart, "-n", release.namespace, env=relay.env, on_start=started.append)
    assert_stops(release, release.recreate(NEW), "pending-upgrade")


def test_an_object_that_another_release_has_taken_is_left(release):
    ok(release.upgrade(OLD))
    release.patch("statefulset/db", {"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}})
    assert_stops(release, release.upgrade(NEW, args=RECREATE), "does not belong to this release")


def test_a_quota_must_have_room_once_the_old_object_is_gone(release):
    ok(release.upgrade([service()]))
    ok(release.kubectl("create", "quota", "few", "--hard=services=1"))
    eventually(lambda: release.get("quota/few")["status"].get("used") == {"services": "1"})
    ok(release.upgrade([service(clusterIP="None")], args=RECREATE))
    release.patch("quota/few", {"spec": {"hard": {"services": "0"}}})
    uid = release.uid("service/web")
    assert "would not fit the namespace's quota" in release.upgrade([service(type="NodePort")], args=RECREATE).stderr
    assert release.uid("service/web") == uid


def test_the_binding_that_gives_us_our_rights_is_never_deleted(release):
    ok(release.upgrade([binding("cluster-admin", annotations=asking("recreate"))]))
    chart = [binding("admin", annotations=asking("recreate"))]
    assert "it grants rights to you" in release.upgrade(chart, "--kube-as-user=alice", args=RECREATE).stderr
    assert release.roles() == {"access": "cluster-admin"}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_namespaces_admin_can_do_all_of_it(release, kind):
    ok(release.kubectl("create", "rolebinding", "ci", "--clusterrole=admin", "--user=ci"))
    eventually(lambda: release.kubectl("auth", "can-i", "create", "secrets", "--as=ci").returncode == 0)
    ok(release.upgrade(app(kind, {"app": "db"}), "--kube-as-user=ci"))
    pods = uids(release.await_pods(2))
    ok(release.upgrade(app(kind, {"app": "other"}), "--kube-as-user=ci", args=RECREATE))
    settle(release)
    assert_tidy(release)
    assert uids(release.pods()) == pods


def test_the_journal_never_outgrows_its_secret(release):
    ok(release.upgrade([secret(), statefulset()]))
    large = {"stringData": {"filled": token_urlsafe(600_000)}}
    release.cluster.request("PATCH", f"/api/v1/namespaces/{release.namespace}/secrets/login", large)
    chart = [secret(type="kubernetes.io/basic-auth"), NEW[1]]
    assert_stops(release, release.upgrade(chart, args=RECREATE), "do not fit the journal's 900 kB")
