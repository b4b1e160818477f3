"""Which upgrades roll pods, under both Helms."""

import time

import pytest
from support.commands import checksums, eventually, ok, text_of
from support.objects import (
    configmap,
    crd,
    hook,
    job,
    never_ready,
    obj,
    reading,
    reading_secret,
    secret,
    statefulset,
    workload,
)

# Helm 4 drops the line break that ends this file, as soon as there is a post-renderer.
ENDS_IN_A_BLOCK = text_of([workload(pod=reading())]) + (
    "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n  conf: |\n    one\n    two\n"
)
FAILING_HOOK = job(pod=never_ready(), annotations=hook("pre-upgrade"))


def pod_ids(release):
    return sorted(pod["metadata"]["uid"] for pod in release.pods())


def replica_sets(release, name="login"):
    def seen():
        deployment = release.get(f"deployment/{name}")
        return deployment["status"].get("observedGeneration") == deployment["metadata"]["generation"]

    eventually(seen)
    return len(release.get("replicasets"))


def test_pods_roll_when_their_config_changes_and_only_then(release):
    ok(release.upgrade_demo())
    assert replica_sets(release) == 1
    assert "ConfigMap/login changed" in ok(release.upgrade_demo("tokenLifetime=60s")).stderr
    assert replica_sets(release) == 2
    ok(release.upgrade_demo("tokenLifetime=60s"))
    assert "roll" not in ok(release.upgrade_demo("tokenLifetime=60s", "chartVersion=2.0.0")).stderr
    assert replica_sets(release) == 2


def test_adoption_restarts_no_pod_until_its_config_changes(release):
    def chart(value):
        return [configmap(data={"a": value}), secret(), workload(pod=reading()), statefulset(pod=reading_secret())]

    ok(release.upgrade(chart("1"), plain=True))
    release.await_pods(2)
    before = pod_ids(release)
    ok(release.upgrade(chart("1"), args=["--adopt"]))
    assert "roll" not in ok(release.upgrade(chart("1"))).stderr
    assert "it was adopted with no restart" in ok(release.postrender("verify", "", "--verbose")).stdout
    assert pod_ids(release) == before

    ok(release.upgrade(chart("2")))
    ok(release.postrender("verify", ""))
    (kept,) = (pod for pod in release.pods() if pod["metadata"]["uid"] in before)
    assert kept["metadata"]["name"] == "db-0"


@pytest.mark.both_helms
def test_line_breaks_that_helm_4_drops_do_not_prevent_or_end_an_adoption(release):
    ok(release.upgrade(ENDS_IN_A_BLOCK, plain=True))
    release.await_pods(1)
    assert "adopted" in ok(release.upgrade(ENDS_IN_A_BLOCK)).stderr
    ok(release.upgrade(ENDS_IN_A_BLOCK))
    assert replica_sets(release, "web") == 1


def test_adoption_outlasts_upgrades_that_failed_before_they_rolled_anything(release):
    chart, changed = ([configmap(data={"a": value}), workload(pod=reading())] for value in "12")
    ok(release.upgrade(chart, plain=True))
    assert release.upgrade([*chart, FAILING_HOOK], "--timeout=1s", args=["--adopt"]).returncode
    assert release.upgrade([*changed, FAILING_HOOK], "--timeout=1s").returncode
    ok(release.upgrade(chart))
    assert replica_sets(release, "web") == 1


def test_adoption_ends_when_a_failed_upgrade_has_rolled_the_pods(release):
    chart, changed = ([configmap(data={"a": value}), workload(pod=reading())] for value in "12")
    ok(release.upgrade(chart, plain=True))
    ok(release.upgrade(chart, args=["--adopt"]))
    late_failure = job(pod=never_ready(), annotations=hook("post-upgrade"))
    assert release.upgrade([*changed, late_failure], "--timeout=1s").returncode
    of_the_failure = checksums(release.get("deployment/web"))
    ok(release.upgrade(chart))
    assert checksums(release.get("deployment/web")) not in ({}, of_the_failure)


@pytest.mark.both_helms
def test_config_that_is_a_hook_rolls_under_helm_4_and_is_warned_of_under_helm_3(release, helm):
    for value in "12":
        settings = configmap(data={"a": value}, annotations=hook("pre-install,pre-upgrade"))
        result = ok(release.upgrade([settings, workload(pod=reading())]))
    assert ("Helm 3 shows a post-renderer no hooks" in result.stderr) == (helm == 3)
    assert replica_sets(release, "web") == (1 if helm == 3 else 2)


@pytest.mark.parametrize(
    ("revisions", "is_adopted"),
    [
        ([("1", "app:1"), ("1", "app:1")], True),
        ([("1", "app:1"), ("2", "app:1"), ("2", "app:1")], False),
        ([("1", "app:1"), ("2", "app:2"), ("2", "app:2")], True),
        ([("1", "app:1"), ("2", "app:1"), ("1", "app:1")], True),
    ],
    ids=["never changed", "changed with no restart", "changed with the image", "changed and changed back"],
)
def test_the_first_upgrade_restarts_only_pods_that_are_stale(release, revisions, is_adopted):
    for number, (value, image) in enumerate(revisions):
        chart = [configmap(data={"a": value}, annotations={"chart": f"v{number}"}), workload(pod=reading(image=image))]
        ok(release.upgrade(chart, "--wait", plain=True))
        release.await_pods(1)
    ok(release.upgrade(chart))
    assert (checksums(release.get("deployment/web")) == {}) is is_adopted


