"""What renames break or cost. It edits nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.helm.command_line import Flag
from postrender.helm.ownership import is_kept
from postrender.manifest.index import Index
from postrender.manifest.pointer import dotted
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.commands import commands_of
from postrender.upgrade.names import renamed_in
from postrender.upgrade.references import BEFORE_THE_RENAME, likely_references, references_of
from postrender.upgrade.strategies import Policy

_INSTALL_ONLY = {"pre-install", "post-install"}


class _Rename(NamedTuple):
    policy: Policy
    old: Resource | None

    @property
    def is_new(self) -> bool:
        """Or else it is carried from the deployed revision."""
        return not self.old or self.old.name != self.policy.resource.name


def review_renames(stream: Stream, context: Context) -> list[Finding]:
    policies = (Policy(resource, context) for resource in renamed_in(stream))
    renames = {policy.resource: _Rename(policy, next(iter(policy.versions), None)) for policy in policies}
    findings: list[Finding] = []
    if renames:
        hooks, are_unseen = _hooks(stream, context)
        unsure = list(_unsure_commands(stream.mentioning("containers") + hooks * are_unseen, context, renames))
        findings += [
            *_broken_hooks(hooks, are_unseen, context, renames),
            *unsure,
            *_unknown_references(stream, renames),
        ]
    for rename in renames.values():
        findings += _costs(rename, context)
    return findings


def _costs(rename: _Rename, context: Context) -> Iterator[Finding]:
    resource, old = rename.policy.resource, rename.old
    if rename.is_new and old:
        if cost := rename.policy.cost(Strategy.RENAME):
            yield Finding(FindingType.WARNING, resource, cost)
        if _late_failure_deletes(context):
            message = (
                "if the wait or a post-upgrade hook fails, --cleanup-on-fail deletes the new object after Helm has "
                "deleted the old; then roll back or upgrade again"
            )
            yield Finding(FindingType.WARNING, resource, message)
        if is_kept(old):
            message = f"helm.sh/resource-policy is keep, so {old.name} stays in force until you delete it"
            yield Finding(FindingType.WARNING, resource, message, ways=(context.delete_command(old),))
    if resource.kind == "Secret":
        message = f"a chart's `lookup` will not find it as {resource.name}, and may generate new values"
        yield Finding(FindingType.WARNING, resource, message)


def _late_failure_deletes(context: Context) -> bool:
    """Whether Helm may fail once all is applied, and then delete what it created and not roll back."""
    line, latest = context.helm_line, context.baseline.latest
    if not (line and latest and line.is_on(Flag.CLEANUP_ON_FAIL)) or line.rolls_back_on_failure:
        return False
    return line.is_on(Flag.WAIT) or any("post-upgrade" in hook.hooks for hook in latest.hooks.everything())


def _unknown_references(stream: Stream, renames: dict[Resource, _Rename]) -> Iterator[Finding]:
    for resource, (pointer, target, _) in likely_references(stream, list(renames)):
        message = (
            f"{dotted(pointer)} seems to name {target.label}, which is now {target.name}; "
            "if so, add it to `references` in the config, or choose another strategy"
        )
        yield Finding(FindingType.WARNING, resource, message)


def _unsure_commands(
    resources: list[Resource], context: Context, renames: dict[Resource, _Rename]
) -> Iterator[Finding]:
    new_renames = [(target, rename) for target, rename in renames.items() if rename.is_new and rename.old]
    for resource in (resource for resource in resources if not resource.hooks & BEFORE_THE_RENAME):
        for command in commands_of(resource, context.namespace):
            for target, rename in new_renames:
                if target is resource or not command.may_name_old(target):
                    continue
                problem = (
                    f"{dotted(command.pointer)} of {resource.label} seems to name it in a way that cannot be followed"
                )
                if rename.policy.asked or resource.hooks:
                    yield Finding(FindingType.WARNING, target, f"it is now {target.name}, but {problem}")
                else:
                    ways = rename.policy.options_for(Strategy.RECREATE, Strategy.RENAME)
                    yield Finding(FindingType.BLOCK, target, f"it cannot be renamed safely: {problem}", ways=ways)


def _hooks(stream: Stream, context: Context) -> tuple[list[Resource], bool]:
    """With whether they are out of our reach."""
    hooks = [resource for resource in stream.mentioning("helm.sh/hook") if resource.hooks]
    # Helm 3 sends no hooks, so those of the deployed revision are the best guess at the new ones.
    are_unseen = not hooks and not any(HELM_FILENAME in document.text for document in stream.documents)
    latest = context.baseline.latest
    return latest.hooks.everything() if are_unseen and latest else hooks, are_unseen


def _broken_hooks(
    hooks: list[Resource], are_unseen: bool, context: Context, renames: dict[Resource, _Rename]
) -> Iterator[Finding]:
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
                ways = rename.policy.options_for(*strategies)
                yield Finding(FindingType.BLOCK, target, f"it cannot be renamed: {problem}", ways=ways)
            else:
                yield Finding(FindingType.WARNING, target, f"it is now {target.name}, but {problem}")
