"""Gets the verdict and the decision for one object, and remembers them until the object is edited."""

from collections.abc import Iterable

from postrender.context import Context
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.upgrade.blocks import forbidden_strategy
from postrender.upgrade.decide import Decider
from postrender.upgrade.decisions import Decision, Hold, Ignore, Rename
from postrender.upgrade.judge import judge
from postrender.upgrade.policy import Policy
from postrender.upgrade.verdicts import Immutable, Unconfirmed, Unknown, Verdict


class Rulings:
    def __init__(self, stream: Stream, context: Context) -> None:
        self.edits: list[Rename | Hold] = []  # those that have been made in the stream
        self.unconfirmed: dict[Resource, Unconfirmed] = {}  # the objects whose immutable fields only the table judged
        self._context = context
        self._decider = Decider(stream, context)
        self._verdicts: dict[Resource, tuple[int, Verdict]] = {}

    def rehearse(self, resources: Iterable[Resource]) -> None:
        """Asks the server about several objects at a time, so that `of` need not wait for each."""
        if rehearsal := self._context.rehearsal:
            rehearsal.of_all(each for each in resources if each.name and not each.hooks)

    def of(self, resource: Resource, may_edit: bool) -> Decision:
        """The decision for the object as it is now. After an edit, it is judged again."""
        policy = Policy(resource, self._context)
        if policy.is_ignored:
            return Ignore(resource)
        return forbidden_strategy(policy) or self._decider.decide(policy, self.verdict(policy), may_edit)

    def verdict(self, policy: Policy) -> Verdict:
        resource = policy.resource
        if (known := self._verdicts.get(resource)) and known[0] == resource.edits:
            return known[1]
        verdict = judge(policy, self._context)
        self._verdicts[resource] = resource.edits, verdict
        if isinstance(verdict, Immutable) and isinstance(verdict.evidence, Unconfirmed):
            self.unconfirmed[resource] = verdict.evidence
        elif isinstance(verdict, Unknown) and verdict.table_alone:
            self.unconfirmed[resource] = verdict.table_alone
        return verdict
