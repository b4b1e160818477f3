"""The message and the ways forward for an object that the server refuses, or that would not end as the chart says."""

import json

from postrender.config.kinds import is_built_in
from postrender.config.rules import Strategy
from postrender.context import Context
from postrender.kube.errors import Reason, why_refused
from postrender.manifest.pointer import find, get_list
from postrender.manifest.resource import Resource
from postrender.problems import Fix, Problem
from postrender.redact.server_messages import conflict_lines, reason_lines
from postrender.redact.values import Redactor
from postrender.upgrade.blocks import ways_to_patch, ways_to_replace
from postrender.upgrade.decisions import Patch
from postrender.upgrade.deletions import LOSSES
from postrender.upgrade.policy import Policy
from postrender.upgrade.verdicts import Alteration, Altered, Refused

_PATCH_FIRST = Fix("let postrender patch the live object first", recreate=True)
_CORRECT_IT = "correct the chart's values, or add a patch to postrender's config"
_CRDS_STAY = "since Helm never upgrades a chart's crds/ folder"
# For a kind that the table does not know, these may be about an immutable field.
_BY_A_RULE = (Reason.INVALID, Reason.WEBHOOK_DENIED, Reason.POLICY_DENIED)
_ALTERATIONS = {
    Alteration.WRONG_MERGE: "Helm's patch would not give it the chart's list, as it cannot tell items of one key apart",
    Alteration.COLLISION: "the chart is valid, but the live object has a field that excludes one of the chart's",
    Alteration.NOT_SENT: "the live object differs from the chart, and Helm's patch would not send these fields",
}
_MOST_FIELDS = 10


def altered(policy: Policy, verdict: Altered, redactor: Redactor, context: Context) -> Problem:
    resource = policy.resource
    details = tuple(map(redactor.text, verdict.fields[:_MOST_FIELDS]))
    ignore = [way._replace(is_last_resort=True) for way in policy.fixes(Strategy.IGNORE)]
    if verdict.why in (Alteration.PRUNED, Alteration.PRUNED_BEFORE):
        message = f"the server drops fields that {_its_crd(resource, context)} lacks; it may be too old, {_CRDS_STAY}"
        if verdict.why is Alteration.PRUNED:
            details += tuple(f"if the chart's CRD lacks them too, remove them, or give {way.words}" for way in ignore)
        return Problem(resource, message, details=details, fixes=(_apply_crds(context),))
    if verdict.error:
        live = context.live_version(resource) or Resource({})
        details += reason_lines(verdict.error, [resource, live], redactor)
    ways = [_PATCH_FIRST] if verdict.patch else []
    ways += ways_to_patch(context) + ways_to_replace(context)
    return Problem(resource, _ALTERATIONS[verdict.why], details=details, fixes=(*ways, *ignore))


def refused(policy: Policy, verdict: Refused, patch: Patch | None, redactor: Redactor, context: Context) -> Problem:
    message, ways = _advice(policy, verdict, patch, context)
    return Problem(policy.resource, message, details=_details(policy.resource, verdict, redactor), fixes=tuple(ways))


def freed_too_late(
    resource: Resource, verdict: Refused, holders: list[Resource], redactor: Redactor, context: Context
) -> Problem:
    names = ", ".join(holder.label for holder in holders)
    message = (
        f"the server refuses it: {verdict.error.why}. The chart drops {names}, which may free what it needs, "
        "but Helm deletes objects last"
    )
    command = " && ".join(map(context.delete_command, holders))
    way = Fix("delete that first; it is then missing until the upgrade has run", command=command)
    if any(loss.scope.has_kind_of(resource) for loss in LOSSES):
        way = way._replace(effect="once you have saved what it holds; or else raise the quota")
    return Problem(resource, message, details=_details(resource, verdict, redactor), fixes=(way,))


def _details(resource: Resource, verdict: Refused, redactor: Redactor) -> tuple[str, ...]:
    live = verdict.update.live if verdict.update else Resource({})
    conflicts = conflict_lines(verdict.conflict) if verdict.conflict else ()
    return reason_lines(verdict.error, [resource, live], redactor) + conflicts


