"""Names the admission policy or webhook that refused a request."""

import re

from postrender.kube.errors import ApiError, Reason

# Only the name is taken. Someone else wrote the rest of the message, so it may quote a Secret.
_WEBHOOK = r'(?:admission|failed calling) webhook "([\w.-]{1,253})"'
_NAMED = {
    Reason.POLICY_DENIED: (r"ValidatingAdmissionPolicy '([\w.-]{1,253})'", "the admission policy {} denied it"),
    Reason.WEBHOOK_DENIED: (_WEBHOOK, "the admission webhook {} denied it"),
    Reason.WEBHOOK_DOWN: (_WEBHOOK, "the admission webhook {} did not answer"),
    Reason.NO_DRY_RUN: (_WEBHOOK, "the admission webhook {} does not support dry runs"),
}


def why_refused(error: ApiError) -> str:
    if error.reason not in _NAMED:
        return error.why
    pattern, words = _NAMED[error.reason]
    named = re.search(pattern, error.server_message)
    return words.format(named[1]) if named else error.why


def described(error: ApiError) -> str:
    """The error's message, with the name of the policy or webhook."""
    return str(error).replace(error.why, why_refused(error))
