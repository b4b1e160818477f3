"""The names that renamed objects get."""

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule
from postrender.context import Context
from postrender.digests import fields_digest, opaque_digest, slow_digest, suffixed_name
from postrender.filters.checksums.content import has_same_files
from postrender.filters.checksums.seeds import revision_seed
from postrender.helm.respelling import may_be_stored_as
from postrender.manifest.pointer import Object, join
from postrender.manifest.resource import ORIGINAL_NAME, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.changes import immutable_values


def new_name(resource: Resource, rules: list[ImmutableRule], context: Context, taken: str = "") -> str:
    """A name other than `taken`. If a failed revision named the same content, it is that name."""
    values = immutable_values(resource, rules)
    limit = first_set(rule.max_name_length for rule in rules) or 253
    if resource.kind == "Secret" and not context.settings.hmac_key:
        for old in context.revisions.versions(resource):
            if old.name not in (taken, resource.chart_name) and _is_same_secret(old, resource, rules):
                return old.name
    name = suffixed_name(resource.chart_name, _digest(resource, values, context), limit)
    if name != taken:
        return name
    # Accepted updates can lead an object away from the values that it was named for, and a refused one back.
    return suffixed_name(resource.chart_name, _digest(resource, values | {"after": taken}, context), limit)


def _digest(resource: Resource, values: Object, context: Context) -> str:
    """A Secret's name is public, so its suffix must not let anyone test guesses at the content."""
    name = resource.chart_name
    if resource.kind != "Secret":
        return fields_digest(name, values)
    if key := context.settings.hmac_key:
        return fields_digest(name, values, key)
    if seed := revision_seed(context):
        return opaque_digest(seed, f"name of {resource.label} after {values.get('after')}")
    return slow_digest(fields_digest(name, values), resource.label)


def _is_same_secret(old: Resource, new: Resource, rules: list[ImmutableRule]) -> bool:
    before, after = (immutable_values(each, rules) | {"/data": None} for each in (old, new))
    return before == after and has_same_files(old, new, None, may_be_stored_as)


def set_name(resource: Resource, name: str) -> None:
    chart_name = resource.chart_name
    resource.put("/metadata/name", name)
    resource.put(join("/metadata/annotations", ORIGINAL_NAME), None if name == chart_name else chart_name)


def renamed_in(stream: Stream) -> list[Resource]:
    """The objects that have another name than the chart gives them."""
    edited = (resource for document in stream.documents if document.edited for resource in document.resources)
    return [resource for resource in edited if resource.name != resource.chart_name and not resource.hooks]
