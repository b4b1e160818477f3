"""A key that leaves a Secret's stringData stays in the live Secret, and no other key is lost."""

import pytest
from support.commands import ok, run
from support.objects import reading_secret, secret, workload

OLD = {"user": "ops", "legacy": "hunter2-hunter2"}
NEW = {"user": "ops"}


def keys(release):
    return list(release.get("secret/login")["data"])


@pytest.mark.both_helms
def test_the_key_stays_and_rolls_nothing_and_one_message_has_the_command_that_removes_it(release):
    web = workload(pod=reading_secret())
    ok(release.upgrade([secret(data=OLD), web]))
    notices = ok(release.upgrade([secret(data=NEW), web])).stderr
    assert "hunter2" not in notices
    assert ok(release.upgrade([secret(data=NEW), web])).stderr == ""
    assert keys(release) == ["legacy", "user"]
    assert release.get("deployment/web")["metadata"]["generation"] == 1
    ok(run("sh", "-c", notices.partition("    > ")[2].splitlines()[0]))
    assert keys(release) == ["user"]


@pytest.mark.both_helms
def test_a_release_that_stores_a_null_loses_no_key(release, helm):
    client_side = ["--server-side=false"] if helm == 4 else []
    with_null = secret(data=NEW, annotations={"postrender/removed-keys": "legacy"}) | {"data": {"legacy": None}}
    ok(release.upgrade([secret(data=OLD)], *client_side, plain=True))
    ok(release.upgrade([with_null], plain=True))
    release.patch("secret/login", {"stringData": {"theirs": "x", "legacy": "put-back"}})
    for _ in range(2):
        ok(release.upgrade([secret(data=NEW)]))
        assert keys(release) == ["legacy", "theirs", "user"]
    stopped = release.drive("rollback", None, "1", "--yes")
    assert (stopped.returncode, "would delete theirs" in stopped.stdout + stopped.stderr) == (1, True)
    assert keys(release) == ["legacy", "theirs", "user"]
