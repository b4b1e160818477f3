"""Gets an upgrade past changed immutable fields, by renaming or holding, or else blocks it."""

from shlex import quote
from typing import NamedTuple

from postrender.config import Config, setting
from postrender.findings import Finding, ShownChange
from postrender.manifest.index import Index
from postrender.manifest.pointer import dotted, join
from postrender.manifest.previous import Previous
from postrender.manifest.resource import ORIGINAL_NAME, STRATEGY, Resource
from postrender.manifest.stream import Stream
from postrender.passes.digest import suffixed_name
from postrender.passes.fields import Change, comparable, immutable_values
from postrender.passes.redact import Redactor
from postrender.passes.references import follow, references_of
from postrender.passes.strategies import Policy, can_hold
from postrender.passes.verdicts import Judge, Outcome, assess

# Holding one field can lay bare another, which was only suspected.
_HOLD_ROUNDS = 3


class Situation(NamedTuple):
    stream: Stream
    config: Config
    previous: Previous | None
    namespace: str
    judge: Judge
    strategies: dict[str, str]  # from --strategy
    always_rename: bool
    hmac_key: bytes
    recreate_command: str


class Rename(NamedTuple):
    policy: Policy
    old: Resource | None
    is_new: bool  # or else carried from the deployed revision


class Replacement(NamedTuple):
    """An object that only `postrender recreate` gets past."""

    policy: Policy
    outcome: Outcome
    block: Finding


