"""No command prints a Secret's value, wherever the Secret is kept, and the server's reasons stay readable."""

import json
from pathlib import Path

import pytest
from support.commands import ok
from support.objects import claim, configmap, container, hook, job, obj, pod_spec, reading_secret, secret, workload
from support.relay import Response

POLICY = "ValidatingAdmissionPolicy 'shop' with binding 'shop' denied request:"
WEBHOOK = 'admission webhook "shop.example.com" denied the request:'


@pytest.mark.both_helms
def test_every_output_hides_the_secrets_of_hooks_and_those_that_pods_read_from_outside(release):
    def chart(number):
        deleted_after_use = hook("post-install,post-upgrade") | {"helm.sh/hook-delete-policy": "hook-succeeded"}
        of_hook = secret("of-hook", {"a": f"zebra-{number}"}, annotations=deleted_after_use)
        main = container(args=[f"run-{number}", f"with zebra-{number} and llama-77"])
        runner = job(pod=pod_spec(main), annotations={"postrender/on-immutable-change": "recreate"})
        return [of_hook, runner, workload(pod=reading_secret("outside"), replicas=0), configmap(data={"llama-77": "1"})]

    ok(release.kubectl("create", "secret", "generic", "outside", "--from-literal=a=llama-77"))
    ok(release.upgrade(chart(1)))
    results = [
        release.upgrade(chart(2), args=["--report=report.json"]),
        *(release.drive("plan", chart(2), "--diff", f"--output={each}") for each in ("text", "markdown")),
        ok(release.drive("upgrade", chart(2), "--recreate", "--yes")),
        ok(release.drive("rollback", None, "--recreate", "--yes")),
        ok(release.recreate(chart(2))),
    ]
    for text in (*(result.stdout + result.stderr for result in results), Path("report.json").read_text()):
        assert "run-2" in text and "zebra" not in text and "llama" not in text, text


def test_verify_hides_a_secret_that_is_a_key(release):
    ok(release.upgrade([secret(data={"a": "llama-77"}), configmap(data={"llama-77": "1"})]))
    release.patch("configmap/settings", {"data": {"llama-77": "2"}})
    for output in ("text", "json"):
        result = release.postrender("verify", "", f"--output={output}")
        assert "data.(hidden)" in result.stdout and "llama" not in result.stdout + result.stderr


def test_an_upgrade_that_shows_no_value_reads_no_secret_from_outside(release, relay):
    def chart(image, app):
        pod = reading_secret("outside", image=image)
        return [workload(pod=pod, labels={"app": "web", app: "web"}, replicas=0), job(pod=pod)]

    ok(release.upgrade(chart("app:1", "old")))
    ok(release.upgrade(chart("app:1", "new"), args=["--strategy=Deployment/web=hold"]))
    paths = []
    relay.hook = lambda request, forward: paths.append(request.path) or forward()
    told = ok(release.upgrade(chart("app:2", "new"), args=["--strategy=Deployment/web=hold"], env=relay.env)).stderr
    assert "still held" in told and '"app:1" -> "app:2"' in told
    assert paths and not [path for path in paths if path.endswith("/outside")]


def test_the_servers_reason_shows_names_and_no_other_value(release, relay):
    # By the name of the object: what the server says, and what is shown if that differs.
    reasons = {
        "required": ("Required value: spec needs a team", None),
        "class": (f'{POLICY} the class "fast" is full', None),
        "image": (f"{WEBHOOK} the image postgres:16 is too old", None),
        "values": (f"{POLICY} tulip and hunter2-hunter2 are weak", f"{POLICY} (hidden) and (hidden) are weak"),
        "url": (f"{WEBHOOK} cannot reach db://me:tulip4@db", f"{WEBHOOK} cannot reach db://me:(hidden)@db"),
        "pin": (f"{POLICY} v12 is too short", POLICY),
    }
    chart = [secret(data={"user": "postgres", "password": "hunter2-hunter2"})]
    ok(release.upgrade(chart))
    chart += [
        obj("v1", "ServiceAccount", "required"),
        claim("class", storageClassName="fast"),
        job("image", pod_spec(container(image="postgres:16"))),
        configmap("values", {"a": "tulip"}),
        configmap("url"),
        secret("pin", {"pin": "v12"}),
    ]

    def refuse(request, forward):
        name = json.loads(request.body).get("metadata", {}).get("name") if request.is_dry_run else None
        if name not in reasons:
            return forward()
        causes = [{"field": "spec", "message": reasons[name][0]}]
        status = {"kind": "Status", "code": 422, "message": reasons[name][0], "details": {"causes": causes}}
        return Response(422, [("Content-Type", "application/json")], [json.dumps(status).encode()])

    relay.hook = refuse
    findings = json.loads(release.postrender("plan", chart, "-ojson", env=relay.env).stdout)["findings"]
    details = {each["object"]["name"]: each["details"] for each in findings if each["type"] == "block"}
    assert details == {name: [f"spec: {shown or said}"] for name, (said, shown) in reasons.items()}
