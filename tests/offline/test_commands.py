"""Which objects a container's command names: surely, probably, or not at all."""

import pytest
from support.objects import container, job, pod_spec, workload

from postrender.manifest.resource import Resource
from postrender.upgrade.commands import commands_of

ENV = [
    {"name": "NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
    {"name": "TARGET", "value": "migrate"},
]


def command_of(words, **fields):
    """A string is a script."""
    main = container(env=ENV, args=[words] if isinstance(words, str) else words, **fields)
    (command,) = commands_of(Resource(workload(pod=pod_spec(main))), "shop").values()
    return command


def reading(words, **fields):
    command = command_of(words, **fields)
    for sure in command.sure_names:
        assert command.text.startswith(sure.name, sure.start)
    if any((sure.name, sure.namespace) == ("migrate", "shop") for sure in command.sure_names):
        return "sure"
    return "likely" if command.probably_names(Resource(job())) else None


@pytest.mark.parametrize(
    "words",
    [
        ["kubectl", "wait", "job", "--timeout", "5m", "seed", "migrate"],
        ["wait", "--for=condition=complete", "job/migrate"],
        ["tini", "--", "/bin/kubectl", "wait", "jobs.batch/migrate", "-n", "$(NS)"],
        ["wait_for.sh", "job-wr", "migrate"],
        "echo -n waiting; kubectl wait --for=condition=complete job/migrate",
        "[ -n other ] && kubectl -n shop wait job/migrate | tail -n 1",
        "kubectl get pods -n other; oc wait job --timeout=5m 'migrate' >/dev/null 2>&1",
        "kubectl wait job \\\n  migrate # -n other",
        "kubectl logs -f job/migrate",
        "kubectl --cache-dir /tmp --as waiter get job migrate",
        "kubectl wait pod -lbatch.kubernetes.io/job-name=migrate",
        """until [ "$(kubectl get job migrate -o 'jsonpath={.a[?(@.b=="c")]}' -n "$NS")" = 1 ]; do sleep 1; done""",
        """timeout 300 sh -c 'until "$KUBECTL" get job/migrate; do sleep 1; done'""",
        'echo "state: `kubectl get job/migrate`"',
    ],
    ids=str,
)
def test_a_call_of_a_client_is_sure(words):
    assert reading(words) == "sure"


@pytest.mark.parametrize(
    ("image", "words"),
    [("bitnami/kubectl:1", ["get", "job", "migrate"]), ("groundnuty/k8s-wait-for", ["job", "migrate"])],
)
def test_the_image_names_the_client_unless_a_command_replaces_its_entry_point(image, words):
    assert reading(words, image=image) == "sure"
    assert reading(words, image=image, command=["other"]) == "likely"
    assert reading(words, image="shop/waitlist") == "likely"


@pytest.mark.parametrize(
    "words",
    [
        ["job", "migrate"],
        ["--job=migrate"],
        ["--jobName", "$(TARGET)"],
        ["job/migrate", "-n", "5"],
        ["wait-for", "--job", "migrate", "seed"],
        "/scripts/wait-for-job.sh migrate",
        "kubectl wait job/$TARGET",
        "kubectl wait job/migrate $FLAGS",
        "kubectl wait job/migrate -n $UNKNOWN",
        "kubectl wait job/migrate -n $(cat /run/namespace)",
        "NS=other; kubectl wait job/migrate -n $NS",
        "kubectl config set-context --current --namespace=other; kubectl wait job/migrate",
        "kubectl wait job/migrate --context other",
        "kubectl wait job/migrate\r\nsleep 1",
        "kubectl get jobs -l app=shop | grep migrate",
        "kubectl get pods -l 'job-name in (migrate)'",
        "kubectl exec deploy/web -- check job migrate",
        "for each in seed migrate; do kubectl wait job/$each; done",
        "echo migrate | xargs kubectl wait job",
        "curl -s https://kubernetes/apis/batch/v1/namespaces/$NS/jobs/migrate",
        "# it's Python\nbatch.read_namespaced_job(\n  name='migrate')",
        "check it's job migrate",
    ],
    ids=str,
)
def test_any_other_use_of_the_kind_and_the_name_is_likely(words):
    assert reading(words) == "likely"


@pytest.mark.parametrize(
    "words",
    [
        ["migrate"],
        ["run", "job", "migrate"],
        ["job", "migrate-db"],
        ["/srv/job/migrate/run"],
        "kubectl get cronjob migrate-db; describe cronjob/migrate",
        "kubectl wait job/migrate -n other",
        "kubectl wait job -l app.kubernetes.io/name=migrate",
        "kubectl logs job/seed -c migrate && ./manage.py migrate",
        "./manage.py migrate && exec worker --jobs=4",
        'if true; then echo "job migrate is done; really" >&2; fi',
        "sleep 1 # until the job migrate is done",
    ],
    ids=str,
)
def test_an_innocent_use_of_the_name_is_no_reference(words):
    assert reading(words) is None


def test_a_lifecycle_hook_has_a_command_too():
    main = container(lifecycle={"postStart": {"exec": {"command": ["kubectl", "wait", "job", "migrate"]}}})
    (command,) = commands_of(Resource(workload(pod=pod_spec(main))), "shop").values()
    assert [sure.name for sure in command.sure_names] == ["migrate"]


def test_any_number_of_options_may_stand_around_a_name():
    options = ["--flag=job"] * 5_000
    assert reading(" ".join(["kubectl", "wait", "job", *options, "migrate", *options])) == "sure"
