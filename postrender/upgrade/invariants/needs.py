"""What pods read or run as still exists: Helm deletes no ConfigMap, Secret or ServiceAccount that they need."""

from collections.abc import Iterator
from typing import NamedTuple

from postrender.config.kinds import is_built_in
from postrender.config.load import Workload
from postrender.helm.ownership import RELEASE_NAME, is_kept
from postrender.manifest.pods import embedded_pod_specs, service_account_of
from postrender.manifest.pointer import get, parent, strings
from postrender.manifest.resource import Index, Resource
from postrender.problems import Cause, Problem, warning
from postrender.upgrade.invariants.data import deleted_by_helm, keep_command
from postrender.upgrade.invariants.result import ResultingRelease, consent
from postrender.upgrade.references import references_of

_NEEDED_KINDS = ("ConfigMap", "Secret", "ServiceAccount")
# How the kinds end whose operators create a Secret or a ConfigMap, such as ExternalSecret and SealedSecret.
_MAKERS = {"Secret": ("Secret", "Certificate", "SecretProviderClass", "OnePasswordItem"), "ConfigMap": ("Bundle",)}
# Where such a resource names what it creates. With none of these, that gets the resource's own name.
_MADE_NAME = ("/secretName", "/target/name", "/destination/name", "/managedSecret/name", "/template/metadata/name")
_RUN_ONCE = ("Job", "Pod")


class Need(NamedTuple):
    """Why an object must not be deleted yet."""

    reason: str
    outlasts_rollout: bool  # False if only pods that the rollout replaces need it


def check_needs(result: ResultingRelease) -> Iterator[Problem]:
    """An upgrade keeps what pods need in its manifest. A rollback cannot be edited, so it stops."""
    for old, need in needs_of_pods(result, deletable_config(result)).items():
        if need.outlasts_rollout and still_exists(result, old):
            fixes = (keep_command(old, result.context), consent(old, "let Helm delete it"))
            yield Problem(old, f"Helm would delete it, and {need.reason}", fixes=fixes, cause=Cause.DATA_LOSS)
    yield from _deleted_as_hooks(result)


def deletable_config(result: ResultingRelease) -> list[Resource]:
    """The objects that pods may need and that leave the manifest, unless the user has allowed their deletion."""
    config = (old for old in result.deleted() if old.kind in _NEEDED_KINDS and not old.group)
    return [old for old in config if not (is_kept(old) or result.may_delete(old))]


def still_exists(result: ResultingRelease, old: Resource) -> Resource | None:
    """The live object, if Helm would delete it and no other release has taken it over."""
    current = result.live_or_stored(old)
    if not current or is_kept(current):
        return None
    release = result.context.baseline.release
    return current if not release or current.annotations.get(RELEASE_NAME, release) == release else None


def needs_of_pods(result: ResultingRelease, config: list[Resource]) -> dict[Resource, Need]:
    """Those of the objects that a pod template of the new release names, or that a running pod does."""
    if not config:
        return {}
    named = _Names(result, config)
    needs: dict[Resource, Need] = {}
    for workload, pod in _running_pods(result, config):
        stays = workload and _why_pods_stay(workload)
        who = f"pods of {workload.resource.label}" if workload else f"pods such as {pod.name}"
        need = Need(f"{who} still need it, as {stays}" if stays else f"{who} still run with it", bool(stays))
        needs |= {old: need for old in named.by(pod, is_running=True) if stays or old not in needs}
    replaced = _made_by_an_operator(result, config)
    for reader in result.stream.mentioning("containers"):
        if not reader.hooks or reader.runs_at("post-upgrade", "post-rollback"):
            need = Need(f"the pods of {reader.label} still need it", outlasts_rollout=True)
            needs |= dict.fromkeys(named.by(reader, is_running=False), need)
    return {old: need for old, need in needs.items() if old not in replaced}


class _Names:
    """Finds which of the objects a pod spec names."""

    def __init__(self, result: ResultingRelease, config: list[Resource]) -> None:
        self._context = result.context
        # A pod knows only an object's own name, while an index also answers to the name that the chart gives it.
        self._by_stand_in = {
            Resource({"kind": old.kind, "metadata": {"name": old.name, "namespace": old.namespace}}): old
            for old in config
        }
        self._index = Index(self._by_stand_in, self._context.namespace)

    def by(self, reader: Resource, is_running: bool) -> Iterator[Resource]:
        if not (specs := embedded_pod_specs(reader)):
            return
        for pointer, target, _ in references_of(reader, self._context.config, self._index):
            is_optional = get(reader.data, f"{parent(pointer)}/optional") is True
            # A chart turns a feature off by dropping an optional ConfigMap. A Secret may be the only copy of a key.
            if not is_optional or (target.kind == "Secret" and not (is_running or self._context.is_rollback)):
                yield self._by_stand_in[target]
        for spec in specs:
            if account := self._index.find("ServiceAccount", service_account_of(reader, spec), reader.namespace):
                yield self._by_stand_in[account]


def _running_pods(result: ResultingRelease, config: list[Resource]) -> Iterator[tuple[Workload | None, Resource]]:
    """Each pod that outlives the upgrade, with its workload. Where none can be listed, a stored template stands in."""
    context = result.context
    staying = {each.resource: each for each in result.workloads}
    for namespace in dict.fromkeys(old.namespace or context.namespace for old in config):
        if (pods := result.pods(namespace)) is not None:
            for owner, its_pods in pods.items():
                if owner is None or owner in staying:
                    yield from ((staying[owner] if owner else None, pod) for pod in its_pods)
            continue
        for resource, workload in staying.items():
            # With no cluster in view, nothing says that a rollout is still to come.
            if workload.rule.owns is not None and (context.live or _why_pods_stay(workload)):
                yield from ((workload, old) for old in context.revisions.versions(resource))


def _why_pods_stay(workload: Workload) -> str | None:
    """Says why a new template does not replace all pods of the workload."""
    return next((reason for case, reason in workload.rule.warnings if case.holds_for(workload.resource)), None)


def _made_by_an_operator(result: ResultingRelease, config: list[Resource]) -> set[Resource]:
    """The objects that an operator is to create from now on. It may refuse to while Helm's is still there."""
    made = {
        (kind, name)
        for maker in result.stream.sent_by_helm()
        for kind, endings in _MAKERS.items()
        if maker.kind.endswith(endings) and not is_built_in(maker) and maker.kind != "PushSecret"  # that only reads one
        for name in [text for at, text in strings(maker.data.get("spec")) if at.endswith(_MADE_NAME)] or [maker.name]
    }
    return {old for old in config if (old.kind, old.name) in made}


def _deleted_as_hooks(result: ResultingRelease) -> Iterator[Problem]:
    """Helm creates an object that has become a hook, and then deletes it because it has left the manifest."""
    dropped = [old for old in result.dropped() if old.kind not in _RUN_ONCE and not old.is_kept_for_pods]
    release = result.context.live
    if not dropped or (release and not (release.latest.read_by_helm_4 or result.context.options.is_plan)):
        return  # a warning is not worth another run of Helm 3
    default = result.context.namespace
    unknown = {each.identity(default) for each in result.stream.mentioning("helm.sh/hook") if each.has_unknown_hook}
    for old in deleted_by_helm(result, dropped):
        if old.identity(default) in unknown:
            yield warning(old, "Helm does not know the value of its helm.sh/hook, so it deletes the object")
        elif (hook := result.hook_in_place_of(old)) and "hook-succeeded" not in str(hook.annotations):
            yield warning(old, "it becomes a hook, so Helm creates it and then deletes it; upgrade again to have it")
