"""From an answer to an edit, an action or a problem."""

import pytest
from support.deciding import error, scene
from support.objects import asking, binding, claim, configmap, job, secret, service, statefulset, workload

from postrender.kube.errors import Reason
from postrender.manifest.resource import Resource
from postrender.problems import Problem
from postrender.upgrade.answers import Accepted, Conflict, Foreign, Refused, Unknown, Update
from postrender.upgrade.decide import decide_all
from postrender.upgrade.edit import Editor
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.model import Hold, Ignore, Patch, Recreate, Rename, Review, Send


def first_step(review):
    """The type of the one object's edit, or else of its problem, or else of its action."""
    result = ResultingRelease(review)
    editor = Editor(result)
    editor.edit_config_and_selectors()
    editor.edit_the_rest()
    decide_all(result)
    record = review.record(review.stream.everything()[0])
    return type([*record.edits, *review.problems, record.action][0])


NEW_KEY, NEW_VALUE = {"name": "web"}, {"app": "new"}
FOR_PEERS = {"publishNotReadyAddresses": True}
CHANGES = {
    # The change, and its decision: by default, with --recreate, and with --recreate under --atomic.
    "nothing": (workload(), workload(), Send, Send, Send),
    "selector's key": (workload(), workload(labels=NEW_KEY), Hold, Recreate, Hold),
    "selector's value": (workload(), workload(labels=NEW_VALUE), Problem, Recreate, Problem),
    "selector of no pods": (workload(replicas=0), workload(labels=NEW_VALUE), Rename, Recreate, Rename),
    "ReplicaSet": (workload("ReplicaSet"), workload("ReplicaSet", labels=NEW_KEY), Hold, Recreate, Hold),
    "DaemonSet": (workload("DaemonSet"), workload("DaemonSet", labels=NEW_VALUE), Problem, Recreate, Problem),
    "StatefulSet of no pods": (statefulset(replicas=0), statefulset(labels=NEW_VALUE), Problem, Recreate, Problem),
    "asked to rename": (workload(), workload(labels=NEW_KEY, annotations=asking("rename")), Rename, Rename, Rename),
    "asked to hold": (workload(), workload(labels=NEW_KEY, annotations=asking("hold")), Hold, Hold, Hold),
    "asked to recreate": (
        workload(),
        workload(labels=NEW_KEY, annotations=asking("recreate")),
        Problem,
        Recreate,
        Problem,
    ),
    "ignored": (workload(), workload(labels=NEW_VALUE, annotations=asking("ignore")), Ignore, Ignore, Ignore),
    "Job": (job(), job(completions=2), Rename, Rename, Rename),
    "binding": (binding(), binding("edit"), Rename, Rename, Rename),
    "Secret": (secret(immutable=True), secret(data={"a": "b"}, immutable=True), Rename, Recreate, Problem),
    "Service": (service(), service(clusterIP="None"), Problem, Recreate, Problem),
    "no longer headless": (service(clusterIP="None"), service(), Problem, Recreate, Problem),
    "Service for peers": (service(clusterIP="None", **FOR_PEERS), service(**FOR_PEERS), Hold, Hold, Hold),
    "claim": (claim(), claim(volumeMode="Block"), Problem, Problem, Problem),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_each_immutable_change_gets_one_decision(change):
    old, new, *expected = change

    def decided(*flags, **settings):
        return first_step(Review(*scene([old], [new], *flags, **settings)))

    assert [decided(), decided(recreate=True), decided("--atomic", recreate=True)] == expected


STOPS_FIRST = workload(strategy={"type": "Recreate"})
FILLED_IN = Refused(error(Reason.INVALID, field="spec.strategy.rollingUpdate"))
CONFLICT = error(Reason.FIELD_CONFLICT, field=".data.a")
WITH_CLASS = Update(Resource(claim(storageClassName="fast")), claim())
ANSWERS = {
    # The object and its answer, and the decision: by default, and with --recreate.
    "accepted": (configmap(), Accepted(), Send, Send),
    "not asked": (configmap(), Unknown(None), Send, Send),
    "no answer": (configmap(), Unknown(error(Reason.WEBHOOK_DOWN)), Problem, Problem),
    "denied": (configmap(), Refused(error(Reason.POLICY_DENIED)), Problem, Problem),
    "conflict": (configmap(), Conflict(CONFLICT), Problem, Problem),
    "foreign": (configmap(), Foreign(Resource(configmap())), Problem, Problem),
    "filled in": (STOPS_FIRST, FILLED_IN, Problem, Patch),
    "filled in, and a conflict": (STOPS_FIRST, FILLED_IN._replace(conflict=CONFLICT), Problem, Problem),
    "class of a claim": (claim(), Refused(error(Reason.INVALID), WITH_CLASS), Hold, Hold),
}


@pytest.mark.parametrize("case", ANSWERS.values(), ids=ANSWERS)
def test_each_answer_of_the_server_gets_one_decision(case):
    manifest, answer, *expected = case

    def decided(**settings):
        review = Review(*scene([manifest], [manifest], **settings))
        record = review.record(review.stream.everything()[0])
        record.answer = answer
        return first_step(review)

    assert [decided(), decided(recreate=True)] == expected
