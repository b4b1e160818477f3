"""Turns what the server still refuses, after every other transform, into blocks and warnings."""

from collections.abc import Iterator

from postrender.config.rules import Strategy
from postrender.config.settings import Skippable
from postrender.config.upgrades import LivePatch, upgrade_rules
from postrender.context import Context
from postrender.findings import Finding, FindingType, Recreation
from postrender.helm.ownership import RELEASE_NAME
from postrender.helm.rehearsal import Outcome, Rehearsal, is_built_in
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import dotted
from postrender.manifest.resource import Resource
from postrender.manifest.stream import Stream
from postrender.redact import Redactor
from postrender.upgrade.changes import EVERY_FIELD
from postrender.upgrade.excuses import Excuses, is_verdict
from postrender.upgrade.reasons import conflict_lines, reason_lines
from postrender.upgrade.strategies import Policy
from postrender.upgrade.verdicts import assess, objection_to_creating
from postrender.upgrade.ways_forward import holding_works

_FORCE_CONFLICTS = "--force-conflicts  # Helm's own flag: take these fields over"
_CLIENT_SIDE = "--server-side=false  # Helm's own flag: patch as Helm 3 does"
_TAKE_OWNERSHIP = "--take-ownership  # Helm's own flag: make it part of this release"
_TAKE_BY_FORCE = "--take-ownership --force-conflicts  # Helm's own flags: take it and its fields into this release"
_RECREATE = "--recreate  # let postrender patch the live object first"
_FAULTS_OF_THE_OBJECT = (Reason.INVALID, Reason.MALFORMED)
# The server has nothing against the object itself, and no rehearsal could ever pass.
_NOT_THERE_YET = (Reason.NOT_FOUND, Reason.LACKS_DEPENDENCY)
_MOST_NAMES = 3


def review_upgrade(stream: Stream, context: Context) -> list[Finding]:
    latest, findings = context.baseline.latest, []
    if latest and latest.status.is_pending:
        message = (
            f"revision {latest.number} is {latest.status.value}, so Helm refuses to upgrade; "
            "if no Helm is at work on it, roll the release back first"
        )
        findings.append(Finding(FindingType.WARNING, None, message, is_doubt=True))
    if context.rehearsal:
        findings += _Review(stream, context, context.rehearsal).findings()
    elif latest and Skippable.REHEARSAL not in context.settings.skip:
        message = "the upgrade was not rehearsed: kubectl is not on the PATH"
        findings.append(Finding(FindingType.NOTE, None, message, is_doubt=True))
    return findings


