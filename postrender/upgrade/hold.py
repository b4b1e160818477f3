"""Holds: edits that keep an object's deployed or live values in place of the chart's, or keep the whole object."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from postrender.config.load import Workload
from postrender.config.rules import Scope
from postrender.filters.records import HELD
from postrender.findings import changed_field
from postrender.kube.errors import Reason
from postrender.kube.managed_fields import is_helm, managers_of
from postrender.manifest.as_stored import quantity
from postrender.manifest.differences import differences
from postrender.manifest.pointer import Object, children, find, get, get_int, get_list, get_map, join, parent, steps
from postrender.manifest.resource import HELM_FILENAME, KEPT, Resource
from postrender.upgrade.answers import Answer, Conflict, Immutable, Refused, Update
from postrender.upgrade.held_selectors import HeldSelectors
from postrender.upgrade.immutable_fields import Change, claim_templates, comparable, shown_changes
from postrender.upgrade.invariants.needs import deletable_config, needs_of_pods, still_exists
from postrender.upgrade.invariants.result import ResultingRelease, consent
from postrender.upgrade.invariants.traffic import without_nulls
from postrender.upgrade.model import SELECTOR, Hold, Record

_FIELDS_STAY = "the deployed values stay, as these fields are immutable"
_SELECTOR_STAYS = "its deployed selector stays, and its pods keep the labels for that; --recreate gives it the chart's"
_AUTOSCALERS = ("HorizontalPodAutoscaler", "ScaledObject")
_TARGET = "/spec/scaleTargetRef"


class LiveValueAction(Enum):
    KEEP_LIVE = "keep-live"
    KEEP_LARGER = "keep-larger"
    DROP = "drop"


class LiveValueRule(NamedTuple):
    """A field that the server or a controller has set, and that the chart would change or remove."""

    scope: Scope
    field: str
    action: LiveValueAction
    message: str


_CLAIM = Scope("PersistentVolumeClaim", "")
_KEEPS_VOLUME = "the chart names no volume, so the claim keeps the one that it has"
# These edits are made only if the server refuses the object as the chart has it.
_LIVE_VALUES = [
    LiveValueRule(
        _CLAIM._replace(when={"/spec/storageClassName": None}),
        "/spec/storageClassName",
        LiveValueAction.KEEP_LIVE,
        "the chart names no class, so the claim keeps the one that it has",
    ),
    LiveValueRule(
        _CLAIM._replace(unless={"/spec/volumeName": "*"}), "/spec/volumeName", LiveValueAction.KEEP_LIVE, _KEEPS_VOLUME
    ),
    LiveValueRule(
        _CLAIM._replace(when={"/spec/volumeName": ""}), "/spec/volumeName", LiveValueAction.KEEP_LIVE, _KEEPS_VOLUME
    ),
    LiveValueRule(
        _CLAIM,
        "/spec/resources/requests/storage",
        LiveValueAction.KEEP_LARGER,
        "a claim cannot shrink, so it keeps its size",
    ),
    LiveValueRule(
        Scope("ClusterRole", "rbac.authorization.k8s.io", when={"/aggregationRule": "*"}),
        "/rules",
        LiveValueAction.DROP,
        "the rules of an aggregated role are left to its controller",
    ),
    LiveValueRule(
        Scope("StorageClass", "storage.k8s.io", when={"/parameters": {}}),
        "/parameters",
        LiveValueAction.DROP,
        "the server takes an empty map for a change, so it is left out",
    ),
]


def hold_immutable_fields(record: Record, answer: Immutable, selectors: HeldSelectors) -> Hold | None:
    """Keeps the deployed values of the refused fields. None if they do not fit the new object."""
    old, new = answer.old, record.resource
    fields = {change.field for change in answer.changes}
    values = _deployed_values(old, new, answer.changes)
    if not values or ("/spec/volumeClaimTemplates" in fields and _mounts_new_claim(old, new)):
        return None
    shown = shown_changes(answer.changes)
    if not (record.long_running and SELECTOR in fields):
        return Hold(new, values, _FIELDS_STAY, shown)
    if not (found := selectors.hold(record.long_running, old)):
        return None
    labels, others = found
    return Hold(new, values | labels, _SELECTOR_STAYS if fields == {SELECTOR} else _FIELDS_STAY, shown, others)


def keep_live_value(resource: Resource, answer: Answer) -> Hold | None:
    """Copies a value that the server set, such as a claim's storageClassName, into the manifest of a refused object."""
    refusal = answer.evidence if isinstance(answer, Immutable) else answer
    if not (isinstance(refusal, Refused | Conflict) and refusal.update):
        return None
    if refusal.error.reason not in (Reason.INVALID, Reason.FIELD_CONFLICT):
        return None
    holds = (_live_value(rule, resource, refusal.update) for rule in _LIVE_VALUES if rule.scope.covers(resource))
    return next(filter(None, holds), None)


