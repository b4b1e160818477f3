"""From a verdict to a decision."""

import pytest
from support.deciding import error, scene
from support.objects import asking, binding, claim, configmap, job, secret, service, statefulset, workload

from postrender.kube.errors import Reason
from postrender.manifest.resource import Resource
from postrender.problems import Problem
from postrender.upgrade.decide import Decider
from postrender.upgrade.decisions import Hold, Ignore, Keep, Patch, Recreate, Rename, Unjudged
from postrender.upgrade.policy import Policy
from postrender.upgrade.rulings import Rulings
from postrender.upgrade.verdicts import Accepted, Conflict, Foreign, Refused, Unknown, Update

NEW_KEY, NEW_VALUE = {"name": "web"}, {"app": "new"}
CHANGES = {
    # The change, and its decision: by default, with --recreate, and with --recreate under --atomic.
    "nothing": (workload(), workload(), Keep, Keep, Keep),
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
    "claim": (claim(), claim(volumeMode="Problem"), Problem, Problem, Problem),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_each_immutable_change_gets_one_decision(change):
    old, new, *expected = change

    def decided(*flags, **settings):
        stream, context = scene([old], [new], *flags, **settings)
        return type(Rulings(stream, context).of(stream.everything()[0], may_edit=True))

    assert [decided(), decided(recreate=True), decided("--atomic", recreate=True)] == expected


STOPS_FIRST = workload(strategy={"type": "Recreate"})
FILLED_IN = Refused(error(Reason.INVALID, field="spec.strategy.rollingUpdate"))
CONFLICT = error(Reason.FIELD_CONFLICT, field=".data.a")
WITH_CLASS = Update(Resource(claim(storageClassName="fast")), claim())
VERDICTS = {
    # The object and its verdict, and the decision: by default, and with --recreate.
    "accepted": (configmap(), Accepted(), Keep, Keep),
    "not asked": (configmap(), Unknown(None), Keep, Keep),
    "no answer": (configmap(), Unknown(error(Reason.WEBHOOK_DOWN)), Unjudged, Unjudged),
    "denied": (configmap(), Refused(error(Reason.POLICY_DENIED)), Problem, Problem),
    "conflict": (configmap(), Conflict(CONFLICT), Problem, Problem),
    "foreign": (configmap(), Foreign(Resource(configmap())), Problem, Problem),
    "filled in": (STOPS_FIRST, FILLED_IN, Problem, Patch),
    "filled in, and a conflict": (STOPS_FIRST, FILLED_IN._replace(conflict=CONFLICT), Problem, Problem),
    "class of a claim": (claim(), Refused(error(Reason.INVALID), WITH_CLASS), Hold, Hold),
}


@pytest.mark.parametrize("case", VERDICTS.values(), ids=VERDICTS)
def test_each_verdict_of_the_server_gets_one_decision(case):
    manifest, verdict, *expected = case

    def decided(**settings):
        stream, context = scene([manifest], [manifest], **settings)
        return type(Decider(stream, context).decide(Policy(stream.everything()[0], context), verdict, may_edit=True))

    assert [decided(), decided(recreate=True)] == expected
