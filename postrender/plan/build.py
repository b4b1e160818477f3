"""Builds the plan from a review: what happens to each object, hook and CRD, with the findings about it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cached_property

from postrender.config.kinds import is_built_in
from postrender.errors import Error
from postrender.findings import Finding, FindingType, by_object
from postrender.helm.command_line import Verb
from postrender.helm.crds import CrdChange
from postrender.helm.ownership import is_kept
from postrender.helm.respelling import may_be_respelled, pin
from postrender.helm.revisions import Status
from postrender.kube.cluster import in_parallel
from postrender.kube.errors import ApiError
from postrender.manifest.differences import FieldChange
from postrender.manifest.pointer import steps
from postrender.manifest.resource import HELM_FILENAME, Resource
from postrender.manifest.stream import Document, Stream
from postrender.plan.compare import Comparison, HandEdits, compare, fields_only_in, hand_edits, is_record
from postrender.plan.model import Action, CrdPlan, Departure, DepartureType, Fold, ObjectPlan, Plan
from postrender.upgrade.model import Review

_DEPARTURES = {
    FindingType.HOLD: DepartureType.HELD,
    FindingType.REWRITE: DepartureType.HOST_PATH,
    FindingType.PATCH: DepartureType.PATCH,
}
_GRAVE = (Action.DELETE, Action.RECREATE, Action.RENAME, Action.ABANDON)
_RANK = {action: rank for rank, action in enumerate(Action)}
_CHART_FOLDER = re.compile(rf"(?m)(?:^# Source: |{re.escape(HELM_FILENAME)}: ')([^/\s]+)/")


def build_plan(result: Review, has_work: bool = False) -> Plan:
    """`has_work` is whether --recreate has anything to do ahead of Helm."""
    baseline = result.context.baseline
    planner = _Planner(result)
    objects = {each.resource: each for each in planner.objects()}
    groups = by_object([*result.findings, *(finding for each in objects.values() for finding in each.findings)])
    findings = [finding for group in groups.values() for finding in group]
    minor_notes = []
    for resource, group in groups.items():
        if resource:
            plan = objects.get(resource, ObjectPlan(resource, Action.NONE))
            minor_notes += [finding for finding in group if _is_minor_note(finding, plan)]
            objects[resource] = _with_findings(plan, group)
    return Plan(
        release=baseline.release,
        namespace=baseline.namespace or None,
        chart=_chart_of(result.stream),
        revision=baseline.latest.number if baseline.latest else None,
        compared_with=baseline.description if baseline.deployed else None,
        why_not_compared=None if baseline.deployed else baseline.description or "pass --release or --previous",
        objects=sorted(
            (each for each in objects.values() if each.action is not Action.NONE or each.findings), key=_rank
        ),
        crds=[planner.crd(change) for change in result.context.crds or ()],
        release_findings=groups.get(None, []),
        minor_notes=minor_notes,
        departures=[*_carried_names(result.stream), *_departures(findings)],
        version_labels=list(planner.version_labels.values()),
        other_hooks=planner.other_hooks,
        findings=findings,
        is_blocked=result.blocked,
        follows_failure=planner.follows_failure,
        has_work_ahead_of_helm=has_work or result.needs_writes,
    )


class _Planner:
    """Finds what the upgrade does to each object. `objects` also fills `version_labels` and `other_hooks`."""

    def __init__(self, result: Review) -> None:
        self._result = result
        self._context = result.context
        self._redactor = result.redactor
        self._recreated = {each.resource for each in result.recreates}
        latest = result.context.baseline.latest
        self.follows_failure = bool(latest and latest.status is not Status.DEPLOYED)
        self.version_labels: dict[str, FieldChange] = {}
        self.other_hooks: list[Resource] = []

    def objects(self) -> Iterator[ObjectPlan]:
        yield from map(self._object, self._result.stream.sent_by_helm())
        for hook in self._new_hooks:
            yield from self._hook(hook)
        yield from self._dropped()

    def crd(self, change: CrdChange) -> CrdPlan:
        new, live = change.new, change.live
        if not live:
            return CrdPlan(new, is_new=True, is_applied=change.is_applied)
        changes, folded = compare(live, new)
        return CrdPlan(
            new,
            is_new=False,
            is_applied=change.is_applied,
            fields=self._redacted(new, [*changes, *folded.get(Fold.VERSION_LABELS, ())]),
            schema_changes=Fold.SCHEMA in folded,
            added=fields_only_in(new, live),
            removed=fields_only_in(live, new),
        )

    def _object(self, new: Resource) -> ObjectPlan:
        old = self._context.revisions.upgraded_from.find(new)
        if not old:
            return ObjectPlan(new, Action.CREATE, self._redacted(new, compare(None, new).changes))
        wanted = self._without_respelling(old, new)
        changes, folded = Comparison([], {}) if old is new else compare(old, wanted)
        if not self._context.namespace and old.namespace != new.namespace:  # it may be the release's, or not
            changes.insert(0, FieldChange(("metadata", "namespace"), old.namespace or None, new.namespace or None))
        for change in self._redacted(new, folded.get(Fold.VERSION_LABELS, ())):
            label = change._replace(path=change.path[-1:])
            self.version_labels[repr(label)] = label
        changes, undone = self._hand_edits(changes, old, wanted, self._live.get(new))
        plan = ObjectPlan(new, Action.CHANGE, self._redacted(new, changes), frozenset(folded))
        if new in self._recreated:
            return plan._replace(action=Action.RECREATE)
        if old.name != new.name:
            return plan._replace(action=Action.RENAME)
        if new in self._live and not self._live[new]:
            return plan._replace(action=Action.CREATE, is_missing=True)
        plan = self._with_undone_edits(plan, undone)
        return plan if plan.fields or plan.folds else plan._replace(action=Action.NONE)

    def _hand_edits(self, changes: list[FieldChange], old: Resource, new: Resource, live: Resource | None) -> HandEdits:
        release = self._context.live
        if not (live and release):
            return HandEdits(changes, [])
        deployed, wanted = (Resource(release.owner.marked(each.data)) for each in (old, new))
        has_merge_patch = release.rehearsal.flags.patches and not is_built_in(new)
        return hand_edits(changes, deployed, wanted, live, self.follows_failure, has_merge_patch)

    def _with_undone_edits(self, plan: ObjectPlan, undone: list[FieldChange]) -> ObjectPlan:
        of_chart = [each for each in undone if not is_record(str(each.path[-1]))]
        folds = plan.folds | {Fold.RECORDS} if len(of_chart) < len(undone) else plan.folds
        plan = plan._replace(fields=plan.fields + self._redacted(plan.resource, of_chart), folds=folds)
        workload = self._context.config.workload_of(plan.resource)
        template = steps(workload.pointer) if workload and workload.rule.owns is not None else None
        if template and any(each.path[: len(template)] == template for each in undone):
            roll = Finding(FindingType.ROLL, plan.resource, "its live pod template differs, and Helm puts it back")
            return plan._replace(findings=(roll,))
        return plan

    def _without_respelling(self, old: Resource, new: Resource) -> Resource:
        """The new object, with the deployed text where Helm 4 has only changed the line breaks."""
        latest = self._context.baseline.latest
        document = new.document
        if old is new or (latest and not latest.read_by_helm_4):
            return new
        if not (isinstance(document, Document) and may_be_respelled(document)):
            return new
        copy = Resource(deepcopy(new.data))
        pin(document, old, copy, "", is_helm_4=bool(latest) or document.comes_from_helm_4)
        return copy

    def _dropped(self) -> Iterator[ObjectPlan]:
        context = self._context
        deleted = self._result.deleted
        yield from (ObjectPlan(old, Action.DELETE) for old in deleted)
        identities = {old.identity(context.namespace) for old in deleted}
        for old in context.revisions.upgraded_from.dropped(bool(context.config.patches)):
            if old.identity(context.namespace) not in identities:
                why = "Helm keeps it in the cluster" if is_kept(old) else "it is kept, or is gone already"
                note = Finding(FindingType.NOTE, old, f"the chart no longer has it, so it leaves the release; {why}")
                yield ObjectPlan(old, Action.ABANDON, findings=(note,))

    @cached_property
    def _live(self) -> dict[Resource, Resource | None]:
        """The live version of each object, or None if it does not exist. One that cannot be read is left out."""
        found: dict[Resource, Resource | None] = {}
        if not (release := self._context.live):
            return found

        def read(resource: Resource) -> None:
            with suppress(ApiError):
                found[resource] = release.rehearsal.live(resource.ref)

        with suppress(Error):  # the review has reported a cluster that does not answer
            in_parallel(read, self._result.stream.sent_by_helm())
        return found

    def _hook(self, new: Resource) -> Iterator[ObjectPlan]:
        verb = "upgrade" if self._context.revisions.exist else "install"
        if new.hooks.isdisjoint({f"pre-{verb}", f"post-{verb}"}):
            return
        # Helm 3 stores a hook as the chart has it, and Helm 4 as postrender has left it.
        forms = [new]
        if new.document:
            forms += [each for each in new.document.original() if each.label == new.label]
        old = (self._old_hooks or {}).get(new.label)
        old_contents = {_content(old)} if old else self._contents_of_dropped_hooks
        if self._old_hooks is None or not old_contents.isdisjoint(map(_content, forms)):
            self.other_hooks.append(new)
            return
        comparison = compare(old, self._without_respelling(old, new) if old else new)
        if comparison.changes:
            yield ObjectPlan(new, Action.HOOK, self._redacted(new, comparison.changes))
        else:
            self.other_hooks.append(new)

    @cached_property
    def _new_hooks(self) -> list[Resource]:
        """Helm 3 keeps the hooks from a post-renderer. If the chart is known, another render gives them."""
        line, hooks = self._context.helm_line, self._context.hooks
        if line and line.verb is Verb.UPGRADE and hooks and hooks.rendered is not None:
            return hooks.rendered
        return [each for each in self._result.stream.mentioning("helm.sh/hook") if each.hooks]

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
        kept = {hook.label for hook in self._new_hooks}
        return {_content(old) for label, old in (self._old_hooks or {}).items() if label not in kept}

    def _redacted(self, resource: Resource, changes: Iterable[FieldChange]) -> tuple[FieldChange, ...]:
        return tuple(self._redactor.change(resource, change) for change in changes)


def _content(hook: Resource) -> str:
    """The hook without its name, which often has the revision or a random part."""
    fields = {change.field: change.new for change in compare(None, hook).changes}
    return json.dumps([hook.kind, fields], sort_keys=True)


def _with_findings(plan: ObjectPlan, findings: list[Finding]) -> ObjectPlan:
    """Gives the object the findings that are shown beside it. Those that merely stand are listed at the end."""
    shown = (each for each in findings if each.is_new or not (_is_departure(each) or _is_minor_note(each, plan)))
    plan = plan._replace(findings=tuple(shown))
    if plan.findings_of(FindingType.ROLL, FindingType.RENAME):  # these already explain postrender's annotations
        return plan._replace(folds=plan.folds - {Fold.RECORDS})
    return plan


def _is_minor_note(finding: Finding, plan: ObjectPlan) -> bool:
    return finding.type is FindingType.NOTE and bool(finding.source or plan.action not in _GRAVE)


def _is_departure(finding: Finding) -> bool:
    return finding.type in _DEPARTURES and not finding.is_ahead_of_helm


def _departures(findings: list[Finding]) -> Iterator[Departure]:
    for each in filter(_is_departure, findings):
        if each.resource:
            is_kept_object = each.type is FindingType.HOLD and each.resource.is_kept_for_pods
            kind = DepartureType.KEPT if is_kept_object else _DEPARTURES[each.type]
            yield Departure(kind, each.resource, each.message, each.changes, each.is_new)


def _carried_names(stream: Stream) -> Iterator[Departure]:
    for resource in stream.sent_by_helm():
        if resource.name != resource.chart_name and not resource.is_kept_for_pods:
            yield Departure(DepartureType.NAME, resource, f"it lives under the name {resource.name}")


def _rank(plan: ObjectPlan) -> tuple[bool, bool, bool, int]:
    """Sorts blocked objects first, then those that go or are replaced, and then those that need attention."""
    is_blocked = bool(plan.findings_of(FindingType.BLOCK))
    is_grave = plan.action in _GRAVE
    needs_attention = bool(plan.findings_of(FindingType.WARNING, FindingType.DOWNTIME, FindingType.HOLD))
    return not is_blocked, not is_grave, not (is_grave or needs_attention), _RANK[plan.action]


def _chart_of(stream: Stream) -> str | None:
    """The chart's name, as Helm writes it above each object; with its version, if a label has that."""
    name = next((match[1] for document in stream.documents if (match := _CHART_FOLDER.search(document.text))), None)
    labels = Counter(label for resource in stream.everything() if (label := _chart_label(resource)))
    own = (label for label, _ in labels.most_common() if not name or re.match(rf"{re.escape(name)}-v?\d", label))
    return next(own, name)


def _chart_label(resource: Resource) -> str:
    return str(resource.labels.get("helm.sh/chart") or resource.labels.get("chart") or "")
