"""What renames and failed revisions break or leave behind. It edits nothing."""

from collections.abc import Iterator
from shlex import join as shell_join

from postrender.baseline import Baseline
from postrender.findings import Finding
from postrender.manifest.index import Index
from postrender.manifest.pointer import dotted, get_text
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Stream
from postrender.passes.immutables import Immutables, Rename, way_on
from postrender.passes.references import likely_references, references_of

_BEFORE_THE_RENAME = {"pre-upgrade", "pre-rollback"}
_INSTALL_ONLY = {"pre-install", "post-install"}


def review(immutables: Immutables, baseline: Baseline) -> list[Finding]:
    findings = list(_leftovers(immutables, baseline))
    if immutables.renames:
        findings += [*_broken_hooks(immutables, baseline.hooks or Stream("")), *_unknown_references(immutables)]
    for rename in immutables.renames:
        findings += _costs(rename, baseline)
    return findings


def _costs(rename: Rename, baseline: Baseline) -> Iterator[Finding]:
    resource, old = rename.policy.resource, rename.old
    if rename.is_new and old:
        if cost := rename.policy.cost("rename"):
            yield Finding("warning", resource, cost)
        if baseline.late_failure_deletes:
            message = (
                "if the wait or a post-upgrade hook fails, --cleanup-on-fail deletes the new object after Helm has "
                "deleted the old; then roll back or upgrade again"
            )
            yield Finding("warning", resource, message)
        if old.annotations.get("helm.sh/resource-policy") == "keep":
            message = f"helm.sh/resource-policy is keep, so {old.name} stays in force until you delete it"
            yield Finding("warning", resource, message, ways=(_delete(old, baseline),))
    if resource.kind == "Secret":
        message = f"a chart's `lookup` will not find it as {resource.name}, and may generate new values"
        yield Finding("warning", resource, message)


def _unknown_references(immutables: Immutables) -> Iterator[Finding]:
    renamed = [rename.policy.resource for rename in immutables.renames]
    for resource, (pointer, target, _) in likely_references(immutables.situation.stream, renamed):
        message = (
            f"{dotted(pointer)} seems to name {target.label}, which is now {target.name}; "
            "if so, add it to `references` in the config, or choose another strategy"
        )
        yield Finding("warning", resource, message)


def _broken_hooks(immutables: Immutables, deployed_hooks: Stream) -> Iterator[Finding]:
    stream, config = immutables.situation.stream, immutables.situation.config
    renames = {rename.policy.resource: rename for rename in immutables.renames}
    hooks = [resource for resource in stream.mentioning("helm.sh/hook") if resource.hooks]
    # Helm 3 sends no hooks, so those of the deployed revision are the best guess at the new ones.
    unseen = not hooks and not any(HELM_FILENAME in document.text for document in stream.documents)
    if unseen:
        hooks = deployed_hooks.everything()
    among_hooks, renamed = (Index(resources, immutables.situation.namespace) for resources in (hooks, renames))
    for hook in hooks:
        for target in dict.fromkeys(ref.target for ref in references_of(hook, config, renamed)):
            if among_hooks.find(target.kind, target.chart_name, hook.namespace):
                continue
            if unseen and hook.hooks - _INSTALL_ONLY:
                problem = f"the hook {hook.label} refers to it, and Helm 3 lets no post-renderer edit hooks"
            elif hook.hooks & _BEFORE_THE_RENAME and renames[target].is_new:
                problem = f"the hook {hook.label} refers to it, and runs before the new object exists"
            else:
                continue
            if renames[target].is_new:
                strategies = ("recreate", "hold") if renames[target].old else ("ignore",)
                ways = tuple(way_on(target, strategy) for strategy in strategies)
                yield Finding("block", target, f"it cannot be renamed: {problem}", ways=ways)
            else:
                yield Finding("warning", target, f"it is now {target.name}, but {problem}")


def _leftovers(immutables: Immutables, baseline: Baseline) -> Iterator[Finding]:
    """Helm never deletes what only a failed revision holds."""
    if not (baseline.deployed and baseline.later):
        return

    def identity(resource: Resource) -> tuple[str, ...]:
        return resource.group, resource.kind, resource.namespace or baseline.namespace, resource.name

    def objects(stream: Stream) -> Iterator[Resource]:
        return (resource for document in stream.documents for resource in document.original())

    seen = {identity(resource) for resource in immutables.situation.stream.everything()}
    seen |= {identity(resource) for resource in objects(baseline.deployed)}
    for revision in baseline.later:
        for old in objects(revision):
            if old.name and identity(old) not in seen:
                seen.add(identity(old))
                message = f"{revision.origin} failed, and may have left {old.kind}/{old.name} behind"
                rules = immutables.situation.config.immutable_rules(old)
                if any("recreate" in rule.get("never", ()) for rule in rules):
                    message += "; it may hold data, so look before you delete it"
                yield Finding("warning", None, message, ways=(_delete(old, baseline),))


def _delete(old: Resource, baseline: Baseline) -> str:
    namespace = get_text(old.data, "/metadata/namespace") or baseline.namespace
    kind = f"{old.kind.lower()}.{old.group}".removesuffix(".")
    where = [f"--namespace={namespace}"] if namespace else []
    return shell_join([*baseline.kubectl, *where, "delete", "--ignore-not-found", f"{kind}/{old.name}"])
