"""Journals that an earlier version left must still be finished. Never regenerate the samples.

Those in testdata/journal-v1 are as a killed `recreate` wrote them to disk, when it had deleted a StatefulSet and
relabelled what that owned. In `undoing`, the server had then refused the new object. The one in testdata/journal-v2 is
the content of the Secret when a StatefulSet behind a Service had just been deleted. Beside it,
optional-keys.json is made by hand, and has every key that an older v2 journal may lack.
"""

import gzip
import hashlib
import json
import re
from base64 import b64encode
from pathlib import Path

from support.commands import ROOT, eventually, ok
from support.objects import obj, statefulset
from support.recreating import JOURNAL, app, assert_tidy, uids

from postrender.recreate.batch import from_json, to_json

V2 = ROOT / "testdata/journal-v2/deleted.json"
OLD_LABELS, NEW_LABELS = {"app": "db"}, {"app": "other", "tier": "db"}
OLD, NEW = ([statefulset(labels=labels, updateStrategy={"type": "OnDelete"})] for labels in (OLD_LABELS, NEW_LABELS))


def interrupt(release, fixture):
    """Leaves the cluster and the disk as that run did, and returns the journal's path and the pod's uid."""
    ok(release.upgrade(OLD))
    (pod,), (revision,) = release.await_pods(1), release.names("controllerrevisions")
    uid = release.uid("statefulset/db")
    ok(release.kubectl("delete", "statefulset/db", "--cascade=orphan"))
    ok(release.kubectl("label", "--overwrite", "pods,controllerrevisions", "--all", "app=other", "tier=db"))

    text = (ROOT / f"testdata/journal-v1/{fixture}.journal").read_text()
    recorded = json.loads(text)["v1"]
    text = text.replace(recorded["old"]["metadata"]["namespace"], release.namespace).replace(recorded["uid"], uid)
    server = hashlib.sha256(release.cluster.address["server"].encode()).hexdigest()[:12]
    journal = Path("state/postrender/recreate", server, release.namespace, "rel", f"{uid}.journal")
    journal.parent.mkdir(parents=True)
    journal.write_text(re.sub(r"(?<=ControllerRevision\.v1\.apps/)[\w-]+", revision, text))
    return journal, pod["metadata"]["uid"]


def assert_adopted(release, pod_uid, labels):
    database = release.get("statefulset/db")
    assert database["spec"]["selector"]["matchLabels"] == labels

    def owned():
        found = [each["metadata"] for each in release.get("pods,controllerrevisions")]
        owners = {each.get("ownerReferences", [{}])[0].get("uid") for each in found}
        return owners == {database["metadata"]["uid"]} and found

    for metadata in eventually(owned):
        assert {key: value for key, value in metadata["labels"].items() if key in NEW_LABELS} == labels
    assert release.uid("pod/db-0") == pod_uid


def test_a_v1_journal_is_finished(release):
    journal, pod_uid = interrupt(release, "finishing")
    assert "StatefulSet/db: recreated" in ok(release.recreate(NEW)).stdout
    assert_adopted(release, pod_uid, NEW_LABELS)
    assert not journal.exists()
    ok(release.upgrade(NEW))


def test_a_v1_journal_that_was_undoing_brings_the_old_object_back(release):
    journal, pod_uid = interrupt(release, "undoing")
    result = release.recreate(NEW)
    assert result.returncode == 2
    assert "so the old one is back" in result.stderr
    assert_adopted(release, pod_uid, OLD_LABELS)
    assert not journal.exists()
    ok(release.upgrade(OLD))


def test_a_v2_journal_is_finished(release):
    ok(release.upgrade(app("StatefulSet", OLD_LABELS)))
    pods, live = uids(release.await_pods(2)), release.get("statefulset/db")
    ok(release.kubectl("delete", "statefulset/db", "--cascade=orphan"))

    text = V2.read_text()
    (recorded,) = json.loads(text)["v2"]["replacements"]
    text = text.replace(recorded["old"]["metadata"]["namespace"], release.namespace)
    text = text.replace(recorded["uid"], live["metadata"]["uid"])
    text = text.replace(recorded["podRevisions"][0]["name"], live["status"]["updateRevision"])
    data = {"batch": b64encode(gzip.compress(text.encode())).decode()}
    release.cluster.apply(obj("v1", "Secret", JOURNAL, None, release.namespace, type="postrender/journal", data=data))

    assert "StatefulSet/db: recreated" in ok(release.recreate(app("StatefulSet", NEW_LABELS))).stdout
    assert_adopted(release, pods["db-0"], NEW_LABELS)
    assert release.get("service/db")["spec"]["selector"] == NEW_LABELS
    assert_tidy(release)


def test_the_optional_keys_of_v2_are_written_as_they_were():
    journal = json.loads(V2.with_name("optional-keys.json").read_text())
    batch = from_json(journal)
    (replacement,) = batch.replacements
    assert all([batch.selectors, replacement.dependents, replacement.endpoints, replacement.other_managers])
    assert to_json(batch) == journal


def test_the_v2_format_is_written_as_it_was():
    journal = json.loads(V2.read_text())
    assert to_json(from_json(journal)) == journal
