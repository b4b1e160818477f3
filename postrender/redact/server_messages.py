"""Turns the server's reason for a refusal into lines that quote no field's value."""

import re

from postrender.config.kinds import is_built_in
from postrender.findings import HIDDEN
from postrender.kube.errors import ApiError, Cause, Reason
from postrender.manifest.pointer import Object, children, steps
from postrender.manifest.resource import Resource
from postrender.redact.mask import names_in
from postrender.redact.redactor import Redactor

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
# The server puts this in front of such a message.
_DENIER = re.compile(
    r"""ValidatingAdmissionPolicy '[\w.-]+' (?:with binding '[\w.-]+' )?denied request:"""
    r"""|admission webhook "[\w.-]+" denied the request:"""
)
# Words of the server's own sentences, which are no secret just because the object has them as a value too.
_COMMON_WORDS = {"spec", "status", "metadata", "value", "object", "string", "integer", "true", "false", "True", "False"}
_VERSION = re.compile(r"v\d{1,2}(?:(?:alpha|beta)\d{1,2})?")
_SHORTEST_VALUE = 4
_LONGEST_LINE = 300
_MOST_LINES = 10


def reason_lines(error: ApiError, versions: list[Resource], redactor: Redactor) -> tuple[str, ...]:
    """A line for each field that the server names. `versions` are the new object and any live one."""
    new = versions[0]
    fields = [field for version in versions for field in _fields(version.data)]
    names = {name for version in versions if version.kind != "Secret" for name in names_in(version)}
    public = _public_words(new, fields) | names
    values = {line for _, value in fields for line in (value, *map(str.strip, value.splitlines()))} - public
    causes = [cause for cause in error.causes if cause.field] or [Cause("", "", error.server_message)]
    is_free_text = error.reason in _FREE_TEXT or not is_built_in(new) or not error.causes

    def without_value(match: re.Match[str]) -> str:
        value = match[0].partition(": ")[2].strip('"')
        return match[0] if value in names or (value in public and _VERSION.fullmatch(value)) else match[1]

    def hide_quoted(match: re.Match[str]) -> str:
        return HIDDEN if match[1] not in public and _quotes(match[1], values, new) else match[0]

    lines = []
    for field, kind, message in causes[:_MOST_LINES]:
        text = message.strip().partition("\n")[0]
        denier = _DENIER.search(text) if error.reason in _FREE_TEXT else None
        text = _GOT.sub("", _VALUE.sub(without_value, text[denier.end() :] if denier else text))
        if new.kind == "Secret" and is_free_text:
            text = ""
        text, lead, choices = text.partition(_CHOICES) if kind == "FieldValueNotSupported" else (text, "", "")
        text = _QUOTED_TEXT.sub(hide_quoted, redactor.foreign_line(text))
        if is_free_text:
            text = _without_words(text, values - {new.name, new.kind})
        text = (denier[0] if denier else "") + text + lead + choices
        lines.append(": ".join(filter(None, (field.removeprefix("."), text[:_LONGEST_LINE]))))
    return tuple(filter(None, dict.fromkeys(lines)))


def conflict_lines(error: ApiError) -> tuple[str, ...]:
    """A line for each field that another manager owns. They name only fields and managers."""
    return tuple(f"{cause.field.removeprefix('.')}: {cause.message}" for cause in error.causes[:_MOST_LINES])


def _quotes(text: str, values: set[str], new: Resource) -> bool:
    """Whether a quoted text of the message may come from one of the object's values."""
    return text != new.name and ("\\" in text or text in values or (len(text) > 8 and any(text in v for v in values)))


def _without_words(text: str, words: set[str]) -> str:
    for word in sorted(words, key=len, reverse=True):
        if len(word) >= _SHORTEST_VALUE and word in text:
            text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", HIDDEN, text)
    return text


def _public_words(new: Resource, fields: list[tuple[str, str]]) -> set[str]:
    """The values that may be shown besides names: the namespace, and the names of fields, API versions and classes."""
    if new.kind == "Secret":
        return {new.namespace}
    keys = {step for pointer, _ in fields for step in steps(pointer) if not step.isdecimal()}
    classes = {value for pointer, value in fields if pointer.endswith("ClassName")}
    api_versions = {value for _, value in fields if _VERSION.fullmatch(value)}
    return {new.namespace} | _COMMON_WORDS | keys | classes | api_versions


def _fields(data: Object) -> list[tuple[str, str]]:
    """Each pointer with its value as text, but for the object's API version and its managers."""
    found = []
    pending = [(pointer, child) for pointer, child in children(data) if pointer != "/apiVersion"]
    while pending:
        pointer, value = pending.pop()
        if not isinstance(value, dict | list):
            found.append((pointer, str(value)))
        elif pointer != "/metadata/managedFields":
            pending += children(value, pointer)
    return found
