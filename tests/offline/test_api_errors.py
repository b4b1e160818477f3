"""How the answers of the API server, and the failures of helm and kubectl, are classified."""

import json

import pytest

from postrender.kube.errors import Cause, Reason, classify, describe_failure

WEBHOOK = 'admission webhook "check.example.com"'
POLICY = "ValidatingAdmissionPolicy 'few' with binding 'few' denied request: too many"
FORBIDDEN = 'pods "p" is forbidden:'
ANSWERS = [
    (400, 'Service in version "v1" cannot be handled as a Service', Reason.MALFORMED),
    (400, f"{WEBHOOK} does not support dry run", Reason.NO_DRY_RUN),
    (400, f"{WEBHOOK} denied the request: no", Reason.WEBHOOK_DENIED),
    (401, "Unauthorized", Reason.NOT_LOGGED_IN),
    (403, f'{FORBIDDEN} User "ci" cannot patch resource "pods" in API group ""', Reason.NOT_PERMITTED),
    (403, 'forbidden: User "ci" cannot get path "/apis"', Reason.NOT_PERMITTED),
    (403, 'user "ci" is attempting to grant RBAC permissions not currently held', Reason.ESCALATION),
    (403, f"{FORBIDDEN} exceeded quota: few, requested: pods=1, used: pods=1, limited: pods=1", Reason.OVER_QUOTA),
    (403, "PriorityClass a is already marked as default. Only one default can exist", Reason.TAKEN),
    (403, f'{FORBIDDEN} error looking up service account a/b: serviceaccount "b" not found', Reason.LACKS_DEPENDENCY),
    (403, f"{FORBIDDEN} no PriorityClass with name high was found", Reason.LACKS_DEPENDENCY),
    (403, f'{FORBIDDEN} violates PodSecurity "restricted:latest"', Reason.ADMISSION_DENIED),
    (403, f"{FORBIDDEN} {POLICY}", Reason.POLICY_DENIED),
    (404, 'pods "p" not found', Reason.NOT_FOUND),
    (409, "the object has been modified; please apply your changes to the latest version", Reason.CHANGED_MEANWHILE),
    (410, "too old resource version: 1 (9)", Reason.EXPIRED),
    (413, "Request entity too large: limit is 3145728", Reason.INVALID),
    (422, 'Deployment.apps "web" is invalid: spec.selector: field is immutable', Reason.INVALID),
    (422, 'Service "web" is invalid: spec.ports[0].nodePort: provided port is already allocated', Reason.TAKEN),
    (422, f"{FORBIDDEN} {POLICY}", Reason.POLICY_DENIED),
    (429, "Too many requests, please try again later.", Reason.THROTTLED),
    (500, 'Internal error occurred: failed calling webhook "check.example.com": timeout', Reason.WEBHOOK_DOWN),
    (500, "failed to create typed patch object (a/web; /v1, Kind=Service): .spec.x: not declared", Reason.MALFORMED),
    (500, "failed to convert new object (a/web; /v1, Kind=Service) to proper version", Reason.MALFORMED),
    (500, "etcdserver: leader changed", Reason.SERVER_ERROR),
    (503, "the server is currently unable to handle the request", Reason.SERVER_ERROR),
    (504, "Timeout: request did not complete within the allotted timeout", Reason.SERVER_ERROR),
    # A webhook picks its own code and words, and a message may quote the user's values.
    (403, f"{WEBHOOK} denied the request: exceeded quota", Reason.WEBHOOK_DENIED),
    (404, f"{WEBHOOK} denied the request: owner not found", Reason.WEBHOOK_DENIED),
    (500, f"{WEBHOOK} denied the request: failed calling webhook", Reason.WEBHOOK_DENIED),
    (422, 'Pod "p" is invalid: metadata.labels: Invalid value: "exceeded quota, not found"', Reason.INVALID),
]


def answer(code, message="", **fields):
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}
    return classify("patch Pod/p", code, json.dumps(status | fields).encode())