@pytest.mark.both_helms
def test_pods_are_adopted_only_if_they_started_after_a_key_was_removed(release):
    def chart(data):
        return [configmap(data=data), workload(pod=reading()), workload(name="restarted", pod=reading())]

    ok(release.upgrade([configmap(data={"a": "1", "b": "2"})], plain=True))
    time.sleep(1)  # the server records whole seconds
    ok(release.upgrade(chart({"a": "1", "b": "2"}), "--wait", plain=True))
    ok(release.upgrade(chart({"a": "1"}), plain=True))
    time.sleep(1)
    ok(release.kubectl("delete", "pods", "--selector=app=restarted"))
    release.await_pods(2)
    ok(release.upgrade(chart({"a": "1"})))
    assert [bool(checksums(release.get(f"deployment/{name}"))) for name in ("web", "restarted")] == [True, False]


def test_a_hand_edit_rolls_only_pods_that_started_with_it_and_an_added_key_rolls_none(release, helm):
    names = ("added", "edited", "restarted")
    chart = [each for name in names for each in (configmap(name), workload(name=name, pod=reading(name)))]
    ok(release.upgrade(chart, plain=True))
    release.await_pods(3)
    time.sleep(1)  # the server records whole seconds
    for name, key in zip(names, "baa", strict=True):
        release.patch(f"configmap/{name}", {"data": {key: "2"}})
    ok(release.kubectl("delete", "pods", "--selector=app=restarted"))
    release.await_pods(3)
    notices = ok(release.upgrade(chart, *(["--force-conflicts"] if helm == 4 else []))).stderr
    assert [bool(checksums(release.get(f"deployment/{name}"))) for name in names] == [False, False, True]
    assert notices.count("cannot tell") == notices.count("rollout restart deployment.apps/edited") == 1


def test_pods_that_are_older_than_the_stored_revisions_are_adopted(release):
    chart = [configmap(), workload(pod=reading())]
    ok(release.upgrade(chart, plain=True))
    release.await_pods(1)
    time.sleep(1)
    ok(release.upgrade(chart, "--history-max=1", plain=True))
    ok(release.upgrade(chart, "--history-max=1", plain=True))
    assert "adopted" in ok(release.upgrade(chart)).stderr
    assert checksums(release.get("deployment/web")) == {}


def test_pods_that_a_failed_upgrade_without_postrender_has_restarted_do_not_restart_again(release):
    chart = [configmap(), workload(pod=reading())]
    ok(release.upgrade(chart))
    late_failure = job(pod=never_ready(), annotations=hook("post-upgrade"))
    assert release.upgrade([*chart, late_failure], "--timeout=1s", plain=True).returncode
    assert "revision 2 seems to have been made without postrender" in ok(release.postrender("plan", chart)).stdout
    ok(release.upgrade(chart))
    assert checksums(release.get("deployment/web")) == {}
    ok(release.upgrade([configmap(data={"a": "2"}), chart[1]]))
    assert checksums(release.get("deployment/web")) != {}


def test_a_secret_that_each_render_generates_is_named_as_the_cause_of_a_roll(release):
    def chart(password):
        return text_of([secret(data={"password": "PASSWORD"}), statefulset(pod=reading_secret())]).replace(
            "PASSWORD", password
        )

    ok(release.upgrade(chart("first-password")))
    assert "anew" not in ok(release.upgrade(chart("second-password"))).stderr
    notices = ok(release.upgrade(chart("x{{ randAlpha 16 }}"))).stderr
    assert "generates it anew at each render" in notices and 'noChecksum: ["Secret/login"]' in notices


@pytest.mark.both_helms
def test_a_hook_behind_lookup_rolls_nothing(release):
    once = text_of([secret(annotations=hook("pre-install,pre-upgrade"))])
    chart = '{{ if not (lookup "v1" "Secret" .Release.Namespace "login") }}\n' + once + "{{ end }}\n"
    for _ in range(3):
        ok(release.upgrade(chart + text_of([workload(pod=reading_secret())])))
    assert release.get("deployment/web")["metadata"]["generation"] == 1


ONLY_A_SPEC = {
    "type": "object",
    "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}


@pytest.mark.parametrize(
    ("schema", "pod", "follows"),
    [
        (None, reading(), True),
        (None, reading() | {"restartPolicy": "Never"}, False),
        ({"type": "object", "properties": {"template": ONLY_A_SPEC}}, reading(), False),
    ],
    ids=["safe", "runs once", "the schema has no metadata"],
)
def test_a_custom_resource_gets_a_checksum_when_its_config_changes(release, schema, pod, follows):
    group = f"{release.namespace}.example.com"
    release.cluster.apply(crd(group, "Worker", schema))

    def upgrade(value):
        worker = obj(f"{group}/v1", "Worker", "web", spec={"template": {"spec": pod}})
        notices = ok(release.upgrade([configmap(data={"a": value}), worker])).stderr
        return notices, release.get(f"workers.{group}/web")["metadata"]["generation"]

    assert upgrade("1") == upgrade("1") == ("", 1)
    notices, generation = upgrade("2")
    assert ("rolls nothing" not in notices) is follows
    assert generation == (2 if follows else 1)
    assert upgrade("2") == ("", generation)
