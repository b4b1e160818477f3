"""Takes every object of an upgrade to its decision."""

from collections.abc import Iterator

from postrender.context import Context
from postrender.findings import Finding, FindingType
from postrender.manifest.pods import config_sources
from postrender.manifest.pointer import get
from postrender.manifest.resource import ORIGINAL_NAME, STRATEGY, Resource
from postrender.manifest.stream import Stream
from postrender.problems import Cause, Problem, Severity
from postrender.upgrade.claims import review_claims
from postrender.upgrade.decisions import Decision, Recreate
from postrender.upgrade.deletions import decide_deletions, warn_of_possible_moves
from postrender.upgrade.editor import Editor
from postrender.upgrade.leftovers import list_leftovers
from postrender.upgrade.pins import pin_respelled_text
from postrender.upgrade.policy import SELECTOR
from postrender.upgrade.rename_risks import review_renames
from postrender.upgrade.rulings import Rulings


class Reviewer:
    def __init__(self, stream: Stream, context: Context) -> None:
        self._stream, self._context = stream, context
        self._rulings = Rulings(stream, context)
        self._edited: list[Resource] = []  # before the checksums

    def edit_before_checksums(self) -> None:
        """A digest must be of the data that a held ConfigMap keeps, and held labels are no change to a pod template."""
        stream, context = self._stream, self._context
        pin_respelled_text(stream, context)
        sources = config_sources(stream)
        self._edited = [each for each in sources if not (context.live and context.is_as_deployed(each))]
        editor = Editor(stream, context, self._rulings, sources)
        self._rulings.rehearse(self._edited)
        editor.edit(self._edited)
        for resource in (each.resource for each in context.config.workloads_in(stream) if each.rule.owns is not None):
            old = None if resource.hooks else context.revisions.deployed.find(resource)
            if old and get(old.data, SELECTOR) != get(resource.data, SELECTOR):
                editor.hold(resource)

    def finish(self) -> list[Decision | Finding]:
        """Makes the other edits, and decides about the result. The checksums come first, as one changes a Job."""
        stream, context, rulings = self._stream, self._context, self._rulings
        known = self._concerned()
        edited = set(self._edited)
        judged = stream.sent_by_helm() if context.live else [each for each in known if each.name and not each.hooks]
        if context.rehearsal:
            context.rehearsal.changes_nothing = all(map(context.is_as_deployed, judged))
        editor = Editor(stream, context, rulings, known)
        rulings.rehearse(judged)
        editor.edit(each for each in dict.fromkeys(known + judged) if each not in edited)
        editor.follow_remaining_references()
        rulings.rehearse(judged)
        decisions = [rulings.of(resource, may_edit=False) for resource in judged]
        return [
            *review_renames(rulings.edits, stream, context),
            *decisions,
            *table_notes(rulings),
            *self._unmatched_strategies(known),
            *risks_of_the_release(context),
            *review_claims(stream, context, recreated_in(decisions)),
            *decide_deletions(stream, context),
            *warn_of_possible_moves(stream, context),
            *list_leftovers(stream, context),
        ]

    def _concerned(self) -> list[Resource]:
        """The objects that may be renamed or held, or may refer to one that is. Offline, no others are parsed."""
        stream, config, options = self._stream, self._context.config, self._context.settings.strategies
        scopes = [rule.scope for table in (config.immutable, config.references, config.workloads) for rule in table]
        asked = stream.mentioning(STRATEGY, *(option.name for option in options))
        if any(option.is_glob for option in options):  # the kind may be in any case
            asked = stream.everything()
        earlier = (d for old in self._context.baseline.streams for d in old.documents if ORIGINAL_NAME in d.text)
        renamed = [resource for document in earlier for resource in document.original()]
        return stream.select({scope.kind for scope in scopes} | {resource.kind for resource in asked + renamed})

    def _unmatched_strategies(self, known: list[Resource]) -> Iterator[Finding]:
        for option in self._context.settings.strategies:
            if not any(option.matches(resource) and not resource.hooks for resource in known):
                yield Finding(FindingType.WARNING, None, f"--strategy {option.kind}/{option.name} matches no object")


def recreated_in(decisions: list[Decision]) -> set[Resource]:
    return {decision.resource for decision in decisions if isinstance(decision, Recreate)}


def table_notes(rulings: Rulings) -> Iterator[Finding]:
    for resource, why in rulings.unconfirmed.items():
        yield Finding(FindingType.NOTE, resource, f"the built-in table alone judged its immutable fields: {why.value}")


def risks_of_the_release(context: Context) -> Iterator[Problem | Finding]:
    latest = context.baseline.latest
    if latest and latest.status.is_pending:
        message = (
            f"revision {latest.number} is {latest.status.value}, so Helm refuses to upgrade; "
            "if no Helm is at work on it, roll the release back first"
        )
        yield Problem(None, message, severity=Severity.MAY_FAIL, cause=Cause.PENDING_REVISION)
    if latest and not context.live:
        yield Finding(FindingType.NOTE, None, "the upgrade was not rehearsed: kubectl is not on the PATH")