@pytest.mark.parametrize(("code", "message", "reason"), ANSWERS)
def test_a_status_is_classified_by_its_code_and_message(code, message, reason):
    assert answer(code, message).reason is reason


def test_a_conflict_is_told_apart_by_its_reason_and_causes():
    assert answer(409, reason="AlreadyExists").reason is Reason.ALREADY_EXISTS
    details = {"causes": [{"reason": "FieldManagerConflict", "field": ".data.a"}]}
    assert answer(409, reason="Conflict", details=details).reason is Reason.FIELD_CONFLICT


def test_a_refused_eviction_names_its_budget_and_is_not_taken_for_an_overload():
    cause = {"reason": "DisruptionBudget", "message": "The disruption budget db.all needs 3 healthy pods and has 3"}
    error = answer(429, details={"causes": [cause]})
    assert (error.reason, error.budget) == (Reason.BUDGET_USED_UP, "db.all")


def test_the_fields_and_the_missing_kind_are_kept():
    causes = [{"field": "spec.selector", "reason": "FieldValueInvalid", "message": "immutable"}, {"field": "spec"}]
    assert answer(422, details={"causes": causes}).causes == [
        Cause("spec.selector", "FieldValueInvalid", "immutable"),
        Cause("spec", "", ""),
    ]
    assert answer(404, details={"kind": "namespaces"}).about == "namespaces"


def test_strict_validation_names_the_unknown_fields_and_none_from_the_quoted_object():
    quoted = 'patch: Invalid value: "unknown field "a": already allocated"'
    error = answer(422, f'{quoted}: strict decoding error: unknown field "spec.b", unknown field "spec.c[0].d"')
    assert (error.reason, error.unknown_fields) == (Reason.MALFORMED, ["spec.b", "spec.c[0].d"])
    assert answer(422, quoted).unknown_fields == []


def test_the_error_never_quotes_the_servers_message():
    for code, message, reason in ANSWERS:
        assert str(answer(code, f"{message} hunter2")) == f"cannot patch Pod/p: {reason.value}"


@pytest.mark.parametrize("body", [b"", b"<html>hunter2</html>", b"\xff", b"[]", b'{"message": "hunter2"}'])
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (400, Reason.UNREACHABLE),
        (401, Reason.NOT_LOGGED_IN),
        (403, Reason.NOT_PERMITTED),
        (404, Reason.NOT_FOUND),
        (422, Reason.UNREACHABLE),
        (429, Reason.THROTTLED),
        (500, Reason.UNREACHABLE),
        (502, Reason.UNREACHABLE),
    ],
)
def test_an_answer_from_a_proxy_is_no_verdict_on_the_object(code, body, reason):
    error = classify("patch Pod/p", code, body)
    assert error.reason is reason
    assert "hunter2" not in str(error)


def test_a_failure_of_kubectl_proxy_is_described():
    assert "certificate" in classify("read Pod/p", 500, b"tls: failed to verify certificate").why


@pytest.mark.parametrize(
    ("stderr", "description"),
    [
        ('Kubernetes cluster unreachable: context "prod" does not exist', "no such context"),
        ("You must be logged in to the server (Unauthorized)", "did not accept your login"),
        ("Kubernetes cluster unreachable: getting credentials: exec: failed", "did not accept your login"),
        ('error loading config file "config": yaml: line 3', "is unreadable"),
        ("Kubernetes cluster unreachable: x509: certificate signed by unknown authority", "certificate"),
        ("dial tcp 127.0.0.1:6443: connect: connection refused", "the cluster is unreachable"),
        ('secrets is forbidden: User "ci" cannot list resource "secrets"', "permission was denied"),
        ("anything else", "withheld"),
    ],
)
def test_a_failure_of_helm_or_kubectl_is_described_and_never_quoted(stderr, description):
    described = describe_failure(f"Error: {stderr} hunter2")
    assert description in described
    assert "hunter2" not in described
