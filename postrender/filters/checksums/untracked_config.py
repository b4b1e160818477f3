"""Names the config whose changes would roll nothing."""

from collections.abc import Iterator

from postrender.config.load import Workload
from postrender.context import Context
from postrender.filters.checksums.dependencies import DEPENDS_ON, OPT, UPGRADE_HOOKS, Dependency, opted
from postrender.filters.checksums.history import History
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import strings
from postrender.manifest.resource import Resource


def unfollowed_config(
    pod: Workload, dependencies: list[Dependency], is_live: bool, context: Context, history: History
) -> Iterator[Finding]:
    """`is_live` says that config from outside the chart is read from the cluster."""
    for dependency in (each for each in dependencies if not each.source and each.is_wanted):
        label = dependency.label
        if is_live and dependency.is_config and not history.is_written_by_upgrade_hook(dependency):
            continue
        if hook := history.hook(dependency):
            yield from _about_hook(pod, hook, context)
        elif dependency.is_declared:
            message = f"{DEPENDS_ON} names {label}, which the chart does not render"
            yield Finding(FindingType.WARNING, pod.resource, message)
        elif context.settings.is_plan and not _is_written_by_one_of(dependencies, dependency):
            message = f"{label} is not from this chart, so a change to it rolls nothing without --live-config"
            yield Finding(FindingType.NOTE, pod.resource, message, source=label)


def _is_written_by_one_of(dependencies: list[Dependency], config: Dependency) -> bool:
    """Whether the workload depends on something like a SealedSecret, which names it."""
    others = (each.source for each in dependencies if each.source and not each.is_config)
    return any(text == config.name for source in others for _, text in strings(source.data))


def _about_hook(pod: Workload, hook: Resource, context: Context) -> Iterator[Finding]:
    if opted(hook.annotations.get(OPT)) is False:
        return
    kind = FindingType.WARNING if hook.hooks & UPGRADE_HOOKS else FindingType.NOTE
    if "pre-upgrade" in hook.hooks:
        why = "and Helm 3 shows a post-renderer no hooks"
    elif "post-upgrade" in hook.hooks:
        why = "which Helm applies only after the pods have started"
    else:
        why = "which no upgrade applies"
    if kind is FindingType.WARNING or context.settings.is_plan:
        message = f"a change to {hook.label} rolls nothing: it is a hook, {why}"
        yield Finding(kind, pod.resource, message, source=hook.label)
