"""The revision to go back to, and the command that does it."""

from collections.abc import Iterable

from postrender.cli.invocation import Invocation
from postrender.helm.revisions import Baseline, Revision, Status


def last_good(newest_first: Iterable[Revision]) -> int | None:
    """The number of the newest revision that was deployed successfully."""
    return next((each.number for each in newest_first if each.status in (Status.DEPLOYED, Status.SUPERSEDED)), None)


def last_good_of(baseline: Baseline) -> int | None:
    return last_good(baseline.history()) if baseline.latest else None


def rollback_command(invocation: Invocation, number: int) -> str:
    access, config = invocation.access, invocation.arguments.config
    words = ["postrender", "rollback", access.release.name, str(number)]
    if config:
        words.append(f"--config={config}")
    return access.helm.connection.suggest(access.release.namespace, *words)


def way_back(invocation: Invocation, baseline: Baseline) -> list[str]:
    """What to say before a recreate. There is no line if no revision was ever deployed."""
    if number := last_good_of(baseline):
        return [f"`helm rollback` cannot undo a recreate. The way back is: {rollback_command(invocation, number)}"]
    return []
