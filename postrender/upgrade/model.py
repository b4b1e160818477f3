"""The result of a review: what happens to each object, and the problems."""

from typing import NamedTuple

from postrender.context import Context
from postrender.findings import Finding
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.problems import Problem, Severity
from postrender.redact.values import Redactor
from postrender.upgrade.decisions import Decision, Delete, Hold, Ignore, Patch, Recreate, Rename
from postrender.upgrade.explain import explain, unjudged_messages


class Review(NamedTuple):
    stream: Stream
    context: Context
    decisions: list[Decision]
    notices: list[Finding]  # what is to be said besides the decisions

    @classmethod
    def of(cls, stream: Stream, context: Context) -> "Review":
        """An empty one."""
        return cls(stream, context, [], [])

    @property
    def problems(self) -> list[Problem]:
        unjudged = (Problem(None, each, severity=Severity.MAY_FAIL) for each in unjudged_messages(self.decisions))
        return [*(each for each in self.decisions if isinstance(each, Problem)), *unjudged]

    @property
    def edits(self) -> list[Rename | Hold]:
        return [each for each in self.decisions if isinstance(each, Rename | Hold)]

    @property
    def recreates(self) -> list[Recreate]:
        return [each for each in self.decisions if isinstance(each, Recreate)]

    @property
    def patches(self) -> list[Patch]:
        return [each for each in (*self.decisions, *(one.patch for one in self.recreates)) if isinstance(each, Patch)]

    @property
    def ignored(self) -> set[Resource]:
        return {each.resource for each in self.decisions if isinstance(each, Ignore)}

    @property
    def deleted(self) -> list[Resource]:
        return [each.resource for each in self.decisions if isinstance(each, Delete)]

    @property
    def findings(self) -> list[Finding]:
        redactor = Redactor([self.stream, *self.context.baseline.streams])

        def redacted(finding: Finding) -> Finding:
            if not (resource := finding.resource):
                return finding
            changes = (
                each._replace(
                    old=redactor.field(resource, each.pointer, each.old),
                    new=redactor.field(resource, each.pointer, each.new),
                )
                for each in finding.changes
            )
            return finding._replace(changes=tuple(changes))

        return [*map(redacted, explain(self.decisions)), *self.notices]

    @property
    def blocked(self) -> bool:
        return any(each.blocks for each in self.problems)

    @property
    def needs_writes(self) -> bool:
        """Whether the manifests count on a change to the cluster ahead of Helm."""
        return bool(self.recreates or self.patches)

    def adding(self, *more: Decision | Finding) -> "Review":
        return self._replace(
            decisions=self.decisions + [each for each in more if not isinstance(each, Finding)],
            notices=self.notices + [each for each in more if isinstance(each, Finding)],
        )
