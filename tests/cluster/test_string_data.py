"""A key that leaves a Secret's stringData leaves the live Secret."""

import pytest
from support.commands import ok, run
from support.objects import container, pod_spec, reading_secret, secret, workload

OLD = {"user": "ops", "legacy": "hunter2-hunter2"}
NEW = {"user": "ops"}
CLIENT_SIDE = ["--server-side=false"]


def chart(data):
    return [secret(data=data), workload(pod=reading_secret())]


def keys(release):
    return list(release.get("secret/login")["data"])


@pytest.mark.both_helms
@pytest.mark.parametrize(
    ("helm", "install", "upgrade"),
    [(3, [], []), (4, [], []), (4, CLIENT_SIDE, []), (4, [], CLIENT_SIDE), (4, CLIENT_SIDE, ["--server-side=true"])],
    ids=["helm3", "helm4", "client side", "to client side", "to server side"],
    indirect=["helm"],
)
def test_the_key_goes_and_comes_back_with_a_rollback(release, helm, install, upgrade):
    ok(release.upgrade(chart(OLD), *install, plain=True))
    uid = release.uid("secret/login")
    assert "hunter2" not in ok(release.upgrade(chart(NEW), *upgrade)).stderr
    assert keys(release) == ["user"]
    assert release.uid("secret/login") == uid
    assert "helm.sh/hook" not in release.get("secret/login")["metadata"]["annotations"]
    manifest = release.manifest()
    assert ok(release.upgrade(chart(NEW))).stderr == ""
    assert release.manifest() == manifest
    assert keys(release) == ["user"]
    ok(release.helm("rollback", "rel", "1"))
    assert keys(release) == ["legacy", "user"]


@pytest.mark.both_helms
def test_a_key_that_someone_else_wrote_outlasts_the_upgrade_and_its_rollback(release, helm):
    ok(release.upgrade(chart(OLD)))
    release.patch("secret/login", {"stringData": {"theirs": "x"}})
    notices = ok(release.upgrade(chart(NEW))).stderr
    if helm == 3:
        assert release.get("secret/login")["data"]["legacy"] == ""
        ok(run("sh", "-c", notices.partition("    > ")[2].splitlines()[0]))
    assert keys(release) == ["theirs", "user"]
    assert "roll" not in ok(release.upgrade(chart(NEW))).stderr
    ok(release.helm("rollback", "rel", "1"))
    assert keys(release) == ["legacy", "theirs", "user"]


def test_a_key_that_an_immutable_secret_keeps_is_named_with_no_command_that_would_fail(release):
    ok(release.upgrade([secret(data=OLD, immutable=True)]))
    assert "an immutable field changed" in release.upgrade([secret(data=NEW, immutable=True)]).stderr
    result = ok(release.upgrade([secret(data=NEW, immutable=True)], args=["--strategy=Secret/login=ignore"]))
    assert "the live Secret keeps legacy; it is immutable" in result.stderr
    assert "kubectl" not in result.stderr


@pytest.mark.both_helms
@pytest.mark.parametrize(
    ("before", "after", "args"),
    [
        ({}, {"type": "example.com/login"}, ["--recreate"]),
        ({"immutable": True}, {"immutable": True}, ["--recreate"]),
        ({"immutable": True}, {"immutable": True}, ["--strategy=Secret/login=rename"]),
    ],
    ids=["new type", "immutable and recreated", "immutable and renamed"],
)
def test_the_key_goes_when_the_secret_is_replaced(release, before, after, args):
    ok(release.upgrade([secret(data=OLD, **before)]))
    assert "keeps legacy" not in ok(release.upgrade([secret(data={"user": "admin"}, **after)], args=args)).stderr
    (login,) = release.get("secrets", "--selector=app.kubernetes.io/managed-by=Helm")
    assert list(login["data"]) == ["user"]


def test_a_key_that_pods_still_name_stays(release):
    variable = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "login", "key": "legacy"}}}
    reader = workload(pod=pod_spec(container(env=[variable])), replicas=0)
    ok(release.upgrade([secret(data=OLD), reader]))
    assert "pods still need it" in ok(release.upgrade([secret(data=NEW), reader])).stderr
    assert release.get("secret/login")["data"]["legacy"]


@pytest.mark.parametrize("helm", [4], indirect=True)
def test_a_dry_run_shows_no_live_value(release):
    ok(release.upgrade([secret(data=OLD)]))
    printed = ok(release.upgrade([secret(data=NEW)], "--dry-run=server", "--hide-secret")).stdout
    assert release.get("secret/login")["data"]["legacy"] not in printed
