"""A rollback reaches a revision that ran, and it is whole. test_atomic.py has the failures around a recreate."""

import json
import os
import shlex
import signal

import pytest
from support.commands import POSTRENDER, eventually, ok, on_terminal, run
from support.objects import (
    claim,
    claim_template,
    configmap,
    container,
    crd,
    hook,
    job,
    never_ready,
    obj,
    pod_spec,
    reading,
    secret,
    statefulset,
    workload,
)
from support.storage import bind, size, storage_class
from support.ways import ways_in

NO_WAIT = "--verify-options=--timeout=0s"
# The server refuses this hook, so Helm fails at once, with all the manifests applied.
FAILING_HOOK = job("check", pod=pod_spec(container(name="Not a name")), annotations=hook("post-upgrade"))


def web(image="app:1", **fields):
    return workload(pod=pod_spec(container(image=image, **fields)))


def live_container(release):
    return release.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]


def run_the_fix(output):
    (command,) = ways_in(output)
    return ok(run(*shlex.split(command, comments=True)))


def client_side(helm):
    return ["--server-side=false"] if helm == 4 else []


@pytest.mark.parametrize("driver", ["secret", pytest.param("configmap", marks=pytest.mark.long)])
def test_it_passes_over_revisions_that_never_ran_and_never_undoes_itself(release, driver, monkeypatch):
    monkeypatch.setenv("HELM_DRIVER", driver)
    ok(release.drive("upgrade", [web()], "--install"))
    for _ in range(2):
        assert release.drive("upgrade", [workload(pod=never_ready())], NO_WAIT).returncode == 1
    ok(release.upgrade([web("app:2")], plain=True))
    stored = release.get(f"{driver}s")
    labels = [
        each["metadata"]["labels"]["postrender/rollout-v1"] for each in stored if "sh.helm" in each["metadata"]["name"]
    ]
    assert labels == ["1.complete", "2.unfinished", "3.unfinished", "3.unfinished"]

    code, screen = on_terminal(POSTRENDER, "rollback", "rel", "-n", release.namespace, typed="n\n")
    assert (code, "Roll back release rel" in screen, release.revisions()) == (1, True, 4)
    for _ in range(2):
        ok(release.drive("rollback", None))
        assert live_container(release)["image"] == "app:1"

    assert release.drive("upgrade", [web("app:3"), FAILING_HOOK]).returncode == 1
    ok(release.helm("uninstall", "rel", "--keep-history"))
    ok(release.drive("rollback", None))
    assert live_container(release)["image"] == "app:1"


def test_pods_that_a_recreate_has_relabelled_still_show_that_their_revision_ran(release):
    first, second = {"app": "first"}, {"app": "second"}
    ok(release.upgrade([workload(labels=first)]))
    ok(release.upgrade([workload(labels=second)], args=["--recreate"]))
    ok(release.postrender("verify", ""))
    broken = [workload(labels=first, pod=never_ready())]
    assert release.drive("upgrade", broken, "--recreate", "--verify-options=--timeout=2s").returncode == 1
    ok(release.drive("rollback", None, "--yes"))
    assert release.get("deployment/web")["spec"]["selector"]["matchLabels"] == second


def test_atomic_takes_a_slow_revision_for_good_and_a_stalled_one_for_bad(release):
    ok(release.drive("upgrade", [web()], "--install"))
    slow = workload(pod=pod_spec(container(image="app:2")), minReadySeconds=3)
    assert release.drive("upgrade", [slow], NO_WAIT).returncode == 1
    ok(release.postrender("verify", ""))
    assert "is back at revision 2" in release.drive("upgrade", [web("app:3"), FAILING_HOOK], "--atomic").stderr

    for name in ("first", "second"):
        ok(release.upgrade([workload(pod=never_ready() | {"hostname": name})], plain=True))
    eventually(lambda: any(pod["spec"].get("hostname") == "second" for pod in release.pods()))
    assert "is back at revision 4" in release.drive("upgrade", [web("app:3"), FAILING_HOOK], "--atomic").stderr


@pytest.mark.both_helms
def test_atomic_puts_back_all_that_can_go_back_and_names_the_rest(release):
    def chart(storage, keys, *more):
        return [claim(storageClassName=release.namespace, **size(storage)), secret(data=keys), *more]

    release.cluster.apply(storage_class(release.namespace, allowVolumeExpansion=True))
    old = chart("1Gi", {"user": "ops"}, configmap(), web())
    ok(release.drive("upgrade", old, "--install"))
    bind(release, "data")
    additions = [configmap(immutable=True), configmap("fresh"), web("app:2"), FAILING_HOOK]
    result = release.drive("upgrade", chart("2Gi", {"user": "ops", "URL": "wrong"}, *additions), "--atomic")
    assert result.returncode == 1
    assert result.stderr.endswith("at revision 1, except for PersistentVolumeClaim/data; URL in Secret/login\n"), (
        result.stderr
    )
    assert live_container(release)["image"] == "app:1"
    assert "fresh" not in release.names("configmaps") and "immutable" not in release.get("configmap/settings")
    run_the_fix(result.stderr)
    assert list(release.get("secret/login")["data"]) == ["user"]
    ok(release.postrender("verify", ""))
    ok(release.drive("upgrade", old))