def keep_replicas(result: ResultingRelease) -> Iterator[Hold]:
    """Copies the live count into a workload that an autoscaler takes over, where Helm would set the count back to 1."""
    context = result.context
    counts = {each: count for each in result.workloads if (count := _count_that_helm_would_reset(result, each))}
    scaled = _autoscaled(result, {each.resource.namespace for each in counts}) if counts else set()
    for workload, count in counts.items():
        resource, pointer = workload.resource, workload.rule.replicas
        names = {resource.chart_name, *(old.name for old in context.revisions.versions(resource))}
        if any((resource.namespace or context.namespace, resource.kind, name) in scaled for name in names):
            message = "it keeps its live number of pods, which Helm would set to 1 until its autoscaler next acts"
            yield Hold(resource, {pointer: count}, message, (changed_field(pointer, count, None),))


def _count_that_helm_would_reset(result: ResultingRelease, workload: Workload) -> int | None:
    resource, pointer, context = workload.resource, workload.rule.replicas, result.context
    has_no_count = pointer.startswith("/spec/") and get(resource.data, pointer) is None
    if not (context.live and has_no_count and workload.rule.owns is not None) or resource.hooks:
        return None
    flags = context.live.rehearsal.flags
    old = context.revisions.upgraded_from.find(resource)
    is_null = pointer in dict(children(get(resource.data, parent(pointer)), parent(pointer)))
    if not (old and (get(old.data, pointer) is not None or is_null or flags.force_replace)):
        return None
    if result.review.record(resource).is_ignored or not (live := context.live_version(old)):
        return None
    # Server-side apply leaves a field that another manager has set, so the hold ends once the autoscaler has acted.
    if flags.applies_server_side and not is_null and not all(map(is_helm, managers_of(live, pointer))):
        return None
    count = get_int(live.data, pointer)
    return count if count > 1 else None


def _autoscaled(result: ResultingRelease, namespaces: set[str]) -> set[tuple[str, str, str]]:
    """The namespace, kind and name of each workload that will have an autoscaler, from the chart or from outside."""
    dropped = {old.name for old in result.dropped() if old.kind in _AUTOSCALERS}
    scalers = result.stream.select(_AUTOSCALERS)
    for namespace in namespaces:
        live = result.listed("autoscaling/v2", "HorizontalPodAutoscaler", namespace) or []
        scalers += (each for each in live if each.name not in dropped)
    targets = ((each.namespace or result.context.namespace, get_map(each.data, _TARGET)) for each in scalers)
    return {(namespace, target.get("kind", "Deployment"), target.get("name", "")) for namespace, target in targets}


def keep_needed_config(result: ResultingRelease) -> Iterator[Hold]:
    """Puts each ConfigMap, Secret and ServiceAccount that pods still need back, so that Helm does not delete it."""
    config = deletable_config(result)
    needs = needs_of_pods(result, config)
    stays = {old for old in config if old.is_kept_for_pods and old not in needs and result.is_repeat}
    latest = result.context.baseline.latest
    stored_hooks = {each.label for each in latest.hooks.select({old.kind for old in config})} if latest else set()
    for old in config:
        if not (old in needs or old in stays) or not (current := still_exists(result, old)):
            continue
        # Helm 3 has to run again to show its hooks, so that waits for a sign that one has taken the object's place.
        is_dropped_now = old in needs and needs[old].outlasts_rollout and not old.is_kept_for_pods
        hook = result.hook_in_place_of(old) if is_dropped_now or old.label in stored_hooks else None
        kept = result.stream.append(_copy_to_keep(hook) if hook else _with_live_data(_copy_to_keep(old), current))
        why = needs[old].reason if old in needs else "this upgrade changes nothing else"
        message = (
            f"{old.name} stays in the release, as {why}; the first change after no pod needs it deletes it, "
            f"and so does {consent(old, '').words}"
        )
        yield Hold(kept, {}, message, is_new=not old.is_kept_for_pods)


