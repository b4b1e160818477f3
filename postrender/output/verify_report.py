"""What `verify` prints."""

import json
import os

from postrender.kube.connection import Connection
from postrender.manifest.resource import ObjectRef
from postrender.output.streams import tell
from postrender.output.style import GREEN, RED, YELLOW, Style
from postrender.verify.drift import Drift
from postrender.verify.verdict import Verdict
from postrender.verify.workloads import Rollout

_MOST_NAMES = 8
_FEW_WORKLOADS = 3
_MOST_DRIFTS_PER_OBJECT = 10


class Progress:
    """Redrawn in place on a terminal; in a log, a line for each change."""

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


def verdict_text(name: str, verdict: Verdict, connection: Connection, style: Style, verbose: bool) -> str:
    lines = [f"{style.paint('Not checked:', YELLOW)} {line}" for line in _unchecked_lines(verdict, verbose)]
    if verdict.bypass:
        lines.append(f"{style.paint('Warning:', YELLOW)} {verdict.bypass}")
    lines += _drift_lines(verdict.drifts, verbose)
    for rollout in (rollout for rollout in verdict.rollouts if not rollout.met):
        lines.append(f"{rollout.ref}: {_counts(rollout, in_full=True)}")
        lines += [f"  stale    {pod}: {why}" for pod, why in rollout.stale.items()]
        lines += [f"  unready  {pod}: {why}" for pod, why in rollout.unready.items()]
        for pod, command in _delete_commands(rollout, connection).items():
            lines.append(f"  stuck    {pod}: it has an older revision, and is replaced only when it is ready or gone")
            lines.append(f"    > {command}")
    advice = "".join(f" {sentence}" for sentence in dict.fromkeys(d.advice for d in verdict.drifts) if sentence)
    result = style.paint("In effect:", GREEN) if verdict.met else style.paint("Not in effect:", RED)
    return "".join(f"{line}\n" for line in (*lines, f"{result} {name}.{advice}"))


def _unchecked_lines(verdict: Verdict, verbose: bool) -> list[str]:
    """One for each reason, or else one that counts them."""
    unchecked = verdict.all_unchecked
    by_message: dict[str, list[str]] = {}
    for ref, message in unchecked:
        by_message.setdefault(message, []).append(str(ref))
    if len(by_message) > 1 and not verbose:
        return [f"{len(unchecked)} points; --verbose lists them"]
    lines = []
    for message, names in by_message.items():
        shown = names if verbose else names[:_MOST_NAMES]
        more = f" and {len(names) - len(shown)} more" if shown != names else ""
        lines.append(f"{', '.join(shown)}{more}: {message}")
    return lines


def _drift_lines(drifts: list[Drift], verbose: bool) -> list[str]:
    by_object: dict[ObjectRef, list[str]] = {}
    for drift in drifts:
        by_object.setdefault(drift.ref, []).append(drift.message)
    lines = []
    for ref, messages in by_object.items():
        shown = messages if verbose else messages[:_MOST_DRIFTS_PER_OBJECT]
        lines += [f"{ref} has drifted: {message}" for message in shown]
        if shown != messages:
            lines.append(f"{ref} has drifted in {len(messages) - len(shown)} more places; --verbose lists them")
    return lines


def _delete_commands(rollout: Rollout, connection: Connection) -> dict[str, str]:
    return {pod: connection.suggest_kubectl(rollout.ref.namespace, "delete", "pod", pod) for pod in rollout.stuck}


def verdict_json(release: str, verdict: Verdict, connection: Connection) -> str:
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
            "reasons": rollout.stale | rollout.unready,
            "rollout": rollout.status.waiting,
            "failed": rollout.status.has_failed,
            "stuck": _delete_commands(rollout, connection),
        }

    report = {
        "version": 1,
        "release": release,
        "revision": verdict.revision.number,
        "status": verdict.revision.status.value,
        "met": verdict.met,
        "workloads": [workload(rollout) for rollout in verdict.rollouts],
        "drift": [identity(drift.ref) | {"message": drift.message} for drift in verdict.drifts],
        "unchecked": [identity(each.ref) | {"message": each.message} for each in verdict.all_unchecked],
        "bypassed": verdict.bypass,
    }
    return json.dumps(report, indent=2) + "\n"


def _counts(rollout: Rollout, in_full: bool = False) -> str:
    """While the counts themselves show what is missing, the controller's view would only fill a log."""
    counts = f"{rollout.current} current, {len(rollout.stale)} stale, {rollout.wanted} wanted"
    waiting = rollout.status.waiting if in_full or rollout.pods_are_current else None
    return rollout.problem or counts + (f"; {waiting}" if waiting else "")
