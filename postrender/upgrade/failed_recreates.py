"""Undoes what a recreate did ahead of an upgrade that then failed.

Helm removes only what its deployed manifest has. So it would leave a field or a selector's key that the recreate added.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from postrender.config.kinds import ALLOCATED
from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import changed_field
from postrender.manifest.pointer import dotted, find, get, get_map, get_text, join
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem
from postrender.upgrade.changes import Change, Weight, suspects
from postrender.upgrade.decisions import Decision, Hold, Keep, Recreate
from postrender.upgrade.obstacles import obstacles_in_the_cluster
from postrender.upgrade.policy import SELECTOR, Policy

if TYPE_CHECKING:
    from postrender.helm.live_release import LiveRelease

_HAS_FIELD = "a failed upgrade has given it an immutable field that the chart does not have"


def undo_failed_recreates(stream: Stream, context: Context, decisions: list[Decision]) -> list[Decision]:
    return [*undo_recreates(context, decisions), *_remove_selector_keys(stream, context)]


def undo_recreates(context: Context, decisions: list[Decision]) -> list[Decision]:
    """A recreate or a block for each object that still has an immutable field of a failed revision."""
    if not (context.live and context.baseline.failed):
        return []
    policies = (Policy(each.resource, context) for each in decisions if isinstance(each, Keep))
    return [
        _decide(policy, changes, context.live, context)
        for policy in policies
        if policy.asked in (None, Strategy.RECREATE) and (changes := _added_fields(policy, context))
    ]


def _added_fields(policy: Policy, context: Context) -> list[Change]:
    resource = policy.resource
    deployed = context.revisions.deployed.find(resource)
    if not deployed or deployed.name != resource.name or policy.refusal(Strategy.RECREATE):
        return []
    added = {
        change.pointer: change
        for failed in policy.namesakes
        for change in suspects(deployed, failed, policy.rules)
        if change.weight is Weight.REFUSED and change.old is None and get(resource.data, change.pointer) is None
    }
    live = context.live_version(resource) if added else None
    return [change for change in added.values() if live and _has(live, change)]


def _has(live: Resource, change: Change) -> bool:
    value = get(live.data, change.pointer)
    if isinstance(change.new, dict | list):  # the server adds defaults to these
        return bool(value) and isinstance(value, type(change.new))
    # A chart may have pinned the very address or port that the object already had.
    is_allocated = change.pointer in ALLOCATED.get(live.kind, ()) and value != "None"
    return value == change.new and not is_allocated


def _decide(policy: Policy, changes: list[Change], release: "LiveRelease", context: Context) -> Recreate | Problem:
    resource = policy.resource
    fields = list(dict.fromkeys(change.field or change.pointer for change in changes))
    details = tuple(dotted(change.pointer) for change in changes)
    recreate = Recreate(resource, policy.rules, fields)
    ignore = policy.fixes(Strategy.IGNORE)
    if obstacles := list(obstacles_in_the_cluster(recreate, release, context)):
        message = f"{_HAS_FIELD}, and it cannot be recreated: {'; '.join(obstacles)}"
        return Problem(resource, message, details=details, fixes=ignore)
    if context.settings.recreate and not context.helm_rolls_back:
        return recreate
    ways = (
        Fix("let postrender recreate it during the upgrade", recreate=True),
        Fix("with your chart and values; or: make recreate", command=context.recreate_command),
    )
    return Problem(resource, f"{_HAS_FIELD}, and Helm would leave that", details=details, fixes=ways + ignore)


def _remove_selector_keys(stream: Stream, context: Context) -> Iterator[Hold]:
    """Gives a Service a null for each such key, so that Helm's client-side patch removes it."""
    if not (context.rehearsal and context.rehearsal.flags.patches):
        return
    for service in stream.select({"Service"}):
        if service.group or service.hooks or not (selector := get_map(service.data, SELECTOR)):
            continue
        if not (live := context.live_version(service)):
            continue
        deployed = context.revisions.helms_original(service)
        known = selector | get_map(deployed and deployed.data, SELECTOR)
        left = {key: value for key, value in get_map(live.data, SELECTOR).items() if key not in known}
        if left and deployed and _only_helm_set_the_selector(live):
            values = {SELECTOR: selector | dict.fromkeys(left)}
            service.put(SELECTOR, values[SELECTOR])
            shown = tuple(changed_field(join(SELECTOR, key), value, None) for key, value in left.items())
            yield Hold(service, values, "its selector loses the keys that an unfinished upgrade has added", shown)


def _only_helm_set_the_selector(live: Resource) -> bool:
    """Others, such as Argo Rollouts, add keys of their own. postrender writes under Helm's name."""
    entries = (entry for _, entry in find(live.data, "/metadata/managedFields/*"))
    managers = [get_text(each, "/manager") for each in entries if get(each, "/fieldsV1/f:spec/f:selector") is not None]
    return bool(managers) and all(name.startswith("helm") for name in managers)
