"""What a rename would break. Each harm blocks the upgrade, unless a strategy asks for the rename."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.config.rules import Scope, Strategy
from postrender.context import Context
from postrender.errors import Error
from postrender.findings import Finding, FindingType
from postrender.helm.command_line import Flag
from postrender.helm.ownership import is_kept
from postrender.manifest.index import Index
from postrender.manifest.pointer import dotted, find, get_int, get_map, get_text, parent
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.selector import terms
from postrender.manifest.stream import Stream
from postrender.problems import Fix, Problem
from postrender.upgrade.commands import commands_of
from postrender.upgrade.decisions import Decision, Hold, Rename
from postrender.upgrade.names import renamed_in
from postrender.upgrade.policy import SELECTOR, Policy
from postrender.upgrade.references import BEFORE_THE_RENAME, likely_references, references_of

_INSTALL_ONLY = {"pre-install", "post-install"}


# Objects that act by merely existing, so an old one that Helm keeps after a rename does harm.
IN_FORCE = [
    Scope("RoleBinding", "rbac.authorization.k8s.io"),
    Scope("ClusterRoleBinding", "rbac.authorization.k8s.io"),
    Scope("ResourceQuota", ""),
    Scope("EndpointSlice", "discovery.k8s.io"),
]


class _Rename(NamedTuple):
    policy: Policy
    old: Resource | None  # the deployed version

    @property
    def is_new(self) -> bool:
        """False if the name is carried from the deployed revision."""
        return not self.old or self.old.name != self.policy.resource.name


class _Harm(NamedTuple):
    target: Resource
    message: str
    ways: tuple[Fix, ...] = ()  # besides the strategies


_Renames = dict[Resource, _Rename]


def review_renames(edits: list[Rename | Hold], stream: Stream, context: Context) -> Iterator[Decision | Finding]:
    """The edits, with a block in the place of each harmful rename, and what the other renames cost."""
    risks = list(_risks(stream, context))
    blocked = {risk.resource for risk in risks if isinstance(risk, Problem)}
    changes = {edit.resource: edit.changes for edit in edits if isinstance(edit, Rename)}
    yield from (edit for edit in edits if not (isinstance(edit, Rename) and edit.resource in blocked))
    for risk in risks:
        if isinstance(risk, Problem) and risk.resource:
            yield risk._replace(changes=changes.get(risk.resource, ()))
        elif risk.resource not in blocked:
            yield risk


def _risks(stream: Stream, context: Context) -> Iterator[Problem | Finding]:
    policies = (Policy(resource, context) for resource in renamed_in(stream))
    renames = {policy.resource: _Rename(policy, next(iter(policy.versions), None)) for policy in policies}
    if not renames:
        return
    hooks, are_unseen = _hooks(stream, context)
    yield from _broken_hooks(hooks, are_unseen, context, renames)
    harms = [
        *(harm for rename in renames.values() for harm in _own_harms(rename, context)),
        *_unsure_commands(stream.mentioning("containers") + (hooks if are_unseen else []), context, renames),
        *_unknown_references(stream, renames),
        *_config_of_remaining_pods(stream, context, renames),
    ]
    for target, message, ways in harms:
        policy, old = rename = renames[target]
        if old and rename.is_new and not policy.asked:
            ways += policy.fixes(Strategy.RECREATE, Strategy.HOLD, Strategy.RENAME)
            yield Problem(target, f"an immutable field changed, and a rename is not safe: {message}", fixes=ways)
        else:
            commands = tuple(str(way) for way in ways if way.command)
            yield Finding(FindingType.WARNING, target, f"it is now {target.name}: {message}", fixes=commands)
    for rename in renames.values():
        if rename.old and rename.is_new and (cost := rename.policy.cost(Strategy.RENAME)):
            yield Finding(FindingType.WARNING, rename.policy.resource, cost)


def _own_harms(rename: _Rename, context: Context) -> Iterator[_Harm]:
    resource, old = rename.policy.resource, rename.old
    if resource.kind == "Secret":
        yield _Harm(resource, "a chart's `lookup` does not find it under a new name, and may generate new values")
    if not (old and rename.is_new):
        return
    current = context.live_version(old) or old
    line = context.helm_line
    if line and line.is_on(Flag.CLEANUP_ON_FAIL) and not context.helm_rolls_back:
        message = "if the wait or a hook fails, --cleanup-on-fail deletes the new object after Helm has deleted the old"
        off = Fix("leave out this flag of Helm's", helm_flags=(f"{Flag.CLEANUP_ON_FAIL.value}=false",))
        yield _Harm(resource, message, () if rename.policy.asked else (off,))
    if is_kept(current) and any(scope.covers(old) for scope in IN_FORCE):
        delete = Fix("once you no longer need it", command=context.delete_command(old))
        message = f"helm.sh/resource-policy is keep, so {old.name} stays in force until you delete it"
        yield _Harm(resource, message, (delete,) if rename.policy.asked else ())
    if not rename.policy.long_running and _is_running(current, context):
        yield _Harm(resource, f"{old.name} is still running, and Helm deletes it; upgrade when it has finished")


def _is_running(live: Resource, context: Context) -> bool:
    """Whether a Pod, or a pod of a Job, has started and not finished."""
    if live.is_core("Pod"):
        phase = get_text(live.data, "/status/phase")
        return phase == "Running" or (phase == "Pending" and bool(find(live.data, "/status/initContainerStatuses/*")))
    if not (context.live and context.config.workload_of(live) and get_int(live.data, "/status/active")):
        return False
    selector = ",".join(map(str, terms(get_map(live.data, SELECTOR))))
    try:
        pods = context.live.cluster.list_of(ObjectRef("v1", "Pod", live.namespace), selector).items
    except Error:
        return True
    return any(_is_running(Resource(pod), context) for pod in pods)


def _config_of_remaining_pods(stream: Stream, context: Context, renames: _Renames) -> Iterator[_Harm]:
    """A pod that keeps the old template cannot start again once Helm has deleted what that names."""
    renamed = Index((target for target, rename in renames.items() if rename.is_new and rename.old), context.namespace)
    for pod in context.config.workloads_in(stream):
        reasons = [reason for case, reason in pod.rule.warnings if case.holds_for(pod.resource)]
        if reasons and context.revisions.deployed.find(pod.resource):
            for target in dict.fromkeys(each.target for each in references_of(pod.resource, context.config, renamed)):
                message = f"Helm deletes the old one, which some pods of {pod.resource.label} still need: {reasons[0]}"
                yield _Harm(target, message)


def _unknown_references(stream: Stream, renames: _Renames) -> Iterator[_Harm]:
    for resource, (pointer, target, _) in likely_references(stream, list(renames)):
        is_read_as_command = target.kind == "Job" and parent(pointer).endswith(("/command", "/args"))
        if not (is_read_as_command or resource.hooks & BEFORE_THE_RENAME):
            advice = "if so, add that field to `references` in the config"
            yield _Harm(target, f"{dotted(pointer)} of {resource.label} seems to name it; {advice}")


def _unsure_commands(resources: list[Resource], context: Context, renames: _Renames) -> Iterator[_Harm]:
    targets = [target for target, rename in renames.items() if rename.is_new and rename.old]
    for resource in (resource for resource in resources if not resource.hooks & BEFORE_THE_RENAME):
        for command in commands_of(resource, context.namespace):
            for target in targets:
                if target is not resource and command.may_name_old(target):
                    place = f"{dotted(command.pointer)} of {resource.label}"
                    yield _Harm(target, f"{place} seems to name it in a way that cannot be followed")


def _hooks(stream: Stream, context: Context) -> tuple[list[Resource], bool]:
    """The hooks, and whether they are out of a post-renderer's reach."""
    hooks = [resource for resource in stream.mentioning("helm.sh/hook") if resource.hooks]
    # Helm 3 sends no hooks, so those of the deployed revision are the best guess at the new ones.
    are_unseen = not hooks and not any(document.comes_from_helm_4 for document in stream.documents)
    latest = context.baseline.latest
    return latest.hooks.everything() if are_unseen and latest else hooks, are_unseen


def _broken_hooks(
    hooks: list[Resource], are_unseen: bool, context: Context, renames: _Renames
) -> Iterator[Problem | Finding]:
    """These are certain, so no strategy makes the rename right."""
    among_hooks, renamed = (Index(resources, context.namespace) for resources in (hooks, renames))
    for hook in hooks:
        for target in dict.fromkeys(ref.target for ref in references_of(hook, context.config, renamed)):
            rename = renames[target]
            if among_hooks.find(target.kind, target.chart_name, hook.namespace):
                continue
            if are_unseen and hook.hooks - _INSTALL_ONLY:
                problem = f"the hook {hook.label} refers to it, and Helm 3 lets no post-renderer edit hooks"
            elif hook.hooks & BEFORE_THE_RENAME and rename.is_new:
                problem = f"the hook {hook.label} refers to it, and runs before the new object exists"
            else:
                continue
            if rename.is_new:
                strategies = (Strategy.RECREATE, Strategy.HOLD) if rename.old else (Strategy.IGNORE,)
                yield Problem(target, f"it cannot be renamed: {problem}", fixes=rename.policy.fixes(*strategies))
            else:
                yield Finding(FindingType.WARNING, target, f"it is now {target.name}, but {problem}")
