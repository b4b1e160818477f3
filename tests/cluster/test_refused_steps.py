"""An admission policy that refuses a step of a recreate, in the rehearsal or only when it is real."""

import pytest
from support.commands import ok
from support.history import recording
from support.objects import claim_template
from support.recreating import admission_policy, app, assert_tidy, settle, uids

OLD, NEW = {"app": "db"}, {"app": "other"}
long = pytest.mark.long
STEPS = [
    pytest.param("Deployment", "services", "UPDATE", "'app' in object.spec.selector", id="temporary selector"),
    pytest.param("Deployment", "replicasets", "CREATE", "object.metadata.labels.app == 'db'", id="new ReplicaSet"),
    pytest.param("StatefulSet", "statefulsets", "CREATE", "object.spec.selector.matchLabels.app == 'db'", id="create"),
    pytest.param("StatefulSet", "pods", "UPDATE", "object.metadata.labels.app == 'db'", id="new label", marks=long),
    pytest.param("Deployment", "deployments", "DELETE", "false", id="delete", marks=long),
    pytest.param("Deployment", "deployments", "UPDATE", "!has(object.spec.paused)", id="pause", marks=long),
]


@pytest.mark.parametrize(("kind", "resource", "operation", "allows"), STEPS)
def test_a_refused_step_stops_it_or_else_puts_the_old_state_back(release, kind, resource, operation, allows):
    ok(release.upgrade(app(kind, OLD)))
    pods, before = uids(release.await_pods(2)), release.get(f"{kind}/db")
    named = f"the admission policy {release.namespace} denied it"
    with admission_policy(release, resource, operation, allows):
        stopped = release.recreate(app(kind, NEW))
    assert stopped.returncode == 1
    assert named in stopped.stderr
    assert release.uid(f"{kind}/db") == before["metadata"]["uid"]

    with admission_policy(release, resource, operation, f"request.dryRun || {allows}"), recording(release) as history:
        undone = release.recreate(app(kind, NEW))
    assert f"{named}), so the old one is back" in undone.stderr
    settle(release)
    assert_tidy(release)
    assert history.endpoints("db") == {frozenset(pods)}
    assert (release.get(f"{kind}/db")["spec"], uids(release.pods())) == (before["spec"], pods)
    assert release.get("service/db")["spec"]["selector"] == OLD


def test_the_garbage_collectors_update_is_rehearsed_and_done_by_hand_if_only_it_is_refused(release):
    ok(release.upgrade(app("StatefulSet", OLD)))
    pods, uid = uids(release.await_pods(2)), release.uid("statefulset/db")
    new = app("StatefulSet", OLD, claims=[claim_template(size="2Gi")])
    with admission_policy(release, "pods", "UPDATE", "false"):
        assert f"cannot patch Pod/db-0: the admission policy {release.namespace}" in release.recreate(new).stderr
    assert release.uid("statefulset/db") == uid
    # The test's controllers have the same user, but only postrender names a field manager.
    is_ours = "has(request.options.fieldManager) || has(object.metadata.ownerReferences)"
    with admission_policy(release, "pods", "UPDATE", is_ours):
        ok(release.recreate(new))
    assert_tidy(release)
    assert uids(release.pods()) == pods
