"""Checks a config file against the JSON Schema that editors use too, naming the line of each mistake."""

import json
import os
import re
from typing import NoReturn

from postrender.errors import Error, unknown
from postrender.files import read_text
from postrender.manifest.parse import Node, YamlError, body_start, parse
from postrender.manifest.pointer import Object, get

RULES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "rules")
SCHEMA = os.path.join(RULES, "config.schema.json")
_TYPES = {
    "object": (dict, "a mapping"),
    "array": (list, "a list"),
    "string": (str, "text (quote numbers, and words like true or no)"),
    "integer": (int, "a whole number"),
    "boolean": (bool, "true or false"),
    "null": (type(None), "empty"),
}


def validated(text: str, path: str) -> Object:
    body = text[body_start(text) :]
    try:
        root = parse(body)
        schema = json.loads(read_text(SCHEMA, "the schema"))
        _check(root, schema, "the config", schema)
    except YamlError as error:
        line = text.count("\n", 0, len(text) - len(body) + error.offset) + 1
        raise Error(f"{path}, line {line}: {error}") from None
    return dict(root.value or {})


def _fail(node: Node, problem: str) -> NoReturn:
    raise YamlError(problem, node.start)


def _check(node: Node, schema: Object, name: str, root: Object) -> None:
    """Validates a node. Supports only the JSON Schema keywords that our schema uses."""
    if node.style == "alias":
        node = node.children[0]
    if "$ref" in schema:
        schema = get(root, schema["$ref"].removeprefix("#"))
    if "type" not in schema:
        return
    value = node.value
    title = schema.get("title", name)
    types = [_TYPES[word] for word in (schema["type"] if isinstance(schema["type"], list) else [schema["type"]])]
    if type(value) not in (python_type for python_type, _ in types):
        _fail(node, f"{name} must be {types[0][1]}")
    if value not in schema.get("enum", [value]):
        _fail(node, unknown(title, value, schema["enum"]))
    if "pattern" in schema and not re.search(schema["pattern"], value):
        _fail(node, f"{name} must be a {title}")
    if "minimum" in schema and value < schema["minimum"]:
        _fail(node, f"{name} must be at least {schema['minimum']}")
    if isinstance(value, list):
        for item in node.children:
            _check(item, schema["items"], f"each entry of {name}", root)
    if isinstance(value, dict):
        _check_keys(node, schema, root)
        for key in schema.get("required", ()):
            if key not in value:
                _fail(node, f'{name} needs "{key}"')


def _check_keys(node: Node, schema: Object, root: Object) -> None:
    seen = set()
    for key, child in node.entries():
        if key.value == "<<":
            for merged in child.children if isinstance(child.value, list) else [child]:
                _check(merged, schema | {"required": ()}, "<<", root)
            continue
        if key.value in seen:
            _fail(key, f'"{key.value}" is given twice; merge the two')
        seen.add(key.value)
        _check(key, schema.get("propertyNames", {}), "the key", root)
        child_schema = schema.get("properties", {}).get(key.value, schema.get("additionalProperties", {}))
        if child_schema is False:
            _fail(key, unknown("key", key.value, schema["properties"]))
        _check(child, child_schema, key.value, root)
