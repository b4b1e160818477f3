"""Carries out renames and holds in the stream, and makes references follow."""

from collections.abc import Iterable

from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.manifest.index import Index
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.commands import commands_of
from postrender.upgrade.decisions import Hold, Rename
from postrender.upgrade.names import new_name, renamed_in, set_name
from postrender.upgrade.policy import Policy
from postrender.upgrade.references import BEFORE_THE_RENAME, follow, references_of
from postrender.upgrade.rulings import Rulings

# One hold can bring the next refusal to light. A claim, with the most, needs four.
_MOST_EDITS = 6


class Editor:
    def __init__(self, stream: Stream, context: Context, rulings: Rulings, known: list[Resource]) -> None:
        """References are followed among the `known` objects."""
        self._stream = stream
        self._context = context
        self._rulings = rulings
        self._known = known
        self._index = Index((resource for resource in known if not resource.hooks), context.namespace)
        self._hooks = Index((resource for resource in known if resource.hooks), context.namespace)
        self._waiting: dict[Resource, None] = {}

    def edit(self, resources: Iterable[Resource]) -> None:
        self._waiting = dict.fromkeys(resources)
        for resource in list(self._waiting):
            self._edit(resource)

    def hold(self, resource: Resource) -> None:
        """Makes no other edit, so references need not be followed first."""
        policy = Policy(resource, self._context)
        if policy.versions:
            set_name(resource, policy.versions[0].name)
        if isinstance(decision := self._rulings.of(resource, may_edit=True), Hold):
            self._apply(decision)

    def follow_remaining_references(self) -> None:
        """For objects that refer to each other, and for pods in custom resources."""
        if renamed_in(self._stream):
            for resource in dict.fromkeys(self._known + self._stream.mentioning("containers")):
                self._follow_references(resource)

    def _edit(self, resource: Resource) -> None:
        """What the object refers to comes first, since a renamed ConfigMap changes a Job's template."""
        if resource not in self._waiting:
            return
        del self._waiting[resource]
        self._follow_references(resource)
        if not resource.name or resource.hooks:
            return
        policy = Policy(resource, self._context)
        if rename := self._rename_without_verdict(policy):
            self._apply(rename)
            return
        if policy.versions:
            set_name(resource, policy.versions[0].name)
        for _ in range(_MOST_EDITS):
            decision = self._rulings.of(resource, may_edit=True)
            if isinstance(decision, Rename | Hold):
                self._apply(decision)
            if not isinstance(decision, Hold):
                return

    def _rename_without_verdict(self, policy: Policy) -> Rename | None:
        resource = policy.resource
        context = self._context
        if policy.asked not in (None, Strategy.RENAME) or policy.refusal(Strategy.RENAME):
            return None
        if not policy.versions:
            is_suffixed = any(rule.always_rename and rule.scope.holds_for(resource) for rule in policy.rules)
            if context.settings.always_rename and is_suffixed:
                return Rename(resource, new_name(resource, policy.rules, context), "for --always-rename")
            return None
        # After a timeout the old object is gone. A dry run would find nothing in the way, and orphan the new one.
        deployed = policy.versions[0]
        others = {old.name for old in policy.versions} - {deployed.name}
        if others and (name := new_name(resource, policy.rules, context, deployed.name)) in others:
            return None if context.live_version(deployed) else Rename(resource, name, "as a failed revision named it")
        return None

    def _apply(self, decision: Rename | Hold) -> None:
        self._rulings.edits.append(decision)
        if isinstance(decision, Rename):
            set_name(decision.resource, decision.name)
            return
        for pointer, value in decision.values.items():
            if value is None:
                decision.resource.remove(pointer)
            else:
                decision.resource.put(pointer, value)
        for other in decision.others:
            self._apply(other)

    def _follow_references(self, resource: Resource) -> None:
        for reference in list(references_of(resource, self._context.config, self._index)):
            target = reference.target
            self._edit(target)
            if not (resource.hooks and self._hooks.find(target.kind, target.chart_name, resource.namespace)):
                follow(resource, reference)
        if resource.hooks & BEFORE_THE_RENAME:  # such a hook means the old object, often to delete it
            return
        for command in commands_of(resource, self._context.namespace):
            targets = command.targets(self._index)
            for target in targets:
                self._edit(target)
            command.follow([target for target in targets if self._may_follow_in_command(resource, target)], self._index)

    def _may_follow_in_command(self, resource: Resource, target: Resource) -> bool:
        """Not where an earlier rename went unfollowed: that would restart pods although nothing changed."""
        if target.name == target.chart_name:
            return False
        old, old_target = map(self._context.revisions.deployed.find, (resource, target))
        if not (old and old_target and old_target.name == target.name):
            return True
        return not any(target in each.targets(self._index) for each in commands_of(old, self._context.namespace))