def _copy_to_keep(resource: Resource) -> Object:
    """If it is a hook, the copy is an ordinary object with the hook's content."""
    data = without_nulls(resource.data)
    annotations = {
        key: value
        for key, value in resource.annotations.items()
        if not key.startswith("helm.sh/hook") and key not in (HELM_FILENAME, HELD)
    }
    data["metadata"]["annotations"] = annotations | {KEPT: "true"}
    return data


def _with_live_data(data: Object, live: Resource) -> Object:
    """Gives each key its live value. Helm would otherwise undo a password that was changed in the cluster.

    A key stays in its field. If a Secret gained `data`, a rollback would remove that, with the keys of others in it.
    """
    stored, current = Resource(data).content(), live.content()
    changed = {key for key, value in stored.items() if current.get(key) != value}
    in_cluster = {field: dict(get_map(live.data, f"/{field}")) for field in ("data", "binaryData", "stringData")}
    for key, content in current.items():
        with suppress(UnicodeDecodeError):  # Helm leaves a live key that leaves stringData
            in_cluster["stringData"][key] = content.decode()
    for field, live_values in in_cluster.items():
        if changed & (values := get_map(data, f"/{field}")).keys():
            data[field] = {key: value for key, value in values.items() if key not in changed}
            data[field] |= {key: live_values[key] for key in values if key in changed and key in live_values}
    return data


def _live_value(rule: LiveValueRule, resource: Resource, update: Update) -> Hold | None:
    if rule.action is LiveValueAction.DROP:
        is_given = rule.field in dict(children(resource.data))  # Helm sends a null too
        return Hold(resource, {rule.field: None}, rule.message) if is_given else None
    given = get(resource.data, rule.field)
    current = get(update.live.data, rule.field)
    if current in (None, given, get(update.result, rule.field)):
        return None
    if rule.action is LiveValueAction.KEEP_LARGER and not _is_larger(current, given):
        return None
    return Hold(resource, {rule.field: current}, rule.message, (changed_field(rule.field, current, given),))


def _is_larger(one: object, other: object) -> bool:
    one, other = quantity(one), quantity(other)
    return isinstance(one, Fraction) and isinstance(other, Fraction) and one > other


def _deployed_values(old: Resource, new: Resource, changes: list[Change]) -> Object:
    held = Resource(deepcopy(new.data))
    if new.is_core("Secret") and any(change.field == "/data" for change in changes):
        held.put("/data", comparable(new)["data"])
        held.put("/stringData", None)
    for change in changes:
        _restore_list_items(old, held, change.pointer)
        held.put(change.pointer, change.old)
    return {pointer: value for pointer, _, value in differences(new.data, held.data)}


def _mounts_new_claim(old: Resource, new: Resource) -> bool:
    volumes = {name for _, name in find(new.data, "/spec/template/spec/volumes/*/name")}
    mounted = {name for _, name in find(new.data, "/spec/template/spec/*/*/volumeMounts/*/name")}
    return bool((mounted & claim_templates(new.data)) - volumes - claim_templates(old.data))


def _restore_list_items(old: Resource, new: Resource, pointer: str) -> None:
    """Puts back the list items that the chart dropped, up to the one that the pointer leads through."""
    above = ""
    for step in steps(pointer):
        was = get_list(old.data, above)
        now = get(new.data, above) or []
        if isinstance(now, list) and step.isdecimal() and len(now) <= int(step) < len(was):
            new.put(above, now + was[len(now) : int(step) + 1])
        above = join(above, step)
