"""The revision that Helm patches and deletes from, and the one that a rollback goes to."""

import pytest
from support.commands import text_of
from support.objects import configmap

from postrender.helm.release import Release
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


class StoredHistory:
    """Answers for Helm. Each revision is `status|description|label|manifest`, and its last parts may be left out."""

    def __init__(self, revisions):
        self.revisions = [(each.split("|") + [""] * 3)[:4] for each in revisions]

    def start(self, doing, namespace, *arguments):
        asked = [int(word.partition("=")[2]) for word in arguments if word.startswith("--revision=")]
        number = asked[0] if asked else len(self.revisions)
        status, description, label, name = self.revisions[number - 1]
        manifest = text_of([configmap(name or f"of-{number}")])
        return lambda: f"\0{number} {status} shop 0 0 3 rollout={label}\n{description}\0\0{manifest}\0"

    def run_for_json(self, *arguments, shape):
        numbered = enumerate(self.revisions, 1)
        return [{"revision": number, "status": each[0], "description": each[1]} for number, each in numbered]


GOOD, LATEST = "superseded", "deployed"


@pytest.mark.parametrize(
    ("history", "target"),
    [
        ([LATEST], None),
        ([GOOD, GOOD, LATEST], 2),
        ([GOOD, "failed", LATEST], 1),
        ([GOOD, "superseded||2.unfinished", LATEST], 1),
        ([GOOD, "superseded||2.unfinished", "superseded||2.unfinished", LATEST], 3),
        ([GOOD, "superseded||run.0123", LATEST], 2),
        ([GOOD, 'superseded|Rollback "rel" failed: a claim|2.complete', LATEST], 2),
        ([GOOD, "superseded||2.complete", "deployed|Rollback to 1"], 1),
        ([GOOD, GOOD, "superseded|Rollback to 1", "deployed|Rollback to 2"], 2),
        ([GOOD, GOOD, "superseded|Rollback to 1", LATEST], 3),
        ([GOOD, GOOD, "superseded|Rollback to 1|3.unfinished", LATEST], 1),
        (["superseded|||same", GOOD, 'failed|Rollback "rel" failed: why||same'], 1),
        ([GOOD, "superseded|Preparing upgrade", 'failed|Upgrade "rel" failed: why'], 1),
    ],
)
def test_a_rollback_goes_to_the_last_revision_that_ran_and_was_not_undone(history, target):
    good = Release("rel", "shop", StoredHistory(history)).last_good(below=len(history))
    assert (good and good.number) == target


@pytest.mark.parametrize(
    ("history", "deployed", "starts_from_latest"),
    [
        ([LATEST, 'failed|Upgrade "rel" failed: why'], 1, False),
        ([GOOD, GOOD, 'failed|Rollback "rel" failed: why'], 2, True),
        ([GOOD, "superseded|Preparing upgrade", 'failed|Rollback "rel" failed: why'], 1, True),
        ([GOOD, GOOD, 'failed|Rollback "rel" failed: a claim|3.complete'], 3, True),
    ],
)
def test_the_baseline_after_a_failure(history, deployed, starts_from_latest):
    baseline = Release("rel", "shop", StoredHistory(history)).baseline()
    assert (baseline.deployed.origin, baseline.has_deployed_status) == (f"revision {deployed}", not starts_from_latest)