class _Review:
    def __init__(self, stream: Stream, context: Context, rehearsal: Rehearsal) -> None:
        self._stream, self._context, self._rehearsal = stream, context, rehearsal
        self._excuses = Excuses(stream, context, rehearsal)
        self._redactor = Redactor([stream, *context.baseline.streams])

    def findings(self) -> Iterator[Finding]:
        earlier = self._context.earlier
        settled = {finding.resource for finding in earlier if finding.type is FindingType.BLOCK or finding.is_doubt}
        recreated = {finding.resource: finding.to_recreate for finding in earlier if finding.to_recreate}
        resources = [resource for resource in self._stream.sent_by_helm() if resource not in settled]
        unjudged: dict[str, list[Resource]] = {}
        for resource, outcome in zip(resources, self._rehearsal.of_all(resources), strict=True):
            if outcome.passes or Policy(resource, self._context).asked is Strategy.IGNORE:
                continue
            if outcome.is_foreign:
                yield self._foreign(resource, outcome)
                continue
            yield from self._conflict(resource, outcome, recreated.get(resource))
            if not (error := outcome.error):
                continue
            if not is_verdict(error):
                unjudged.setdefault(error.why, []).append(resource)
            elif patch := _live_patch(resource, error, is_recreated=resource in recreated):
                yield self._needs_patch(resource, error, patch)
            elif resource not in recreated:
                yield self._refused(resource, error)
        for why, some in unjudged.items():
            names = ", ".join(resource.label for resource in some[:_MOST_NAMES])
            more = f" and {len(some) - _MOST_NAMES} more" if len(some) > _MOST_NAMES else ""
            yield Finding(FindingType.WARNING, None, f"{names}{more} could not be rehearsed: {why}", is_doubt=True)

    def _foreign(self, resource: Resource, outcome: Outcome) -> Finding:
        live = Resource(self._rehearsal.live(resource.ref) or {})
        other = live.annotations.get(RELEASE_NAME)
        message = f"it exists, and belongs to {f'the release {other}' if other else 'no release'}"
        ways: tuple[str, ...] = (_TAKE_BY_FORCE if outcome.conflict else _TAKE_OWNERSHIP,)
        if outcome.error and is_verdict(outcome.error):
            message, ways = f"{message}; Helm could not take it over, as {outcome.error.why}", ()
        return _block(resource, message, (), ways, self._excuses.for_template())

    def _conflict(self, resource: Resource, outcome: Outcome, recreation: Recreation | None) -> Iterator[Finding]:
        if not (conflict := outcome.conflict) or (recreation and recreation.takes_new_form):
            return
        replaced = tuple(dotted(field) for field in recreation.fields) if recreation else ()
        if lines := tuple(line for line in conflict_lines(conflict) if not line.startswith(replaced)):
            ways = (_FORCE_CONFLICTS, *self._client_side(resource))
            message = "another manager has set fields that Helm would change"
            yield _block(resource, message, lines, ways, self._excuses.for_live_state(resource))

    def _needs_patch(self, resource: Resource, error: ApiError, patch: LivePatch) -> Finding:
        field = dotted(patch.field)
        if self._context.settings.recreate:
            message = f"patched in place ahead of Helm, which cannot remove {field}"
            return Finding(FindingType.PATCH, resource, message, to_patch=patch.patch)
        message = f"the server filled in {field}, and refuses it beside the new type; Helm cannot remove it"
        ways = (_RECREATE, *self._client_side(resource))
        return _block(resource, message, self._lines(resource, error), ways, self._excuses.for_live_state(resource))

    def _refused(self, resource: Resource, error: ApiError) -> Finding:
        assert self._context.cluster
        objection = error.reason in _FAULTS_OF_THE_OBJECT and objection_to_creating(self._context.cluster, resource)
        in_itself = bool(objection and objection.reason in _FAULTS_OF_THE_OBJECT)
        message = "the server refuses it: " + ("it is invalid in itself" if in_itself else error.why)
        ways = self._client_side(resource)
        if error.reason is Reason.NO_SUCH_KIND and is_built_in(resource):
            message += f" in {resource.ref.api_version}; use a version of the chart that fits the cluster"
        elif not is_built_in(resource) and resource.kind != "CustomResourceDefinition":
            if in_itself or error.reason is Reason.NO_SUCH_KIND:
                message += "; its CRD may be missing or too old, since Helm never upgrades a chart's crds/ folder"
                apply = self._context.connection.suggest_kubectl(
                    "", "apply", "--server-side", "--force-conflicts", "-f", "-"
                )
                ways = (f"helm show crds CHART | {apply}  # with your chart and version",)
        elif in_itself:
            message += "; mend the chart's values, or add a patch to postrender's config"
        if error.reason is Reason.INVALID and not in_itself:
            ways += self._strategies(resource)
        excuse = self._excuses.for_error(resource, error, in_itself)
        finding = _block(resource, message, self._lines(resource, error), ways, excuse)
        return finding._replace(is_doubt=False) if error.reason in _NOT_THERE_YET else finding

    def _strategies(self, resource: Resource) -> tuple[str, ...]:
        """For a kind that the table does not know, such as a custom resource with an immutable field."""
        policy = Policy(resource, self._context)
        if policy.rules or not policy.versions:
            return ()
        found = assess(policy.versions, resource, [EVERY_FIELD], self._context)
        can_hold = bool(found.changes) and holding_works(policy, found, self._context)
        return policy.options_for(*[Strategy.HOLD] * can_hold, Strategy.RENAME)

    def _client_side(self, resource: Resource) -> tuple[str, ...]:
        flags = self._rehearsal.flags
        client_side = flags._replace(server_side=False, force_conflicts=False)
        works = flags.server_side and self._rehearsal.with_flags(client_side).of(resource).passes
        return (_CLIENT_SIDE,) if works else ()

    def _lines(self, resource: Resource, error: ApiError) -> tuple[str, ...]:
        try:
            live = self._rehearsal.live(resource.ref)
        except ApiError:
            live = None
        return reason_lines(error, [resource, Resource(live or {})], self._redactor)


def _live_patch(resource: Resource, error: ApiError, is_recreated: bool) -> LivePatch | None:
    """The patch that lifts all of the refusal that a recreate does not."""
    fields = {cause.field for cause in error.causes}
    for patch in upgrade_rules().live_patches:
        if patch.scope.covers(resource) and dotted(patch.field) in fields and (is_recreated or len(fields) == 1):
            return patch
    return None


def _block(
    resource: Resource, message: str, details: tuple[str, ...], ways: tuple[str, ...], excuse: str | None
) -> Finding:
    if excuse:
        message = f"the upgrade may fail: {message}. It is not blocked, as {excuse}"
        return Finding(FindingType.WARNING, resource, message, ways=ways, details=details, is_doubt=True)
    return Finding(FindingType.BLOCK, resource, message, ways=ways, details=details)
