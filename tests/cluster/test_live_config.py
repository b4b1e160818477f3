"""--live-config follows the config that a chart does not render, under both Helms."""

import hashlib
import hmac
import json
import time

import pytest
from support.commands import PREFIX, checksums, eventually, ok, rendered
from support.hostpaths import CONTAINERD, K3S_SOCKET, host
from support.objects import configmap, container, hook, pod_spec, reading, reading_secret, secret, workload

LIVE = ["--live-config"]
KEY = {"POSTRENDER_HMAC_KEY": "one"}
HASHED = b"8:password5:first"
PLAIN = hashlib.sha256(HASHED).hexdigest()[:32]
WEB = [workload(pod=reading_secret())]


def put_login(release, password):
    release.cluster.apply(secret(data={"password": password}, namespace=release.namespace))


def digests(release):
    return checksums(release.get("deployment/web"))


def plan(release, *flags, **options):
    report = json.loads(ok(release.postrender("plan", WEB, "--output=json", *flags, **options)).stdout)
    return [each["message"] for each in report["findings"] if each["type"] == "roll"]


def test_a_secret_from_outside_has_the_usual_digest_and_rolls_only_when_it_changes(release):
    put_login(release, "first-password")
    release.write(WEB)
    renderer = ("--post-renderer=postrender", "--post-renderer-args=--live-config")
    ok(release.helm("install", "rel", release.chart, *renderer, env=KEY))
    first = digests(release)
    assert first == checksums(rendered([secret(data={"password": "first-password"}), *WEB], env=KEY)[1])
    ok(release.upgrade(WEB, args=LIVE, env=KEY))
    assert release.get("deployment/web")["metadata"]["generation"] == 1
    assert "Not checked" not in ok(release.postrender("verify", "", "--verbose", env=KEY)).stdout

    put_login(release, "second-password")
    stale = release.postrender("verify", "", env=KEY)
    assert (stale.returncode, "Secret/login has drifted" in stale.stdout) == (1, True)
    notices = ok(release.upgrade(WEB, args=LIVE, env=KEY)).stderr
    assert "Secret/login changed in the cluster" in notices and "-password" not in notices
    assert digests(release) != first
    ok(release.postrender("verify", "", env=KEY))


def test_only_no_live_config_and_another_key_roll_and_they_are_named(release):
    put_login(release, "first")
    ok(release.upgrade(WEB, args=LIVE, env=KEY))
    assert plan(release, env=KEY) == plan(release) == []
    (dropped,) = plan(release, "--no-live-config", env=KEY)
    assert "--no-live-config is given" in dropped
    (rekeyed,) = plan(release, env={"POSTRENDER_HMAC_KEY": "two"})
    assert "POSTRENDER_HMAC_KEY is new or has changed" in rekeyed


@pytest.mark.parametrize("env", [None, KEY], ids=["no key", "key"])
def test_it_stays_followed_without_the_option_or_the_key(release, env):
    put_login(release, "first")
    ok(release.upgrade(WEB, args=LIVE, env=env))
    first = digests(release)
    assert PLAIN not in json.dumps(release.get("deployment/web"))
    ok(release.upgrade(WEB))
    assert release.get("deployment/web")["metadata"]["generation"] == 1
    put_login(release, "second")
    assert release.postrender("verify", "").returncode == 1
    ok(release.upgrade(WEB))
    assert digests(release) not in ({}, first)
    ok(release.postrender("verify", ""))
    ok(release.upgrade(WEB, args=["--no-live-config"]))
    ok(release.upgrade(WEB))
    assert digests(release) == {}


@pytest.mark.parametrize("key", [b"", b"one"])
def test_a_checksum_of_an_earlier_version_rolls_nothing(release, key):
    put_login(release, "first")
    old = workload(pod=reading_secret(), annotations={"postrender/live-config": "key-0000" if key else "no-key"})
    digest = hmac.digest(key, HASHED, "sha256").hex()[:32] if key else PLAIN
    old["spec"]["template"]["metadata"]["annotations"] = {PREFIX + "secret-login": digest}
    ok(release.upgrade([old], plain=True))
    ok(release.upgrade(WEB))
    assert digests(release) == {"secret-login": digest}
    put_login(release, "second")
    assert plan(release) == ["Secret/login changed in the cluster"]


def test_a_secret_that_leaves_the_chart_and_comes_back_rolls_nothing(release):
    kept = secret(annotations={"helm.sh/resource-policy": "keep"})
    ok(release.upgrade([kept, *WEB]))
    first = digests(release)
    for chart in (WEB, WEB, [kept, *WEB]):
        ok(release.upgrade(chart, args=LIVE))
        assert digests(release) == first


