"""--adopt leaves pod templates alone until their config or the template itself changes."""

import pytest
from support.commands import checksums, findings, ok, postrender, rendered
from support.objects import configmap, container, job, pod_spec, reading, reading_secret, secret, workload

KEY = {"POSTRENDER_HMAC_KEY": "one"}


def chart(mode="a", password="first", image="app:1"):
    both = pod_spec(reading(image=image)["containers"][0], reading_secret(name="helper")["containers"][0])
    return [
        configmap(data={"mode": mode}),
        secret(data={"password": password}),
        workload(name="web", pod=both),
        workload("StatefulSet", "db", pod=reading_secret()),
    ]


def templates(manifests):
    return [each["spec"]["template"] for each in manifests if "spec" in each]


def with_checksums(manifests):
    return [each["metadata"]["name"] for each in manifests if "spec" in each and checksums(each)]


def rolls(manifests, *args, **options):
    return [each["message"] for each in findings(manifests, *args, **options) if each["type"] == "roll"]


@pytest.fixture
def adopted():
    return rendered(chart(), "--adopt", previous=chart())


def test_adoption_changes_no_template_and_is_given_once(adopted):
    assert templates(adopted) == templates(chart())
    assert rendered(chart(), previous=adopted) == rendered(chart(), "--adopt", previous=adopted) == adopted
    assert rolls(chart(), previous=adopted) == []


def test_the_annotation_that_remembers_an_adoption_never_changes(adopted):
    digest = checksums(rendered(chart())[-1])["secret-login"]
    assert adopted[-1]["metadata"]["annotations"] == {"adopted.postrender/secret-login": digest}


@pytest.mark.parametrize("is_adopted_earlier", [False, True])
@pytest.mark.parametrize(
    ("change", "readers", "causes"),
    [
        ({"mode": "b"}, ["web"], {"ConfigMap/settings changed"}),
        ({"password": "second"}, ["web", "db"], {"Secret/login changed"}),
        ({"image": "app:2"}, ["web"], {"its pod template changed: image"}),
    ],
)
def test_a_change_gives_exactly_its_readers_their_checksums(adopted, is_adopted_earlier, change, readers, causes):
    args, previous = ([], adopted) if is_adopted_earlier else (["--adopt"], chart())
    after = rendered(chart(**change), *args, previous=previous)
    assert with_checksums(after) == readers
    assert after[2] == rendered(chart(**change))[2]
    said = set(rolls(chart(**change), *args, previous=previous))
    assert {message for message in said if not message.startswith("first checksum")} == causes


def test_an_image_tag_that_looks_like_a_renamed_object_is_a_change():
    after = rendered(chart(image="app:1-0badcafe"), "--adopt", previous=chart(image="app:1-deadbeef"))
    assert with_checksums(after) == ["web"]


def test_a_reference_to_a_renamed_object_is_no_change():
    manifests = [configmap(immutable=True), workload(pod=reading())]
    deployed = rendered(manifests, "--always-rename", "--skip=checksums")
    assert templates(deployed) != templates(manifests)
    assert templates(rendered(manifests, "--adopt", previous=deployed)) == templates(deployed)


def test_checksums_that_are_deployed_stay():
    deployed = rendered(chart())
    assert rendered(chart(), "--adopt", previous=deployed) == deployed


def test_a_new_workload_gets_its_checksums_at_once():
    assert with_checksums(rendered(chart(), "--adopt", previous=chart()[:-1])) == ["db"]


def test_an_adopted_job_does_not_run_again():
    manifests = [configmap(), job(pod=reading(), annotations={"postrender/checksum": "true"})]
    assert rendered(manifests, previous=manifests)[1]["metadata"]["name"] != "migrate"
    assert rendered(manifests, "--adopt", previous=manifests)[1]["metadata"]["name"] == "migrate"


def test_a_new_hmac_key_restarts_no_adopted_workload(adopted):
    assert templates(rendered(chart(), previous=adopted, env=KEY)) == templates(chart())


def test_a_key_that_the_pod_does_not_read_ends_no_adoption():
    variable = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}
    web = workload(pod=pod_spec(container(env=[variable])))
    deployed = rendered([configmap(), web], "--adopt", previous=[configmap(), web])
    assert rendered([configmap(data={"a": "1", "b": "2"}), web], previous=deployed)[1] == deployed[1]


def test_without_the_option_the_first_upgrade_rolls_and_names_it_where_it_would_help():
    result = ok(postrender(chart(), previous=chart()))
    assert "StatefulSet/db: first checksum of Secret/login; with --adopt" in result.stderr
    assert "--adopt" not in ok(postrender(chart(password="second"), previous=chart())).stderr


def test_with_nothing_to_compare_with_the_option_says_that_it_does_nothing():
    result = ok(postrender(chart(), "--adopt"))
    assert "--adopt does nothing here" in result.stderr
    assert result.stdout == postrender(chart()).stdout
