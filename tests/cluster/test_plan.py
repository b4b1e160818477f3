"""The plan of a live release."""

import json

import pytest
from support.commands import ok
from support.objects import (
    binding,
    configmap,
    container,
    hook,
    job,
    pod_spec,
    reading,
    secret,
    service,
    statefulset,
    workload,
)


def report(release, manifests, *flags, **options):
    return json.loads(release.postrender("plan", manifests, "-ojson", *flags, **options).stdout)


@pytest.mark.both_helms
def test_nothing_to_do_means_that_the_cluster_is_as_the_chart_says(release):
    pod = reading(resources={"requests": {"cpu": "0.1"}})
    chart = [configmap(), secret(), service(), workload(pod=pod, replicas=1)]
    ok(release.upgrade(chart))
    plan = report(release, chart)
    assert (plan["release"], plan["namespace"], plan["revision"]) == ("rel", release.namespace, 1)
    assert (plan["hasChanges"], plan["objects"]) == (False, [])

    ok(release.kubectl("delete", "service/web"))
    ok(release.kubectl("scale", "deployment/web", "--replicas=2"))
    release.patch("secret/login", {"stringData": {"password": "by-hand"}})
    scaled, login, missing = sorted(report(release, chart)["objects"], key=lambda each: each["object"]["kind"])
    assert (missing["action"], missing["missing"]) == ("create", True)
    assert [(each["old"], each["new"]) for each in login["changes"]] == [("(hidden)", "(hidden)")]
    assert scaled["changes"] == [{"field": "spec.replicas", "old": 2, "new": 1, "diff": [], "drift": True}]


@pytest.mark.both_helms
def test_the_plan_of_a_chart_shows_its_hooks_and_the_live_values_that_it_overwrites(release):
    def chart(version, data):
        certificates = job(
            "certificates", pod_spec(container(image=f"certgen:{version}")), hook("post-install,post-upgrade")
        )
        return [certificates, configmap(data=data), service(ports=[{"port": 80, "targetPort": version}]), binding()]

    assert "Job/certificates" in ok(release.drive("plan", chart(1, {}), "--install")).stdout
    ok(release.upgrade(chart(1, {"changed": "old", "removed": "old", "untouched": "old"})))
    release.patch("configmap/settings", {"data": dict.fromkeys(["changed", "removed", "added"], "by-hand")})
    release.patch("service/web", {"spec": {"ports": [{"port": 80, "targetPort": 9}]}})
    subjects = binding(subjects=["alice", "mallory"])["subjects"]
    release.patch("rolebinding/access", {"subjects": subjects})
    new = chart(2, dict.fromkeys(["changed", "added", "untouched"], "new"))
    objects = json.loads(release.drive("plan", new, "--output=json").stdout)["objects"]
    assert {c["field"]: (c["old"], c["new"], c["drift"]) for each in objects for c in each["changes"]} == {
        "data.changed": ("by-hand", "new", True),
        "data.removed": ("by-hand", None, True),
        "data.added": ("by-hand", "new", True),
        "data.untouched": ("old", "new", False),
        "subjects": (subjects, subjects[:1], True),
        "spec.ports[80].targetPort": (9, 2, True),
        "spec.template.spec.containers[main].image": ("certgen:1", "certgen:2", False),
    }


def test_going_back_after_a_failed_upgrade_is_a_change(release):
    ok(release.upgrade([workload()]))
    broken = [workload(pod=pod_spec(container(image="app:2"))), job(parallelism=-1)]
    assert release.upgrade(broken, plain=True).returncode
    result = release.postrender("plan", [workload()], "--exit-code")
    assert result.returncode == 3
    assert '"app:2" -> "app:1"' in result.stdout and "1 to roll" in result.stdout


@pytest.mark.both_helms
def test_a_user_who_may_only_read_gets_the_same_plan_and_one_note(release):
    def chart(app, image):
        runner = job(pod=pod_spec(container(image=image)))
        return [workload(labels={"app": app}), service(selector={"app": app}), runner, statefulset(replicas=1)]

    ok(release.upgrade(chart("old", "app:1")))
    ok(release.kubectl("rollout", "status", "deployment/web"))
    for user, kinds in (("reader", "*.apps,*.batch,secrets,services,pods,resourcequotas"), ("limited", "secrets")):
        ok(release.kubectl("create", "role", user, "--verb=get,list", f"--resource={kinds}"))
        ok(release.kubectl("create", "rolebinding", user, f"--role={user}", f"--user={user}"))
    for flags, user in ((["--recreate"], "reader"), (["--recreate"], "limited"), ([], "limited")):
        confirmed = report(release, chart("new", "app:2"), *flags)
        read_only = report(release, chart("new", "app:2"), *flags, env={"HELM_KUBEASUSER": user})
        messages = [each["message"] for each in read_only["findings"]]
        assert read_only["blocked"] == confirmed["blocked"] == (not flags), messages
        assert read_only["objects"] == confirmed["objects"]
        assert "".join(messages).count("the server did not confirm") == 1


def test_an_upgrade_without_postrender_is_noticed_until_the_next_one_with_it(release):
    chart = [configmap(), workload(pod=reading())]
    ok(release.upgrade(chart))
    ok(release.upgrade(chart, plain=True))
    ok(release.upgrade(chart, plain=True))
    text = ok(release.postrender("plan", chart)).stdout
    assert "revision 3 seems to have been made without postrender, after revision 1" in text
    ok(release.upgrade(chart))
    assert "without postrender" not in ok(release.postrender("plan", chart)).stdout
