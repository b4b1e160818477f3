"""Seeded, random sequences of upgrades, failures, kills, rollbacks and plain Helm, also on an unwell cluster.

The invariants of the release are checked after each step. `make fuzz` runs many long ones.
"""

import os
import random

import pytest
from support.commands import ok
from support.history import recording
from support.objects import (
    claim_template,
    configmap,
    container,
    hook,
    job,
    never_ready,
    pod_spec,
    reading,
    service,
    statefulset,
    workload,
)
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
from support.release import is_ready

from postrender.manifest.pods import selects
from postrender.manifest.pointer import find, get

SEEDS, STEPS = (range(8), 30) if os.environ.get("POSTRENDER_FUZZ") else (range(1), 10)
POLICIES = [
    ("pods", "UPDATE", "false"),
    ("pods", "UPDATE", "request.dryRun || object.metadata.labels == oldObject.metadata.labels"),
    ("services", "UPDATE", "!object.spec.selector.exists(key, key.startsWith('recreate.'))"),
    ("deployments", "DELETE", "request.dryRun"),
]


LASTING = "pvc,services,pdb,networkpolicies"
# Each selector, with the workload that it means and the fewest ready pods that it may have.
SELECTORS = [
    ("services", "web", "/spec/selector", "web", 1),
    ("services", "db", "/spec/selector", "db", 1),
    ("poddisruptionbudgets", "db", "/spec/selector", "db", 2),
    ("networkpolicies", "allow", "/spec/podSelector", "web", 1),
    ("networkpolicies", "allow", "/spec/ingress/*/from/*/podSelector", "web", 1),
]


