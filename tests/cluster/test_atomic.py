"""`postrender upgrade --atomic` ends at the last good revision, whichever stage fails."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from support.commands import eventually, ok, run
from support.history import recording
from support.objects import binding, claim, configmap, container, hook, job, never_ready, pod_spec, workload
from support.recreating import SHORT_LOCK, app, assert_tidy, deletes
from support.relay import refusal
from support.storage import bind

OLD = {"app": "db"}
NEW = {"app": "other"}
NEW_IMAGE = pod_spec(container(image="app:2"))
KINDS = ["Deployment", "StatefulSet", "DaemonSet"]
STAGES = ["pre-upgrade", "rollout", "post-upgrade", "SIGTERM"]
QUICK = [("Deployment", "SIGTERM"), ("StatefulSet", "rollout"), ("DaemonSet", "pre-upgrade")]


def failing(event):
    """The server refuses this hook, so Helm need not wait for it."""
    return job("check", pod=pod_spec(container(name="Not a name")), annotations=hook(event))


def images(release):
    return {pod["spec"]["containers"][0]["image"] for pod in release.pods()}


def assert_is_back(release, kind, result, code=1):
    assert result.returncode == code, result.stderr
    assert "is back at revision 1" in result.stderr, result.stdout + result.stderr
    assert release.history()[-1] == "deployed"
    assert release.get(f"{kind}/db")["spec"]["selector"]["matchLabels"] == OLD
    release.await_pods(2)
    assert images(release) == {"app:1"}
    assert_tidy(release)


@pytest.mark.parametrize(
    ("kind", "stage"),
    [
        pytest.param(kind, stage, marks=[] if (kind, stage) in QUICK else [pytest.mark.long])
        for kind in KINDS
        for stage in STAGES
    ],
)
def test_a_failure_after_a_recreate_ends_at_the_old_revision_with_no_gap(release, kind, stage):
    def terminate_during_the_rollout(process):
        if stage == "SIGTERM":
            eventually(lambda: len(images(release)) == 2)
            process.terminate()

    ok(release.drive("upgrade", app(kind, OLD), "--install"))
    if stage.endswith("upgrade"):
        chart = [*app(kind, NEW, pod=NEW_IMAGE), failing(stage)]
    else:
        chart = app(kind, NEW, pod=never_ready())
    flags = ["--recreate", "--atomic", "--timeout=5s" if stage == "rollout" else "--timeout=2m"]
    with recording(release) as history:
        result = release.drive("upgrade", chart, *flags, on_start=terminate_during_the_rollout)
        assert_is_back(release, kind, result, 143 if stage == "SIGTERM" else 1)
    assert f"{kind}/db: recreated" in result.stderr
    assert history.fewest_endpoints("db") >= 1


def test_ctrl_c_in_the_middle_of_a_recreate_is_undone_too(release, relay):
    started = []

    def interrupt(request, forward):
        response = forward()
        if request.is_write and deletes("deployments")(request):
            relay.hook = None
            with suppress(ProcessLookupError):
                os.killpg(started[0].pid, signal.SIGINT)
        return response

    ok(release.drive("upgrade", app("Deployment", OLD), "--install"))
    relay.hook = interrupt
    flags = ["--recreate", "--rollback-on-failure"]
    with recording(release) as history:
        chart = app("Deployment", NEW)
        result = release.drive("upgrade", chart, *flags, env=relay.env | SHORT_LOCK, on_start=started.append)
        assert_is_back(release, "Deployment", result, 130)
    assert history.fewest_endpoints("db") >= 1


@pytest.mark.parametrize("helm", [3], indirect=True)
def test_a_failure_of_verify_alone_rolls_back(release):
    """Helm 3 waits only until as many pods are ready as the strategy demands."""
    ok(release.drive("upgrade", app("Deployment", OLD), "--install"))
    stuck = workload(name="stuck", pod=never_ready(), strategy={"rollingUpdate": {"maxUnavailable": 1}})
    result = release.drive("upgrade", [*app("Deployment", OLD), stuck], "--atomic", "--verify-options=--timeout=4s")
    assert_is_back(release, "Deployment", result)
    assert release.history() == ["superseded", "superseded", "deployed"]


@pytest.mark.both_helms
def test_the_rollback_gets_past_an_object_that_the_failed_revision_dropped(release):
    ok(release.drive("upgrade", [binding("view"), configmap()], "--install"))
    result = release.drive("upgrade", [binding("edit"), failing("pre-upgrade")], "--atomic")
    assert (result.returncode, release.history()[-1]) == (1, "deployed"), result.stderr
    assert release.roles() == {"access": "view"}


def test_a_claim_of_the_failed_revision_is_never_deleted_unasked(release):
    ok(release.drive("upgrade", [configmap()], "--install"))
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    volume["claimRef"] = {"namespace": release.namespace, "name": "data"}
    release.cluster.request(
        "POST", "/api/v1/persistentvolumes", {"metadata": {"name": release.namespace}, "spec": volume}
    )
    chart = [configmap(), claim(volumeName=release.namespace)]
    for_the_upgrade = "--allow-delete=PersistentVolumeClaim/*"
    result = release.drive("upgrade", [*chart, failing("post-upgrade")], "--atomic", for_the_upgrade)
    assert "PersistentVolumeClaim/data: only the failed revision has it" in result.stderr
    assert release.manifest() == [configmap()]
    kept = release.get("persistentvolumeclaim/data")["metadata"]
    assert "deletionTimestamp" not in kept and "helm.sh/resource-policy" not in kept["annotations"]

    ok(release.drive("upgrade", chart))
    blocked = release.drive("rollback", None, "--yes")
    assert blocked.returncode == 1 and "--allow-delete=PersistentVolumeClaim/data" in blocked.stderr
    assert release.uid("persistentvolumeclaim/data") == kept["uid"]
    ok(release.drive("rollback", None, "--allow-delete=PersistentVolumeClaim/data"))
    assert release.manifest() == [configmap()]


def test_a_first_install_that_fails_is_uninstalled(release):
    result = release.drive("upgrade", [configmap(), failing("post-install")], "--install", "--atomic")
    assert result.returncode == 1
    assert "not found" in release.helm("history", "rel").stderr


def test_a_first_install_is_not_uninstalled_with_a_claim_that_only_the_cluster_marks_as_kept(release):
    chart = [claim(storageClassName=release.namespace)]
    ok(release.drive("upgrade", chart, "--install"))
    bind(release, "data")
    release.patch("pvc/data", {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    ok(release.kubectl("delete", "secrets", "--selector=owner=helm"))
    result = release.drive("upgrade", [*chart, failing("post-install")], "--install", "--atomic")
    assert "the release stays installed" in result.stderr
    assert "deletionTimestamp" not in release.get("pvc/data")["metadata"]


def test_it_rolls_back_although_nobody_reads_its_output(release):
    ok(release.drive("upgrade", app("Deployment", OLD), "--install"))
    release.write([*app("Deployment", NEW), failing("post-upgrade")])
    run("sh", "-c", f"postrender upgrade rel chart -n {release.namespace} --recreate --atomic 2>&1 | true")
    assert release.history() == ["superseded", "failed", "deployed"]
    assert release.get("deployment/db")["spec"]["selector"]["matchLabels"] == OLD


def test_a_healthy_upgrade_stays_if_its_output_is_lost_or_its_checks_cannot_be_made(release, relay):
    def hide_pods(request, forward):
        return refusal(403) if request.from_postrender and request.path.endswith("/pods") else forward()

    ok(release.drive("upgrade", [workload()], "--install"))
    run("sh", "-c", f"postrender upgrade rel chart -n {release.namespace} --atomic | true")
    relay.hook = hide_pods
    result = release.drive("upgrade", [workload()], "--atomic", env=relay.env)
    assert (result.returncode, "nothing is rolled back" in result.stderr) == (2, True), result.stderr
    assert release.history() == ["superseded", "superseded", "deployed"]


def test_yes_is_no_consent_where_a_recreate_is_forbidden(release):
    ok(release.drive("upgrade", app("Deployment", OLD), "--install"))
    Path("team.yaml").write_text("releases: {rel: {recreate: false}}")
    for forbidding in ("--no-recreate", "--config=team.yaml"):
        assert release.drive("upgrade", app("Deployment", NEW), "--yes", forbidding).returncode == 1
    assert release.history() == ["deployed"]
