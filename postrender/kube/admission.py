"""Names the admission policy or webhook that refused a request."""

import re

from postrender.kube.errors import ApiError

# Only the name is taken. Someone else wrote the rest of the message, so it may quote a Secret.
_NAMED = (
    (r"ValidatingAdmissionPolicy '([\w.-]{1,253})'", "an admission policy"),
    (r'(?:admission|failed calling) webhook "([\w.-]{1,253})"', "an admission webhook"),
)


def why_refused(error: ApiError) -> str:
    for pattern, words in _NAMED:
        if error.why.startswith(words) and (named := re.search(pattern, error.server_message)):
            return error.why.replace(words, f"{words.replace('an ', 'the ')} {named[1]}")
    return error.why


def described(error: ApiError) -> str:
    """The error's message, with the name of the policy or webhook."""
    return str(error).replace(error.why, why_refused(error))
