"""Gets each object past its changed immutable fields, by renaming or holding, or else blocks the upgrade."""

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.findings import Finding, FindingType, ShownChange
from postrender.manifest.index import Index
from postrender.manifest.pods import config_sources
from postrender.manifest.resource import ORIGINAL_NAME, STRATEGY, Resource
from postrender.manifest.stream import Stream
from postrender.redact import Redactor
from postrender.upgrade.changes import Change, shown_changes
from postrender.upgrade.commands import commands_of
from postrender.upgrade.hold import can_hold, hold
from postrender.upgrade.names import new_name, renamed_in, set_name
from postrender.upgrade.references import BEFORE_THE_RENAME, follow, references_of
from postrender.upgrade.strategies import Policy
from postrender.upgrade.verdicts import assess
from postrender.upgrade.ways_forward import HOLD_ROUNDS, notes_on, recreate_or_block


def resolve_config(stream: Stream, context: Context) -> list[Finding]:
    sources = config_sources(stream)
    if context.rehearsal:  # several at a time; the resolver asks one by one
        context.rehearsal.of_all(source for source in sources if source.name and not source.hooks)
    return _Resolver(stream, context, sources, known=sources).resolve()


def resolve_other_objects(stream: Stream, context: Context) -> list[Finding]:
    known, done = _concerned(stream, context), set(config_sources(stream))
    findings = _Resolver(stream, context, [resource for resource in known if resource not in done], known).resolve()
    for option in context.settings.strategies:
        if not any(option.matches(resource) and not resource.hooks for resource in known):
            message = f"--strategy {option.kind}/{option.name} matches no object"
            findings.append(Finding(FindingType.WARNING, None, message))
    return findings


def _concerned(stream: Stream, context: Context) -> list[Resource]:
    """The objects that may be renamed or held, or may refer to one that is. The others are never parsed."""
    config, options = context.config, context.settings.strategies
    scopes = [rule.scope for table in (config.immutable, config.references, config.workloads) for rule in table]
    asked = stream.mentioning(STRATEGY, *(option.name for option in options))
    if any(option.is_glob for option in options):  # the kind may be in any case
        asked = stream.everything()
    earlier = (d for old in context.baseline.streams for d in old.documents if ORIGINAL_NAME in d.text)
    renamed = [resource for document in earlier for resource in document.original()]
    return stream.select({scope.kind for scope in scopes} | {resource.kind for resource in asked + renamed})


