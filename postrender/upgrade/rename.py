"""Renames: the new name, and the checks that a rename breaks nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.config.load import first_set
from postrender.config.rules import ImmutableRule, Scope, Strategy
from postrender.context import Context
from postrender.digests import fields_digest, opaque_digest, slow_digest, suffixed_name
from postrender.errors import Error
from postrender.filters.checksums.choose import revision_seed
from postrender.filters.checksums.stored import has_same_files
from postrender.helm.command_line import Flag
from postrender.helm.ownership import is_kept
from postrender.helm.respelling import may_be_stored_as
from postrender.manifest.pods import terms
from postrender.manifest.pointer import Object, dotted, find, get_int, get_map, get_text, join
from postrender.manifest.resource import ORIGINAL_NAME, Index, ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.problems import Cause, Fix, Problem, warning
from postrender.upgrade.immutable_fields import immutable_values
from postrender.upgrade.model import SELECTOR, Record, Rename, Review
from postrender.upgrade.references import BEFORE_THE_RENAME, old_names_in, references_of

_INSTALL_ONLY = {"pre-install", "post-install"}
# Objects that act by merely existing, so an old one that Helm keeps after a rename does harm.
_IN_FORCE = [
    Scope("RoleBinding", "rbac.authorization.k8s.io"),
    Scope("ClusterRoleBinding", "rbac.authorization.k8s.io"),
    Scope("ResourceQuota", ""),
    Scope("EndpointSlice", "discovery.k8s.io"),
]


def new_name(record: Record, taken: str = "") -> str:
    """The chart's name with a suffix, and never `taken`. The same content gets the same name again."""
    resource, rules, context = record.resource, record.rules, record.context
    values = immutable_values(resource, rules)
    limit = first_set(rule.max_name_length for rule in rules) or 253
    if resource.kind == "Secret" and not context.options.hmac_key:
        for old in context.revisions.versions(resource):
            if old.name not in (taken, resource.chart_name) and _is_same_secret(old, resource, rules):
                return old.name
    name = suffixed_name(resource.chart_name, _digest(resource, values, context), limit)
    if name != taken:
        return name
    # Accepted updates can lead an object away from the values that it was named for, and a refused one back.
    return suffixed_name(resource.chart_name, _digest(resource, values | {"after": taken}, context), limit)


def _digest(resource: Resource, values: Object, context: Context) -> str:
    """The digest for the suffix. A Secret's name is public, so nobody may be able to test guesses against it."""
    name = resource.chart_name
    if resource.kind != "Secret":
        return fields_digest(name, values)
    if key := context.options.hmac_key:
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


def rename_without_check(record: Record) -> Rename | None:
    """The rename for --always-rename, or the one that a failed revision has already made in the cluster."""
    resource, context = record.resource, record.context
    if record.requested_strategy not in (None, Strategy.RENAME) or record.refusal(Strategy.RENAME):
        return None
    if not (versions := record.versions):
        is_suffixed = any(rule.always_rename and rule.scope.holds_for(resource) for rule in record.rules)
        if context.options.always_rename and is_suffixed:
            return Rename(resource, new_name(record), "for --always-rename")
        return None
    # After a timeout the old object is gone. A dry run would find nothing to refuse, and orphan the new one.
    deployed = versions[0]
    others = {old.name for old in versions} - {deployed.name}
    if others and (name := new_name(record, deployed.name)) in others and not context.live_version(deployed):
        return Rename(resource, name, "as a failed revision named it")
    return None


def check_renames(review: Review) -> Iterator[Problem]:
    """What a new rename would break stops the upgrade. It is only a warning if a strategy asks for the rename."""
    records = {resource: review.record(resource) for resource in renamed_in(review.stream)}
    if not records:
        return
    hooks, are_unseen = _hooks(review.stream, review.context)
    breakages = [
        *(each for record in records.values() for each in _own_breakages(record)),
        *_unfollowed_mentions(review, hooks if are_unseen else [], records),
    ]
    problems = list(_broken_hooks(hooks, are_unseen, review.context, records))
    for resource, message, fixes, stops_first_suffix in breakages:
        record = records[resource]
        if _replaces_deployed(record) and not record.requested_strategy:
            fixes += record.fixes(Strategy.RECREATE, Strategy.HOLD, Strategy.RENAME)
            problems.append(_stop(record, f"an immutable field changed, and a rename is not safe: {message}", fixes))
        elif stops_first_suffix and not record.versions and not record.requested_strategy:
            fixes += record.fixes(Strategy.IGNORE, Strategy.RENAME)
            problems.append(_stop(record, f"--always-rename is not safe: {message}", fixes))
        else:
            commands_to_run = (fix for fix in fixes if fix.command)
            problems.append(warning(resource, f"it is now {resource.name}: {message}", *commands_to_run))
    for record in filter(_replaces_deployed, records.values()):
        if cost := record.warning_for(Strategy.RENAME):
            problems.append(warning(record.resource, cost))
    stopped = {problem.resource for problem in problems if problem.blocks}
    yield from (problem for problem in problems if problem.blocks or problem.resource not in stopped)


