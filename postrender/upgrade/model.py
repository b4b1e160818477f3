"""The record of one object, with its edits and its action, and the review that collects the records."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from postrender.config.load import Workload, first_set
from postrender.config.rules import ImmutableRule, Strategy
from postrender.context import Context
from postrender.errors import Error, unknown
from postrender.findings import Finding, FindingType
from postrender.manifest.differences import FieldChange
from postrender.manifest.pointer import Object, get
from postrender.manifest.resource import STRATEGY, Resource
from postrender.manifest.stream import Stream
from postrender.problems import Cause, Fix, Problem, by_strategy
from postrender.redact.redactor import Redactor, redactor_for

if TYPE_CHECKING:
    from postrender.filters.checksums.rolls import Roll
    from postrender.upgrade.answers import Answer, Immutable, Unconfirmed


SELECTOR = "/spec/selector"
_PARTICIPLES = {
    Strategy.RENAME: "renamed",
    Strategy.RECREATE: "recreated",
    Strategy.HOLD: "held",
    Strategy.IGNORE: "ignored",
}
# For a kind with no table entry, where only a server can judge.
_EVERY_FIELD = ImmutableRule.parse(
    {"fields": [""], "except": ["/apiVersion", "/metadata", "/status"], "allow": ["set", "unset", "change"]}
)


class Rename(NamedTuple):
    """The object gets another name in the manifest."""

    resource: Resource
    name: str
    why: str
    changes: tuple[FieldChange, ...] = ()


class Hold(NamedTuple):
    """The manifest gets other values than the chart's, mostly those that are deployed."""

    resource: Resource
    values: Object  # by pointer; None removes a field
    message: str
    changes: tuple[FieldChange, ...] = ()
    others: tuple["Hold", ...] = ()  # of objects that have to match it, such as a workload's Services
    is_new: bool = True  # False if the deployed revision has this hold too


Edit = Rename | Hold


class Send(NamedTuple):
    """Helm sends the manifest, with any edits."""


class Ignore(NamedTuple):
    """The user has left the object to Helm, so it is not checked."""


class Patch(NamedTuple):
    """The live object is patched ahead of Helm."""

    resource: Resource
    patch: Object
    message: str
    changes: tuple[FieldChange, ...] = ()


class Recreate(NamedTuple):
    """The live object is deleted and created again ahead of Helm."""

    resource: Resource
    rules: list[ImmutableRule]
    fields: list[str]  # the pointers that take the chart's values
    changes: tuple[FieldChange, ...] = ()
    patch: Patch | None = None  # what the new object needs as well

    @property
    def takes_new_form(self) -> bool:
        """Whether to create the chart's object, and not a copy of the live one with the new `fields`."""
        return bool(first_set(rule.replace_whole for rule in self.rules))


class Delete(NamedTuple):
    """The chart no longer has the object, so Helm deletes it."""


Action = Send | Ignore | Patch | Recreate | Delete