def test_atomic_keeps_the_claims_that_a_scale_down_would_delete(release):
    def chart(replicas):
        template = claim_template()
        template["spec"]["storageClassName"] = release.namespace
        return [
            statefulset([template], replicas=replicas, persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
        ]

    def terminate_once_bound(process):
        eventually(lambda: "data-db-1" in release.names("pvc"))
        bind(release, "data-db-1")
        os.killpg(process.pid, signal.SIGHUP)

    ok(release.drive("upgrade", chart(1), "--install"))
    stuck = workload(pod=never_ready())
    result = release.drive("upgrade", [*chart(2), stuck], "--atomic", on_start=terminate_once_bound)
    assert (result.returncode, "is back at revision 1" in result.stderr) == (129, True), result.stderr
    release.await_pods(1)
    assert not {"deletionTimestamp", "ownerReferences"} & set(release.get("pvc/data-db-1")["metadata"])
    assert release.get("statefulset/db")["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"


def test_a_signal_to_the_process_group_does_not_end_the_rollback(release):
    restore = job("restore", annotations=hook("pre-rollback"))

    def signal_during_the_hook(process):
        eventually(lambda: "restore" in release.names("jobs"))
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            os.killpg(process.pid, number)

    ok(release.drive("upgrade", [web(), restore], "--install"))
    result = release.drive("upgrade", [web("app:2"), FAILING_HOOK], "--atomic", on_start=signal_during_the_hook)
    assert (release.history()[-1], live_container(release)["image"]) == ("deployed", "app:1"), result.stderr


@pytest.mark.parametrize("helm", [3], indirect=True)
@pytest.mark.parametrize("has_failed_before", [False, True])
def test_the_second_try_of_a_rollback_undoes_the_additions_too(release, has_failed_before):
    def kept(name):
        return configmap(name, annotations={"helm.sh/resource-policy": "keep"})

    ok(release.upgrade([kept("old"), web()]))
    ok(release.upgrade([kept("new"), configmap("fresh"), web(env=[{"name": "ENGINE", "value": "new"}])]))
    if has_failed_before:
        assert release.helm("rollback", "rel", 1).returncode
    ok(release.drive("rollback", None))
    assert "env" not in live_container(release)
    assert {"old", "new", "fresh"} & set(release.names("configmaps")) == {"old", "new"}


def test_a_rollback_restarts_the_pods_that_no_checksum_would_roll(release):
    ok(release.upgrade([configmap(), workload(pod=reading())], plain=True))
    ok(release.upgrade([configmap(data={"a": "2"}), workload(pod=reading())], plain=True))
    ok(release.kubectl("delete", "pods", "--all"))
    (old,) = release.await_pods(1)
    ok(release.drive("rollback", None))
    assert release.await_pods(1)[0]["metadata"]["uid"] != old["metadata"]["uid"]


def test_an_upgrade_reports_what_it_did_not_cause_and_verify_names_the_fix(release, helm):
    release.cluster.apply(crd("edited.test", "Widget"))
    rest = [obj("edited.test/v1", "Widget", "one", spec={"size": "small"}), workload(name="sick", pod=never_ready())]
    ok(release.upgrade([*rest, web()], *client_side(helm)))
    release.patch("widget/one", {"spec": {"size": "large"}})
    result = ok(release.drive("upgrade", [*rest, web("app:2")], "--verify-options=--output=json"))
    unrelated = json.loads(result.stdout[result.stdout.index("{\n") :])["unrelated"]
    assert [each["name"] for each in unrelated["drift"] + unrelated["workloads"]] == ["one", "sick"]

    ok(release.drive("upgrade", [rest[0], web("app:2")]))
    drifted = release.postrender("verify", "")
    assert drifted.returncode == 1
    run_the_fix(drifted.stdout)
    assert release.get("widget/one")["spec"] == {"size": "small"}


@pytest.mark.parametrize("before", ["nothing", "good", pytest.param("bad", marks=pytest.mark.long)])
def test_the_printed_command_clears_a_revision_that_is_stuck_pending(release, before):
    def kill_while_it_waits(process):
        eventually(lambda: "stuck" in release.names("deployments"))
        process.kill()

    is_install = before == "nothing"
    if before == "good":
        ok(release.upgrade([configmap()]))
    elif before == "bad":
        assert release.drive("upgrade", [workload(pod=never_ready())], "--install", NO_WAIT).returncode == 1
    release.write([configmap(), workload(name="stuck", pod=never_ready())])
    run("helm", "upgrade", "--install", "rel", "chart", "-n", release.namespace, "--wait", on_start=kill_while_it_waits)
    refused = release.drive("upgrade", [configmap()], "--install", *(["--upgrade-crds"] if before == "good" else []))
    assert (refused.returncode, f"revision {2 - is_install} has been pending-" in refused.stderr) == (1, True)
    run_the_fix(refused.stderr)
    ok(release.drive("upgrade", [configmap()], "--install"))
