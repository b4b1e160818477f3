"""Whether an update would be refused: the table finds suspects, and the server, if there is one, judges them."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from postrender.manifest.pointer import Object
from postrender.manifest.resource import Resource
from postrender.passes.fields import Change, suspects


class Verdict(Enum):
    ACCEPTED = "the server accepts the update, or the object is gone"
    REFUSED = "the server refuses the update, but would create the new object"
    INVALID = "the new object is invalid in itself"
    NO_KUBECTL = "kubectl is not on the PATH"
    NOT_PERMITTED = "you may not patch it, so the server could not be asked"
    NO_DRY_RUN = "an admission webhook does not support dry runs"
    LACKS_ANOTHER = "it refers to an object that does not exist yet"
    NO_SERVER = "--previous asks no server"


Judge = Callable[[Resource, Resource, list[str]], Verdict]  # the old object, the new, and the suspect fields
LEFT_TO_HELM = f"left to Helm: {Verdict.INVALID.value}"
_ANSWERS = (Verdict.ACCEPTED, Verdict.REFUSED, Verdict.INVALID)


class Outcome(NamedTuple):
    old: Resource
    changes: list[Change]  # those that stand in the way; none if the update can be left to Helm
    verdict: Verdict

    @property
    def note(self) -> str | None:
        if self.verdict not in _ANSWERS:
            return f"the built-in table alone judged its immutable fields: {self.verdict.value}"
        return LEFT_TO_HELM if self.verdict is Verdict.INVALID else None


def no_server(old: Resource, new: Resource, fields: list[str]) -> Verdict:
    return Verdict.NO_SERVER


def assess(versions: list[Resource], new: Resource, rules: list[Object], judge: Judge) -> Outcome:
    """A failed upgrade may have applied any of the versions, so a difference from any is worth a dry run."""
    asked: list[Object] = []
    for old in versions:
        changes = suspects(old, new, rules) if old is not new and old.data not in asked else []
        if not changes:
            continue
        asked.append(old.data)
        verdict = judge(old, new, [change.field for change in changes])
        by_table = [change for change in changes if change.refused]
        if verdict is Verdict.REFUSED:
            return Outcome(old, by_table or changes, verdict)
        if verdict is not Verdict.ACCEPTED:
            decides = verdict is not Verdict.INVALID and old is versions[0]
            return Outcome(old, by_table if decides else [], verdict)
    return Outcome(new, [], Verdict.ACCEPTED)
