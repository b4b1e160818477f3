"""What `verify` prints."""

import json
import os

from postrender.helm.release import Release
from postrender.helm.revisions import Revision, Status
from postrender.kube.connection import Connection
from postrender.manifest.resource import ObjectRef
from postrender.output.streams import tell
from postrender.output.style import GREEN, RED, YELLOW, Style
from postrender.verify.drift import Drift, DriftType, Unchecked
from postrender.verify.rollouts import Rollout
from postrender.verify.wait import Verification

_FEW_WORKLOADS = 3
_MOST_DRIFTS_PER_OBJECT = 10
_ADVICE = {
    DriftType.OLD_CRD: "Helm never upgrades a chart's crds/ folder. Upgrade again with --upgrade-crds.",
    DriftType.CONFIG_CHANGED: "The next upgrade rolls the pods that read changed config.",
    DriftType.UNFINISHED_RECREATE: "An upgrade with --recreate finishes the recreate, from any machine.",
}


class Progress:
    """Shows the count of pods of each workload. A terminal is redrawn in place; a log gets a line for each change."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self._quiet = quiet
        self._verbose = verbose
        self._style = Style.of_terminal(2)
        self._shown: list[str] = []

    def show(self, rollouts: list[Rollout]) -> None:
        width = max((len(str(rollout.ref)) for rollout in rollouts), default=0)
        lines = [f"{rollout.ref!s:<{width}}  {_counts(rollout)}" for rollout in rollouts]
        if self._quiet or lines == self._shown:
            return
        is_done_at_once = not self._shown and all(rollout.met for rollout in rollouts)
        if is_done_at_once and len(rollouts) > _FEW_WORKLOADS and not self._verbose:
            tell(f"All {len(rollouts)} workloads have only current pods.\n")
            return
        size = os.get_terminal_size(2) if self._style.width and os.environ.get("TERM") != "dumb" else None
        # The cursor cannot go back over lines that wrapped or scrolled away.
        if size and len(lines) < size.lines and all(len(line) < size.columns for line in lines + self._shown):
            colours = (GREEN if rollout.met else YELLOW for rollout in rollouts)
            painted = (self._style.paint(line, colour) for line, colour in zip(lines, colours, strict=True))
            tell("\x1b[A" * len(self._shown) + "".join(f"\x1b[2K{line}\n" for line in painted))
        else:
            tell("".join(f"{line}\n" for line in lines if line not in self._shown))
        self._shown = lines


def verification_text(
    result: Verification, release: Release, connection: Connection, style: Style, verbose: bool
) -> str:
    warning = style.paint("Warning:", YELLOW)
    lines = [f"{style.paint('Not checked:', YELLOW)} {line}" for line in _unchecked_lines(result) if verbose]
    if result.bypass:
        lines.append(f"{warning} {result.bypass}")
    for rollout in result.rollouts:
        if rollout.status.keeps_old_pods:
            lines.append(f"{warning} {rollout.ref}: {rollout.status.keeps_old_pods}")
    if result.unrelated_drifts or result.unrelated_rollouts:
        lines.append(f"{warning} this command did not cause the following, and does not fail for it:")
        unrelated = _failure_lines(result.unrelated_drifts, result.unrelated_rollouts, connection, verbose)
        lines += [f"  {line}" for line in unrelated]
    lines += _failure_lines(result.drifts, result.rollouts, connection, verbose)
    revision = result.revision
    if result.is_applied:
        lines += _fix_lines([*result.drifts, *result.unrelated_drifts], revision, release, connection)
    status = "" if revision.status is Status.DEPLOYED else f" ({revision.status.value})"
    heading = style.paint("In effect:", GREEN) if result.met else style.paint("Not in effect:", RED)
    lines.append(f"{heading} revision {revision.number}{status} of release {release.where}.")
    return "".join(f"{line}\n" for line in lines)


def _unchecked(result: Verification) -> list[Unchecked]:
    reasons = ((each.ref, each.status.unchecked or each.status.keeps_old_pods) for each in result.rollouts)
    return list(dict.fromkeys([*(Unchecked(ref, reason) for ref, reason in reasons if reason), *result.unchecked]))


def _unchecked_lines(result: Verification) -> list[str]:
    by_message: dict[str, list[str]] = {}
    for ref, message in _unchecked(result):
        by_message.setdefault(message, []).append(str(ref))
    return [f"{', '.join(names)}: {message}" for message, names in by_message.items()]


def _failure_lines(drifts: list[Drift], rollouts: list[Rollout], connection: Connection, verbose: bool) -> list[str]:
    by_object: dict[ObjectRef, list[Drift]] = {}
    for drift in drifts:
        by_object.setdefault(drift.ref, []).append(drift)
    lines = []
    for ref, of_object in by_object.items():
        shown = of_object if verbose else of_object[:_MOST_DRIFTS_PER_OBJECT]
        lines += [f"{ref} has drifted: {drift.message}" for drift in shown]
        if more := len(of_object) - len(shown):
            lines.append(f"{ref} has drifted in {more} more places; --verbose lists them")
        if of_object[0].type is DriftType.LEFTOVER and (old := of_object[0].resource):
            lines.append(f"    > {connection.suggest_kubectl(old.namespace, 'delete', old.kubectl_name)}")
    for rollout in (rollout for rollout in rollouts if not rollout.met):
        lines.append(f"{rollout.ref}: {_counts(rollout, in_full=True)}")
        lines += [f"  stale    {pod}: {why}" for pod, why in rollout.stale.items()]
        lines += [f"  unready  {pod}: {why}" for pod, why in rollout.unready.items()]
        for pod, command in _delete_commands(rollout, connection).items():
            lines.append(f"  stuck    {pod}: it has an older revision, and is replaced only when it is ready or gone")
            lines.append(f"    > {command}")
    return lines


def _fix_lines(drifts: list[Drift], revision: Revision, release: Release, connection: Connection) -> list[str]:
    types = {drift.type for drift in drifts}
    lines = [advice for type, advice in _ADVICE.items() if type in types]
    if types & {DriftType.EDITED, DriftType.DELETED}:
        # A rollback to the latest revision applies that again, and needs neither the chart nor its values.
        words = ["postrender", "rollback", release.name, str(revision.number), "--yes", "--no-hooks"]
        if revision.applied_server_side:
            words.append("--force-conflicts")
        lines += ["To put back what the release sets:", f"    > {connection.suggest(release.namespace, *words)}"]
    return lines


def _delete_commands(rollout: Rollout, connection: Connection) -> dict[str, str]:
    return {pod: connection.suggest_kubectl(rollout.ref.namespace, "delete", "pod", pod) for pod in rollout.stuck}


def verification_json(result: Verification, release: str, connection: Connection) -> str:
    """Programs read these keys, so each is spelled out here."""

    def identity(ref: ObjectRef) -> dict[str, object]:
        return {"kind": ref.kind, "name": ref.name, "namespace": ref.namespace or None}

    def workload(rollout: Rollout) -> dict[str, object]:
        return identity(rollout.ref) | {
            "wanted": rollout.wanted,
            "current": rollout.current,
            "stale": list(rollout.stale),
            "unready": list(rollout.unready),
            "problem": rollout.problem,
            "met": rollout.met,
            "reasons": {**rollout.stale, **rollout.unready},
            "rollout": rollout.status.waiting,
            "failed": rollout.status.has_failed,
            "stuck": _delete_commands(rollout, connection),
        }

    report = {
        "version": 1,
        "release": release,
        "revision": result.revision.number,
        "status": result.revision.status.value,
        "met": result.met,
        "workloads": [workload(rollout) for rollout in result.rollouts],
        "drift": [identity(drift.ref) | {"message": drift.message} for drift in result.drifts],
        "unrelated": {
            "workloads": [workload(rollout) for rollout in result.unrelated_rollouts],
            "drift": [identity(drift.ref) | {"message": drift.message} for drift in result.unrelated_drifts],
        },
        "unchecked": [identity(each.ref) | {"message": each.message} for each in _unchecked(result)],
        "bypassed": result.bypass,
    }
    return json.dumps(report, indent=2) + "\n"


def _counts(rollout: Rollout, in_full: bool = False) -> str:
    """While the counts themselves show what is missing, the controller's view would only fill a log."""
    counts = f"{rollout.current} current, {len(rollout.stale)} stale, {rollout.wanted} wanted"
    waiting = rollout.status.waiting if in_full or rollout.pods_are_current else None
    return rollout.problem or counts + (f"; {waiting}" if waiting else "")
