"""The tables of rules/fields.yaml."""

from functools import cache

from postrender.config.kinds import BUILT_IN_GROUPS, MERGE_KEYS
from postrender.config.load import built_in
from postrender.manifest.missing_fields import FieldTables


@cache
def field_tables() -> FieldTables:
    data = built_in("fields")
    return FieldTables(
        typed_groups=BUILT_IN_GROUPS | set(data["typedGroups"]),
        merge_keys=MERGE_KEYS,
        second_keys=data["secondKeys"],
        last_wins=frozenset(data["lastWins"]),
        sets=frozenset(data["sets"]),
        kept_when_empty=frozenset(data["keptWhenEmpty"]),
        without_default=frozenset(data["withoutDefault"]),
        quantities=frozenset(data["quantities"]),
        base64=frozenset(data["base64"]),
    )
