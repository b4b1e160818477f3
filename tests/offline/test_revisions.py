"""The revision that Helm patches and deletes from."""

import pytest
from support.commands import text_of
from support.objects import configmap

from postrender.helm.revisions import Baseline, Revisions
from postrender.manifest.stream import Stream


@pytest.mark.parametrize(
    ("failed", "has_deployed_status", "is_rollback", "deleted"),
    [
        ([], True, False, "deployed"),
        ([], True, True, "deployed"),
        (["newest", "older"], True, False, "deployed"),
        (["newest", "older"], True, True, "newest"),
        (["newest", "older"], False, False, "newest"),
    ],
)
def test_helm_deletes_from_the_deployed_revision_or_else_the_latest(failed, has_deployed_status, is_rollback, deleted):
    deployed, *others = (Stream(text_of([configmap(name=name)])) for name in ("deployed", *failed))
    baseline = Baseline("shop", deployed=deployed, failed=tuple(others), has_deployed_status=has_deployed_status)
    revisions = Revisions(baseline, Stream(""), is_rollback)
    assert [each.name for each in revisions.upgraded_from.dropped()] == [deleted]
