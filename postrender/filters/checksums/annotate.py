"""Gives each pod template a checksum of every object that it reads."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from postrender.config.load import Workload
from postrender.config.settings import Skippable
from postrender.context import Context
from postrender.filters.checksums.choose import Checksum, Chooser, Why
from postrender.filters.checksums.custom_resources import choose_for_custom_resources
from postrender.filters.checksums.sources import (
    DEPENDS_ON,
    OPT,
    UPGRADE_HOOKS,
    Dependency,
    check_annotations,
    opted,
    unrendered_config,
    wants_checksums,
)
from postrender.filters.checksums.stored import History, StoredWorkload
from postrender.filters.records import (
    LIVE_CONFIG,
    adopted_key,
    annotated_with,
    annotation_pointer,
    checksums_of,
    manifests_with_options,
    put_live_digests,
)
from postrender.findings import Finding, FindingType
from postrender.manifest.pointer import strings
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream

if TYPE_CHECKING:
    from postrender.filters.checksums.live_config import LiveConfig


def add_checksums(stream: Stream, context: Context) -> "Checksums":
    checksums = Checksums(stream, context)
    checksums.add()
    return checksums


class Checksums:
    """The checksums of one stream. After the other edits, rolls.py turns `causes` into the rolls of the upgrade."""

    def __init__(self, stream: Stream, context: Context) -> None:
        self.findings: list[Finding] = []
        self.causes: dict[Workload, list[Checksum]] = {}  # for each stored workload, the checksums that roll it
        self.context = context
        self.history = History(stream, context)
        self.stream = stream
        self._chooser = Chooser(context, self.history)
        self._is_skipped = Skippable.CHECKSUMS in context.options.skip
        self._dependencies: dict[Workload, list[Dependency]] = {}

    def add(self) -> None:
        context = self.context
        pods = context.config.workloads_in(self.stream)
        if self._is_skipped:
            for pod in pods:
                self._annotate(pod, [])
            return
        for pod in pods:
            self._dependencies[pod] = self.history.sources.dependencies_of(pod) if wants_checksums(pod) else []
            check_annotations(pod, self._dependencies[pod])
        rendered = (each for its in self._dependencies.values() for each in its if each.source and each.is_wanted)
        self._chooser.prepare(list(rendered))
        # All checksums are chosen before any edit, since one workload may depend on another.
        chosen = {pod: self._choose_for(pod) for pod in pods}
        chosen |= choose_for_custom_resources(self.stream, context, self.history, self._chooser, self.findings)
        for pod, checksums in chosen.items():
            self._annotate(pod, checksums)
        if self._live_config:
            self.findings += self._live_config.findings
            for pod, its in self._dependencies.items():
                if unrendered_config(its) and pod.rule.scope.holds_for(pod.resource):
                    pod.resource.put(annotation_pointer(LIVE_CONFIG), self._live_config.key_id_for(pod))
        if context.options.adopt and not (context.revisions.exist or context.baseline.release):
            message = "--adopt does nothing here, since there is no deployed revision to compare with"
            self._say(FindingType.NOTE, None, message)

    @cached_property
    def _live_config(self) -> "LiveConfig | None":
        """With neither --live-config nor --no-live-config, the release goes on as it did."""
        outside = unrendered_config(each for its in self._dependencies.values() for each in its)
        baseline, given = self.context.baseline, self.context.options.live_config
        if not outside or given is False:
            return None
        if not (given or any(annotated_with(each, LIVE_CONFIG) for each in baseline.streams)):
            if not any(annotated_with(each, LIVE_CONFIG) for each in manifests_with_options(baseline)):
                return None
            message = "the release remembers --live-config from before an upgrade without postrender"
            self._say(FindingType.NOTE, None, f"{message}; --no-live-config ends that")
        from postrender.filters.checksums.live_config import LiveConfig

        return LiveConfig(outside, self.context, self.history)

    def _choose_for(self, pod: Workload) -> list[Checksum]:
        dependencies = self._dependencies[pod]
        for dependency in (each for each in dependencies if each.is_wanted and not each.source):
            self._explain_unrendered(pod, dependency)
        checksums = [checksum for each in dependencies if (checksum := self._choose(pod, each))]
        scope = pod.rule.scope
        if checksums and not scope.holds_for(pod.resource):
            condition = ", ".join([*scope.when, *scope.unless])
            self._say(FindingType.WARNING, pod.resource, f"gets no checksums, because of {condition}")
            return []
        return checksums

    def _choose(self, pod: Workload, dependency: Dependency) -> Checksum | None:
        if dependency.is_wanted and dependency.source:
            return self._chooser.choose(pod, dependency)
        is_outside = dependency.is_wanted and dependency.is_config
        if is_outside and self._live_config:
            return self._live_config.choose(pod, dependency)
        running = self.history.running(pod)
        if is_outside and self.history.is_deleted_by_upgrade(dependency):
            return Checksum(dependency, None, Why.DELETED)
        if not (record := self.history.record_in(running, dependency)):
            return None
        # Removing a checksum would restart the pods, although neither --no-checksum nor a source that has left the
        # chart changes their config.
        has_left_chart = is_outside and (record.source or LIVE_CONFIG not in record.workload.annotations)
        if dependency.is_opted_out or has_left_chart:
            return Checksum(dependency, record.digest, ends_with_next_roll=True)
        return None

    def _annotate(self, pod: Workload, checksums: list[Checksum]) -> None:
        resource, running = pod.resource, self.history.running(pod)
        stored = running.checksums if running else {}
        rolls = self._decide_roll(pod, running, checksums) if running else True
        for checksum in checksums:
            key, value = checksum.dependency.key, checksum.value
            if value is None or (rolls and checksum.ends_with_next_roll):
                continue
            if rolls or key in stored:
                resource.put(annotation_pointer(key, pod.pointer), value if rolls else stored[key])
            # A plain digest needs no record beside it, since the next upgrade can compute it again.
            if not rolls and (key not in stored or stored[key] not in (value, checksum.plain_digest)):
                resource.put(annotation_pointer(adopted_key(key)), value)
            if not running:
                source = checksum.dependency.label
                self._say(FindingType.CHECKSUM, resource, f"follows {_described(checksum.dependency)}", source)
        if not checksums:
            return
        put_live_digests(resource, {each.dependency.key: each.live_digest for each in checksums if each.live_digest})
        for case, reason in pod.rule.warnings:
            if stored != checksums_of(pod.template) and case.holds_for(resource):
                self._say(FindingType.WARNING, resource, f"a new checksum will not restart all of its pods: {reason}")

    def _decide_roll(self, pod: Workload, running: StoredWorkload, checksums: list[Checksum]) -> bool:
        """Whether the pod template gets the chosen checksums. If not, it keeps the stored ones, and nothing rolls."""
        causes = self.causes[pod] = [each for each in checksums if each.why not in (None, Why.FIRST)]
        if not (checksums or running.checksums):
            return False
        keeps_template = self.history.may_keep_template(pod)
        lost = running.checksums.keys() - {each.dependency.key for each in checksums}
        if lost:
            causes += self._losses(pod, running, lost, keeps_template)
        if causes or lost or not keeps_template or any(self._is_renamed_now(each, running) for each in checksums):
            return True
        if firsts := [each for each in checksums if each.why is Why.FIRST]:
            from postrender.filters.checksums.adoption import check_first_checksums

            rolling, findings = check_first_checksums(pod, running, firsts, self.context, self.history)
            causes += rolling
            self.findings += findings
        return bool(causes)

    def _is_renamed_now(self, checksum: Checksum, running: StoredWorkload) -> bool:
        """The pod template gets a source's new name only after the checksums."""
        source = checksum.dependency.source
        if not (source and checksum.dependency.is_config and source.name != source.chart_name):
            return False
        old = self.history.source_in(running.manifest, checksum.dependency)
        return bool(old and old.name != source.name)

    def _losses(
        self, pod: Workload, running: StoredWorkload, keys: set[str], keeps_template: bool
    ) -> Iterator[Checksum]:
        """Says why the workload loses each of these checksums, unless its new template no longer reads the source."""
        before, after = ({d.key: d for d in self.history.sources.dependencies_of(each)} for each in (running.pod, pod))
        for key, dependency in (before | after).items():
            if key not in keys or not (key in after or keeps_template):
                continue
            if self._is_skipped:
                why = Why.SKIPPED
            elif not (wants_checksums(pod) and pod.rule.scope.holds_for(pod.resource)):
                why = Why.WORKLOAD_OPTED_OUT
            elif key not in after:
                why = Why.NOT_DECLARED
            elif dependency.source or not dependency.is_wanted or (dependency.is_config and self._live_config):
                why = Why.SOURCE_OPTED_OUT
            else:
                why = Why.NO_LIVE_CONFIG if dependency.is_config else Why.DELETED
            yield Checksum(dependency, None, why)

    def _explain_unrendered(self, pod: Workload, dependency: Dependency) -> None:
        """Names a source whose changes would roll nothing."""
        label, is_plan = dependency.label, self.context.options.is_plan
        if dependency.is_config and self._live_config and not self.history.is_written_by_upgrade_hook(dependency):
            return
        if hook := self.history.hook(dependency):
            kind = FindingType.WARNING if hook.hooks & UPGRADE_HOOKS else FindingType.NOTE
            if opted(hook.annotations.get(OPT)) is not False and (kind is FindingType.WARNING or is_plan):
                message = f"a change to {hook.label} rolls nothing: it is a hook, {_why_hook_is_not_followed(hook)}"
                self._say(kind, pod.resource, message, hook.label)
        elif dependency.is_declared:
            self._say(FindingType.WARNING, pod.resource, f"{DEPENDS_ON} names {label}, which the chart does not render")
        elif is_plan and not _is_written_by_one_of(self._dependencies[pod], dependency):
            message = f"{label} is not from this chart, so a change to it rolls nothing without --live-config"
            self._say(FindingType.NOTE, pod.resource, message, label)

    def _say(self, kind: FindingType, resource: Resource | None, message: str, source: str | None = None) -> None:
        self.findings.append(Finding(kind, resource, message, source=source))


def _described(dependency: Dependency) -> str:
    text = dependency.label
    if dependency.keys is not None:
        noun = "keys" if len(dependency.keys) > 1 else "key"
        text += f" ({noun} {', '.join(sorted(dependency.keys))})"
    return text if dependency.source else f"{text} in the cluster"


def _why_hook_is_not_followed(hook: Resource) -> str:
    if "pre-upgrade" in hook.hooks:
        return "and Helm 3 shows a post-renderer no hooks"
    if "post-upgrade" in hook.hooks:
        return "which Helm applies only after the pods have started"
    return "which no upgrade applies"


def _is_written_by_one_of(dependencies: list[Dependency], config: Dependency) -> bool:
    """Whether the workload depends on something like a SealedSecret, which names the ConfigMap or Secret."""
    others = (each.source for each in dependencies if each.source and not each.is_config)
    return any(text == config.name for source in others for _, text in strings(source.data))