def random_chart(chance, like=None):
    """With `like`, the live workloads by name, it changes no immutable field but the keys of their selectors."""

    def labels(name):
        if not like:
            return {chance.choice(["app", "name"]): f"{name}-{chance.randrange(2)}"}
        value = next(iter(like[name]["spec"]["selector"]["matchLabels"].values()))
        return dict.fromkeys(chance.choice([["app"], ["name"], ["app", "tier"], ["name", "part"]]), value)

    web, db, settings = labels("web"), labels("db"), f"settings-{chance.randrange(2)}"
    pod = reading(settings, image=f"app:{chance.randrange(2)}")
    size, peers = chance.choice(["1Gi", "2Gi"]), chance.choice(["db", "db", "peers"])
    if like:
        size = get(like["db"], "/spec/volumeClaimTemplates/0/spec/resources/requests/storage")
        peers = like["db"]["spec"]["serviceName"]
    policy = network_policy(web)
    if chance.randrange(2):
        policy["spec"]["ingress"].insert(0, {"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]})
    return [
        configmap(settings, {"a": str(chance.randrange(2))}),
        service("web", selector=web),
        service("db", selector=db),
        budget(db),
        policy,
        workload(labels=web, pod=pod, replicas=2),
        statefulset([claim_template(size=size)], labels=db, pod=pod, replicas=3, serviceName=peers),
    ]


def assert_traffic(state):
    """Each selector has enough ready pods of its own workload, and no others."""
    ready = {name: pod["metadata"]["labels"] for name, pod in state["pods"].items() if is_ready(pod)}
    for kind, name, pattern, meant, fewest in SELECTORS:
        selectors = [selector for _, selector in find(state[kind][name], pattern)]
        selected = [pod for pod, labels in ready.items() if any(selects(each, labels) for each in selectors)]
        assert len(selected) >= fewest and all(pod.startswith(meant) for pod in selected), (kind, selectors, ready)


def assert_pods_have_their_config(release):
    pods = release.ready_pods()
    needed = {name for pod in pods for _, name in find(pod, "/spec/containers/*/envFrom/*/configMapRef/name")}
    assert needed <= set(release.names("configmaps"))


class Sequence:
    def __init__(self, release, relay, chance):
        self.release, self.relay, self.chance, self.deployed = release, relay, chance, []
        self.may_differ_from_release = False

    def upgrade(self):
        self.upgrade_to(random_chart(self.chance), RECREATE)

    def upgrade_with_defaults(self):
        """New keys in the selectors need no option, and the same upgrade again changes nothing."""
        if self.release.history()[-1] != "deployed" or self.may_differ_from_release:
            self.upgrade()
        live = {each["metadata"]["name"]: each for each in self.release.get("deployments,statefulsets")}
        chart = random_chart(self.chance, like=live)
        self.upgrade_to(chart)
        manifest = self.release.manifest()
        self.upgrade_to(chart)
        assert self.release.manifest() == manifest

    def upgrade_to(self, chart, args=()):
        ok(self.release.upgrade(chart, "--history-max=0", args=args))
        assert_pods_have_their_config(self.release)  # the old pods still run
        self.deployed.append(self.release.revisions())
        self.may_differ_from_release = False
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
        self.may_differ_from_release = True
        killed_recreate(self.release, self.relay, random_chart(self.chance), nth=self.chance.randrange(1, 40))

    def roll_back(self):
        number = self.chance.choice(self.deployed)
        ok(self.release.drive("rollback", None, number, "--yes", "--history-max=0"))
        settle(self.release)

    def break_and_roll_back(self):
        """A second try fails too, and the rollback passes over both."""
        running = self.running_manifest()
        chart = self.broken_chart()
        for _ in range(self.chance.choice([1, 2])):
            before = self.release.revisions()
            result = self.drive_upgrade(chart, "--verify-options=--timeout=0s")
            assert (result.returncode, self.release.revisions()) == (1, before + 1), result.stderr
        result = ok(self.release.drive("rollback", None, "--yes", "--history-max=0"))
        assert self.release.manifest() == running, result.stdout
        settle(self.release)

    def break_with_atomic(self):
        running = self.running_manifest()
        event = self.chance.choice(["pre-upgrade", "post-upgrade"])
        refused_hook = job(pod=pod_spec(container(name="Not a name")), annotations=hook(event))
        result = self.drive_upgrade([*random_chart(self.chance), refused_hook], "--atomic")
        assert (result.returncode, self.release.manifest()) == (1, running), result.stderr
        settle(self.release)

    def go_around_postrender(self):
        """Plain Helm may fail half applied. postrender then has to finish that upgrade."""
        self.finish_killed_run()
        chart = random_chart(self.chance)
        self.release.upgrade(chart, "--history-max=0", plain=True)
        self.upgrade_to(chart, RECREATE)

    def running_manifest(self):
        if self.release.history()[-1] != "deployed" or self.may_differ_from_release:
            self.upgrade()
        settle(self.release)
        return self.release.manifest()

    def broken_chart(self):
        chart = random_chart(self.chance)
        (web,) = (each for each in chart if each["kind"] == "Deployment")
        web["spec"]["template"]["spec"] = never_ready()
        return chart

    def drive_upgrade(self, chart, *flags):
        return self.release.drive("upgrade", chart, "--recreate", "--history-max=0", *flags)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_step_keeps_the_traffic_the_claims_and_what_pods_need(release, relay, helm, seed, monkeypatch):
    monkeypatch.setenv(*next(iter(SHORT_LOCK.items())))
    chance = random.Random(f"{helm} {seed}")
    sequence = Sequence(release, relay, chance)
    sequence.upgrade()
    lasting = uids(release.get(LASTING))
    actions = [sequence.upgrade, sequence.fail_in_a_hook, sequence.get_killed, sequence.roll_back]
    actions += [sequence.upgrade_with_a_pod_down, sequence.upgrade_under_a_policy, sequence.upgrade_with_defaults]
    actions += [sequence.break_and_roll_back, sequence.break_with_atomic, sequence.go_around_postrender]
    for action in [*chance.sample(actions * (STEPS // len(actions)), STEPS), sequence.upgrade]:
        print(action.__name__)
        with recording(release, "networkpolicies", "poddisruptionbudgets") as history:
            action()
        if action != sequence.go_around_postrender:  # plain Helm makes gaps of its own
            for state in history.states():
                assert_traffic(state)
        assert_pods_have_their_config(release)
        assert uids(release.get(LASTING)) == lasting
    assert_tidy(release)
