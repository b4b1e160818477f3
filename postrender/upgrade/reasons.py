"""The server's reason for a refusal, less any value."""

import re

from postrender.findings import HIDDEN
from postrender.helm.three_way import is_built_in
from postrender.kube.errors import ApiError, Cause, Reason
from postrender.manifest.pointer import Object, children
from postrender.manifest.resource import Resource
from postrender.redact import Redactor

_QUOTED = r'"(?:[^"\\]|\\.)*"'
# The closing quote is optional, or each escaped quote in an unclosed string would start another scan to the end.
_QUOTED_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"?')
# A cause reads "Invalid value: VALUE: detail", and some have no detail.
_VALUE = re.compile(
    rf"^(Invalid value|Unsupported value|Duplicate value|Not found|Too many): "
    rf"(?:{_QUOTED}|(?:[\w.&*]*[\[{{(]).*[\]}})]|[^:]*)(?=: |$)"
)
_CHOICES = "supported values: "  # what follows comes from the schema
_GOT = re.compile(r",? got .*")
# Someone else wrote these messages, so they can hold anything.
_FREE_TEXT = (Reason.WEBHOOK_DENIED, Reason.POLICY_DENIED)
_SHORTEST_VALUE, _LONGEST_LINE, _MOST_LINES = 4, 300, 10


def reason_lines(error: ApiError, versions: list[Resource], redactor: Redactor) -> tuple[str, ...]:
    """A line for each field that the server names. `versions` are the new object and any live one."""
    new = versions[0]
    values = {value for version in versions for value in _values(version.data)} - {new.namespace}
    causes = [cause for cause in error.causes if cause.field] or [Cause("", "", error.server_message)]
    is_free_text = error.reason in _FREE_TEXT or not is_built_in(new) or not error.causes
    lines = []
    for field, kind, message in causes[:_MOST_LINES]:
        text = _GOT.sub("", _VALUE.sub(r"\1", message.strip().partition("\n")[0]))
        if new.kind == "Secret" and is_free_text:
            text = ""
        text, lead, choices = text.partition(_CHOICES) if kind == "FieldValueNotSupported" else (text, "", "")
        text = _QUOTED_TEXT.sub(lambda m: HIDDEN if _quotes(m[1], values, new) else m[0], redactor.text(text))
        for value in sorted(values - {new.name, new.kind}, key=len, reverse=True) if is_free_text else ():
            if len(value) >= _SHORTEST_VALUE and value in text:
                text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", HIDDEN, text)
        lines.append(": ".join(filter(None, (field.removeprefix("."), (text + lead + choices)[:_LONGEST_LINE]))))
    return tuple(filter(None, dict.fromkeys(lines)))


def conflict_lines(error: ApiError) -> tuple[str, ...]:
    """These name only fields and their managers."""
    return tuple(f"{cause.field.removeprefix('.')}: {cause.message}" for cause in error.causes[:_MOST_LINES])


def _quotes(text: str, values: set[str], new: Resource) -> bool:
    return text != new.name and ("\\" in text or text in values or (len(text) > 8 and any(text in v for v in values)))


def _values(data: Object) -> set[str]:
    """Each value and each of its lines, but for those that identify the object or its managers."""
    found: set[str] = set()
    pending = [(pointer, child) for pointer, child in children(data) if pointer != "/apiVersion"]
    while pending:
        pointer, value = pending.pop()
        if not isinstance(value, dict | list):
            found |= {str(value), *(line.strip() for line in str(value).splitlines())}
        elif pointer != "/metadata/managedFields":
            pending += children(value, pointer)
    return found
