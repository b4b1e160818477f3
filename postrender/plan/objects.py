"""Finds what the upgrade does to each object."""

import json
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property

from postrender.findings import Finding, FindingType
from postrender.helm.ownership import is_kept
from postrender.helm.respelling import may_be_respelled, pin
from postrender.helm.revisions import Status
from postrender.manifest.fields import Difference, field_name
from postrender.manifest.pointer import steps
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Document
from postrender.plan.compare import Comparison, compare, is_record, shown
from postrender.plan.drift import drifted_fields, read_live_objects
from postrender.plan.model import Action, FieldChange, Fold, ObjectPlan
from postrender.plan.privacy import Privacy
from postrender.redact.values import secrets_in
from postrender.upgrade.model import Review


class ObjectPlanner:
    """`plan_objects` fills `version_labels` and `other_hooks`."""

    def __init__(self, result: Review) -> None:
        self._result = result
        self._context = result.context
        self._recreated = {each.resource for each in result.recreates}
        latest = result.context.baseline.latest
        self.follows_failure = bool(latest and latest.status is not Status.DEPLOYED)
        self.version_labels: dict[str, FieldChange] = {}
        self.other_hooks: list[Resource] = []

    def plan_objects(self) -> Iterator[ObjectPlan]:
        for document in self._result.stream.documents:
            for new in document.resources:
                if new.hooks:
                    yield from self._plan_hook(new, document)
                elif new.name:
                    yield self._plan_object(new, document)
        yield from self._plan_dropped()

    @cached_property
    def privacy(self) -> Privacy:
        live = [each for each in self._live.values() if each and each.kind == "Secret"]
        return Privacy([*secrets_in_view(self._result), *live])

    @cached_property
    def _live(self) -> dict[Resource, Resource | None]:
        release = self._context.live
        return read_live_objects(self._result.stream.sent_by_helm(), release) if release else {}

    def _plan_object(self, new: Resource, document: Document) -> ObjectPlan:
        old = self._context.revisions.upgraded_from.find(new)
        if not old:
            return ObjectPlan(new, Action.CREATE, self._shown(compare(None, new).differences, new))
        wanted = self._without_respelling(old, new, document)
        differences, folded = Comparison([], {}) if old is new else compare(old, wanted)
        if not self._context.namespace and old.namespace != new.namespace:  # it may be the release's, or not
            differences.insert(0, Difference(("metadata", "namespace"), old.namespace or None, new.namespace or None))
        for path, was, now in folded.get(Fold.VERSION_LABELS, ()):
            label = shown(Difference(path, was, now), new, self.privacy)._replace(field=field_name(path[-1:]))
            self.version_labels[repr(label)] = label
        plan = ObjectPlan(new, Action.CHANGE, self._shown(differences, new), frozenset(folded))
        if new in self._recreated:
            return plan._replace(action=Action.RECREATE)
        if old.name != new.name:
            return plan._replace(action=Action.RENAME)
        if new in self._live and not self._live[new]:
            return plan._replace(action=Action.CREATE, is_missing=True)
        plan = self._with_drift(plan, old, wanted)
        return plan if plan.fields or plan.folds else plan._replace(action=Action.NONE)

    def _with_drift(self, plan: ObjectPlan, old: Resource, wanted: Resource) -> ObjectPlan:
        live = self._live.get(plan.resource)
        release = self._context.live
        if not (live and release):
            return plan
        # Where the chart changes a field as well, that change is the one to show.
        of_deployed = {each.path: each for each in drifted_fields(live, old, release, self.follows_failure)}
        drift = [
            each
            for each in drifted_fields(live, wanted, release, self.follows_failure)
            if each.path in of_deployed and of_deployed[each.path].new == each.new
        ]
        of_chart = [each for each in drift if not is_record(str(each.path[-1]))]
        fields = tuple(each._replace(is_drift=True) for each in self._shown(of_chart, plan.resource))
        folds = plan.folds | {Fold.RECORDS} if len(of_chart) < len(drift) else plan.folds
        plan = plan._replace(fields=plan.fields + fields, folds=folds)
        workload = self._context.config.workload_of(plan.resource)
        template = steps(workload.pointer) if workload and workload.rule.owns is not None else None
        if template and any(each.path[: len(template)] == template for each in drift):
            roll = Finding(FindingType.ROLL, plan.resource, "its live pod template differs, and Helm puts it back")
            return plan._replace(findings=(roll,))
        return plan

    def _without_respelling(self, old: Resource, new: Resource, document: Document) -> Resource:
        latest = self._context.baseline.latest
        if old is new or (latest and not latest.read_by_helm_4) or not may_be_respelled(document):
            return new
        copy = Resource(deepcopy(new.data))
        pin(document, old, copy, "", is_helm_4=bool(latest) or document.comes_from_helm_4)
        return copy

    def _plan_dropped(self) -> Iterator[ObjectPlan]:
        context = self._context
        deleted = self._result.deleted
        yield from (ObjectPlan(old, Action.DELETE) for old in deleted)
        identities = {old.identity(context.namespace) for old in deleted}
        for old in context.revisions.upgraded_from.dropped(bool(context.config.patches)):
            if old.identity(context.namespace) not in identities:
                why = "Helm keeps it in the cluster" if is_kept(old) else "it is kept, or is gone already"
                note = Finding(FindingType.NOTE, old, f"the chart no longer has it, so it leaves the release; {why}")
                yield ObjectPlan(old, Action.ABANDON, findings=(note,))

    def _plan_hook(self, new: Resource, document: Document) -> Iterator[ObjectPlan]:
        verb = "upgrade" if self._context.revisions.exist else "install"
        if new.hooks.isdisjoint({f"pre-{verb}", f"post-{verb}"}):
            return
        # Helm 3 stores a hook as the chart has it, and Helm 4 as postrender has left it.
        forms = [new, *(each for each in document.original() if each.label == new.label)]
        old = (self._old_hooks or {}).get(new.label)
        old_contents = {_content(old)} if old else self._contents_of_dropped_hooks
        if self._old_hooks is None or not old_contents.isdisjoint(map(_content, forms)):
            self.other_hooks.append(new)
            return
        comparison = compare(old, self._without_respelling(old, new, document) if old else new)
        if comparison.differences:
            yield ObjectPlan(new, Action.HOOK, self._shown(comparison.differences, new))
        else:
            self.other_hooks.append(new)

    @cached_property
    def _old_hooks(self) -> dict[str, Resource] | None:
        """None if they are unknown: a file from `helm get manifest` has none."""
        baseline = self._context.baseline
        stream = baseline.latest.hooks if baseline.latest else baseline.deployed
        hooks = {each.label: each for each in stream.mentioning("helm.sh/hook") if each.hooks} if stream else {}
        return hooks if hooks or baseline.latest else None

    @cached_property
    def _contents_of_dropped_hooks(self) -> set[str]:
        """A new hook with such a content has only got another name."""
        kept = {each.label for each in self._result.stream.mentioning("helm.sh/hook") if each.hooks}
        return {_content(old) for label, old in (self._old_hooks or {}).items() if label not in kept}

    def _shown(self, differences: list[Difference], resource: Resource) -> tuple[FieldChange, ...]:
        return tuple(shown(difference, resource, self.privacy) for difference in differences)


def secrets_in_view(result: Review) -> list[Resource]:
    """Those of the input and of the stored revisions, with their hooks."""
    baseline = result.context.baseline
    streams = [result.stream, *baseline.streams, *([baseline.latest.hooks] if baseline.latest else [])]
    secrets = [secret for stream in streams for secret in secrets_in(stream)]
    release = result.context.live
    if release and release.caller:  # Helm 3 keeps the hooks out of the input
        secrets += [hook for hook in release.hooks.objects or () if hook.kind == "Secret"]
    return secrets


def _content(hook: Resource) -> str:
    """Without its name, which often has the revision or a random part."""
    fields = {field_name(path): value for path, _, value in compare(None, hook).differences}
    return json.dumps([hook.kind, fields], sort_keys=True)
