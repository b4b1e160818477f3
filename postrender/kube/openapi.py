"""Which fields a kind has, by the OpenAPI schema that the server shows to every user."""

import threading
from functools import cache
from urllib.parse import quote

from postrender.kube.api import Request
from postrender.kube.discovery import Discovery
from postrender.kube.errors import ApiError
from postrender.manifest.pointer import Object, get_list, get_map, get_text, steps
from postrender.manifest.resource import ObjectRef


class Schemas:
    """Reads the schemas of an API version when they are first needed. Threads may share it."""

    def __init__(self, discovery: Discovery) -> None:
        self._api = discovery.api
        self._lock = threading.Lock()
        self._read_once = cache(self._read)

    def lacks_field(self, ref: ObjectRef, pointer: str) -> bool:
        """Whether the server drops the field because the kind has none of that name. False if it does not say."""
        with self._lock:
            schemas = self._read_once(ref.api_version)
        name = {"group": ref.group, "version": ref.api_version.rpartition("/")[2], "kind": ref.kind}
        of_kind = (each for each in schemas.values() if name in get_list(each, "/x-kubernetes-group-version-kind"))
        schema: Object = next(of_kind, {})
        for step in steps(pointer):
            if reference := get_text(schema, "/$ref") or get_text(schema, "/allOf/0/$ref"):
                schema = schemas.get(reference.rpartition("/")[2], {})
            properties = get_map(schema, "/properties")
            if properties and step not in properties and not schema.get("x-kubernetes-preserve-unknown-fields"):
                return True
            schema = properties.get(step) or get_map(schema, "/items") or get_map(schema, "/additionalProperties")
        return False

    def _read(self, api_version: str) -> Object:
        path = f"/openapi/v3/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"
        try:
            document = self._api.send(Request(f"read the schema of {api_version}", "GET", path))
        except ApiError:
            return {}
        return get_map(document, "/components/schemas")
