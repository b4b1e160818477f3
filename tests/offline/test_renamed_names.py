"""A new name is followed in commands and in the pod specs of custom resources."""

import pytest
from support.commands import findings, ok, postrender, rendered
from support.objects import asking, configmap, container, crd, hook, job, obj, pod_spec, reading, workload
from support.ways import ways_in

OLD, NEW = job(), job(pod=pod_spec(container(image="app:2")))


def waiting(*words):
    return workload(pod=pod_spec(container(args=list(words))))


def test_a_command_follows_a_renamed_job_and_then_stays_the_same():
    script = "echo -n job migrate; kubectl wait job/NAME && ./manage.py migrate"
    waiter = waiting(script.replace("NAME", "migrate"))
    first = rendered([NEW, waiter], previous=[OLD, waiter])
    assert first[1] == waiting(script.replace("NAME", first[0]["metadata"]["name"])) != waiter
    assert rendered([NEW, waiter], previous=first) == first


def test_a_programs_own_arguments_stay_and_stop_nothing():
    own = waiting("run", "job", "migrate")
    renamed, unchanged = rendered([NEW, own], previous=[OLD, own])
    assert (renamed["metadata"]["name"] != "migrate", unchanged) == (True, own)


def test_a_likely_name_stops_the_rename_until_it_is_asked_for_or_known():
    waiter = waiting("job", "migrate")
    result = postrender([NEW, waiter], previous=[OLD, waiter])
    assert (result.returncode, result.stdout) == (1, "")
    first = rendered([NEW, waiter], ways_in(result.stderr)[-1], previous=[OLD, waiter])
    assert first[1] == waiter
    assert rendered([NEW, waiter], previous=first) == first

    config = {"references": [{"kind": "Deployment", "path": "/spec/template/spec/containers/0/args/1", "to": "Job"}]}
    for previous in ([OLD, waiter], first):
        assert rendered([NEW, waiter], previous=previous, config=config)[1] == waiting("job", name_of(first[0]))


def test_a_likely_name_stops_always_rename():
    result = postrender([NEW, waiting("job", "migrate")], "--offline", "--always-rename")
    assert (result.returncode, ways_in(result.stderr)[0]) == (1, "--strategy=Job/migrate=ignore")


def name_of(manifest):
    return manifest["metadata"]["name"]


@pytest.mark.parametrize(
    "words",
    [
        ["run", "job", "NEW"],
        ["job", "NEW"],
        ["echo waiting for job NEW...; kubectl wait job/NEW"],
        ["echo -n waiting; kubectl wait job/migrate"],
        ["kubectl wait job NEW; kubectl wait job seed migrate"],
    ],
    ids=" ".join,
)
def test_a_command_stays_as_an_earlier_version_has_deployed_it(words):
    def chart(name):
        args = [word.replace("NEW", name) for word in words]
        return [job("after", pod_spec(container(args=args))), waiting(*args)]

    (renamed,) = rendered([NEW], previous=[OLD])
    deployed = [*chart(name_of(renamed)), renamed]
    assert rendered([*chart("migrate"), NEW], previous=deployed) == deployed


@pytest.mark.parametrize(("before", "is_followed"), [(["job"], True), (["run", "job"], False)])
def test_the_next_rename_follows_only_a_likely_name_that_an_earlier_version_followed(before, is_followed):
    (renamed,) = rendered([NEW], previous=[OLD])
    newest = job(pod=pod_spec(container(image="app:3")))
    deployed = [renamed, waiting(*before, name_of(renamed))]
    again, waiter = rendered([newest, waiting(*before, "migrate", "--verbose")], previous=deployed)
    assert waiter == waiting(*before, name_of(again) if is_followed else "migrate", "--verbose")


def test_only_a_hook_that_runs_after_the_upgrade_gets_the_new_name():
    pod = pod_spec(container(args=["kubectl wait job/migrate"]))
    hooks = [job(event, pod, hook(event)) for event in ("pre-upgrade", "post-upgrade")]
    renamed, before, after = rendered([NEW, *hooks], previous=[OLD])
    assert before == hooks[0]
    assert after["spec"]["template"]["spec"]["containers"][0]["args"] == [f"kubectl wait job/{name_of(renamed)}"]


def test_references_follow_in_any_pod_spec_of_a_custom_resource():
    def custom(settings, job_name):
        pod = reading(settings, args=[f"kubectl wait job/{job_name}"]) | {
            "volumes": [{"name": "v", "configMap": {"name": settings}}]
        }
        return obj("example.com/v1", "Cluster", "c", spec={"groups": [{"template": {"spec": pod}}], "head": pod})

    def chart(value, migration):
        return [configmap(data={"a": value}, immutable=True), migration, custom("settings", "migrate")]

    first = rendered(chart("2", NEW), previous=chart("1", OLD))
    assert first[2] == custom(*(each["metadata"]["name"] for each in first[:2])) != custom("settings", "migrate")
    assert rendered(chart("2", NEW), previous=first) == first


def test_a_default_in_a_crd_is_no_pod_spec():
    definition = crd("example.com", "Cluster", {"type": "object", "default": reading("settings")})
    old, new = ([configmap(data={"a": value}, immutable=True), definition] for value in "12")
    renamed, unchanged = rendered(new, previous=old)
    assert renamed["metadata"]["name"] != "settings"
    assert unchanged == definition


def test_a_statefulsets_new_name_has_at_most_52_characters():
    old, new = (workload("StatefulSet", "s" * 50, annotations=asking("rename"), serviceName=name) for name in "ab")
    assert len(rendered([new], previous=[old])[0]["metadata"]["name"]) == 52


def test_a_strategy_takes_a_glob_and_a_name_counts_before_it():
    names = ("db-seed", "db-migrate", "other")
    old, new = ([job(name, pod_spec(container(image=image))) for name in names] for image in ("app:1", "app:2"))
    found = findings(new, "--strategy=Job/db-seed=ignore", "--strategy=job/db-*=hold", previous=old)
    assert {(each["object"]["name"], each["type"]) for each in found if each["type"] in ("hold", "rename")} == {
        ("db-migrate", "hold"),
        ("other", "rename"),
    }
    assert "matches no object" in ok(postrender(new, "--strategy=Job/x*=hold", previous=old)).stderr