class Record:
    """All that the review knows and decides about one object."""

    def __init__(self, resource: Resource, context: Context) -> None:
        self.resource = resource
        self.context = context
        self.edits: list[Edit] = []
        self.answer: Answer | None = None
        self.answered_at = 0  # the resource's count of edits then
        self.unconfirmed: Unconfirmed | None = None  # set if only the table has judged a change of an immutable field
        self.action: Action = Send()

    @property
    def versions(self) -> list[Resource]:
        """The stored versions of the object, the likeliest to be live first."""
        return self.context.revisions.versions(self.resource)

    @property
    def namesakes(self) -> list[Resource]:
        """The stored versions that have the name which the object has now."""
        return [old for old in self.versions if old.name == self.resource.name]

    @cached_property
    def long_running(self) -> Workload | None:
        """The object as a workload, if a controller keeps its pods running."""
        workload = self.context.config.workload_of(self.resource)
        return workload if workload and workload.rule.owns is not None else None

    @cached_property
    def rules(self) -> list[ImmutableRule]:
        rules = self.context.config.immutable_rules(self.resource)
        return (
            [*rules, _EVERY_FIELD]
            if self.requested_strategy and not first_set(rule.fields for rule in rules)
            else rules
        )

    @cached_property
    def requested_strategy(self) -> Strategy | None:
        """The strategy from `--strategy`, the annotation or the config, in that order."""
        resource = self.resource
        options = [option for option in reversed(self.context.options.strategies) if option.matches(resource)]
        options.sort(key=lambda option: option.is_glob)  # a name counts before a glob
        configured = (rule.strategy for rule in self.context.config.own_immutable if rule.scope.covers(resource))
        return first_set([*(option.strategy for option in options), _annotated_strategy(resource), *configured])

    @property
    def is_ignored(self) -> bool:
        return self.requested_strategy is Strategy.IGNORE

    def strategies(self, answer: "Immutable") -> list[Strategy]:
        """The strategies to try, in order. A rollback runs no post-renderer, so it can neither hold nor rename."""
        if self.context.is_rollback or answer.is_left_by_failed_upgrade:
            return [Strategy.RECREATE]
        strategies = [self.requested_strategy] if self.requested_strategy else self._default_strategies(answer)
        if not self.versions:  # Helm would not delete the old one of an object that it only takes over
            strategies = [Strategy.RECREATE if each is Strategy.RENAME else each for each in strategies]
        return [each for each in strategies if not self.refusal(each)]

    def _default_strategies(self, answer: "Immutable") -> list[Strategy]:
        changes = answer.changes
        default = first_set(change.rule.strategy for change in changes)
        may_recreate = self.context.options.recreate
        # Pods find their peers through the DNS records of such a Service, so it stays headless, as with plain Helm.
        if get(self.resource.data, "/spec/publishNotReadyAddresses") and all(each.is_silently_kept for each in changes):
            return [Strategy.HOLD]
        if not (self.long_running and any(change.field == SELECTOR for change in changes)):
            if default is Strategy.RENAME and may_recreate and any(rule.keeps_name for rule in self.rules):
                return [Strategy.RECREATE]
            return [default] if default else []
        if may_recreate and not self.context.helm_rolls_back:
            return [Strategy.RECREATE]
        has_no_pods = get(answer.current.data, self.long_running.rule.replicas) == 0
        fallback = Strategy.RENAME if default is Strategy.RENAME and has_no_pods else Strategy.RECREATE
        others_are_held = all(change.rule.strategy is Strategy.HOLD for change in changes if change.field != SELECTOR)
        return [Strategy.HOLD, fallback] if others_are_held else [fallback]

    def refusal(self, strategy: Strategy | None) -> str | None:
        """Says why the strategy is never used on this object. None if it may be used."""
        for rule in self.rules:
            if strategy and strategy in rule.never and any(map(rule.scope.holds_for, [self.resource, *self.versions])):
                return f"a {self.resource.kind} is never {_PARTICIPLES[strategy]}: {rule.reason}"
        return None

    def warning_for(self, strategy: Strategy) -> str | None:
        """What the user should know before the strategy is used, such as that a Job runs again."""
        return first_set(rule.warning for rule in self.rules if rule.strategy is strategy)

    def fixes(self, *strategies: Strategy) -> tuple[Fix, ...]:
        """The options that ask for each of these strategies, less those that the object may not have."""
        lacks_consent = not self.context.options.recreate
        return tuple(
            by_strategy(self.resource, each, self.warning_for(each))._replace(
                recreate=each is Strategy.RECREATE and lacks_consent
            )
            for each in strategies
            if not self.refusal(each)
        )