def _advice(policy: Policy, verdict: Refused, patch: Patch | None, context: Context) -> tuple[str, list[Fix]]:
    resource = policy.resource
    error = verdict.error
    if patch:
        message = f"the server filled in {error.causes[0].field}, and refuses it beside the new type"
        return f"{message}; Helm cannot remove it", [_PATCH_FIRST, *ways_to_patch(context)]
    if verdict.update and any(cause.field.startswith("status.storedVersions") for cause in error.causes):
        return _for_stored_versions(policy, verdict.update.live, context)
    message = "the server refuses it: " + ("it is invalid in itself" if verdict.is_invalid_in_itself else error.why)
    if verdict.denial and verdict.denial.reason is not error.reason:
        message += f"; it cannot be created anew either, as {why_refused(verdict.denial)}"
    does_not_fit = verdict.is_invalid_in_itself or error.reason in (Reason.NO_SUCH_KIND, Reason.MALFORMED)
    if does_not_fit and not is_built_in(resource):
        crd = "its CRD" if error.reason is Reason.NO_SUCH_KIND else _its_crd(resource, context)
        return f"{message}; {crd} may be missing or too old, {_CRDS_STAY}", [_apply_crds(context)]
    if error.reason is Reason.NO_SUCH_KIND:
        return f"{message} in {resource.ref.api_version}; use a version of the chart that fits the cluster", []
    if error.reason is Reason.MALFORMED and not verdict.is_invalid_in_itself:
        # A client-side patch would pass, but only as the server then drops the field.
        return f"{message}; {_CORRECT_IT}", []
    ways = ways_to_patch(context)
    if verdict.is_invalid_in_itself or not verdict.update:
        return f"{message}; {_CORRECT_IT}", ways
    if error.reason in _BY_A_RULE and policy.versions and not policy.rules and not is_built_in(resource):
        ways += policy.fixes(Strategy.HOLD, Strategy.RENAME)
        ways += [
            way._replace(effect=f"{way.effect}; its operator may then delete what it manages")
            for way in policy.fixes(Strategy.RECREATE)
        ]
    elif error.reason is Reason.INVALID:
        message += "; the chart's object is valid alone, so the cause is in the live object"
        ways += ways_to_replace(context)
        edit = context.connection.suggest_kubectl(verdict.update.live.namespace, "edit", resource.kubectl_name)
        ways.append(Fix("correct these fields of the live object by hand", command=edit, is_last_resort=True))
    else:
        message += f"; {_CORRECT_IT}"
    return message, ways


def _its_crd(resource: Resource, context: Context) -> str:
    if not context.cluster:
        return "its CRD"
    return f"the CRD {context.cluster.discovery.endpoint(resource.ref).plural}.{resource.group}"


def _apply_crds(context: Context) -> Fix:
    apply = context.connection.suggest_kubectl("", "apply", "--server-side", "--force-conflicts", "-f", "-")
    return Fix("with your chart and version", command=f"helm show crds CHART | {apply}")


def _for_stored_versions(policy: Policy, live: Resource, context: Context) -> tuple[str, list[Fix]]:
    """A version can go only once no object is stored in it, and the CRD's status says so."""
    new = policy.resource
    kept = [str(name) for _, name in find(new.data, "/spec/versions/*/name")]
    dropped = ", ".join(str(name) for name in get_list(live.data, "/status/storedVersions") if name not in kept)
    message = f"the chart drops the version {dropped}, in which objects may still be stored"
    versions = get_list(live.data, "/spec/versions")
    storage = next(each["name"] for each in versions if each["storage"])
    if storage not in kept:
        advice = f"first upgrade to a version of the chart that still has {storage}, but stores another version"
        return f"{message}; {advice}", list(policy.fixes(Strategy.HOLD))

    def kubectl(*arguments: str) -> str:
        return context.connection.suggest_kubectl("", *arguments)

    mark = f"postrender/stored-as={storage}"
    store_again = kubectl("annotate", live.name, "--all", "--all-namespaces", "--overwrite", mark)
    status = json.dumps({"status": {"storedVersions": [storage]}})
    retire = kubectl("patch", "crd", live.name, "--subresource=status", "--type=merge", f"--patch={status}")
    effect = f"store every object again as {storage}, and then retire {dropped}"
    return message, [Fix(effect, command=f"{store_again} && {retire}")]
