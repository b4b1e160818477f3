"""The API server's errors, classified once from its Status."""

import json
import re
from enum import Enum
from typing import NamedTuple

from postrender.errors import Error
from postrender.manifest.pointer import Object, find, get_text, join


class Reason(Enum):
    """Each value is how the reason is put to the user. The server's own message may quote a Secret."""

    NOT_FOUND = "it is not found"
    NO_SUCH_KIND = "the cluster has no such kind"
    ALREADY_EXISTS = "it already exists"
    CHANGED_MEANWHILE = "it was changed meanwhile"
    FIELD_CONFLICT = "another manager owns a field"
    INVALID = "the server finds it invalid"
    MALFORMED = "it does not fit the schema of its kind"
    TAKEN = "its address or port is already allocated, or another object is the default"
    OVER_QUOTA = "a quota is full"
    BUDGET_USED_UP = "its disruption budget allows no eviction now"
    SEVERAL_BUDGETS = "it has several disruption budgets, and the server evicts no such pod"
    LACKS_DEPENDENCY = "it refers to an object that does not exist yet"
    POLICY_DENIED = "an admission policy denied it"
    WEBHOOK_DENIED = "an admission webhook denied it"
    ADMISSION_DENIED = "an admission controller denied it"
    ESCALATION = "it grants rights that you do not have"
    NOT_PERMITTED = "permission was denied"
    NOT_LOGGED_IN = "the cluster did not accept your login"
    NO_DRY_RUN = "an admission webhook does not support dry runs"
    WEBHOOK_DOWN = "an admission webhook did not answer"
    EXPIRED = "the list took too long to read"
    THROTTLED = "the server is overloaded"
    SERVER_ERROR = "the server failed"
    UNREACHABLE = "the cluster is unreachable"


# The server has judged the object itself.
REFUSALS = frozenset({
    Reason.INVALID, Reason.MALFORMED, Reason.TAKEN, Reason.OVER_QUOTA, Reason.LACKS_DEPENDENCY, Reason.POLICY_DENIED,
    Reason.WEBHOOK_DENIED, Reason.ADMISSION_DENIED, Reason.ESCALATION,
})  # fmt: skip

_NAMES = ".{1,1000}"  # bounded, or a message that repeats the words before it would take quadratic time
# Kubernetes gives these no code or reason of their own, so the Status's message has to tell them apart.
_BY_MESSAGE = (
    (None, rf"admission webhook {_NAMES} does not support dry run", Reason.NO_DRY_RUN),
    (None, rf"admission webhook {_NAMES} denied the request", Reason.WEBHOOK_DENIED),
    (None, rf"ValidatingAdmissionPolicy {_NAMES} denied request", Reason.POLICY_DENIED),
    (403, rf"is forbidden: User {_NAMES} cannot |^forbidden: User", Reason.NOT_PERMITTED),
    (403, r"is attempting to grant RBAC permissions", Reason.ESCALATION),
    (403, r"exceeded quota", Reason.OVER_QUOTA),
    (403, r"is already marked as default", Reason.TAKEN),
    (403, r"not found|was found", Reason.LACKS_DEPENDENCY),
    (422, r"already allocated", Reason.TAKEN),
    (500, r"more than one PodDisruptionBudget", Reason.SEVERAL_BUDGETS),
    (500, r"failed calling webhook", Reason.WEBHOOK_DOWN),
    (500, r"failed to create typed patch object|failed to convert new object", Reason.MALFORMED),
)
_BY_CAUSE = {"FieldManagerConflict": Reason.FIELD_CONFLICT, "DisruptionBudget": Reason.BUDGET_USED_UP}
_BY_CODE = {
    400: Reason.MALFORMED,
    401: Reason.NOT_LOGGED_IN,
    403: Reason.ADMISSION_DENIED,
    404: Reason.NOT_FOUND,
    409: Reason.CHANGED_MEANWHILE,
    410: Reason.EXPIRED,
    413: Reason.INVALID,
    422: Reason.INVALID,
    429: Reason.THROTTLED,
}
# What helm and kubectl print may quote a Secret, so a failure is described in our own words. Nothing decides by these.
_FAILURES = (
    (rf"context {_NAMES} does not exist|context was not found", "the kubeconfig has no such context"),
    (
        r"Unauthorized|must be logged in|provide credentials|getting credentials",
        "the cluster did not accept your login",
    ),
    (r"error loading config file|no such file or directory", "the kubeconfig, or a file that it names, is unreadable"),
    (r"x509:|tls:", "the cluster's certificate was not accepted"),
    (r"unreachable|connection refused|was refused|Unable to connect|dial tcp|EOF|reset", "the cluster is unreachable"),
    (r"[Ff]orbidden", "permission was denied"),
)
# Only the name is taken. Someone else wrote the rest of the message, so it may quote a Secret.
_WEBHOOK = r'(?:admission|failed calling) webhook "([\w.-]{1,253})"'
_NAMED = {
    Reason.POLICY_DENIED: (r"ValidatingAdmissionPolicy '([\w.-]{1,253})'", "the admission policy {} denied it"),
    Reason.WEBHOOK_DENIED: (_WEBHOOK, "the admission webhook {} denied it"),
    Reason.WEBHOOK_DOWN: (_WEBHOOK, "the admission webhook {} did not answer"),
    Reason.NO_DRY_RUN: (_WEBHOOK, "the admission webhook {} does not support dry runs"),
}
_STRICT = "strict decoding error: "
_UNDECLARED_FIELD = re.compile(r"(?m) \.(\S{1,300}): field not declared in schema$")
_UNKNOWN_FIELD = re.compile(r'unknown field "([^"]+)"')