class Review:
    """A record for each object that was reviewed, and the problems and notices of the whole stream."""

    def __init__(self, stream: Stream, context: Context) -> None:
        self.stream = stream
        self.context = context
        self.records: dict[Resource, Record] = {}
        self.rolls: list[Roll] = []  # the workloads whose pod templates change; none are listed for a rollback
        self.problems: list[Problem] = []
        self.other_findings: list[Finding] = []  # what the filters have done, and notes

    def record(self, resource: Resource) -> Record:
        if resource not in self.records:
            self.records[resource] = Record(resource, self.context)
        return self.records[resource]

    def add(self, *found: Problem | Finding) -> None:
        self.problems += (each for each in found if isinstance(each, Problem))
        self.other_findings += (each for each in found if isinstance(each, Finding))

    @property
    def edits(self) -> list[Edit]:
        return [edit for record in self.records.values() for edit in record.edits]

    @property
    def recreates(self) -> list[Recreate]:
        return [record.action for record in self.records.values() if isinstance(record.action, Recreate)]

    @property
    def patches(self) -> list[Patch]:
        alone = [record.action for record in self.records.values() if isinstance(record.action, Patch)]
        return alone + [recreate.patch for recreate in self.recreates if recreate.patch]

    @property
    def ignored(self) -> set[Resource]:
        return {resource for resource, record in self.records.items() if isinstance(record.action, Ignore)}

    @property
    def deleted(self) -> list[Resource]:
        return [resource for resource, record in self.records.items() if isinstance(record.action, Delete)]

    @property
    def blocked(self) -> bool:
        return any(problem.blocks for problem in self.problems)

    @property
    def needs_writes(self) -> bool:
        """Whether the manifests count on a change to the cluster ahead of Helm."""
        return bool(self.recreates or self.patches)

    @cached_property
    def redactor(self) -> Redactor:
        return redactor_for(self.stream, self.context)

    @property
    def findings(self) -> list[Finding]:
        """All that the user is told, with secrets hidden."""
        return self.findings_among(list)

    def findings_among(self, choose: Callable[[list[Finding]], list[Finding]]) -> list[Finding]:
        """Hides secrets only in the findings that will be shown, since that may cost requests."""
        stopped = {problem.resource for problem in self.problems if problem.cause is Cause.UNSAFE_RENAME}
        edits = [edit for edit in self.edits if not (isinstance(edit, Rename) and edit.resource in stopped)]
        steps: list[Edit | Recreate | Patch | Problem] = [*edits, *self.recreates, *self.patches, *self.problems]
        deletions = (
            Finding(FindingType.DELETE, resource, "the chart no longer has it, so Helm deletes it")
            for resource in self.deleted
        )
        return [
            self.redactor.finding(each) for each in choose([*map(_finding, steps), *deletions, *self.other_findings])
        ]


def _annotated_strategy(resource: Resource) -> Strategy | None:
    if not (word := str(resource.annotations.get(STRATEGY) or "").strip()):
        return None
    known = [strategy.value for strategy in Strategy]
    if word not in known:
        raise Error(f"{resource.label}: {STRATEGY}: {unknown('strategy', word, known)}")
    return Strategy(word)


def _finding(step: Edit | Recreate | Patch | Problem) -> Finding:
    match step:
        case Rename():
            return Finding(FindingType.RENAME, step.resource, f"renamed to {step.name}, {step.why}", step.changes)
        case Hold():
            return Finding(FindingType.HOLD, step.resource, step.message, step.changes, is_new=step.is_new)
        case Patch():
            return Finding(FindingType.PATCH, step.resource, step.message, step.changes, is_ahead_of_helm=True)
        case Recreate():
            message = "deleted and created again under its name, ahead of Helm, as an immutable field changed"
            return Finding(FindingType.RECREATE, step.resource, message, step.changes, is_ahead_of_helm=True)
        case Problem():
            kind = FindingType.BLOCK if step.blocks else FindingType.WARNING
            fixes = [fix for fix in step.fixes if not fix.is_last_resort] or step.fixes
            return Finding(
                kind, step.resource, step.message, step.changes, tuple(map(str, fixes)), details=step.details
            )
