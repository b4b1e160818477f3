"""The names that renamed objects get."""

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule
from postrender.context import Context
from postrender.digests import suffixed_name
from postrender.manifest.pointer import join
from postrender.manifest.resource import ORIGINAL_NAME, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.changes import immutable_values


def new_name(resource: Resource, rules: list[ImmutableRule], context: Context, taken: str = "") -> str:
    values, limit = immutable_values(resource, rules), first_set(rule.max_name_length for rule in rules) or 253
    key = context.settings.hmac_key if resource.kind == "Secret" else b""
    name = suffixed_name(resource.chart_name, values, limit, key)
    # Accepted updates can lead an object away from the values that it was named for, and a refused one back.
    return name if name != taken else suffixed_name(resource.chart_name, values | {"after": taken}, limit, key)


def set_name(resource: Resource, name: str) -> None:
    chart_name = resource.chart_name
    resource.put("/metadata/name", name)
    resource.put(join("/metadata/annotations", ORIGINAL_NAME), None if name == chart_name else chart_name)


def renamed_in(stream: Stream) -> list[Resource]:
    edited = (resource for document in stream.documents if document.edited for resource in document.resources)
    return [resource for resource in edited if resource.name != resource.chart_name and not resource.hooks]
