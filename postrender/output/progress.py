"""What `verify` prints."""

import json
import os

from postrender.output.plan import GREEN, RED, YELLOW, Style
from postrender.output.streams import tell
from postrender.passes.standing import Drift, Standing


class Progress:
    """Redrawn in place on a terminal; in a log, a line for each change."""

    def __init__(self) -> None:
        self._style = Style.of_terminal(2)
        self._shown: list[str] = []

    def show(self, standings: list[Standing]) -> None:
        width = max((len(standing.label) for standing in standings), default=0)
        lines = [f"{standing.label:<{width}}  {_counts(standing)}" for standing in standings]
        if lines == self._shown:
            return
        size = os.get_terminal_size(2) if self._style.width and os.environ.get("TERM") != "dumb" else None
        # The cursor cannot go back over lines that wrapped or scrolled away.
        if size and len(lines) < size.lines and all(len(line) < size.columns for line in lines + self._shown):
            colours = (GREEN if standing.met else YELLOW for standing in standings)
            painted = (self._style.paint(line, colour) for line, colour in zip(lines, colours, strict=True))
            tell("\x1b[A" * len(self._shown) + "".join(f"\x1b[2K{line}\n" for line in painted))
        else:
            tell("".join(f"{line}\n" for line in lines if line not in self._shown))
        self._shown = lines


def verdict_text(name: str, met: bool, standings: list[Standing], drifts: list[Drift], style: Style) -> str:
    lines = [f"{drift.label} has drifted: {drift.message}" for drift in drifts]
    for standing in (standing for standing in standings if not standing.met):
        lines.append(f"{standing.label}: {_counts(standing)}")
        lines += [f"  stale    {pod}" for pod in standing.stale] + [f"  unready  {pod}" for pod in standing.unready]
    if met:
        return f"{style.paint('In effect:', GREEN)} {name}.\n"
    advice = " `make reconcile` puts back the subjects that the chart sets." if drifts else ""
    return "".join(f"{line}\n" for line in lines) + f"{style.paint('Not in effect:', RED)} {name}.{advice}\n"


def verdict_json(
    release: str, revision: int, status: str, met: bool, standings: list[Standing], drifts: list[Drift]
) -> str:
    def record(entry: Standing | Drift) -> dict[str, object]:
        kind, _, name = entry.label.partition("/")
        fields = {key: value for key, value in entry._asdict().items() if key != "label"}
        return {"kind": kind, "name": name} | fields | {"namespace": entry.namespace or None}

    report = {
        "version": 1,
        "release": release,
        "revision": revision,
        "status": status,
        "met": met,
        "workloads": [record(standing) | {"met": standing.met} for standing in standings],
        "drift": [record(drift) for drift in drifts],
    }
    return json.dumps(report, indent=2) + "\n"


def _counts(standing: Standing) -> str:
    return standing.problem or f"{standing.current} current, {len(standing.stale)} stale, {standing.wanted} wanted"
