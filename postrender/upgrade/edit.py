"""Edits each object until the server accepts it, and makes references follow a new name."""

from collections.abc import Iterator
from itertools import chain

from postrender.config.load import first_set
from postrender.config.rules import Strategy
from postrender.filters.records import HELD
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get, join, steps
from postrender.manifest.resource import ORIGINAL_NAME, STRATEGY, Index, Resource
from postrender.problems import Problem, warning
from postrender.upgrade.answers import Immutable, Mismatch, MismatchCause
from postrender.upgrade.check import check, rehearse
from postrender.upgrade.held_selectors import HeldSelectors, remove_leftover_selector_keys
from postrender.upgrade.hold import hold_immutable_fields, keep_live_value, keep_needed_config, keep_replicas
from postrender.upgrade.immutable_fields import shown_changes
from postrender.upgrade.invariants.result import ResultingRelease
from postrender.upgrade.line_breaks import restore_line_breaks
from postrender.upgrade.model import SELECTOR, Edit, Hold, Record, Rename, Review
from postrender.upgrade.references import follow, references_in_commands, references_of
from postrender.upgrade.rename import new_name, rename_without_check, renamed_in, set_name

# One hold can bring the next refusal to light. A claim, with the most, needs four.
_MOST_EDITS = 6
_MISMATCH_EDITS = {
    MismatchCause.WRONG_MERGE: "a list is rewritten with the same effect, as Helm cannot handle a key that repeats",
    MismatchCause.COLLISION: "a field of the live object is set to null, as it excludes a field of the chart",
}


def objects_to_check(review: Review) -> list[Resource]:
    """With a server, these are all that Helm sends. With none, only the objects that have rules are parsed."""
    if review.context.live:
        return review.stream.sent_by_helm()
    return [each for each in objects_with_rules(review) if each.name and not each.hooks]


def objects_with_rules(review: Review) -> list[Resource]:
    """The objects that may be renamed or held, or may refer to one that is."""
    stream, context = review.stream, review.context
    config, options = context.config, context.options.strategies
    scopes = [rule.scope for table in (config.immutable, config.references, config.workloads) for rule in table]
    asked = stream.mentioning(STRATEGY, *(option.name for option in options))
    if any(option.is_glob for option in options):  # the kind may be in any case
        asked = stream.everything()
    earlier = (d for old in context.baseline.streams for d in old.documents if ORIGINAL_NAME in d.text)
    renamed = [resource for document in earlier for resource in document.original()]
    return stream.select({scope.kind for scope in scopes} | {resource.kind for resource in asked + renamed})


def unmatched_strategies(review: Review) -> Iterator[Problem]:
    options = review.context.options.strategies
    known = [resource for resource in objects_with_rules(review) if not resource.hooks] if options else []
    for option in options:
        if not any(map(option.matches, known)):
            yield warning(None, f"--strategy {option.kind}/{option.name} matches no object")


