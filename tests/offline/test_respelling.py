"""Which differences count as Helm 4's respelling. The cluster tests cover the Helm 4 that they run."""

import pytest
from support.commands import checksums, rendered, text_of
from support.objects import configmap, reading_secret, secret, workload

FROM_HELM_4_0 = """apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations:
    postrenderer.helm.sh/postrender-filename: 'raw/templates/all.yaml'
immutable: true
data:
  a: 'one  two '
"""


def test_a_last_space_that_plain_helm_dropped_renames_nothing():
    (result,) = rendered(FROM_HELM_4_0, previous=[configmap(data={"a": "one  two"}, immutable=True)])
    assert (result["metadata"]["name"], result["data"]) == ("settings", {"a": "one  two"})


def helm_4_secret(value):
    annotation = "postrenderer.helm.sh/postrender-filename: 'raw/templates/all.yaml'"
    head = f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\n  annotations:\n    {annotation}\n"
    return f"{head}stringData:\n  password: {value}" + text_of([workload(pod=reading_secret())])


@pytest.mark.parametrize(
    ("stored", "value", "is_kept"),
    [
        ("one\n\n  two\n", ">\n    one\n      two\n", True),
        ("one\n", "|+\n    one\n\n", True),
        ("one\n", "|-\n    one\n", False),
        ("one\n\n  two\n", "|\n    one\n      two\n", False),
        ("one\n  two\n", ">\n    one\n      three\n", False),
    ],
)
def test_a_secret_keeps_its_checksum_only_where_helm_4_explains_the_stored_text(stored, value, is_kept):
    deployed = rendered([secret(data={"password": stored}), workload(pod=reading_secret())])
    upgraded = rendered(helm_4_secret(value), previous=deployed)
    assert (checksums(upgraded[1]) == checksums(deployed[1])) is is_kept