class _Breakage(NamedTuple):
    renamed: Resource
    message: str
    fixes: tuple[Fix, ...] = ()  # besides the strategies
    stops_first_suffix: bool = False  # whether it also stops --always-rename for an object with no deployed version


_Renamed = dict[Resource, Record]


def _replaces_deployed(record: Record) -> bool:
    """False if the name is carried from the deployed revision, or if the object is new."""
    return any(old.name != record.resource.name for old in record.versions[:1])


def _stop(record: Record, message: str, fixes: tuple[Fix, ...]) -> Problem:
    changes = next((edit.changes for edit in record.edits if isinstance(edit, Rename)), ())
    return Problem(record.resource, message, changes, fixes=fixes, cause=Cause.UNSAFE_RENAME)


def _own_breakages(record: Record) -> Iterator[_Breakage]:
    resource, context = record.resource, record.context
    if resource.kind == "Secret":
        yield _Breakage(resource, "a chart's `lookup` does not find it under a new name, and may generate new values")
    if not _replaces_deployed(record):
        return
    old = record.versions[0]
    current = context.live_version(old) or old
    line = context.helm_line
    if line and line.is_on(Flag.CLEANUP_ON_FAIL) and not context.helm_rolls_back:
        message = "if the wait or a hook fails, --cleanup-on-fail deletes the new object after Helm has deleted the old"
        off = Fix("leave out this flag of Helm's", helm_flags=(f"{Flag.CLEANUP_ON_FAIL.value}=false",))
        yield _Breakage(resource, message, () if record.requested_strategy else (off,))
    if is_kept(current) and any(scope.covers(old) for scope in _IN_FORCE):
        delete = Fix("once you no longer need it", command=context.delete_command(old))
        message = f"helm.sh/resource-policy is keep, so {old.name} stays in force until you delete it"
        yield _Breakage(resource, message, (delete,) if record.requested_strategy else ())
    if not record.long_running and _is_running(current, context):
        yield _Breakage(resource, f"{old.name} is still running, and Helm deletes it; upgrade when it has finished")


def _is_running(live: Resource, context: Context) -> bool:
    """Whether a Pod, or a pod of a Job, has started and not finished."""
    if live.is_core("Pod"):
        phase = get_text(live.data, "/status/phase")
        return phase == "Running" or (phase == "Pending" and bool(find(live.data, "/status/initContainerStatuses/*")))
    if not (context.live and context.config.workload_of(live) and get_int(live.data, "/status/active")):
        return False
    selector = ",".join(map(str, terms(get_map(live.data, SELECTOR))))
    try:
        pods = context.live.cluster.list_of(ObjectRef("v1", "Pod", live.namespace), selector)
    except Error:
        return True
    return any(_is_running(pod, context) for pod in pods)


def _unfollowed_mentions(review: Review, unseen_hooks: list[Resource], records: _Renamed) -> Iterator[_Breakage]:
    for mention in old_names_in(review.stream, unseen_hooks, list(records), review.context.namespace):
        place = f"{dotted(mention.pointer)} of {mention.resource.label}"
        advice = "if it does, add that field to `references` in the config"
        message = f"{place} seems to name it in a way that cannot be followed; {advice}"
        yield _Breakage(mention.target, message, stops_first_suffix=mention.is_command)


def _hooks(stream: Stream, context: Context) -> tuple[list[Resource], bool]:
    """The hooks, and whether they are out of a post-renderer's reach."""
    hooks = [resource for resource in stream.mentioning("helm.sh/hook") if resource.hooks]
    # Helm 3 sends no hooks, so those of the deployed revision are the best guess at the new ones.
    are_unseen = not hooks and not any(document.comes_from_helm_4 for document in stream.documents)
    latest = context.baseline.latest
    return latest.hooks.everything() if are_unseen and latest else hooks, are_unseen


def _broken_hooks(hooks: list[Resource], are_unseen: bool, context: Context, records: _Renamed) -> Iterator[Problem]:
    """Finds the hooks that a rename is sure to break. No strategy makes such a rename right."""
    among_hooks, renamed = (Index(resources, context.namespace) for resources in (hooks, records))
    for hook in hooks:
        for target in dict.fromkeys(ref.target for ref in references_of(hook, context.config, renamed)):
            record = records[target]
            is_new = _replaces_deployed(record) or not record.versions
            if among_hooks.find(target.kind, target.chart_name, hook.namespace):
                continue
            if are_unseen and hook.hooks - _INSTALL_ONLY:
                problem = f"the hook {hook.label} refers to it, and Helm 3 lets no post-renderer edit hooks"
            elif hook.hooks & BEFORE_THE_RENAME and is_new:
                problem = f"the hook {hook.label} refers to it, and runs before the new object exists"
            else:
                continue
            if is_new:
                strategies = (Strategy.RECREATE, Strategy.HOLD) if record.versions else (Strategy.IGNORE,)
                yield _stop(record, f"it cannot be renamed: {problem}", record.fixes(*strategies))
            else:
                yield warning(target, f"it is now {target.name}, but {problem}")