class Editor:
    def __init__(self, result: ResultingRelease) -> None:
        review = self._review = result.review
        self._result = result
        self._stream = review.stream
        self._context = review.context
        self._selectors = HeldSelectors(result)
        self._done: set[Resource] = set()
        self._waiting: set[Resource] = set()
        self._index = self._hooks = Index((), review.context.namespace)

    def edit_config_and_selectors(self) -> None:
        """Runs before the checksums, which must see the data that a ConfigMap keeps and the labels that pods keep."""
        context = self._context
        restore_line_breaks(self._review)
        sources = config_sources(self._stream)
        changed = [each for each in sources if not (context.live and context.is_as_deployed(each))]
        rehearse(changed, context)
        self._edit_all(changed, known=sources)
        with_new_selector = [
            self._review.record(workload.resource)
            for workload in context.config.workloads_in(self._stream)
            if workload.rule.owns is not None and self._has_new_selector(workload.resource)
        ]
        for record in with_new_selector:
            _use_deployed_name(record)
        rehearse((record.resource for record in with_new_selector), context)
        for record in with_new_selector:
            if isinstance(edit := self._edit_for(record), Hold):
                self._apply(edit)

    def edit_the_rest(self) -> None:
        """Runs after the checksums, since a checksum changes a Job's immutable template."""
        context = self._context
        known, checked = objects_with_rules(self._review), objects_to_check(self._review)
        for hold in keep_replicas(self._result):
            self._apply(hold)
        if context.rehearsal:
            context.rehearsal.changes_nothing = all(map(context.is_as_deployed, checked))
        rehearse(checked, context)
        self._edit_all([each for each in dict.fromkeys(known + checked) if each not in self._done], known)
        if renamed_in(self._stream):  # for objects that refer to each other, and for pods in custom resources
            for resource in dict.fromkeys(known + self._stream.mentioning("containers")):
                self._follow_references(resource)
        self._keep_traffic_and_config()
        self._record_holds()

    def _keep_traffic_and_config(self) -> None:
        """These holds come last, since they depend on what all the workloads will be."""
        for hold in self._selectors.holds_for_rollout():
            self._apply(hold)
        for hold in chain(remove_leftover_selector_keys(self._result), keep_needed_config(self._result)):
            self._apply(hold)

    def _has_new_selector(self, workload: Resource) -> bool:
        old = None if workload.hooks else self._context.revisions.deployed.find(workload)
        return bool(old and get(old.data, SELECTOR) != get(workload.data, SELECTOR))

    def _edit_all(self, resources: list[Resource], known: list[Resource]) -> None:
        """References are followed among the `known` objects."""
        self._index = Index((each for each in known if not each.hooks), self._context.namespace)
        self._hooks = Index((each for each in known if each.hooks), self._context.namespace)
        self._waiting = set(resources)
        for resource in resources:
            self._edit(resource)
        self._done.update(resources)

    def _edit(self, resource: Resource) -> None:
        """What the object refers to is edited first, since a renamed ConfigMap changes a Job's template."""
        if resource not in self._waiting:
            return
        self._waiting.remove(resource)
        self._follow_references(resource)
        if not resource.name or resource.hooks:
            return
        record = self._review.record(resource)
        if rename := rename_without_check(record):
            self._apply(rename)
            return
        _use_deployed_name(record)
        for _ in range(_MOST_EDITS):
            if edit := self._edit_for(record):
                self._apply(edit)
            if not isinstance(edit, Hold):
                return

    def _edit_for(self, record: Record) -> Edit | None:
        """The edit that gets the object past the server's answer, if there is one."""
        if record.is_ignored or record.refusal(record.requested_strategy):
            return None
        answer = check(record)
        if hold := keep_live_value(record.resource, answer):
            return hold
        match answer:
            case Mismatch():
                return _edit_for_mismatch(record, answer)
            case Immutable():
                return self._edit_for_immutable(record, answer)
        return None

    def _edit_for_immutable(self, record: Record, answer: Immutable) -> Edit | None:
        for strategy in record.strategies(answer):
            if strategy is Strategy.HOLD and (hold := hold_immutable_fields(record, answer, self._selectors)):
                return hold
            if strategy is Strategy.RENAME:
                name = new_name(record, answer.old.name)
                return Rename(record.resource, name, "as an immutable field changed", shown_changes(answer.changes))
            if strategy is Strategy.RECREATE and answer.mismatch and self._context.options.recreate:
                # Helm patches the recreated copy as it would have patched the old object.
                is_copied = not first_set(rule.replace_whole for rule in record.rules)
                return _edit_for_mismatch(record, answer.mismatch) if is_copied else None
        return None

    def _apply(self, edit: Edit) -> None:
        self._review.record(edit.resource).edits.append(edit)
        if isinstance(edit, Rename):
            set_name(edit.resource, edit.name)
            return
        for pointer, value in edit.values.items():
            if value is None:
                edit.resource.remove(pointer)
            else:
                edit.resource.put(pointer, value)
        for other in edit.others:
            self._apply(other)

    def _record_holds(self) -> None:
        """Lists the held fields in an annotation, by which the next upgrade tells a standing hold from a new one."""
        for resource, record in self._review.records.items():
            if not (fields := {field for edit in record.edits for field in _held_fields(edit)}):
                continue
            deployed = self._context.revisions.deployed.find(resource)
            before = set(str(deployed.annotations.get(HELD)).split(",")) if deployed else set()
            record.edits = [
                edit._replace(is_new=not _held_fields(edit) <= before) if isinstance(edit, Hold) else edit
                for edit in record.edits
            ]
            resource.put(join("/metadata/annotations", HELD), ",".join(sorted(fields)))

    def _follow_references(self, resource: Resource) -> None:
        for reference in list(references_of(resource, self._context.config, self._index)):
            target = reference.target
            self._edit(target)
            if not (resource.hooks and self._hooks.find(target.kind, target.chart_name, resource.namespace)):
                follow(resource, reference)
        for command in references_in_commands(resource, self._index, self._context):
            for target in command.targets:
                self._edit(target)
            command.follow()


def _use_deployed_name(record: Record) -> None:
    """Gives the object the name that it has in the release."""
    if versions := record.versions:
        set_name(record.resource, versions[0].name)


def _edit_for_mismatch(record: Record, answer: Mismatch) -> Hold | None:
    if not answer.edit:
        return None
    return Hold(record.resource, answer.edit, f"{_MISMATCH_EDITS[answer.why]} ({'; '.join(answer.fields)})")


def _held_fields(edit: Edit) -> set[str]:
    """Such as spec.selector. Only two steps are taken, as the keys and indexes below them may change."""
    if not isinstance(edit, Hold):
        return set()
    return {".".join(steps(pointer)[: 2 if pointer.startswith("/spec/") else 1]) for pointer in edit.values}
