"""`postrender verify`: waits until the release's latest revision is running."""

import time

from postrender.cli.invocation import Invocation
from postrender.cli.options import Output
from postrender.errors import Error
from postrender.filters.bypassed import bypass_notice
from postrender.helm.revisions import Revision, Status
from postrender.output.streams import write_out
from postrender.output.style import Style
from postrender.output.verify_report import Progress, verdict_json, verdict_text
from postrender.recreate.unfinished import UNFINISHED, is_of_earlier_installation, journal_ref, read_journal
from postrender.verify.config import check_config
from postrender.verify.drift import Drift, Unchecked
from postrender.verify.leftovers import leftover_drifts
from postrender.verify.objects import check_objects
from postrender.verify.targets import targets_in, unjudged_objects
from postrender.verify.verdict import Verdict, await_rollouts


def verify(invocation: Invocation) -> int:
    arguments = invocation.arguments
    if arguments.output is Output.MARKDOWN:
        raise Error("--output markdown is only for plan; verify takes text or json")
    deadline = time.monotonic() + arguments.timeout
    config = invocation.config
    release = invocation.access.release
    stored = release.installed()
    cluster = invocation.access.cluster
    targets = targets_in(stored.manifest, config, cluster)
    verdict = Verdict(stored, [], [], [], bypass_notice(release, config, arguments.settings()))
    verdict = verdict.adding([*_drifts(invocation, stored), *unjudged_objects(stored.manifest, config, targets)])
    verdict = await_rollouts(verdict, targets, cluster, deadline, Progress(arguments.quiet, arguments.verbose).show)
    if verdict.met:
        # After a `kubectl rollout undo` during the wait, the rollout that completed is not the release's.
        workloads = (target.resource for target in targets)
        verdict = verdict.adding(check_objects(workloads, release.baseline().owner, cluster))
    connection = invocation.access.helm.connection
    if arguments.output is Output.JSON:
        write_out([verdict_json(release.name, verdict, connection)])
    elif not (verdict.met and arguments.quiet):
        status = "" if stored.status is Status.DEPLOYED else f" ({stored.status.value})"
        name = f"revision {stored.number}{status} of release {release.where}"
        write_out([verdict_text(name, verdict, connection, Style.of_terminal(1), arguments.verbose)])
    return int(not verdict.met)


def _drifts(invocation: Invocation, stored: Revision) -> list[Drift | Unchecked]:
    """Every source of drift is listed here. One that cannot tell says so with an `Unchecked`."""
    access = invocation.access
    cluster = access.cluster
    baseline = access.release.baseline()
    journal = read_journal(cluster, baseline.owner)
    unfinished = Drift(
        journal_ref(baseline.owner), UNFINISHED, "An upgrade with --recreate finishes it, from any machine."
    )
    return [
        *([unfinished] if journal and not is_of_earlier_installation(journal, stored) else []),
        *leftover_drifts(baseline, invocation.config, cluster, access.helm.connection),
        *check_objects(stored.manifest.sent_by_helm(), baseline.owner, cluster),
        *check_config(stored, invocation.config, cluster, invocation.arguments.settings()),
    ]
