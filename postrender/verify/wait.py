"""Waits until a release's latest revision is in effect, or until it is clear that it will not be."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from postrender.config.kinds import is_built_in
from postrender.config.load import Config
from postrender.errors import Error
from postrender.filters.bypassed import bypass_notice
from postrender.helm.ownership import Owner
from postrender.helm.release import Release
from postrender.helm.revisions import Revision, Status
from postrender.kube.cluster import Cluster
from postrender.kube.waiting import poll
from postrender.manifest.as_stored import missing_fields
from postrender.manifest.pointer import Object, get, is_within
from postrender.manifest.resource import ObjectRef, Resource
from postrender.manifest.stream import Stream
from postrender.options import Options
from postrender.redact.redactor import Redactor
from postrender.verify.drift import Drift, DriftType, Unchecked, check_config, check_objects, check_old_names
from postrender.verify.rollouts import Rollout, Target, read_rollouts, targets_in

_LONGEST_PAUSE = 0.5
_LAST_HOOKS = {"post-install", "post-upgrade", "post-rollback"}


class Verification(NamedTuple):
    """What verify has found."""

    revision: Revision
    is_applied: bool  # whether Helm has applied the revision
    drifts: list[Drift]
    unchecked: list[Unchecked]
    bypass: str | None  # what the deployed revision undid, if it was made without postrender
    rollouts: list[Rollout]
    # An upgrade or a rollback reports these, and does not fail for them.
    unrelated_drifts: list[Drift]
    unrelated_rollouts: list[Rollout]

    @property
    def is_hopeless(self) -> bool:
        """Whether waiting cannot help."""
        return not self.is_applied or bool(self.drifts) or any(each.status.has_failed for each in self.rollouts)

    @property
    def met(self) -> bool:
        return not self.is_hopeless and all(rollout.met for rollout in self.rollouts)


class Before:
    """A release as it was before an upgrade or a rollback. It tells what that command should have changed."""

    def __init__(self, manifests: list[Stream], namespace: str, rollouts: Iterable[Rollout] = ()) -> None:
        """`manifests` are those of the last revision that ran, and of all since. With none, everything is new."""
        self._manifests = manifests
        self._namespace = namespace
        self.unready = [rollout for rollout in rollouts if not rollout.met]
        self.is_rollback = False
        self.stayed: list[Resource] = []  # the objects that a rollback could not put back

    def adding(self, manifest: Stream) -> "Before":
        """Returns what came before the rollback of an upgrade with this manifest."""
        return Before([*self._manifests, manifest] if self._manifests else [], self._namespace, self.unready)

    def changes(self, resource: Resource, pointer: str = "") -> bool:
        """Whether the field differs in some earlier manifest. With no pointer, whether any of the object does."""
        identity = resource.identity(self._namespace)
        if any(each.identity(self._namespace) == identity for each in self.stayed):
            return False
        new = Owner("", "").marked(resource.data)  # Helm's own marks are no change
        for objects in self._objects:
            if identity not in objects:
                return True
            old = Owner("", "").marked(objects[identity].data)
            fields = [*missing_fields(new, old), *([] if pointer else missing_fields(old, new))]
            if any(is_within(pointer, each.pointer) or is_within(each.pointer, pointer) for each in fields):
                return True
        return not self._objects

    def deletes(self, resource: Resource) -> bool:
        """Whether the command should have deleted an object that the new revision lacks."""
        return bool(self._objects) and all(resource.identity(self._namespace) in objects for objects in self._objects)

    def was_unready(self, rollout: Rollout) -> bool:
        """Whether the workload was not ready before, and nothing has changed it since."""
        return any((each.ref, each.version) == (rollout.ref, rollout.version) for each in self.unready)

    @cached_property
    def _objects(self) -> list[dict[tuple[str, ...], Resource]]:
        return [{each.identity(self._namespace): each for each in one.sent_by_helm()} for one in self._manifests]


class Verifier:
    """Checks the latest revision of a release against the cluster."""

    def __init__(self, release: Release, cluster: Cluster, config: Config, options: Options) -> None:
        self._release = release
        self._revision = release.installed()
        self._owner = Owner(release.name, release.namespace)
        self._cluster = cluster
        self._config = config
        self._options = options
        self._redactor = Redactor([self._revision.manifest, self._revision.hooks])

    def verify(
        self, seconds: float, show: Callable[[list[Rollout]], None], found: list[Drift], before: Before | None = None
    ) -> Verification:
        """`found` is drift that the caller knows of. With `before`, only what should have changed can fail."""
        revision, config, cluster = self._revision, self._config, self._cluster
        result = Verification(
            revision=revision,
            is_applied=revision.status is Status.DEPLOYED or bool(revision.ran or (before and before.stayed)),
            drifts=[],
            unchecked=[],
            bypass=bypass_notice(self._release.baseline(), config, self._options, cluster),
            rollouts=[],
            unrelated_drifts=[],
            unrelated_rollouts=[],
        )
        checks = [
            *found,
            *check_old_names(self._release.baseline(), config, cluster),
            *check_objects(revision.manifest.sent_by_helm(), self._owner, cluster),
            *check_config(revision, config, cluster, self._options),
            *self._not_waited_for(),
        ]
        result = self._await_rollouts(self._adding(result, checks, before), seconds, show, before)
        if result.met:
            # After a `kubectl rollout undo` during the wait, the rollout that completed is not the release's.
            result = self._adding(result, self._check_workloads(), before)
        return result

    def learn_what_ran(self, rollouts: list[Rollout]) -> dict[int, bool]:
        """Returns, by revision, what the rollouts show that no label says yet: that it ran, or that it never did."""
        latest = self._revision
        is_unfinished = latest.status is Status.DEPLOYED and latest.ran is False
        if is_unfinished and all(rollout.has_started for rollout in rollouts):
            # The rollouts say nothing about the revision if someone has edited a pod template.
            return {} if any(map(_edits_a_template, self._check_workloads())) else {latest.number: True}
        stalled = [rollout for rollout in rollouts if rollout.left_serving]
        return dict.fromkeys(self._never_ran(stalled), False) if stalled else {}

    def _never_ran(self, stalled: list[Rollout]) -> list[int]:
        """Returns the unlabelled revisions after the one whose pods still serve.

        If another workload has moved on since then, they did run in part. Going back past them would undo that.
        """
        serving = {str(rollout.ref): rollout.left_serving for rollout in stalled}
        newest = self._pod_templates(self._revision)
        later: list[Revision] = []
        for revision in self._release.newest_first():
            templates = self._pod_templates(revision)
            if any(templates.get(name) != template for name, template in newest.items() if name not in serving):
                break
            if all(_has_pod_of(templates.get(name), pods) for name, pods in serving.items()):
                return [each.number for each in later if each.ran is None and each.is_good]
            later.append(revision)
        return []

    def _pod_templates(self, revision: Revision) -> dict[str, Object]:
        workloads = self._config.workloads_in(revision.manifest)
        return {str(each.resource.ref): each.template for each in workloads if each.rule.owns is not None}

    def rollouts(self) -> list[Rollout]:
        return read_rollouts(self._targets, self._cluster)

    @cached_property
    def _targets(self) -> list[Target]:
        return targets_in(self._revision.manifest, self._config, self._cluster)

    def _check_workloads(self) -> list[Drift | Unchecked]:
        return check_objects((target.resource for target in self._targets), self._owner, self._cluster)

    def _await_rollouts(
        self, result: Verification, seconds: float, show: Callable[[list[Rollout]], None], before: Before | None
    ) -> Verification:
        untouched = self._untouched_workloads(before) if before and before.unready else set()

        def look() -> Verification:
            waited_for, unrelated = [], []
            for rollout in self.rollouts():
                if before and rollout.ref in untouched and not rollout.met and before.was_unready(rollout):
                    unrelated.append(rollout)
                else:
                    waited_for.append(rollout)
            show(waited_for)
            return result._replace(rollouts=waited_for, unrelated_rollouts=unrelated)

        def look_if_final() -> Verification | None:
            with suppress(Error):  # a server that restarts meanwhile is no reason to give up
                if (now := look()).met or now.is_hopeless:
                    return now
            return None

        if (first := look()).met or first.is_hopeless or not seconds:
            return first
        return poll(look_if_final, seconds, longest_pause=_LONGEST_PAUSE) or look()

    def _untouched_workloads(self, before: Before) -> set[ObjectRef]:
        """Returns none if the command changes nothing at all, since it is then a second try to make them run."""
        if not any(map(before.changes, self._revision.manifest.sent_by_helm())):
            return set()
        return {target.ref for target in self._targets if not before.changes(target.resource)}

    def _adding(self, result: Verification, checks: Iterable[Drift | Unchecked], before: Before | None) -> Verification:
        drifts, unrelated, unchecked = list(result.drifts), list(result.unrelated_drifts), list(result.unchecked)
        for each in checks:
            each = each._replace(message=self._redactor.text(each.message))  # it may name a key or a subject
            if isinstance(each, Unchecked):
                unchecked.append(each)
            elif self._is_deleted_by_hook(each):
                unchecked.append(Unchecked(each.ref, "it is not in the cluster, and a hook of the chart names it"))
            elif not before or self._fails_the_command(each, before):
                drifts.append(each)
            elif all((each.ref, each.message) != (known.ref, known.message) for known in result.unrelated_drifts):
                unrelated.append(each)
        return result._replace(drifts=drifts, unrelated_drifts=unrelated, unchecked=unchecked)

    def _fails_the_command(self, drift: Drift, before: Before) -> bool:
        """Whether the upgrade or rollback should have left the cluster without this drift."""
        if not drift.resource:
            return True
        if drift.type is DriftType.LEFTOVER:
            return before.deletes(drift.resource)
        if drift.type is DriftType.CONFIG_CHANGED:
            return not before.is_rollback  # a rollback brings old checksums back, but its pods read the live config
        if drift.type is DriftType.DELETED and not before.stayed:
            # Helm has just created whatever was missing, so something has deleted it since.
            return drift.ref.kind != "Job" and not self._last_hooks
        return before.changes(drift.resource, drift.pointer)

    def _is_deleted_by_hook(self, drift: Drift) -> bool:
        """Some charts have a hook that deletes a finished Job, so that the next upgrade can create it again."""
        if drift.type is not DriftType.DELETED or drift.ref.kind != "Job":
            return False
        specs = (str(hook.data.get("spec")) for hook in self._last_hooks)
        return any(drift.ref.name in spec for spec in specs)

    @cached_property
    def _last_hooks(self) -> list[Resource]:
        """The hooks that run a pod after Helm has applied the manifest."""
        return [hook for hook in self._revision.hooks.select({"Job", "Pod"}) if hook.hooks & _LAST_HOOKS]

    def _not_waited_for(self) -> Iterator[Unchecked]:
        waited_for = {target.resource for target in self._targets}
        for resource in self._revision.manifest.sent_by_helm():
            if resource in waited_for:
                continue
            if self._config.workload_of(resource):
                yield Unchecked(resource.ref, "pods of this kind are not waited for")
            elif not is_built_in(resource):
                yield Unchecked(resource.ref, "no rule says when the controller of this kind has acted on it")


def _has_pod_of(template: Object | None, pods: Iterable[Resource]) -> bool:
    """Labels do not count, because a recreate changes them on running pods."""
    if not template:
        return False
    metadata = {"annotations": get(template, "/metadata/annotations")}
    wanted = template | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
    return any(not missing_fields(wanted, pod.data) for pod in pods)


def _edits_a_template(found: Drift | Unchecked) -> bool:
    return isinstance(found, Drift) and is_within(found.pointer, "/spec/template")
