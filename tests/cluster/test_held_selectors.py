"""A held selector on a real cluster, and an interrupted recreate that no option or fault may hide."""

import pytest
from support.commands import ok
from support.objects import hook, job, never_ready
from support.recreating import RECREATE, app, deletes, killed_recreate, settle
from support.relay import refusal
from support.ways import blocked

OLD, NEW = {"app": "db"}, {"name": "db"}


def selectors(release, kind):
    return release.get(f"{kind}/db")["spec"]["selector"]["matchLabels"], release.get("service/db")["spec"]["selector"]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_hold_writes_nothing_survives_a_rollback_and_ends_with_recreate(release, relay, kind):
    ok(release.upgrade(app(kind, OLD)))
    ok(release.upgrade(app(kind, NEW), env=relay.env))
    settle(release)
    assert not any(request.is_write for request in relay.from_postrender)
    assert selectors(release, kind.lower()) == (OLD, OLD)
    assert all((OLD | NEW).items() <= pod["metadata"]["labels"].items() for pod in release.pods())
    for revision in (1, 2):
        ok(release.helm("rollback", "rel", revision))
    ok(release.upgrade(app(kind, NEW), args=RECREATE))
    assert selectors(release, kind.lower()) == (NEW, NEW)


@pytest.mark.both_helms
def test_a_service_gets_its_pods_back_after_plain_helm_has_failed_half_applied(release):
    ok(release.upgrade(app("Deployment", OLD)))
    assert release.upgrade(app("Deployment", NEW), plain=True).returncode
    assert selectors(release, "deployment") == (OLD, NEW)
    stored = []
    for _ in range(2):
        ok(release.upgrade(app("Deployment", NEW)))
        assert selectors(release, "deployment") == (OLD, OLD)
        stored.append(release.manifest())
    assert stored[0] == stored[1]
    ok(release.kubectl("delete", "service", "db"))
    ok(release.upgrade(app("Deployment", NEW)))
    assert selectors(release, "deployment") == (OLD, OLD)


@pytest.mark.both_helms
def test_recreate_holds_under_helms_automatic_rollback(release, helm):
    ok(release.upgrade(app("Deployment", OLD)))
    flags = ("--atomic" if helm == 3 else "--rollback-on-failure", "--timeout=5s")
    result = release.upgrade(app("Deployment", NEW, pod=never_ready()), *flags, args=RECREATE)
    assert (result.returncode, release.revisions(), selectors(release, "deployment")) == (1, 3, (OLD, OLD))


def test_an_unfinished_recreate_stops_an_upgrade_that_skips_the_rehearsal_or_cannot_read_the_journal(release, relay):
    ok(release.upgrade(app("StatefulSet", OLD)))
    release.await_pods(2)
    new = app("StatefulSet", {"app": "other"})
    assert killed_recreate(release, relay, new, matches=deletes("statefulsets"))
    assert "was interrupted" in blocked(release, new, args=["--skip=rehearsal"])
    relay.hook = lambda request, forward: refusal(503, 0) if "postrender.journal" in request.path else forward()
    assert (release.upgrade(new, env=relay.env).returncode, release.revisions()) == (1, 1)
    notices = release.upgrade(
        [*new, {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "bad"}}], args=RECREATE
    )
    assert "nothing else was changed after the earlier recreate" in notices.stderr


@pytest.mark.parametrize("helm", [4], indirect=True)  # Helm 3 shows no hooks
def test_a_held_service_does_not_gain_the_pods_of_a_new_hook(release):
    ok(release.upgrade(app("Deployment", OLD)))
    migration = job(annotations=hook("post-upgrade"))
    migration["spec"]["template"]["metadata"] = {"labels": OLD | {"part": "migration"}}
    assert "> --recreate" in blocked(release, [*app("Deployment", OLD | NEW), migration])