class Cause(NamedTuple):
    """One field that the server names."""

    field: str
    type: str
    message: str  # may quote the field's value


class ApiError(Error):
    def __init__(self, doing: str, reason: Reason, status: Object | None = None, why: str | None = None) -> None:
        self.reason = reason
        self.why = why or reason.value
        super().__init__(f"cannot {doing}: {self.why}")
        self.server_message = get_text(status, "/message")  # never to be shown as it is
        self.about = get_text(status, "/details/kind")  # for NOT_FOUND, the plural of what is missing
        self.causes = [
            Cause(get_text(cause, "/field"), get_text(cause, "/reason"), get_text(cause, "/message"))
            for _, cause in find(status, "/details/causes/*")
        ]

    @property
    def unknown_fields(self) -> list[str]:
        """The fields for which a request with strict validation is refused. Only the message names them."""
        _, is_strict, faults = self.server_message.rpartition(_STRICT)
        return _UNKNOWN_FIELD.findall(faults) if is_strict else []

    @property
    def undeclared_fields(self) -> list[str]:
        """The fields for which a server-side apply is refused, since the schema lacks them."""
        return _UNDECLARED_FIELD.findall(self.server_message) if self.reason is Reason.MALFORMED else []

    @property
    def budget(self) -> str:
        """The name of the disruption budget that has refused an eviction."""
        named = re.search(r"disruption budget ([\w.-]{1,253})", " ".join(cause.message for cause in self.causes))
        return named[1] if named else ""

    def mentions(self, name: str, kind: str = "") -> bool:
        """Whether the server's message names an object. Its Status has no field for what was missing or in the way."""
        words = {word.rstrip(".:") for word in re.findall(r"[\w.:-]+", self.server_message)}
        return name in words and kind.lower() in self.server_message.lower()


def why_refused(error: ApiError) -> str:
    """Returns the reason for an error, with the name of the policy or webhook that refused the request."""
    if error.reason not in _NAMED:
        return error.why
    pattern, words = _NAMED[error.reason]
    named = re.search(pattern, error.server_message)
    return words.format(named[1]) if named else error.why


def described(error: ApiError) -> str:
    """The error's message, with the name of the policy or webhook."""
    return str(error).replace(error.why, why_refused(error))


def pointer_of(field: str) -> str:
    """The pointer for a field as the server names it, such as spec.containers[0].image."""
    return "".join(join("", step) for step in re.findall(r"[^.\[\]]+", field))


def classify(doing: str, code: int, body: bytes) -> ApiError:
    try:
        status = json.loads(body)
    except ValueError:
        status = None
    if get_text(status, "/kind") != "Status":  # from the proxy, or from a load balancer
        if code in (401, 404, 429):
            return ApiError(doing, _BY_CODE[code])
        why = describe_failure(body.decode(errors="replace")) if code == 500 else None
        return ApiError(doing, Reason.NOT_PERMITTED if code == 403 else Reason.UNREACHABLE, why=why)
    return ApiError(doing, _reason_of(code, status), status)


def describe_failure(text: str) -> str:
    unknown = "it failed, and its message is withheld since it may quote a Secret"
    return next((cause for pattern, cause in _FAILURES if re.search(pattern, text)), unknown)


def _reason_of(code: int, status: Object) -> Reason:
    if status.get("reason") == "AlreadyExists":
        return Reason.ALREADY_EXISTS
    for _, cause in find(status, "/details/causes/*/reason"):
        if cause in _BY_CAUSE:
            return _BY_CAUSE[cause]
    message = get_text(status, "/message")
    if code in (400, 422) and _STRICT in message:  # the message may quote the whole object, with any words in it
        return Reason.MALFORMED
    for only_with, pattern, reason in _BY_MESSAGE:
        if only_with in (None, code) and re.search(pattern, message):
            return reason
    return _BY_CODE.get(code, Reason.SERVER_ERROR)