def test_a_missing_secret_keeps_its_checksum_and_fails_verify(release):
    put_login(release, "first")
    ok(release.upgrade(WEB, args=LIVE))
    first = digests(release)
    ok(release.kubectl("delete", "secret/login"))
    assert "cannot hash Secret/login: it is missing" in ok(release.upgrade(WEB, args=LIVE)).stderr
    assert digests(release) == first
    assert "Secret/login has drifted: it is missing" in release.postrender("verify", "").stdout


def test_an_optional_source_counts_as_empty_until_it_appears(release):
    chart = [workload(pod=pod_spec(container(envFrom=[{"secretRef": {"name": "login", "optional": True}}])))]
    assert "the optional Secret/login is missing" in ok(release.upgrade(chart, args=LIVE)).stderr
    assert "roll" not in ok(release.upgrade(chart, args=LIVE)).stderr
    ok(release.postrender("verify", ""))
    empty = digests(release)
    put_login(release, "first")
    ok(release.upgrade(chart, args=LIVE))
    assert digests(release) != empty


def test_a_source_that_you_may_not_read_keeps_its_checksum_and_is_named(release):
    chart, as_ci = [workload(pod=reading())], {"HELM_KUBEASUSER": "ci"}
    release.cluster.apply(configmap(namespace=release.namespace))
    ok(release.upgrade(chart, args=LIVE))
    first = digests(release)
    ok(release.kubectl("create", "role", "ci", "--verb=*", "--resource=secrets,deployments,replicasets,pods"))
    ok(release.kubectl("create", "rolebinding", "ci", "--role=ci", "--user=ci"))
    eventually(lambda: release.kubectl("auth", "can-i", "get", "secrets", "--as=ci").returncode == 0)
    assert "ConfigMap/settings: you may not read it" in ok(release.upgrade(chart, args=LIVE, env=as_ci)).stderr
    assert digests(release) == first
    assert (
        "Not checked: ConfigMap/settings: you may not"
        in ok(release.postrender("verify", "", "--verbose", env=as_ci)).stdout
    )


def test_adoption_covers_live_config(release):
    put_login(release, "first")
    ok(release.upgrade(WEB))
    assert "no checksum shows whether the pods have" in ok(release.postrender("verify", "", "--verbose")).stdout
    ok(release.upgrade(WEB, args=[*LIVE, "--adopt"]))
    ok(release.upgrade(WEB, args=LIVE))
    assert digests(release) == {}
    put_login(release, "second")
    assert "Secret/login changed in the cluster" in ok(release.upgrade(WEB, args=LIVE)).stderr
    assert list(digests(release)) == ["secret-login"]


def test_a_secret_that_only_an_install_hook_made_is_followed_in_the_cluster(release):
    chart = [secret(annotations=hook("pre-install")), *WEB]
    ok(release.upgrade(chart))
    ok(release.upgrade(chart, args=LIVE))
    first = digests(release)
    release.patch("secret/login", {"stringData": {"password": "second"}})
    assert release.postrender("verify", "").returncode == 1
    ok(release.upgrade(chart, args=LIVE))
    assert digests(release) not in ({}, first)


def test_the_first_use_rolls_only_pods_whose_source_has_surely_changed(release):
    optional = pod_spec(container(envFrom=[{"secretRef": {"name": "never", "optional": True}}]))
    chart = [*WEB, workload(name="optional", pod=optional), workload(name="labelled", pod=reading())]
    put_login(release, "first")
    release.cluster.apply(configmap(namespace=release.namespace))
    ok(release.upgrade(chart, plain=True))
    release.await_pods(3)
    time.sleep(1)  # the server records whole seconds
    release.patch("secret/login", {"stringData": {"password": "second"}})
    release.patch("configmap/settings", {"metadata": {"labels": {"a": "b"}}})
    ok(release.upgrade(chart, args=LIVE))
    rolled = [bool(checksums(release.get(f"deployment/{name}"))) for name in ("web", "optional", "labelled")]
    assert rolled == [True, False, False]


def test_remembered_options_outlive_an_upgrade_without_postrender_until_they_are_ended(release):
    put_login(release, "first")
    chart = [workload(pod=reading_secret() | {"volumes": [host("socket", CONTAINERD)]})]

    def state():
        web = release.get("deployment/web")
        path = web["spec"]["template"]["spec"]["volumes"][0]["hostPath"]["path"]
        return path, "postrender/live-config" in web["metadata"]["annotations"]

    ok(release.upgrade(chart, args=[*LIVE, "--profile=k3s"]))
    ok(release.upgrade(chart, plain=True))
    ok(release.upgrade(chart))
    assert state() == (K3S_SOCKET, True)
    ok(release.upgrade(chart, args=["--no-live-config", "--profile=none"]))
    for _ in range(2):
        ok(release.upgrade(chart))
        assert state() == (CONTAINERD, False)