class _Resolver:
    def __init__(self, stream: Stream, context: Context, resources: list[Resource], known: list[Resource]) -> None:
        """Resolves the `resources`. References are followed among all that are `known`."""
        self._stream, self._context, self._known, self._is_last = stream, context, known, known is not resources
        self._unresolved = dict.fromkeys(resources)
        self._findings: list[Finding] = []
        self._redactor = Redactor([stream, *context.baseline.streams])
        self._index = Index((resource for resource in known if not resource.hooks), context.namespace)
        self._hooks = Index((resource for resource in known if resource.hooks), context.namespace)

    def resolve(self) -> list[Finding]:
        for resource in list(self._unresolved):
            self._resolve(resource)
        if renamed_in(self._stream):  # again, for objects that refer to each other, and for pods in custom resources
            with_pods = self._stream.mentioning("containers")
            for resource in dict.fromkeys(self._known + with_pods * self._is_last):
                self._follow_references(resource)
        return self._findings

    def _resolve(self, resource: Resource) -> None:
        """What the object refers to comes first, since a renamed ConfigMap changes a Job's template."""
        if resource not in self._unresolved:
            return
        del self._unresolved[resource]
        self._follow_references(resource)
        if not resource.name or resource.hooks:
            return
        policy = Policy(resource, self._context)
        if policy.asked and (refusal := policy.refusal(policy.asked)):
            ways = policy.options_for(Strategy.RECREATE, Strategy.HOLD, Strategy.IGNORE)
            message = f"{policy.asked.value} was asked for, but {refusal}"
            self._findings.append(Finding(FindingType.BLOCK, resource, message, ways=ways))
        else:
            self._decide(policy)

    def _follow_references(self, resource: Resource) -> None:
        for reference in list(references_of(resource, self._context.config, self._index)):
            target = reference.target
            self._resolve(target)
            if not (resource.hooks and self._hooks.find(target.kind, target.chart_name, resource.namespace)):
                follow(resource, reference)
        # A hook that runs before the upgrade means the old object, often to delete it.
        for command in () if resource.hooks & BEFORE_THE_RENAME else commands_of(resource, self._context.namespace):
            targets = command.targets(self._index)
            for target in targets:
                self._resolve(target)
            command.follow([target for target in targets if self._may_follow_in_command(resource, target)], self._index)

    def _may_follow_in_command(self, resource: Resource, target: Resource) -> bool:
        """Not where an earlier rename went unfollowed: that would restart pods although nothing changed."""
        revisions = self._context.revisions
        old, old_target = (revisions and revisions.deployed.find(each) for each in (resource, target))
        if target.name == target.chart_name or not (old and old_target and old_target.name == target.name):
            return target.name != target.chart_name
        return not any(target in each.targets(self._index) for each in commands_of(old, self._context.namespace))

    def _decide(self, policy: Policy) -> None:
        resource, settings = policy.resource, self._context.settings
        may_rename = policy.asked in (None, Strategy.RENAME) and not policy.refusal(Strategy.RENAME)
        suffixed = any(rule.always_rename and rule.scope.holds_for(resource) for rule in policy.rules)
        if not policy.versions and settings.always_rename and may_rename and suffixed:
            self._rename(resource, new_name(resource, policy.rules, self._context), "for --always-rename")
            return
        current = policy.versions[0].name if policy.versions else resource.name
        # After a timeout the old object is gone. A dry run would find nothing in the way, and orphan the new one.
        others = {old.name for old in policy.versions} - {current}
        if others and may_rename and (name := new_name(resource, policy.rules, self._context, current)) in others:
            self._rename(resource, name, "as a failed revision already named it")
            return
        if policy.versions:
            set_name(resource, current)
        if policy.asked is not Strategy.IGNORE:
            self._get_past_changes(policy, [old for old in policy.versions if old.name == current])

    def _get_past_changes(self, policy: Policy, versions: list[Resource]) -> None:
        resource, context = policy.resource, self._context
        held: list[Change] = []
        for rounds_left in reversed(range(HOLD_ROUNDS)):
            found = assess(versions, resource, policy.rules, context)
            self._findings += notes_on(resource, found, context)
            if not found.changes:
                break
            strategy, shown = policy.choose(found.changes), self._shown(resource, found.changes)
            if strategy is Strategy.RENAME:
                name = new_name(resource, policy.rules, context, found.old.name)
                self._rename(resource, name, "as an immutable field changed", shown)
                break
            if strategy is not Strategy.HOLD or not rounds_left or not can_hold(found.old, resource, found.changes):
                finding = recreate_or_block(policy, strategy, found, self._stream, context)
                self._findings.append(finding._replace(changes=shown))
                break
            held += found.changes
            hold(found.old, resource, found.changes)
        if held:
            message = "the deployed values stay, as these fields are immutable"
            self._findings.append(Finding(FindingType.HOLD, resource, message, self._shown(resource, held)))

    def _rename(self, resource: Resource, name: str, why: str, changes: tuple[ShownChange, ...] = ()) -> None:
        set_name(resource, name)
        self._findings.append(Finding(FindingType.RENAME, resource, f"renamed to {name}, {why}", changes))

    def _shown(self, resource: Resource, changes: list[Change]) -> tuple[ShownChange, ...]:
        return shown_changes(self._redactor, resource, changes)
