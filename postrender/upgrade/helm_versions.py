"""What depends on Helm's exact version: a fault of early Helm 4, and the flags that an older Helm lacks.

Reading the version costs a process, so it is read only when an API version changes or such a flag would be offered.
"""

import json
from collections.abc import Iterator

from postrender.context import Context
from postrender.helm.command_line import Flag
from postrender.helm.ownership import KEEP_POLICY, is_kept
from postrender.helm.rehearsal import LiveRelease
from postrender.manifest.resource import Resource
from postrender.problems import TAKE_OWNERSHIP, Cause, Fix, Problem
from postrender.upgrade.model import Review

Version = tuple[int, int, int]

_HELM_4: Version = (4, 0, 0)
_KEEPS_OTHER_API_VERSIONS: Version = (4, 1, 1)
# The first Helm that has each flag. Every supported Helm has the flags that are not listed.
_FIRST_HELM_WITH: dict[str, Version] = {
    Flag.TAKE_OWNERSHIP.value: (3, 17, 0),
    Flag.FORCE_CONFLICTS.value: _HELM_4,
    Flag.FORCE_REPLACE.value: _HELM_4,
    Flag.ROLLBACK_ON_FAILURE.value: _HELM_4,
    Flag.SERVER_SIDE.value: _HELM_4,
}


def deleted_by_early_helm_4(review: Review, release: LiveRelease) -> Iterator[Problem]:
    """Finds the objects whose API version changes, under a Helm that takes the two versions for two objects.

    Such a Helm updates the object through the new version, and then deletes it through the old one.
    """
    if not release.latest.read_by_helm_4:
        return
    context, ignored = review.context, review.ignored
    for new in review.stream.sent_by_helm():
        old = context.revisions.helms_original(new)
        if not old or old.ref.api_version == new.ref.api_version:
            continue
        if release.helm.version >= _KEEPS_OTHER_API_VERSIONS:
            return
        is_allowed = new in ignored or any(pattern.matches(new) for pattern in context.options.allow_delete)
        if not (is_allowed or _stays_marked_to_keep(old, new, context)):
            message = (
                f"Helm {_text(release.helm.version)} would delete it, because its API version changes from "
                f"{old.ref.api_version} to {new.ref.api_version}. Use Helm {_text(_KEEPS_OTHER_API_VERSIONS)} or newer"
            )
            keep = _kubectl(context, new, "annotate", "--overwrite", new.kubectl_name, f"{KEEP_POLICY}=keep")
            fix = Fix("or tell Helm never to delete it, and take that mark off after the upgrade", command=keep)
            yield Problem(new, message, fixes=(fix,), cause=Cause.DATA_LOSS)


def drop_fixes_that_helm_lacks(review: Review, release: LiveRelease) -> None:
    """Takes out each fix that needs a newer Helm, and says which version would do."""
    if not release.latest.read_by_helm_4:
        review.problems = [_for_helm_3(problem, review.context, release) for problem in review.problems]


def _for_helm_3(problem: Problem, context: Context, release: LiveRelease) -> Problem:
    fixes, details = [], list(problem.details)
    for fix in problem.fixes:
        needed = max((_FIRST_HELM_WITH.get(flag.partition("=")[0], ()) for flag in fix.helm_flags), default=())
        if not needed or release.helm.version >= needed:
            fixes.append(fix)
        elif fix == TAKE_OWNERSHIP and (resource := problem.resource):
            marks = json.dumps(release.owner.marked({}), separators=(",", ":"))
            patch = _kubectl(context, resource, "patch", resource.kubectl_name, "--type=merge", f"--patch={marks}")
            fixes.append(Fix("make it part of this release", command=patch))
        else:
            details.append(f"Helm {_text(needed)} or newer has a flag for this")
    return problem._replace(fixes=tuple(fixes), details=tuple(details))


def _stays_marked_to_keep(old: Resource, new: Resource, context: Context) -> bool:
    """Helm reads the mark from the live object, after it has updated that."""
    if is_kept(new):
        return True
    live = context.live_version(new)
    return bool(live and is_kept(live) and not is_kept(old))


def _kubectl(context: Context, resource: Resource, *arguments: str) -> str:
    return context.connection.suggest_kubectl(resource.namespace or context.namespace, *arguments)


def _text(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
