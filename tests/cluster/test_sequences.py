"""Seeded, random sequences of upgrades, failures, kills and rollbacks, also on an unwell cluster.

`make fuzz` runs many long ones.
"""

import os
import random

import pytest
from support.commands import ok
from support.history import recording
from support.objects import claim_template, configmap, hook, job, never_ready, reading, service, statefulset, workload
from support.recreating import (
    JOURNAL,
    RECREATE,
    SHORT_LOCK,
    admission_policy,
    assert_tidy,
    budget,
    killed_recreate,
    network_policy,
    set_ready,
    settle,
    uids,
)

SEEDS, STEPS = (range(8), 24) if os.environ.get("POSTRENDER_FUZZ") else (range(1), 6)
POLICIES = [
    ("pods", "UPDATE", "false"),
    ("pods", "UPDATE", "request.dryRun || object.metadata.labels == oldObject.metadata.labels"),
    ("services", "UPDATE", "!object.spec.selector.exists(key, key.startsWith('recreate.'))"),
    ("deployments", "DELETE", "request.dryRun"),
]


def random_chart(chance):
    def labels(name):
        return {chance.choice(["app", "name"]): f"{name}-{chance.randrange(2)}"}

    web, db, pod = labels("web"), labels("db"), reading(image=f"app:{chance.randrange(2)}")
    claims, peers = [claim_template(size=chance.choice(["1Gi", "2Gi"]))], chance.choice(["db", "db", "peers"])
    return [
        configmap(data={"a": str(chance.randrange(2))}),
        service("web", selector=web),
        service("db", selector=db),
        budget(db),
        network_policy(web),
        workload(labels=web, pod=pod, replicas=2),
        statefulset(claims, labels=db, pod=pod, replicas=3, serviceName=peers),
    ]


class Sequence:
    def __init__(self, release, relay, chance):
        self.release, self.relay, self.chance, self.deployed = release, relay, chance, []

    def upgrade(self):
        ok(self.release.upgrade(random_chart(self.chance), "--history-max=0", args=RECREATE))
        self.deployed.append(self.release.revisions())
        settle(self.release)

    def fail_in_a_hook(self):
        stuck = job(pod=never_ready(), annotations=hook(self.chance.choice(["pre-upgrade", "post-upgrade"])))
        before, chart = self.release.revisions(), [*random_chart(self.chance), stuck]
        result = self.release.upgrade(chart, "--history-max=0", "--timeout=1s", args=RECREATE)
        assert (bool(result.returncode), self.release.revisions()) == (True, before + 1), result.stderr
        ok(self.release.kubectl("delete", "job", "migrate"))
        self.await_rollouts()

    def upgrade_with_a_pod_down(self):
        self.finish_killed_run()
        self.await_rollouts()
        name = self.chance.choice(sorted(uids(self.release.pods())))
        set_ready(self.release, name, False)
        self.try_to_upgrade()
        set_ready(self.release, name, True)
        self.await_rollouts()

    def upgrade_under_a_policy(self):
        self.finish_killed_run()
        self.await_rollouts()
        with admission_policy(self.release, *self.chance.choice(POLICIES)):
            self.try_to_upgrade()
        self.await_rollouts()

    def try_to_upgrade(self):
        """It goes through, or stops before Helm has made a revision and with no work left half done."""
        before = self.release.revisions()
        result = self.release.upgrade(random_chart(self.chance), "--history-max=0", args=[*RECREATE, "--timeout=10s"])
        assert self.release.revisions() == before + (result.returncode == 0), result.stderr
        assert JOURNAL not in self.release.names("secrets"), result.stderr

    def finish_killed_run(self):
        if JOURNAL in self.release.names("secrets"):
            self.upgrade()

    def await_rollouts(self):
        for name in ("deployment/web", "statefulset/db"):
            ok(self.release.kubectl("rollout", "status", name, "--timeout=60s"))
        self.release.await_pods(5)

    def get_killed(self):
        killed_recreate(self.release, self.relay, random_chart(self.chance), nth=self.chance.randrange(1, 40))

    def roll_back(self):
        number = self.chance.choice(self.deployed)
        ok(self.release.drive("rollback", None, number, "--yes", "--history-max=0"))
        settle(self.release)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_loses_an_object_breaks_a_budget_or_leaves_a_service_without_pods(
    release, relay, helm, seed, monkeypatch
):
    monkeypatch.setenv(*next(iter(SHORT_LOCK.items())))
    chance = random.Random(f"{helm} {seed}")
    sequence = Sequence(release, relay, chance)
    sequence.upgrade()
    lasting = uids(release.get("pvc,services,configmaps,pdb,networkpolicies"))
    actions = [sequence.upgrade, sequence.fail_in_a_hook, sequence.get_killed, sequence.roll_back]
    actions += [sequence.upgrade_with_a_pod_down, sequence.upgrade_under_a_policy]
    for action in [*chance.sample(actions * (STEPS // len(actions)), STEPS), sequence.upgrade]:
        print(action.__name__)
        with recording(release, "networkpolicies", "poddisruptionbudgets") as history:
            action()
        assert min(map(history.fewest_endpoints, ["web", "db"])) >= 1
        assert history.fewest_selected("networkpolicies", "allow", "/spec/podSelector") >= 1
        assert history.fewest_selected("poddisruptionbudgets", "db", "/spec/selector") >= 2
    assert_tidy(release)
    assert uids(release.get("pvc,services,configmaps,pdb,networkpolicies")) == lasting
