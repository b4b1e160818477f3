"""The server's reason stays readable, and shows no value that may be secret."""

import pytest
from support.commands import text_of
from support.objects import obj, secret

from postrender.kube.errors import ApiError, Reason
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.redact.redactor import Redactor
from postrender.redact.server_messages import reason_lines

POLICY = "ValidatingAdmissionPolicy 'shop' with binding 'shop' denied request:"
WEBHOOK = 'admission webhook "shop.example.com" denied the request:'
SPEC = {"team": "shop", "required": ["spec", "value"], "version": "v1beta1", "storageClassName": "fast", "key": "tulip"}
WIDGET = obj("example.com/v1", "Widget", "w", spec=SPEC)


def lines(data, reason, message, field=""):
    status = {"message": message, "details": {"causes": [{"field": field, "message": message}]}}
    redactor = Redactor([Stream(text_of([secret()]))])
    return reason_lines(ApiError("patch", reason, status), [Resource(data)], redactor)


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        (Reason.INVALID, "Required value: spec needs a team"),
        (Reason.INVALID, 'Invalid value: "v1beta1": must appear in spec.versions'),
        (Reason.POLICY_DENIED, f'{POLICY} the class "fast" is full'),
        (Reason.WEBHOOK_DENIED, f"{WEBHOOK} v1beta1 is too old"),
    ],
)
def test_the_names_of_fields_versions_policies_and_classes_are_shown(reason, message):
    assert lines(WIDGET, reason, message, "spec") == (f"spec: {message}",)


def test_other_values_are_hidden():
    (line,) = lines(WIDGET, Reason.POLICY_DENIED, f"{POLICY} tulip and hunter2-hunter2 are too weak")
    assert line == f"{POLICY} (hidden) and (hidden) are too weak"


def test_for_a_secret_only_the_policy_is_named():
    assert lines(secret(data={"pin": "v12"}), Reason.POLICY_DENIED, f"{POLICY} v12 is too short") == (POLICY,)
