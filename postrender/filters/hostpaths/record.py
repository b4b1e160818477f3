"""The annotation in which a workload stores the rules that moved its host paths. See docs/reference.md."""

import json

from postrender.config.rules import HostPathRule
from postrender.config.schema import validated
from postrender.errors import Error
from postrender.filters.hostpaths.paths import canonical
from postrender.filters.hostpaths.rule_sets import Profile, RuleSet
from postrender.manifest.pointer import Object, get_int, get_list, get_text

RECORD = "postrender/host-paths"
_VERSION = 1


def format_record(rules: RuleSet) -> str:
    """The annotation's value. It is sorted, so that the order of the options does not change the object."""
    record: Object = {"version": _VERSION}
    if rules.own:
        own = sorted(rules.own, key=lambda rule: (canonical(rule.source), rule.is_exact))
        record["hostPaths"] = list(map(_entry, own))
    if rules.profiles:
        record["profiles"] = [
            {"name": each.name, "auto": each.is_picked, "shared": each.is_shared}
            | {"hostPaths": list(map(_entry, each.rules))}
            for each in sorted(rules.profiles, key=lambda profile: profile.name)
        ]
    return json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def parse_record(text: str, owner: str) -> RuleSet:
    try:
        record = json.loads(text)
        if get_int(record, "/version") != _VERSION:
            raise ValueError("unknown version")
        return RuleSet(_rules(record), tuple(map(_profile, get_list(record, "/profiles"))))
    except (ValueError, RecursionError, Error):
        raise Error(
            f"{owner}: the annotation {RECORD} is damaged, or is from a newer postrender. To go on without it, "
            "give --profile=none beside all the profiles and hostPaths rules that the release needs"
        ) from None


def _profile(entry: object) -> Profile:
    if not isinstance(entry, dict):
        raise ValueError("not a profile")
    return Profile(get_text(entry, "/name"), _rules(entry), entry.get("auto") is True, entry.get("shared") is True)


def _rules(holder: Object) -> tuple[HostPathRule, ...]:
    if not (entries := holder.get("hostPaths")):
        return ()
    config = validated(json.dumps({"hostPaths": entries}, ensure_ascii=False), RECORD)
    return tuple(map(HostPathRule.parse, config["hostPaths"]))


def _entry(rule: HostPathRule) -> Object:
    """The rule as a config file has it, without the keys that have their default value."""
    entry = {
        "from": rule.source,
        "to": rule.target,
        "match": None if rule.is_exact else "prefix",
        "alias": rule.is_alias or None,
        "volumesOnly": rule.is_for_volumes or None,
        "warning": rule.warning,
    }
    return {key: value for key, value in entry.items() if value is not None}
