"""A server that is overloaded, failing, or behind a bad link."""

from collections import Counter

import pytest
from support.commands import ok
from support.objects import RBAC, binding, service
from support.relay import DROP, refusal

# These requests are postrender's own, so even `make test-long` needs only one Helm.
pytestmark = pytest.mark.parametrize("helm", [4], indirect=True)
FAULTS = {"429": refusal(429, retry_after=0), "500": refusal(500), "503": refusal(503), "dropped": DROP}


def failing_twice(fault):
    attempts = Counter()

    def hook(request, forward):
        key = request.method, request.path, request.is_dry_run
        attempts[key] += request.from_postrender
        return fault if request.from_postrender and attempts[key] <= 2 else forward()

    return hook


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_passing_fault_changes_nothing_in_the_plan(release, relay, fault):
    ok(release.upgrade([binding()]))
    undisturbed = ok(release.postrender("plan", [binding("edit")]))
    relay.hook = failing_twice(fault)
    assert ok(release.postrender("plan", [binding("edit")], env=relay.env)).stdout == undisturbed.stdout
    assert sum(request.is_dry_run for request in relay.from_postrender) >= 3


@pytest.mark.parametrize("fault", [DROP, refusal(504)], ids=["dropped", "504"])
def test_a_recreate_whose_writes_work_but_lose_their_answers_finishes(release, relay, fault):
    lost = set()

    def lose_each_first_answer(request, forward):
        response, key = forward(), (request.method, request.path)
        if not request.is_write or key in lost:
            return response
        lost.add(key)
        return fault

    ok(release.upgrade([service()]))
    relay.hook = lose_each_first_answer
    ok(release.recreate([service(clusterIP="None")], env=relay.env))
    assert {method for method, path in lost if path.endswith("/services/web")} == {"DELETE", "PATCH"}
    assert release.get("service/web")["spec"]["clusterIP"] == "None"


def test_retry_after_is_honoured_up_to_the_time_limit(release, relay):
    """Only one wait of 6 s fits in the limit, where back-off alone would make many attempts."""
    ok(release.upgrade([binding()]))
    relay.hook = lambda request, forward: refusal(429, retry_after=6) if request.is_dry_run else forward()
    env = relay.env | {"POSTRENDER_CALL_TIMEOUT": "11s"}
    result = release.postrender("plan", [binding("edit")], "--skip=rehearsal", env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert "overloaded" in result.stderr
    assert sum(request.is_dry_run for request in relay.from_postrender) == 2


@pytest.mark.parametrize("command", ["plan", "verify"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(refusal(503, retry_after=0), "the server failed"), (DROP, "the cluster is unreachable")],
    ids=["503", "dropped"],
)
def test_a_failed_discovery_is_an_error_and_not_an_unknown_kind(release, relay, command, fault, cause):
    ok(release.upgrade([binding()]))
    relay.hook = lambda request, forward: (
        fault if request.from_postrender and request.path == f"/apis/{RBAC}/v1" else forward()
    )
    result = release.postrender(command, [binding("edit")], env=relay.env)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "no such kind" not in result.stderr
