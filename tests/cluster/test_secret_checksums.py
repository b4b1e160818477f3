"""In a release, the checksum and the suffix of a Secret say nothing of its content, and stay until that changes."""

import hashlib

import pytest
from support.commands import PREFIX, checksums, load, ok
from support.objects import asking, hook, job, never_ready, reading_secret, secret, workload

RENAMED = {"immutable": True, "annotations": asking("rename")}


def chart(password, **fields):
    return [secret(data={"password": password}, **fields), workload(pod=reading_secret())]


def template(release):
    return release.get("deployment/web")["spec"]["template"]


def test_two_installs_of_one_password_get_other_checksums_and_suffixes(release):
    def install():
        release.write(chart("summer", **RENAMED))
        renderer = ("--post-renderer=postrender", "--post-renderer-args=--always-rename")
        ok(release.helm("install", "rel", release.chart, *renderer))
        login, web = release.manifest()
        ok(release.upgrade(chart("summer", **RENAMED)))
        assert release.manifest() == [login, web]
        ok(release.helm("uninstall", "rel"))
        return {login["metadata"]["name"], checksums(web)["secret-login"]}

    assert install().isdisjoint(install())


def test_a_release_with_the_plain_digest_of_an_earlier_version_rolls_nothing(release):
    old = chart("summer")
    plain = hashlib.sha256(b"8:password6:summer").hexdigest()[:32]
    old[1]["spec"]["template"]["metadata"]["annotations"] = {PREFIX + "secret-login": plain}
    ok(release.upgrade(old, plain=True))
    assert ok(release.upgrade(chart("summer"))).stderr == ""
    assert release.get("deployment/web")["metadata"]["generation"] == 1


def test_a_dry_run_shows_the_checksum_and_the_name_of_the_upgrade_after_it(release):
    ok(release.upgrade(chart("summer", **RENAMED)))
    release.write(chart("winter", **RENAMED))
    flags = ("--is-upgrade", "--dry-run=server", "--post-renderer=postrender")
    shown = load(ok(release.helm("template", "rel", release.chart, *flags)).stdout)
    ok(release.upgrade(chart("winter", **RENAMED)))
    assert release.manifest() == shown


@pytest.mark.both_helms
@pytest.mark.parametrize("fields", [RENAMED, {"annotations": hook("pre-install,pre-upgrade")}], ids=["renamed", "hook"])
def test_a_retry_rolls_no_pod_twice(release, fields):
    failure = job(pod=never_ready(), annotations=hook("post-upgrade"))
    ok(release.upgrade(chart("summer", **fields)))
    deployed = template(release)
    assert release.upgrade([*chart("winter", **fields), failure], "--timeout=1s").returncode
    failed = template(release)
    if fields is not RENAMED:
        assert release.upgrade([*chart("summer", **fields), failure], "--timeout=1s").returncode
        assert template(release) == deployed
    ok(release.upgrade(chart("winter", **fields)))
    assert template(release) == failed


def test_a_missing_hmac_key_rolls_nothing(release):
    for key in ("one", None, "one"):
        ok(release.upgrade(chart("summer"), env={"POSTRENDER_HMAC_KEY": key}))
    assert release.get("deployment/web")["metadata"]["generation"] == 1
