"""With no key, nothing that is public is a quick digest of a Secret, and deployed checksums stay."""

import hashlib
import json

import pytest
from support.commands import PREFIX, checksums, findings, ok, postrender, rendered
from support.objects import configmap, container, hook, pod_spec, reading_secret, secret, workload

PLAIN = hashlib.sha256(b"8:password6:summer").hexdigest()[:32]


def chart(password="summer", **fields):
    return [secret(data={"password": password}, **fields), workload(pod=reading_secret())]


def with_plain_digest():
    """As earlier versions wrote it."""
    manifests = chart()
    manifests[1]["spec"]["template"]["metadata"]["annotations"] = {PREFIX + "secret-login": PLAIN}
    return manifests


def test_a_plain_digest_that_is_deployed_stays_until_the_content_changes():
    assert rendered(chart(), previous=with_plain_digest()) == with_plain_digest()
    assert findings(chart(), previous=with_plain_digest()) == []
    assert rendered(chart("winter"), previous=with_plain_digest()) == rendered(chart("winter"))


@pytest.mark.parametrize("args", [[], ["--no-checksum=Secret/login"]])
def test_a_plain_digest_goes_when_the_template_changes(args):
    new = [chart()[0], workload(pod=reading_secret(image="app:2"))]
    assert PLAIN in ok(postrender(chart(), *args, previous=with_plain_digest())).stdout
    assert PLAIN not in ok(postrender(new, *args, previous=with_plain_digest())).stdout


def test_a_plain_digest_goes_when_another_source_changes():
    def both(value):
        sources = [{"secretRef": {"name": "login"}}, {"configMapRef": {"name": "settings"}}]
        return [chart()[0], configmap(data={"a": value}), workload(pod=pod_spec(container(envFrom=sources)))]

    deployed = rendered(both("1"))
    deployed[2]["spec"]["template"]["metadata"]["annotations"][PREFIX + "secret-login"] = PLAIN
    assert rendered(both("2"), previous=deployed) == rendered(both("2"))
    assert [each["message"] for each in findings(both("2"), previous=deployed)] == ["ConfigMap/settings changed"]


@pytest.mark.parametrize("key", [None, "one"])
def test_a_key_that_leaves_string_data_rolls_nothing_since_the_live_secret_keeps_it(key):
    env = {"POSTRENDER_HMAC_KEY": key}
    installed = rendered([secret(data={"password": "summer", "made": "once"}), chart()[1]], env=env)
    first = rendered(chart(), previous=installed, env=env)
    assert checksums(first[1]) == checksums(installed[1])
    assert rendered(chart(), previous=first, env=env) == first
    assert checksums(rendered(chart("winter"), previous=first, env=env)[1]) != checksums(first[1])


def test_secrets_get_the_same_slow_digests_side_by_side_as_alone():
    charts = [[secret(name), workload(name=name, pod=reading_secret(name))] for name in "ab"]
    assert rendered(charts[0] + charts[1]) == rendered(charts[0]) + rendered(charts[1])


def test_the_plain_digest_of_an_adopted_workload_is_replaced_with_no_restart():
    deployed = chart()
    deployed[1]["metadata"]["annotations"] = {"adopted.postrender/secret-login": PLAIN}
    assert PLAIN not in ok(postrender(chart(), previous=deployed)).stdout
    web = rendered(chart(), previous=deployed)[1]
    assert checksums(web) == {}
    assert list(web["metadata"]["annotations"]) == ["adopted.postrender/secret-login"]


def test_the_suffix_of_a_secret_is_slow_and_salted_and_never_changes():
    fields = ["login", {"/data": {"password": "c3VtbWVy"}, "/immutable": True}]
    quick = hashlib.sha256(json.dumps(fields, separators=(",", ":")).encode()).hexdigest()
    slow = hashlib.scrypt(quick.encode(), salt=b"postrender:Secret/login", n=2**14, r=8, p=1, dklen=16).hex()
    assert rendered(chart(immutable=True), "--always-rename")[0]["metadata"]["name"] == f"login-{slow[:8]}"


@pytest.mark.parametrize(
    ("source", "is_optional", "args", "stays"),
    [
        (secret(annotations=hook("pre-upgrade")), True, [], True),
        (secret(), False, [], True),
        (secret(), True, [], True),
        (secret(), True, ["--allow-delete=Secret/login"], False),
        (configmap("login", annotations={"helm.sh/resource-policy": "keep"}), True, [], True),
        (configmap("login"), True, [], False),
    ],
)
def test_a_source_that_leaves_the_chart_rolls_its_readers_only_if_helm_deletes_it(source, is_optional, args, stays):
    reference = "secretRef" if source["kind"] == "Secret" else "configMapRef"
    web = workload(pod=pod_spec(container(envFrom=[{reference: {"name": "login", "optional": is_optional}}])))
    deployed = rendered([source, web])
    first = rendered([web], *args, previous=deployed)
    assert (first[0] == deployed[1]) is stays
    assert rendered([web], previous=first)[0] == first[0]
