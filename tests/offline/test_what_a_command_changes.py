"""An upgrade or a rollback answers only for the fields that differ from an earlier manifest."""

import pytest
from support.commands import text_of
from support.objects import configmap, container, pod_spec, secret, workload

from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.verify.wait import Before

IMAGE = "/spec/template/spec/containers/0/image"
NEW = workload(pod=pod_spec(container(image="app:2")), replicas=2)
OLD = workload(replicas=2)


@pytest.mark.parametrize(
    ("earlier", "new", "pointer", "changes"),
    [
        ([], NEW, IMAGE, True),
        ([configmap()], NEW, "/spec/replicas", True),
        ([OLD], NEW, IMAGE, True),
        ([OLD], NEW, "/spec/replicas", False),
        ([OLD], NEW, "/spec/template/spec/containers/0", True),
        ([OLD, NEW], NEW, IMAGE, True),
        ([NEW], NEW, IMAGE, False),
        ([NEW], NEW, "", False),
        ([OLD], workload(), "", True),
        ([secret(data={"a": "1", "b": "1"})], secret(data={"a": "1", "b": "2"}), "/stringData/a", False),
        ([secret(data={"a": "1", "b": "1"})], secret(data={"a": "1", "b": "2"}), "/stringData/b", True),
    ],
)
def test_a_field_counts_as_changed_if_any_revision_since_the_last_good_one_differs(earlier, new, pointer, changes):
    before = Before([Stream(text_of([each])) for each in earlier], "shop")
    assert before.changes(Resource(new), pointer) == changes
