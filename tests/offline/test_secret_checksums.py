"""With no key, nothing that is public is a quick digest of a Secret, and deployed checksums stay."""

import hashlib
import json

import pytest
from support.commands import PREFIX, checksums, findings, ok, postrender, rendered
from support.objects import hook, reading_secret, secret, workload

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
    ("annotations", "stays"), [(hook("pre-upgrade"), True), ({"helm.sh/resource-policy": "keep"}, True), (None, False)]
)
def test_a_source_that_leaves_the_chart_keeps_its_checksum_unless_helm_deletes_it(annotations, stays):
    deployed = rendered(chart(annotations=annotations))
    first = rendered(chart()[1:], previous=deployed)
    assert (first == deployed[1:]) is stays
    assert rendered(chart()[1:], previous=first) == first