class Immutables:
    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.findings: list[Finding] = []
        self.renames: list[Rename] = []
        self.replacements: list[Replacement] = []
        earlier = situation.previous.streams if situation.previous else []
        self._redactor = Redactor([situation.stream, *earlier])
        self._settled: set[Resource] = set()
        self._unused_flags = set(situation.strategies)
        self._resources = self._concerned(earlier)
        self._index = Index((resource for resource in self._resources if not resource.hooks), situation.namespace)
        self._hooks = Index((resource for resource in self._resources if resource.hooks), situation.namespace)

    def settle(self, resources: list[Resource]) -> None:
        for resource in resources:
            self._settle(resource)

    def settle_the_rest(self) -> None:
        self.settle(self._resources)
        for resource in self._resources if self.renames else ():  # again, for objects that refer to each other
            self._follow_references(resource)
        for flag in sorted(self._unused_flags):
            self.findings.append(Finding("warning", None, f"--strategy {flag} matches no object"))

    def _concerned(self, earlier: list[Stream]) -> list[Resource]:
        stream, config = self.situation.stream, self.situation.config
        kinds = {rule["kind"] for rule in (*config.immutable, *config.references, *config.workloads)}
        asked = stream.mentioning(STRATEGY, *(flag.partition("/")[2] for flag in self.situation.strategies))
        renamed = [document for old in earlier for document in old.documents if ORIGINAL_NAME in document.text]
        kinds |= {resource.kind for document in renamed for resource in document.original()}
        return stream.select(kinds | {resource.kind for resource in asked})

    def _settle(self, resource: Resource) -> None:
        """What the object refers to is settled first, since a renamed ConfigMap changes a Job's template."""
        if resource in self._settled:
            return
        self._settled.add(resource)
        self._follow_references(resource)
        if resource.name and not resource.hooks:
            policy = Policy(resource, self.situation.config, self.situation.strategies)
            self._unused_flags.discard(policy.flag)
            if refusal := policy.refusal(policy.asked):
                self._block(policy, f"{policy.asked} was asked for, but {refusal}")
            else:
                self._decide(policy)

    def _follow_references(self, resource: Resource) -> None:
        for reference in list(references_of(resource, self.situation.config, self._index)):
            target = reference.target
            self._settle(target)
            if not (resource.hooks and self._hooks.find(target.kind, target.chart_name, resource.namespace)):
                follow(resource, reference)

    def _decide(self, policy: Policy) -> None:
        resource, previous = policy.resource, self.situation.previous
        versions = previous.versions(resource) if previous else []
        policy.versions += versions
        may_rename = policy.asked in (None, "rename") and not policy.refusal("rename")
        if not versions:
            suffixed = any(rule.get("alwaysRename") and resource.meets(rule) for rule in policy.rules)
            if self.situation.always_rename and may_rename and suffixed:
                self._rename(policy, None, self._fresh_name(policy, ""), "for --always-rename")
            return
        current = versions[0]
        # After a timeout the old object is gone. A dry run would find nothing in the way, and orphan the new one.
        others = {old.name for old in versions} - {current.name}
        if others and may_rename and (name := self._fresh_name(policy, current.name)) in others:
            self._rename(policy, current, name, "as a failed revision already named it")
            return
        same_name = [old for old in versions if old.name == current.name]
        if policy.asked != "ignore" and self._resolve(policy, same_name):
            return
        if {resource.name, resource.chart_name} != {current.name}:
            self._set_name(resource, current.name)
            self.renames.append(Rename(policy, current, is_new=False))

    def _resolve(self, policy: Policy, versions: list[Resource]) -> bool:
        """Returns whether the object got a new name."""
        resource = policy.resource
        for rounds_left in reversed(range(_HOLD_ROUNDS)):
            outcome = assess(versions, resource, policy.rules, self.situation.judge)
            if outcome.note:
                self.findings.append(Finding("note", resource, outcome.note))
            if not outcome.changes:
                break
            strategy = policy.choose(outcome.changes)
            if strategy == "rename":
                name = self._fresh_name(policy, outcome.old.name)
                self._rename(policy, outcome.old, name, "as an immutable field changed", outcome)
                return True
            if strategy != "hold" or not rounds_left or not can_hold(outcome.old, resource, outcome.changes):
                self._block_changes(policy, strategy, outcome)
                break
            self._hold(resource, outcome.changes)
        return False

    def _fresh_name(self, policy: Policy, taken: str) -> str:
        resource = policy.resource
        values, limit = immutable_values(resource, policy.rules), setting(policy.rules, "maxNameLength", 253)
        key = self.situation.hmac_key if resource.kind == "Secret" else b""
        name = suffixed_name(resource.chart_name, values, limit, key)
        # Accepted updates can lead an object away from the values that it was named for, and a refused one back.
        return name if name != taken else suffixed_name(resource.chart_name, values | {"after": taken}, limit, key)

    def _rename(
        self, policy: Policy, old: Resource | None, name: str, why: str, outcome: Outcome | None = None
    ) -> None:
        resource = policy.resource
        changes = shown_changes(self._redactor, resource, outcome.changes) if outcome else ()
        self._set_name(resource, name)
        self.renames.append(Rename(policy, old, is_new=True))
        self.findings.append(Finding("rename", resource, f"renamed to {name}, {why}", changes))

    @staticmethod
    def _set_name(resource: Resource, name: str) -> None:
        chart_name = resource.chart_name
        resource.put("/metadata/name", name)
        resource.put(join("/metadata/annotations", ORIGINAL_NAME), None if name == chart_name else chart_name)

    def _hold(self, resource: Resource, changes: list[Change]) -> None:
        message = "the deployed values stay, as these fields are immutable"
        self.findings.append(Finding("hold", resource, message, shown_changes(self._redactor, resource, changes)))
        if resource.is_core("Secret") and any(change.field == "/data" for change in changes):
            resource.put("/data", comparable(resource)["data"])
            resource.put("/stringData", None)
        for change in changes:
            resource.put(change.pointer, change.old)

    def _block_changes(self, policy: Policy, strategy: str | None, outcome: Outcome) -> None:
        if strategy == "recreate":
            message = "an immutable field changed, so it has to be recreated under the same name first"
        elif strategy == "hold":
            message = "an immutable field changed, and cannot be held: the deployed value does not fit the new object"
        else:
            why = policy.refusal(policy.asked) or policy.refusal("recreate") or "it has no strategy"
            message = f"an immutable field changed, and {why}"
        block = self._block(policy, message, outcome, strategy)
        if strategy == "recreate":
            self.replacements.append(Replacement(policy, outcome, block))

    def _block(self, policy: Policy, message: str, outcome: Outcome | None = None, tried: str | None = None) -> Finding:
        resource = policy.resource
        ways = [self.situation.recreate_command] if tried == "recreate" else []
        if tried != "recreate" and not policy.refusal("recreate"):
            ways.append(way_on(resource, "recreate"))
        if tried != "hold" and (not outcome or can_hold(outcome.old, resource, outcome.changes)):
            ways.append(way_on(resource, "hold"))
        changes = shown_changes(self._redactor, resource, outcome.changes) if outcome else ()
        self.findings.append(Finding("block", resource, message, changes, (*ways, way_on(resource, "ignore"))))
        return self.findings[-1]


def shown_changes(redactor: Redactor, resource: Resource, changes: list[Change]) -> tuple[ShownChange, ...]:
    return tuple(
        (dotted(pointer), redactor.field(resource, pointer, old), redactor.field(resource, pointer, new))
        for pointer, old, new, *_ in changes
    )


_EFFECTS = {"recreate": "replace it under its name", "hold": "keep the deployed values", "ignore": "leave it to Helm"}


def way_on(resource: Resource, strategy: str) -> str:
    return f"{quote(f'--strategy={resource.label}={strategy}')}  # {_EFFECTS[strategy]}"
