"""The flags that Helm refuses only after it has rendered the chart."""

from collections.abc import Iterator

from postrender.config.settings import ServerSide
from postrender.helm.command_line import Flag, Verb
from postrender.helm.live_release import LiveRelease
from postrender.kube.errors import ApiError, Reason
from postrender.problems import CLIENT_SIDE, Fix, Problem

_RESERVED_LABELS = {"createdAt", "modifiedAt", "name", "owner", "status", "version"}
_SERVER_SIDE = Fix("Helm's own flag: convert the release to server-side apply", helm_flags=("--server-side=true",))


def refused_flags(release: LiveRelease) -> Iterator[Problem]:
    if release.line.verb is not Verb.UPGRADE:
        return
    yield from _refused_labels(release)
    if not release.latest.read_by_helm_4:
        return
    line = release.line
    flags = release.rehearsal.flags
    if line.value(Flag.SERVER_SIDE) not in (None, *(mode.value for mode in ServerSide)):
        yield Problem(None, "Helm refuses this value of --server-side; give true, false or auto")
    elif flags.force_conflicts and not flags.applies_server_side:
        message = "Helm refuses --force-conflicts, since this upgrade uses client-side apply"
        yield Problem(None, message, fixes=(_without([Flag.FORCE_CONFLICTS]), _SERVER_SIDE))
    elif flags.force_replace and flags.applies_server_side:
        given = [flag for flag in (Flag.FORCE, Flag.FORCE_REPLACE) if line.is_on(flag)]
        message = f"Helm refuses {given[0].value}, since this upgrade uses server-side apply"
        yield Problem(None, message, fixes=(_without(given), CLIENT_SIDE))


def _without(flags: list[Flag]) -> Fix:
    return Fix("the same as leaving Helm's flag out", helm_flags=tuple(f"{flag.value}=false" for flag in flags))


def _refused_labels(release: LiveRelease) -> Iterator[Problem]:
    pairs = (pair for name, value in release.line.flags if name == "--labels" and value for pair in value.split(","))
    labels = {key: value for key, _, value in (pair.strip('"').partition("=") for pair in pairs)}
    if reserved := sorted(labels.keys() & _RESERVED_LABELS):
        yield Problem(None, f"Helm keeps the label {' and '.join(reserved)} for itself; take it out of --labels")
    elif labels and _are_invalid(labels, release):
        yield Problem(None, "Helm cannot store the release, since --labels has an invalid label; correct it")


def _are_invalid(labels: dict[str, str], release: LiveRelease) -> bool:
    """Helm puts them on the Secret that stores the revision."""
    metadata = {"generateName": "postrender-", "labels": labels}
    try:
        release.cluster.dry_run.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    except ApiError as error:
        return error.reason is Reason.INVALID and any(cause.field == "metadata.labels" for cause in error.causes)
    return False
