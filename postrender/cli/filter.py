"""The filter that Helm runs: manifests in, manifests out."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from postrender.cli.invocation import Invocation
from postrender.errors import Error
from postrender.files import write_private
from postrender.findings import Finding, FindingType
from postrender.helm.caller import is_helm_4_plugin
from postrender.helm.command_line import Verb
from postrender.output.notices import notices
from postrender.output.streams import tell, write_out
from postrender.problems import Fix, Problem
from postrender.upgrade.model import Review

if TYPE_CHECKING:
    from postrender.helm.rehearsal import LiveRelease
    from postrender.recreate.plan import Work
    from postrender.recreate.run import Recreator

NOTHING_RENDERED = "# The chart renders nothing.\n"  # Helm 4 takes empty output for a failure


def filter_manifests(invocation: Invocation) -> int:
    arguments, line = invocation.arguments, invocation.helm_line
    if arguments.capture:
        if line and line.changes_cluster:
            raise Error("--capture changes nothing, so it is only for `helm template` and --dry-run")
        write_private(arguments.capture, invocation.input_text)
        write_out([invocation.input_text])
        return 0
    if arguments.offline and _is_real_upgrade(invocation):
        raise Error("--offline would undo earlier renames, so it is refused under a real `helm upgrade`")

    documents = post_render(invocation, *invocation.review(invocation.read_manifests()))
    if documents is None:
        return 1
    write_out(documents)
    return 0


def post_render(
    invocation: Invocation, result: Review, work: "Work | None", before_writing: Callable[[], None] = lambda: None
) -> list[str] | None:
    """Tells the findings of a review, and does its work. Returns the manifests for Helm, or None if it is blocked."""
    arguments = invocation.arguments
    release = result.context.live if arguments.recreate and _is_real_upgrade(invocation) else None
    has_finished_old_work = False
    if release and (recreator := _recreator(invocation, result, release)).has_unfinished_work():
        before_writing()
        recreator.finish(arguments.timeout)
        has_finished_old_work = True
        result, work = invocation.review(invocation.read_manifests())
    if result.needs_writes and not (release or result.blocked):
        result = result.adding(_work_not_done(invocation, result))
    # Helm deletes whatever a partial stream leaves out, so nothing is written until all of it is sure.
    documents = None if result.blocked else result.stream.render()
    if documents and is_helm_4_plugin() and not "".join(documents).strip():
        documents = [NOTHING_RENDERED]
    if arguments.report:
        from postrender.output.json_report import write_report

        write_report(result, arguments.report)
    if text := notices(result, arguments.quiet, has_finished_old_work, is_under_helm=bool(invocation.caller)):
        tell(text, invocation.caller, failed=result.blocked)
    if release and work:
        from postrender.cli.way_back import way_back

        for line in way_back(invocation, result.context.baseline):
            progress(invocation, line)
        before_writing()
        _recreator(invocation, result, release).carry_out(work, arguments.timeout)
    return documents


def progress(invocation: Invocation, line: str) -> None:
    if not invocation.arguments.quiet:
        tell(f"postrender: {line}\n", invocation.caller)


def _is_real_upgrade(invocation: Invocation) -> bool:
    line = invocation.helm_line
    return bool(line and line.changes_cluster and line.verb is Verb.UPGRADE)


def _recreator(invocation: Invocation, result: Review, release: "LiveRelease") -> "Recreator":
    from postrender.recreate.run import Recreator

    access = invocation.access
    return Recreator(result, release, lambda: access.server_and_context[0], partial(progress, invocation))


def _work_not_done(invocation: Invocation, result: Review) -> Problem | Finding:
    """Manifests that count on a recreate must not reach a cluster without it."""
    line, context = invocation.helm_line, result.context
    if line.changes_cluster if line else context.cluster:
        message = "--recreate acts only under a `helm upgrade` whose command line and release postrender can read"
        return Problem(None, message, fixes=(Fix("with your chart and values", command=context.recreate_command),))
    return Finding(FindingType.NOTE, None, "nothing was changed in the cluster, as this is not a real upgrade")
